/* SPDX-License-Identifier: MIT */
/* txn.run. */
#include "daemon/core/registry.h"
#include "daemon/core/request.h"
#include "protocol/encode.h"
#include "protocol/value.h"

#define STEP(X) \
    X(STRING, method, "Name of the method", .required = true) \
    X(JSON, params, "Its parameters; they may name what earlier steps create")
RD_PARAMS(step, STEP);

#define SCRIPT(X) \
    X(LIST(STRUCT(step)), steps, "What to do, in order; what cannot be undone comes last", \
      .required = true) \
    X(BOOL, dry_run, "Only check the steps, without a call to any device")
RD_PARAMS(script, SCRIPT);

#define TXN_RESULT(X) \
    X(LIST(RAW), results, "Each step's result; in a dry run null, except for a destroy") \
    X(BOOL, dry_run, "Whether the steps were only checked")
RD_RESULT(txn_result, TXN_RESULT);

struct run {
    struct rd_request *request;
    const struct script *script;
    struct rd_step steps[];
};

static void locate_error(struct rd_error *error, size_t step, size_t completed)
{
    struct rd_error_data *data = &error->data;

    RD_SET(data, step, step);
    RD_LIST_ALLOCATE(data->completed, completed);
    data->has_completed = true;
    for (size_t i = 0; i < completed; i++)
        data->completed.items[i] = i;
}

static char *result_of(struct rd_txn *txn, size_t step, GArray *fds)
{
    GString *text = g_string_new(NULL);

    rd_txn_write_result(txn, step, text, fds);
    return g_string_free(text, FALSE);
}

/* Otherwise the caller would not learn the ids of what stands, or the completions that it took. */
static void add_standing_results(struct rd_request *request, struct rd_txn *txn)
{
    struct rd_error_data *data = &request->error.data;

    RD_LIST_ALLOCATE(data->results, data->completed.count);
    data->has_results = true;
    for (size_t i = 0; i < data->results.count; i++) {
        guint fds_before = request->result_fds->len;

        data->results.items[i] = result_of(txn, i, request->result_fds);
        if (request->result_fds->len > fds_before) /* an error carries none */
            g_clear_pointer(&data->results.items[i], g_free);
    }
}

static void write_results(const struct run *run, struct rd_txn *txn)
{
    struct txn_result result = {.dry_run = run->script->dry_run};

    RD_LIST_ALLOCATE(result.results, run->script->steps.count);
    for (size_t i = 0; i < result.results.count; i++)
        result.results.items[i] = result_of(txn, i, run->request->result_fds);
    rd_encode(&(struct rd_encoder){.out = run->request->result}, txn_result_record(), &result);
    rd_value_clear(txn_result_record(), &result);
}

static void on_answer(void *data, struct rd_txn *txn, const struct rd_txn_outcome *outcome)
{
    struct run *run = data;

    if (outcome->error) {
        rd_request_take_error(run->request, outcome);
        locate_error(&run->request->error, outcome->failed_step, outcome->completed_steps);
        if (!outcome->is_time_out)
            add_standing_results(run->request, txn);
    } else {
        write_results(run, txn);
    }
    rd_request_answer(run->request);
}

static void on_finish(void *data)
{
    g_autofree struct run *run = data;

    rd_request_finish(run->request);
}

static int find_methods(struct run *run)
{
    struct rd_error *error = &run->request->error;

    for (size_t i = 0; i < run->script->steps.count; i++) {
        const struct step *step = &run->script->steps.items[i];

        run->steps[i].params = step->params;
        run->steps[i].method = rd_method_find(step->method, error);
        if (!run->steps[i].method) {
            g_autofree char *field = g_strdup_printf("steps[%zu].method", i);

            error->code = RD_INVALID_PARAMS;
            locate_error(error, i, 0);
            return rd_error_field(error, field);
        }
    }
    return 0;
}

static void start(struct rd_request *request, const void *params)
{
    const struct script *script = params;
    struct run *run = g_malloc0(sizeof(*run) + script->steps.count * sizeof(struct rd_step));
    struct rd_txn_order order = rd_request_order(request);

    run->request = request;
    run->script = script;
    if (find_methods(run) < 0) {
        rd_request_answer(request);
        return on_finish(run);
    }
    order.purpose = script->dry_run ? RD_FOR_DRY_RUN : RD_FOR_CLIENT;
    order.steps = run->steps;
    order.step_count = script->steps.count;
    order.answered = on_answer;
    order.finished = on_finish;
    order.data = run;
    rd_txn_start(&order);
}

static const struct rd_method methods[] = {
    {
        .name = "txn.run",
        .doc = "Run steps in order, and undo them if one fails",
        .params = script_record,
        .result = txn_result_record,
        .start = start,
    },
    {0},
};

static const struct rd_group groups[] = {{"txn", "Transactions"}, {0}};

RD_MODULE(txn_methods, .groups = groups, .methods = methods);
