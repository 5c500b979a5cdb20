/* SPDX-License-Identifier: MIT */
/* The table of losses, and daemon.clear_losses. */
#include "daemon/recovery/loss.h"

#include "daemon/base/store.h"
#include "daemon/core/request.h"
#include "protocol/encode.h"
#include "protocol/format.h"
#include "protocol/value.h"

#include <inttypes.h>
#include <unistd.h>

#define CLEARING(X) \
    X(STRING, object, "Only the one that had this id; by default all") \
    X(BOOL, force, "Also give up what is held, which destroys its bytes")
RD_PARAMS(clearing, CLEARING);

#define CLEARED(X) \
    X(COUNT, cleared, "How many are no longer reported") \
    X(COUNT, held, "How many are still held")
RD_RESULT(cleared, CLEARED);

const struct rd_name rd_loss_states[] = {
    {"held", RD_LOSS_HELD}, {"gone", RD_LOSS_GONE}, {"ended", RD_LOSS_ENDED}, {0}};

static const struct rd_event_type loss_events[RD_LOSS_STATES] = {
    [RD_LOSS_HELD] = {"region_not_restored",
                      "A stored object cannot be brought back, and is left as it is", LOG_ERR,
                      rd_loss_report_record},
    [RD_LOSS_GONE] = {"object_gone", "A stored object has gone, though the host has stayed up",
                      LOG_ERR, rd_loss_report_record},
    [RD_LOSS_ENDED] = {"object_ended", "A stored object has gone with a reboot", LOG_NOTICE,
                       rd_loss_report_record},
};

const struct rd_event_type rd_losses_cleared_event = {
    "losses_cleared", "An admin has cleared the reports of objects that did not come back",
    LOG_NOTICE, NULL};

struct entry {
    struct rd_loss_report report;
    uint64_t number;
    const struct rd_user *owner;
    char *record;
    char *scope;
    int memory_fd;
    void (*give_up)(uint64_t number);
};

static GQueue table[RD_LOSS_STATES];

static void free_entry(void *data)
{
    g_autofree struct entry *entry = data;

    if (entry->memory_fd >= 0)
        close(entry->memory_fd);
    rd_value_clear(rd_loss_report_record(), &entry->report);
    g_free(entry->record);
    g_free(entry->scope);
}

/* Such as: Region cache of alice (region:7). */
static char *subject_of(const struct rd_loss *loss, const char *id)
{
    if (!loss->number)
        return g_strdup("Part of the state directory");
    if (!loss->kind || !loss->owner)
        return loss->name ? g_strdup_printf("%s (%s)", id, loss->name) : g_strdup(id);
    return g_strdup_printf("%s %s of %s (%s)",
                           g_str_equal(loss->kind, "region") ? "Region" : loss->kind,
                           loss->name ? loss->name : "without a name", loss->owner->name, id);
}

void rd_loss_add(const struct rd_loss *loss)
{
    struct entry *entry = g_new(struct entry, 1);

    *entry = (struct entry){
        .report = {.id = g_strdup_printf("%.32s:%" PRIu64, loss->kind ? loss->kind : "object",
                                         loss->number),
                   .name = g_strdup(loss->name),
                   .owner = loss->owner ? g_strdup(loss->owner->name) : NULL,
                   .state = loss->state,
                   .reason = g_strdup(loss->reason)},
        .number = loss->number,
        .owner = loss->owner ? loss->owner : rd_user_of(geteuid(), false),
        .record = g_strdup(loss->record),
        .scope = g_strdup(loss->scope),
        .memory_fd = loss->memory_fd ? *loss->memory_fd : -1,
        .give_up = loss->give_up,
    };
    if (entry->memory_fd >= 0)
        entry->report.bytes_path = g_strdup_printf("/proc/%d/fd/%d", getpid(), entry->memory_fd);
    g_queue_push_tail(&table[loss->state], entry);

    g_autofree char *subject = subject_of(loss, entry->report.id);
    struct rd_event event = {
        .type = &loss_events[loss->state], .owner = entry->owner, .details = &entry->report};

    rd_event_emit(&event, "%s %s. %s", subject,
                  loss->state == RD_LOSS_HELD ? "is not restored" : "has gone", loss->reason);
}

void rd_losses_withdraw(const char *scope)
{
    for (GList *link = table[RD_LOSS_HELD].head, *next; link; link = next) {
        next = link->next;
        if (g_strcmp0(((struct entry *)link->data)->scope, scope) != 0)
            continue;
        free_entry(link->data);
        g_queue_delete_link(&table[RD_LOSS_HELD], link);
    }
}

const struct rd_loss_report *rd_loss_keeping(const char *scope, const char *name)
{
    for (const GList *link = table[RD_LOSS_HELD].head; name && link; link = link->next) {
        const struct entry *entry = link->data;

        if (g_strcmp0(entry->scope, scope) == 0 &&
            (!entry->report.name || g_str_equal(entry->report.name, name)))
            return &entry->report;
    }
    return NULL;
}

