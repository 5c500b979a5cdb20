/* SPDX-License-Identifier: MIT */
/* The event log. */
#include "daemon/core/event.h"

#include "daemon/base/ids.h"
#include "daemon/base/log.h"
#include "daemon/base/settings.h"
#include "daemon/base/thread.h"
#include "daemon/core/context.h"
#include "daemon/core/device.h"
#include "daemon/core/registry.h"
#include "daemon/core/subscription.h"
#include "daemon/core/wait.h"
#include "protocol/encode.h"
#include "protocol/format.h"
#include "protocol/printable.h"
#include "protocol/value.h"
#include "protocol/writer.h"

#include <inttypes.h>

#define MAX_AFFECTED_OBJECTS 1000

/* journald drops all of a service's lines beyond its own limit, by default 10,000 in 30 s. */
#define MAX_JOURNAL_LINES 500
#define JOURNAL_SECONDS 30

#define GAP(X) X(COUNT, missed, "How many events you missed; in a replay, the most that it can be")
RD_RESULT(gap, GAP);

const struct rd_event_type rd_gap_event = {"gap", "Events left the log before you read them",
                                           LOG_DEBUG, gap_record};

/* The object events that one user has caused. */
struct share {
    GQueue events;
    int64_t journal_since;
    size_t journal_lines;
};

/* An event that is in the log, and has yet to reach the journal and the subscribers. */
struct rd_event_hold {
    struct rd_logged_event *logged;
    const struct rd_event *source; /* while the hooks run */
    bool is_held;
    char *message;
    GPtrArray *fields; /* for the journal; NULL if it gets no line there */
    int priority;      /* in the journal */
};

static GQueue unreleased;     /* rd_event_hold, oldest first */
static bool has_released;     /* since that queue was last empty */
static GSequence *all_events; /* by number */
static GHashTable *by_owner;  /* rd_user, or NULL for everybody -> GSequence */
static GHashTable *shares;    /* rd_user -> share */
static GQueue device_events;

static int compare_events(const void *first, const void *second, void *data G_GNUC_UNUSED)
{
    return rd_compare_numbers(&((const struct rd_logged_event *)first)->seq,
                              &((const struct rd_logged_event *)second)->seq);
}

static void open_log(void)
{
    if (all_events)
        return;
    all_events = g_sequence_new(NULL);
    by_owner = g_hash_table_new(NULL, NULL);
    shares = g_hash_table_new(NULL, NULL);
}

static GSequence *events_of(const struct rd_user *owner)
{
    if (!g_hash_table_contains(by_owner, owner))
        g_hash_table_insert(by_owner, (void *)owner, g_sequence_new(NULL));
    return g_hash_table_lookup(by_owner, owner);
}

static struct share *share_of(const struct rd_user *user)
{
    if (!g_hash_table_contains(shares, user))
        g_hash_table_insert(shares, (void *)user, g_new0(struct share, 1));
    return g_hash_table_lookup(shares, user);
}

static GQueue *largest_share(void)
{
    struct share *largest = NULL;
    GHashTableIter iterator;

    g_hash_table_iter_init(&iterator, shares);
    for (void *value; g_hash_table_iter_next(&iterator, NULL, &value);) {
        struct share *share = value;

        if (!largest || share->events.length > largest->events.length)
            largest = share;
    }
    return largest ? &largest->events : NULL;
}

static void clear_event(void *data)
{
    struct rd_logged_event *event = data;

    g_clear_pointer(&event->affected, g_array_unref);
    rd_value_free(rd_affected_processes_record(), event->processes);
    g_free(event->text);
}

void rd_logged_event_unref(struct rd_logged_event *event)
{
    g_atomic_rc_box_release_full(event, clear_event);
}

