/* SPDX-License-Identifier: MIT */
/* daemon.ping and daemon.status. */
#include "daemon/rpc/status.h"

#include "daemon/base/settings.h"
#include "daemon/core/kind.h"
#include "daemon/declared/set.h"
#include "daemon/device/device.h"
#include "daemon/recovery/loss.h"
#include "daemon/rpc/connection.h"
#include "protocol/format.h"

#include <unistd.h>

/* So that the reply stays small. The counts tell when there are more. */
#define MAX_LISTED 32

#define FAILED_SET(X) \
    X(STRING, name, "Name of the set", .column = true) \
    X(STRING, error, "Why it failed", .column = true)
RD_RESULT(failed_set, FAILED_SET);

#define TROUBLE(X) \
    X(COUNT, held_objects, "Stored objects that did not come back and still may, of all users") \
    X(COUNT, gone_objects, "Stored objects that have gone without a reboot, of all users") \
    X(COUNT, ended_objects, "Stored objects that have gone with the last reboot, of all users") \
    X(LIST(STRUCT(rd_loss_report)), losses, "The first 32 of all those that you may see") \
    X(COUNT, failed_sets, "Sets that have failed") \
    X(LIST(STRUCT(failed_set)), set_errors, "For an admin, the first 32 of those")
RD_RESULT(trouble, TROUBLE);

#define USAGE(X) \
    X(STRING, user, "The user", .column = true) \
    X(COUNT, connections, "Open connections", .column = true) \
    X(COUNT, objects, "Objects, without default contexts", .column = true) \
    X(COUNT, descriptors, "Descriptors held", .column = true) \
    X(SIZE, pinned_bytes, "Registered memory, and an estimate for queues", .column = true) \
    X(SIZE, input_bytes, "Unfinished messages", .column = true) \
    X(SIZE, reply_bytes, "Replies that are being made or have not been read", .column = true) \
    X(BOOL, exempt, "Whether it last connected as an admin, to whom quotas do not apply")
RD_RESULT(usage, USAGE);

#define STATUS(X) \
    X(STRING, version, "The daemon's version") \
    X(U32, pid, "Its process id") \
    X(COUNT, uptime_seconds, "How long it has been running", .unit = "s") \
    X(STRING, user, "Who you are to it") \
    X(STRING, role, "Your role: observer, user or admin") \
    X(COUNT, devices, "Devices that it can use") \
    X(COUNT, connections, "Open connections, of all users") \
    X(COUNT, objects, "Objects, of all users") \
    X(INLINE(trouble), trouble, "") \
    X(STRUCT(rd_limits), limits, "The limits in force") \
    X(LIST(STRUCT(usage)), usage, "What you use; for an admin, what everybody uses")
RD_RESULT(status, STATUS);

static int64_t started;

static void start_clock(void)
{
    started = g_get_monotonic_time();
}

char *rd_status_line(void)
{
    size_t devices = rd_usable_device_count(), objects = rd_object_count();
    size_t connections = rd_connection_count();

    return g_strdup_printf("%zu device%s, %zu connection%s, %zu object%s", devices,
                           rd_plural(devices), connections, rd_plural(connections), objects,
                           rd_plural(objects));
}

static bool is_worth_showing(const struct rd_session *session, const struct rd_user *user)
{
    return user == session->user ||
           (session->role == RD_ADMIN && (user->usage[RD_CONNECTIONS] || user->usage[RD_OBJECTS]));
}

static void list_usage(const struct rd_session *session, struct status *status)
{
    g_autoptr(GArray) list = g_array_new(FALSE, FALSE, sizeof(struct usage));
    g_autoptr(GList) users =
        session->role == RD_ADMIN ? rd_users() : g_list_append(NULL, session->user);

    for (GList *link = users; link; link = link->next) {
        const struct rd_user *user = link->data;

        if (!is_worth_showing(session, user))
            continue;

        struct usage usage = {
            .user = g_strdup(user->name),
            .connections = user->usage[RD_CONNECTIONS],
            .objects = user->usage[RD_OBJECTS],
            .descriptors = user->usage[RD_DESCRIPTORS],
            .pinned_bytes = user->usage[RD_PINNED_BYTES],
            .input_bytes = user->usage[RD_INPUT_BYTES],
            .reply_bytes = user->usage[RD_REPLY_BYTES],
            .exempt = user->is_exempt,
        };

        g_array_append_val(list, usage);
    }
    status->usage.items = g_array_steal(list, &status->usage.count);
}

static void report_trouble(const struct rd_session *session, struct trouble *trouble)
{
    g_autoptr(GPtrArray) sets = rd_failed_sets();

    trouble->held_objects = rd_loss_count(RD_LOSS_HELD);
    trouble->gone_objects = rd_loss_count(RD_LOSS_GONE);
    trouble->ended_objects = rd_loss_count(RD_LOSS_ENDED);
    trouble->losses.items = rd_losses_list(session, MAX_LISTED, &trouble->losses.count);
    trouble->failed_sets = sets->len;
    RD_LIST_ALLOCATE(trouble->set_errors,
                     session->role == RD_ADMIN ? MIN(sets->len, MAX_LISTED) : 0);
    for (size_t i = 0; i < trouble->set_errors.count; i++) {
        const struct rd_set *set = sets->pdata[i];

        trouble->set_errors.items[i] = (struct failed_set){
            .name = g_strdup(set->name),
            .error = g_strdup(rd_set_problem(set)),
        };
    }
}

static int report_status(struct rd_call *call)
{
    struct status *status = RD_RESULT_OF(call, status);

    *status = (struct status){
        .version = g_strdup(PACKAGE_VERSION),
        .pid = getpid(),
        .uptime_seconds = (g_get_monotonic_time() - started) / G_USEC_PER_SEC,
        .user = g_strdup(call->session->user->name),
        .role = g_strdup(rd_role_name(call->session->role)),
        .devices = rd_usable_device_count(),
        .connections = rd_connection_count(),
        .objects = rd_object_count(),
        .limits = rd_settings()->limits,
    };
    report_trouble(call->session, &status->trouble);
    list_usage(call->session, status);
    return 0;
}

static const struct rd_method methods[] = {
    {
        .name = "daemon.ping",
        .doc = "Check that the daemon answers",
        .role = RD_OBSERVER,
        .effect = RD_READS,
    },
    {
        .name = "daemon.status",
        .doc = "Show the daemon's version, limits and usage, and what did not come back",
        .result = status_record,
        .role = RD_OBSERVER,
        .effect = RD_READS,
        .reply_bytes = 64 * RD_KIB,
        .answer = report_status,
    },
    {0},
};

static const struct rd_group groups[] = {{"daemon", "The daemon itself"}, {0}};

RD_MODULE(status, .groups = groups, .methods = methods, .start = start_clock);
