/* SPDX-License-Identifier: MIT */
/* One call of one method. */
#include "daemon/core/request.h"

#include "daemon/core/registry.h"
#include "protocol/decode.h"
#include "protocol/value.h"

#include <unistd.h>

#define LARGEST_SPARE_RESULT 4096

/* From the last request to be answered, emptied for the next. */
static GString *spare_result;
static GArray *spare_fds;

static void take_result_buffers(struct rd_request *request)
{
    request->result = spare_result ? g_steal_pointer(&spare_result) : g_string_new(NULL);
    request->result_fds =
        spare_fds ? g_steal_pointer(&spare_fds) : g_array_new(FALSE, FALSE, sizeof(int));
}

static void drop_result_buffers(GString *result, GArray *fds)
{
    if (!spare_result && result->allocated_len <= LARGEST_SPARE_RESULT) {
        spare_result = g_string_truncate(result, 0);
        spare_fds = g_array_set_size(fds, 0);
    } else {
        g_string_free(result, TRUE);
        g_array_unref(fds);
    }
}

void rd_request_answer(struct rd_request *request)
{
    request->answered(request);
    for (guint i = 0; i < request->result_fds->len; i++)
        close(g_array_index(request->result_fds, int, i));
    drop_result_buffers(g_steal_pointer(&request->result), g_steal_pointer(&request->result_fds));
    rd_error_clear(&request->error);
}

void rd_request_finish(struct rd_request *request)
{
    rd_value_free(rd_method_params(request->method), request->decoded);
    rd_session_unref(request->session);
    request->finished(request);
}

void rd_request_take_error(struct rd_request *request, const struct rd_txn_outcome *outcome)
{
    request->error = *outcome->error;
    *outcome->error = (struct rd_error){.code = request->error.code};
}

static void on_answer(void *data, struct rd_txn *txn, const struct rd_txn_outcome *outcome)
{
    struct rd_request *request = data;

    if (outcome->error)
        rd_request_take_error(request, outcome);
    else
        rd_txn_write_result(txn, 0, request->result, request->result_fds);
    rd_request_answer(request);
}

static void on_finish(void *request)
{
    rd_request_finish(request);
}

struct rd_txn_order rd_request_order(struct rd_request *request)
{
    return (struct rd_txn_order){
        .session = request->session,
        .fds = request->fds,
        .fd_count = request->fd_count,
        .writes_results = true,
        .data = request,
    };
}

static void start_own_way(struct rd_request *request)
{
    const struct rd_method *method = request->method;
    const struct rd_record *record = rd_method_params(method);
    struct rd_decoder decoder = {
        .fds = request->fds, .fd_count = request->fd_count, .error = &request->error};

    request->decoded = rd_value_new(record);
    if (rd_session_require(request->session, method->role, method->name, &request->error) == 0 &&
        rd_decode(&decoder, record, request->params, request->decoded) == 0)
        return method->start(request, request->decoded);
    rd_request_answer(request);
    rd_request_finish(request);
}

void rd_request_start(struct rd_request *request)
{
    struct rd_txn_order order = rd_request_order(request);

    rd_session_ref(request->session);
    take_result_buffers(request);
    if (request->method->start)
        return start_own_way(request);
    request->step = (struct rd_step){.method = request->method, .params = request->params};
    order.steps = &request->step;
    order.step_count = 1;
    order.answered = on_answer;
    order.finished = on_finish;
    rd_txn_start(&order);
}