static void drop_oldest(GQueue *queue)
{
    struct rd_logged_event *event = g_queue_pop_head(queue);

    rd_subscriptions_note_dropped(event);
    g_sequence_remove(g_sequence_lookup(all_events, event, compare_events, NULL));
    g_sequence_remove(g_sequence_lookup(events_of(event->owner), event, compare_events, NULL));
    rd_logged_event_unref(event);
}

static GArray *remember_affected(const GPtrArray *objects)
{
    GArray *affected = g_array_new(FALSE, FALSE, sizeof(struct rd_affected_object));

    for (guint i = 0; i < MIN(objects->len, MAX_AFFECTED_OBJECTS); i++) {
        const struct rd_object *object = objects->pdata[i];
        struct rd_affected_object entry = {.owner = object->owner};

        g_strlcpy(entry.id, object->id, sizeof(entry.id));
        g_array_append_val(affected, entry);
    }
    return affected;
}

static void write_members(const struct rd_event_type *type, struct rd_event_header *header,
                          const void *details, GString *out)
{
    struct rd_encoder encoder = {.out = out, .format_ref = rd_object_id};

    header->type = (char *)type->name;
    header->time = g_get_real_time();
    rd_write_open(out, '{');
    rd_encode_members(&encoder, rd_event_header_record(), header);
    if (details)
        rd_encode_members(&encoder, type->details(), details);
}

static GPtrArray *journal_fields(const struct rd_event_header *header)
{
    GPtrArray *fields = g_ptr_array_new_with_free_func(g_free);

    g_ptr_array_add(fields, g_strconcat("RDMAD_EVENT=", header->type, NULL));
    g_ptr_array_add(fields, g_strdup_printf("RDMAD_SEQ=%" PRIu64, header->seq));
    if (header->device)
        g_ptr_array_add(fields, g_strconcat("RDMAD_DEVICE=", header->device, NULL));
    if (header->has_port)
        g_ptr_array_add(fields, g_strdup_printf("RDMAD_PORT=%u", header->port));
    if (header->object)
        g_ptr_array_add(fields, g_strconcat("RDMAD_OBJECT=", header->object, NULL));
    return fields;
}

static void add_process_fields(GPtrArray *fields, const struct rd_affected_processes *processes)
{
    RD_EACH (process, processes->processes) {
        g_autofree char *name = rd_printable(process->workload.name);
        g_autofree char *field = g_strconcat("RDMAD_WORKLOAD=", name, NULL);

        g_ptr_array_add(fields, g_strdup_printf("RDMAD_PID=%u", process->pid));
        if (process->has_workload &&
            !g_ptr_array_find_with_equal_func(fields, field, g_str_equal, NULL))
            g_ptr_array_add(fields, g_steal_pointer(&field));
    }
}

static void publish(struct rd_event_hold *hold)
{
    struct rd_logged_event *logged = hold->logged;

    if (hold->fields && logged->processes)
        add_process_fields(hold->fields, logged->processes);
    if (hold->fields)
        rd_log_fields(hold->priority, hold->message, hold->fields);
    rd_subscriptions_note_new(logged);
    rd_logged_event_unref(logged);
    g_clear_pointer(&hold->fields, g_ptr_array_unref);
    g_free(hold->message);
    g_free(hold);
}

static void publish_released(void)
{
    for (struct rd_event_hold *first;
         (first = g_queue_peek_head(&unreleased)) && !first->is_held && !first->source;)
        publish(g_queue_pop_head(&unreleased));
}

static struct rd_affected_processes *copy_processes(const struct rd_affected_processes *processes)
{
    return processes && processes->has_process_count
               ? rd_value_copy(rd_affected_processes_record(), processes)
               : NULL;
}

struct rd_event_hold *rd_event_hold(const struct rd_event *event)
{
    GList *link = unreleased.tail;

    while (((struct rd_event_hold *)link->data)->source != event)
        link = link->prev;
    ((struct rd_event_hold *)link->data)->is_held = true;
    return link->data;
}

