/* SPDX-License-Identifier: MIT */
/* The event log. */
#include "daemon/core/event.h"

#include "daemon/core/context.h"
#include "daemon/core/counter.h"
#include "daemon/core/subscription.h"
#include "daemon/device/device.h"
#include "daemon/log.h"
#include "daemon/modules.h"
#include "daemon/settings.h"
#include "protocol/encode.h"
#include "protocol/spelling.h"
#include "protocol/writer.h"

#include <inttypes.h>

#define MOST_OBJECTS_HIT 1000

#define GAP(X) X(COUNT, missed, "How many events you missed; in a replay, the most that it can be")
RD_RESULT(gap, GAP);

const struct rd_event_type rd_gap_event = {"gap", "Events left the log before you read them",
                                           LOG_DEBUG, gap_record};

struct hit_object {
    char id[sizeof(((struct rd_object *)0)->id)];
    const struct rd_user *owner;
};

static GTree *by_seq;
static GQueue device_events, object_events;

static GTree *log_index(void)
{
    if (!by_seq)
        by_seq = g_tree_new(rd_compare_numbers);
    return by_seq;
}

static void drop_oldest(GQueue *share)
{
    struct rd_logged_event *event = g_queue_pop_head(share);

    rd_subscriptions_note_dropped(event);
    g_tree_remove(log_index(), &event->seq);
    g_clear_pointer(&event->hit, g_array_unref);
    g_free(event->text);
    g_free(event);
}

static GArray *remember_hit(const GPtrArray *objects)
{
    GArray *hit = g_array_new(FALSE, FALSE, sizeof(struct hit_object));

    for (guint i = 0; i < MIN(objects->len, MOST_OBJECTS_HIT); i++) {
        const struct rd_object *object = objects->pdata[i];
        struct hit_object entry = {.owner = object->owner};

        g_strlcpy(entry.id, object->id, sizeof(entry.id));
        g_array_append_val(hit, entry);
    }
    return hit;
}

static void write_members(const struct rd_event_type *type, struct rd_event_header *header,
                          const void *details, GString *out)
{
    struct rd_encoder encoder = {.out = out, .spell = rd_object_id};

    header->type = (char *)type->name;
    header->time = g_get_real_time();
    rd_write_open(out, '{');
    rd_encode_members(&encoder, rd_event_header_record(), header);
    if (details)
        rd_encode_members(&encoder, type->details(), details);
}

static void write_to_journal(int priority, const struct rd_event_header *header)
{
    g_autoptr(GPtrArray) fields = g_ptr_array_new_with_free_func(g_free);

    g_ptr_array_add(fields, g_strconcat("RDMAD_EVENT=", header->type, NULL));
    g_ptr_array_add(fields, g_strdup_printf("RDMAD_SEQ=%" PRIu64, header->seq));
    if (header->device)
        g_ptr_array_add(fields, g_strconcat("RDMAD_DEVICE=", header->device, NULL));
    if (header->has_port)
        g_ptr_array_add(fields, g_strdup_printf("RDMAD_PORT=%u", header->port));
    if (header->object)
        g_ptr_array_add(fields, g_strconcat("RDMAD_OBJECT=", header->object, NULL));
    rd_log_fields(priority, header->message, fields);
}

static void append(struct rd_logged_event *logged)
{
    GQueue *share = logged->owner ? &object_events : &device_events;

    g_tree_insert(log_index(), &logged->seq, logged);
    g_queue_push_tail(share, logged);
    while (share->length > rd_settings()->event_log_size)
        drop_oldest(share);
    rd_subscriptions_note_new(logged);
}

void rd_event_emit(const struct rd_event *event, const char *format, ...)
{
    const struct rd_object *object = event->object;
    const struct rd_device *device =
        object && !event->device ? object->context->device : event->device;
    struct rd_logged_event *logged = g_new(struct rd_logged_event, 1);
    GString *text = g_string_new(NULL);
    va_list args;

    va_start(args, format);
    g_autofree char *message = g_strdup_vprintf(format, args);
    va_end(args);

    struct rd_event_header header = {
        .seq = rd_counter_next(RD_EVENT_NUMBERS),
        .device = device ? (char *)device->name : NULL,
        .port = event->port,
        .has_port = event->port != 0,
        .object = object ? (char *)object->id : NULL,
        .message = message,
    };

    write_members(event->type, &header, event->details, text);
    write_to_journal(event->type->priority, &header);
    *logged = (struct rd_logged_event){
        .seq = header.seq,
        .type = event->type,
        .device_name = header.device,
        .device_guid = device ? device->node_guid : 0,
        .owner = object ? object->owner : NULL,
        .hit = event->hit ? remember_hit(event->hit) : NULL,
        .text = g_string_free(text, FALSE),
    };
    append(logged);
    RD_TELL_MODULES(on_event, event);
}

uint64_t rd_event_newest(void)
{
    return rd_counter_last(RD_EVENT_NUMBERS);
}

const struct rd_logged_event *rd_event_after(uint64_t seq)
{
    GTreeNode *node = g_tree_upper_bound(log_index(), &seq);

    return node ? g_tree_node_value(node) : NULL;
}

uint64_t rd_events_dropped_after(uint64_t seq, uint64_t *first)
{
    uint64_t newest = rd_event_newest(), kept = 0;

    *first = seq + 1;
    for (GTreeNode *node = g_tree_upper_bound(log_index(), &seq); node;
         node = g_tree_node_next(node), kept++)
        *first += *(uint64_t *)g_tree_node_key(node) == *first;
    return seq < newest ? newest - seq - kept : 0;
}

bool rd_event_is_visible(const struct rd_logged_event *event, const struct rd_session *session)
{
    return !event->owner || rd_session_sees(session, event->owner);
}

void rd_event_write(const struct rd_logged_event *event, const struct rd_session *session,
                    GString *out)
{
    rd_write_raw(out, event->text);
    if (event->hit) {
        rd_write_key(out, "objects");
        rd_write_open(out, '[');
        for (guint i = 0; i < event->hit->len; i++) {
            const struct hit_object *object = &g_array_index(event->hit, struct hit_object, i);

            if (rd_session_sees(session, object->owner))
                rd_write_string(out, object->id);
        }
        rd_write_close(out, ']');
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