int rd_loss_refuse_name(const struct rd_loss_report *held, const char *name, struct rd_error *error)
{
    /* Not EEXIST, after which a set would destroy its old objects and try again. */
    rd_fail(error, ESTALE, "The name \"%s\" %s %s, which is not restored and is still held.", name,
            held->name ? "is kept for" : "may be that of", held->id);
    rd_error_hint(error,
                  "An admin can mend what 'rdmactl status' says of it and restart the daemon, or "
                  "give it up with 'rdmactl daemon clear-losses --object %s --force'.",
                  held->id);
    return rd_error_field(error, "name");
}

size_t rd_loss_count(enum rd_loss_state state)
{
    return table[state].length;
}

struct rd_loss_report *rd_losses_list(const struct rd_session *session, size_t max, size_t *count)
{
    g_autoptr(GArray) reports = g_array_new(FALSE, FALSE, sizeof(struct rd_loss_report));

    for (size_t state = 0; state < RD_LOSS_STATES; state++) {
        for (const GList *link = table[state].head; link && reports->len < max; link = link->next) {
            const struct entry *entry = link->data;

            if (!rd_session_sees(session, entry->owner))
                continue;

            g_autofree void *copy = rd_value_copy(rd_loss_report_record(), &entry->report);

            g_array_append_vals(reports, copy, 1);
        }
    }
    return g_array_steal(reports, count);
}

struct clearance {
    struct rd_job job;
    struct rd_request *request;
    GQueue entries; /* out of the table; the worker leaves those that it cannot clear */
    struct cleared result;
    struct rd_error error;
};

static void clear_entries(struct rd_job *job)
{
    struct clearance *clearance = RD_CONTAINER(job, struct clearance, job);

    for (struct entry *entry; (entry = g_queue_peek_head(&clearance->entries));) {
        if (entry->record && rd_store_remove(entry->record, &clearance->error) < 0)
            return;
        if (entry->give_up)
            entry->give_up(entry->number);
        free_entry(g_queue_pop_head(&clearance->entries));
        clearance->result.cleared++;
    }
}

static void on_cleared(struct rd_job *job)
{
    g_autofree struct clearance *clearance = RD_CONTAINER(job, struct clearance, job);
    struct rd_request *request = clearance->request;
    uint64_t count = clearance->result.cleared;

    for (struct entry *entry; (entry = g_queue_pop_head(&clearance->entries));)
        g_queue_push_tail(&table[entry->report.state], entry);
    if (count > 0)
        rd_event_emit(
            &(struct rd_event){.type = &rd_losses_cleared_event, .owner = request->session->user},
            "%s has cleared %" PRIu64 " report%s of what did not come back.",
            request->session->user->name, count, rd_plural(count));
    clearance->result.held = rd_loss_count(RD_LOSS_HELD);
    request->error = clearance->error;
    if (!request->error.code)
        rd_encode(&(struct rd_encoder){.out = request->result}, cleared_record(),
                  &clearance->result);
    rd_request_answer(request);
    rd_request_finish(request);
}

static void choose(struct clearance *clearance, const struct clearing *p, GQueue *entries)
{
    for (GList *link = entries->head, *next; link; link = next) {
        const struct rd_loss_report *report = &((struct entry *)link->data)->report;

        next = link->next;
        if (p->object && !g_str_equal(p->object, report->id))
            continue;
        if (p->force || report->state != RD_LOSS_HELD) {
            g_queue_unlink(entries, link);
            g_queue_push_tail_link(&clearance->entries, link);
        } else if (p->object && !clearance->error.code) {
            rd_fail(&clearance->error, EBUSY, "%s is held, and may yet be restored.", p->object);
            rd_error_hint(&clearance->error, "To give it up, with its bytes, force it.");
        }
    }
}

static void start_clearing(struct rd_request *request, const void *params)
{
    const struct clearing *p = params;
    struct clearance *clearance = g_new(struct clearance, 1);

    *clearance =
        (struct clearance){.job = {.run = clear_entries, .done = on_cleared}, .request = request};
    for (size_t state = 0; state < RD_LOSS_STATES; state++)
        choose(clearance, p, &table[state]);
    if (p->object && !clearance->entries.length && !clearance->error.code) {
        rd_fail(&clearance->error, ENOENT, "No loss of \"%.200s\" is reported.", p->object);
        rd_error_field(&clearance->error, "object");
    }
    rd_job_start(&clearance->job);
}

static const struct rd_method methods[] = {
    {
        .name = "daemon.clear_losses",
        .doc = "Stop reporting stored objects that did not come back",
        .params = clearing_record,
        .result = cleared_record,
        .role = RD_ADMIN,
        .start = start_clearing,
    },
    {0},
};

static const struct rd_event_type *const events[] = {
    &loss_events[RD_LOSS_HELD], &loss_events[RD_LOSS_GONE], &loss_events[RD_LOSS_ENDED],
    &rd_losses_cleared_event, NULL};

RD_MODULE(loss, .methods = methods, .events = events);