/* Everybody may read a device's event, so only the journal's copy of its message has names. */
void rd_event_release(struct rd_event_hold *hold, const struct rd_affected_processes *processes)
{
    hold->is_held = false;
    hold->logged->processes = copy_processes(processes);
    if (processes->process_count > 0) {
        g_autofree char *sentence = rd_affected_processes_sentence(processes);
        g_autofree char *message = hold->message;

        hold->message = g_strconcat(message, " ", sentence, NULL);
    }
    publish_released();
    has_released = !g_queue_is_empty(&unreleased);
    rd_wait_announce(RD_EVENTS_RELEASED);
    if (processes->has_process_count)
        RD_TELL_MODULES(on_event_amended);
}

bool rd_event_hold_is_new(void)
{
    return !g_queue_is_empty(&unreleased) && !has_released;
}

uint64_t rd_event_first_held(void)
{
    const struct rd_event_hold *first = g_queue_peek_head(&unreleased);

    return first ? first->logged->seq : UINT64_MAX;
}

static bool takes_journal_line(const struct rd_user *cause, int priority)
{
    if (priority > (int)rd_settings()->log_level)
        return false;
    if (!cause || cause->is_exempt)
        return true;

    struct share *share = share_of(cause);
    int64_t now = g_get_monotonic_time();

    if (!share->journal_lines ||
        now - share->journal_since > JOURNAL_SECONDS * (int64_t)G_USEC_PER_SEC) {
        share->journal_since = now;
        share->journal_lines = 0;
    }
    if (share->journal_lines++ == MAX_JOURNAL_LINES)
        rd_log(
            LOG_WARNING,
            "User %s has caused %d events within %d s. For the rest of that time, only \"rdmactl "
            "events\" shows that user's.",
            cause->name, MAX_JOURNAL_LINES, JOURNAL_SECONDS);
    return share->journal_lines <= MAX_JOURNAL_LINES;
}

static void append(struct rd_logged_event *logged, const struct rd_user *cause)
{
    size_t size = rd_settings()->event_log_size;

    g_sequence_append(all_events, logged);
    g_sequence_append(events_of(logged->owner), logged);
    g_queue_push_tail(cause ? &share_of(cause)->events : &device_events, logged);
    while (device_events.length > size)
        drop_oldest(&device_events);
    while ((size_t)g_sequence_get_length(all_events) - device_events.length > size)
        drop_oldest(largest_share());
}

void rd_event_emit(const struct rd_event *event, const char *format, ...)
{
    rd_assert_on_loop();
    const struct rd_object *object = event->object;
    const struct rd_device *device =
        object && !event->device ? rd_object_device(object) : event->device;
    const struct rd_user *cause = object && !event->cause ? object->owner : event->cause;
    struct rd_logged_event *logged = g_atomic_rc_box_new(struct rd_logged_event);
    GString *text = g_string_new(NULL);
    va_list args;

    va_start(args, format);
    g_autofree char *message = g_strdup_vprintf(format, args);
    va_end(args);

    struct rd_event_header header = {
        .seq = rd_id_next(RD_EVENT_NUMBERS),
        .device = device ? (char *)device->name : NULL,
        .port = event->port,
        .has_port = event->port != 0,
        .object = object ? (char *)object->id : NULL,
        .message = message,
    };

    write_members(event->type, &header, event->details, text);
    open_log();
    *logged = (struct rd_logged_event){
        .seq = header.seq,
        .type = event->type,
        .device_name = header.device,
        .device_guid = device ? device->node_guid : 0,
        .owner = object ? object->owner : event->owner,
        .cause = cause,
        .affected = event->affected ? remember_affected(event->affected) : NULL,
        .text = g_string_free(text, FALSE),
        .processes = copy_processes(event->processes),
    };

    int priority = event->is_routine ? LOG_INFO : event->type->priority;
    struct rd_event_hold *hold = g_new(struct rd_event_hold, 1);

    *hold = (struct rd_event_hold){
        g_atomic_rc_box_acquire(logged), event, .message = g_steal_pointer(&message),
        .fields = takes_journal_line(cause, priority) ? journal_fields(&header) : NULL,
        .priority = priority};
    g_queue_push_tail(&unreleased, hold);
    append(logged, cause);
    RD_TELL_MODULES(on_event, event);
    hold->source = NULL;
    publish_released();
}

