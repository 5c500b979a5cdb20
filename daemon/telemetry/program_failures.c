/* SPDX-License-Identifier: MIT */
/* event.report: the failures that "rdmactl run" sees in a program become events. */
#include "daemon/core/device.h"
#include "daemon/core/event.h"
#include "daemon/core/registry.h"
#include "daemon/core/session.h"
#include "daemon/core/typed.h"
#include "protocol/printable.h"

/* After this many reports in a burst, a user gets one a second. */
#define MAX_BURST 256

static const struct rd_name steps[] = {
    {"registration", 0}, {"creation", 1}, {"transition", 2}, {"completion", 3}, {"option", 4}, {0},
};

#define STEP_DOC \
    "What failed: a registration, the creation of a queue, a QP's transition, a work request, or " \
    "an option of rdmactl run"

#define FAILURE_REPORT(X) \
    X(ENUM(steps), step, STEP_DOC, .required = true) \
    X(STRING, message, "The explanation", .required = true, .min = 1, .max = 1024) \
    X(STRING, command, "The program's name", .required = true, .max = 64) \
    X(DEVICE, device, "The device; one that the daemon does not know is left out", .max = 64) \
    X(U32, port, "The port", .max = UINT8_MAX) \
    X(U32, qp_num, "The QP", .max = 0xffffff)
RD_PARAMS(failure_report, FAILURE_REPORT);

#define PROGRAM_FAILURE(X) \
    X(ENUM(steps), step, STEP_DOC) \
    X(STRING, user, "Who runs the program, by the kernel's word") \
    X(INT, pid, "Its process, by the kernel's word") \
    X(STRING, command, "Its name, by its own word") \
    X(U32, qp_num, "The QP", .optional = true)
RD_RESULT(program_failure, PROGRAM_FAILURE);

static const struct rd_event_type failure_event = {
    "program_failure", "A program under \"rdmactl run\" has reported a failure", LOG_NOTICE,
    program_failure_record};

static bool takes_report(const struct rd_user *user)
{
    static GHashTable *paid_until; /* rd_user -> a time in seconds */
    size_t now = g_get_monotonic_time() / G_USEC_PER_SEC;

    if (!paid_until)
        paid_until = g_hash_table_new(NULL, NULL);

    size_t until = MAX(now, GPOINTER_TO_SIZE(g_hash_table_lookup(paid_until, user)));

    if (until - now >= MAX_BURST)
        return false;
    g_hash_table_insert(paid_until, (void *)user, GSIZE_TO_POINTER(until + 1));
    return true;
}

static int report(struct rd_call *call)
{
    const struct failure_report *p = RD_PARAMS_OF(call, failure_report);
    const struct rd_session *session = call->session;

    if (!takes_report(session->user))
        return rd_fail(call->error, EAGAIN,
                       "After %d reports in a burst, a user may make one a second.", MAX_BURST);

    g_autofree char *command = rd_printable(p->command);
    g_autofree char *message = rd_printable(p->message);
    const struct rd_device *device = p->device ? rd_device_find(p->device, NULL) : NULL;
    struct program_failure failure = {.step = p->step,
                                      .user = session->user->name,
                                      .pid = session->pid,
                                      .command = command,
                                      .qp_num = p->qp_num,
                                      .has_qp_num = p->has_qp_num};

    /* The daemon's own words come first, so that nobody can pass a line off as the daemon's. */
    rd_event_emit(&(struct rd_event){.type = &failure_event,
                                     .device = device,
                                     .port = device ? p->port : 0,
                                     .owner = session->user,
                                     .cause = session->user,
                                     .details = &failure},
                  "Process %d of %s (%s) reports: %s", session->pid, session->user->name, command,
                  message);
    return 0;
}

static const struct rd_method methods[] = {
    {
        .name = "event.report",
        .doc = "Log a failure of your own process, for you and the admins to see",
        .params = failure_report_record,
        .role = RD_OBSERVER,
        .answer = report,
    },
    {0},
};

static const struct rd_event_type *const events[] = {&failure_event, NULL};

RD_MODULE(program_failures, .methods = methods, .events = events);