void rd_event_restore(struct rd_logged_event *event)
{
    open_log();
    append(event, event->cause);
}

GSequenceIter *rd_event_log_begin(void)
{
    open_log();
    return g_sequence_get_begin_iter(all_events);
}

uint64_t rd_event_newest(void)
{
    return rd_id_last(RD_EVENT_NUMBERS);
}

static GSequenceIter *position_after(GSequence *events, uint64_t seq)
{
    return g_sequence_search(events, &(struct rd_logged_event){.seq = seq}, compare_events, NULL);
}

static const struct rd_logged_event *first_after(GSequence *events, uint64_t seq)
{
    GSequenceIter *position = position_after(events, seq);

    return g_sequence_iter_is_end(position) ? NULL : g_sequence_get(position);
}

const struct rd_logged_event *rd_event_after(const struct rd_session *session, uint64_t seq)
{
    open_log();
    if (session->role == RD_ADMIN)
        return first_after(all_events, seq);

    const struct rd_logged_event *public = first_after(events_of(NULL), seq);
    const struct rd_logged_event *own = first_after(events_of(session->user), seq);

    return !public || (own && own->seq < public->seq) ? own : public;
}

/* How many from position `start` on are numbered `seq` + 1, + 2 and so on, with none missing. */
static int count_consecutive(int start, uint64_t seq)
{
    int least = 0, most = g_sequence_get_length(all_events) - start;

    while (least < most) {
        int count = least + (most - least + 1) / 2;
        const struct rd_logged_event *last =
            g_sequence_get(g_sequence_get_iter_at_pos(all_events, start + count - 1));

        if (last->seq == seq + count)
            least = count;
        else
            most = count - 1;
    }
    return least;
}

uint64_t rd_events_dropped_after(uint64_t seq, uint64_t *first)
{
    open_log();

    int start = g_sequence_iter_get_position(position_after(all_events, seq));
    uint64_t newest = rd_event_newest(), kept = g_sequence_get_length(all_events) - start;

    *first = seq + 1 + count_consecutive(start, seq);
    return seq < newest ? newest - seq - kept : 0;
}

bool rd_event_is_visible(const struct rd_logged_event *event, const struct rd_session *session)
{
    return !event->owner || event->owner == session->user || session->role == RD_ADMIN;
}

void rd_event_write(const struct rd_logged_event *event, const struct rd_session *session,
                    GString *out)
{
    rd_write_raw(out, event->text);
    if (event->affected) {
        rd_write_key(out, "objects");
        rd_write_open(out, '[');
        for (guint i = 0; i < event->affected->len; i++) {
            const struct rd_affected_object *object =
                &g_array_index(event->affected, struct rd_affected_object, i);

            if (rd_session_sees(session, object->owner))
                rd_write_string(out, object->id);
        }
        rd_write_close(out, ']');
    }
    if (event->processes) {
        struct rd_affected_processes visible =
            rd_affected_processes_copy(event->processes, session, SIZE_MAX);

        rd_encode_members(&(struct rd_encoder){.out = out}, rd_affected_processes_record(),
                          &visible);
        rd_value_clear(rd_affected_processes_record(), &visible);
    }
    rd_write_close(out, '}');
}

void rd_gap_write(uint64_t seq, uint64_t missed, GString *out)
{
    g_autofree char *message =
        g_strdup_printf("%" PRIu64 " event%s left the log unread.", missed, rd_plural(missed));
    struct rd_event_header header = {.seq = seq, .message = message};

    write_members(&rd_gap_event, &header, &(struct gap){.missed = missed}, out);
    rd_write_close(out, '}');
}
