/* SPDX-License-Identifier: MIT */
/* Attachments. One lasts until the last copy of its pipe's write end is closed. */
#include "daemon/region/attachment.h"

#include "daemon/fd_store.h"
#include "daemon/log.h"
#include "daemon/loop.h"
#include "daemon/region/handles.h"
#include "daemon/region/record.h"
#include "daemon/region/region_upkeep.h"

#include <inttypes.h>
#include <limits.h>
#include <poll.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>

#define SLOTS_PER_READ 128

#define REGION_ATTACHMENT_NEWS(X) \
    X(COUNT, attachment, "Number of the attachment") \
    X(STRING, user, "Who attached") \
    X(U32, pid, "The process that connected") \
    X(U32, destroyed_qps, "How many QPs it left behind that were destroyed", .optional = true)
RD_RESULT(region_attachment_news, REGION_ATTACHMENT_NEWS);

const struct rd_event_type rd_region_attached_event = {
    "region_attached", "A process attached to a region", LOG_DEBUG, region_attachment_news_record};
const struct rd_event_type rd_region_detached_event = {"region_detached",
                                                       "A process detached from a region, or ended",
                                                       LOG_DEBUG, region_attachment_news_record};

/* All there is to know goes into its name in the descriptor store, so attaching needs no disk. */
enum name_part {
    NUMBER,
    UID,
    IS_CAPPED,
    PID,
    SINCE,
    DEVICE,
    EPOCH,
    NAME_PARTS
};

#define NAME_PREFIX "attachment-"

static char *stored_name(const struct rd_attachment *attachment)
{
    guint index = 0;
    bool has_device =
        g_ptr_array_find(attachment->region->registrations, attachment->registration, &index);

    return rd_record_fd_name(
        attachment->region, NAME_PREFIX "%" PRIu64 "-%u-%d-%d-%" PRId64 "-%u-%u",
        attachment->number, attachment->user->uid, attachment->user->is_capped, attachment->pid,
        attachment->since, has_device ? index + 1 : 0, attachment->epoch);
}

void rd_attachment_free(struct rd_attachment *attachment)
{
    if (attachment->pipe_fd >= 0)
        close(attachment->pipe_fd);
    if (attachment->table_fd >= 0)
        close(attachment->table_fd);
    g_free(attachment);
}

static int open_descriptors(struct rd_attachment *attachment, int *write_end)
{
    int ends[2];

    if (pipe2(ends, O_CLOEXEC) < 0)
        return rd_errno();
    attachment->pipe_fd = ends[0];
    *write_end = ends[1];
    if (!attachment->epoch)
        return 0;
    attachment->table_fd = memfd_create("rdmad-qps", MFD_CLOEXEC | MFD_ALLOW_SEALING);
    if (attachment->table_fd < 0 || ftruncate(attachment->table_fd, RD_QP_TABLE_BYTES) < 0 ||
        fcntl(attachment->table_fd, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL) < 0)
        return rd_errno();
    return 0;
}

static int keep(const struct rd_attachment *attachment, struct rd_error *error)
{
    g_autofree char *name = stored_name(attachment);
    const int fds[] = {attachment->pipe_fd, attachment->table_fd};

    return rd_regions_are_kept() ? rd_fd_store_put(name, fds, attachment->epoch ? 2 : 1, error) : 0;
}

int rd_attachment_begin(const struct rd_attachment *who, struct rd_attachment **attachment,
                        int *write_end, struct rd_error *error)
{
    struct rd_attachment *made = g_memdup2(who, sizeof(*who));

    made->epoch = made->registration ? made->registration->keys.epoch : 0;
    made->pipe_fd = made->table_fd = *write_end = -1;

    int r = open_descriptors(made, write_end);

    if (r == 0)
        r = keep(made, error);
    if (r < 0) {
        if (*write_end >= 0)
            close(*write_end);
        rd_attachment_free(made);
        return r;
    }
    g_ptr_array_add(made->region->attachments, made);
    *attachment = made;
    return 0;
}

bool rd_attachment_is_present(const struct rd_attachment *attachment)
{
    struct pollfd pipe = {.fd = attachment->pipe_fd};

    return !attachment->has_ended && !(poll(&pipe, 1, 0) > 0 && (pipe.revents & POLLHUP));
}

/* Its handles mean nothing in a context that was opened after its own was lost. */
static bool is_in(const struct rd_attachment *attachment,
                  const struct rd_registration *registration)
{
    return !attachment->has_ended && attachment->epoch && attachment->registration &&
           attachment->registration->primary == registration->primary &&
           attachment->epoch == registration->primary->keys.epoch;
}

/* The registration that keeps the context which it holds; NULL if there is none, or no more. */
static struct rd_registration *home_of(const struct rd_attachment *attachment)
{
    return is_in(attachment, attachment->registration) ? attachment->registration->primary : NULL;
}

/* Read rather than mapped, since the attacher can punch holes in it. */
static void read_taken_slots(const struct rd_attachment *attachment, GArray *taken)
{
    struct rd_qp_slot slots[SLOTS_PER_READ];

    for (off_t at = 0; pread(attachment->table_fd, slots, sizeof(slots), at) == sizeof(slots);
         at += sizeof(slots)) {
        for (size_t i = 0; i < SLOTS_PER_READ; i++) {
            if (slots[i].state == RD_SLOT_UNUSED)
                return;

            struct rd_reported_qp qp = {attachment, at / sizeof(*slots) + i, slots[i]};

            if (slots[i].state == RD_SLOT_TAKEN)
                g_array_append_val(taken, qp);
        }
    }
}

static GArray *new_slots(void)
{
    return g_array_new(FALSE, FALSE, sizeof(struct rd_reported_qp));
}

GArray *rd_reported_qps(const struct rd_registration *registration)
{
    GArray *qps = new_slots();

    RD_EACH_IN (rd_region, sharer, registration->region->primary->sharers) {
        RD_EACH_IN (rd_attachment, attachment, sharer->attachments) {
            if (is_in(attachment, registration))
                read_taken_slots(attachment, qps);
        }
    }
    return qps;
}

int rd_reported_qp_save_leaves(const struct rd_reported_qp *qp)
{
    off_t at = (off_t)(qp->index * sizeof(qp->slot) + offsetof(struct rd_qp_slot, leaves));

    return pwrite(qp->attachment->table_fd, qp->slot.leaves, sizeof(qp->slot.leaves), at) < 0
               ? rd_errno()
               : 0;
}

/* A QP that was destroyed behind the table's back may have left its handle to one of these. */
static GHashTable *qps_of_others(const struct rd_attachment *attachment)
{
    GHashTable *handles = g_hash_table_new(NULL, NULL);
    g_autoptr(GArray) qps = rd_reported_qps(attachment->registration);

    for (guint i = 0; i < qps->len; i++) {
        const struct rd_reported_qp *qp = &g_array_index(qps, struct rd_reported_qp, i);

        if (qp->attachment != attachment)
            g_hash_table_add(handles, GUINT_TO_POINTER(qp->slot.qp_handle));
    }
    return handles;
}

static void destroy_cq(void *handle, void *unused G_GNUC_UNUSED, void *context_fd)
{
    if (GPOINTER_TO_UINT(handle) != RD_NO_HANDLE)
        rd_handle_destroy(*(int *)context_fd,
                          (struct rd_handle){UVERBS_OBJECT_CQ, GPOINTER_TO_UINT(handle)});
}

/* What does not go now is left to the sweep, which reports it. */
static void destroy_queues(struct rd_attachment *attachment, const GArray *slots)
{
    g_autoptr(GHashTable) spared = qps_of_others(attachment);
    g_autoptr(GHashTable) cqs = g_hash_table_new(NULL, NULL);
    int context_fd = attachment->registration->primary->context->verbs->cmd_fd;

    for (guint i = 0; i < slots->len; i++) {
        const struct rd_qp_slot *slot = &g_array_index(slots, struct rd_reported_qp, i).slot;

        if (!g_hash_table_add(spared, GUINT_TO_POINTER(slot->qp_handle)) ||
            rd_handle_destroy(context_fd, (struct rd_handle){UVERBS_OBJECT_QP, slot->qp_handle}) <
                0)
            continue;
        attachment->destroyed_qps++;
        g_hash_table_add(cqs, GUINT_TO_POINTER(slot->send_cq_handle));
        g_hash_table_add(cqs, GUINT_TO_POINTER(slot->recv_cq_handle));
    }
    g_hash_table_foreach(cqs, destroy_cq, &context_fd);
}

void rd_attachment_end(struct rd_attachment *attachment)
{
    struct rd_registration *home = home_of(attachment);
    g_autofree char *name = stored_name(attachment);
    g_autoptr(GArray) slots = new_slots();

    /* First, so that no later run destroys these handles again, when they are somebody else's. */
    rd_fd_store_remove(name);
    if (home && rd_registration_is_live(home)) {
        read_taken_slots(attachment, slots);
        if (slots->len > 0)
            destroy_queues(attachment, slots);
        home->needs_sweep = true;
    }
    attachment->has_ended = true;
}

static bool has_attacher(const struct rd_registration *registration)
{
    RD_EACH_IN (rd_region, sharer, registration->region->sharers) {
        RD_EACH_IN (rd_attachment, attachment, sharer->attachments) {
            if (is_in(attachment, registration))
                return true;
        }
    }
    return false;
}

/* Its context is in the store but not open, before or after a restart, so its QPs must wait. */
static bool must_wait(const struct rd_attachment *attachment)
{
    const struct rd_registration *home = home_of(attachment);

    return home && !rd_registration_is_live(home);
}

static void end_absent(struct rd_region *region)
{
    RD_EACH_IN (rd_attachment, attachment, region->attachments) {
        if (!attachment->has_ended && !rd_attachment_is_present(attachment) &&
            !must_wait(attachment))
            rd_attachment_end(attachment);
    }
}

void rd_attachments_reap(struct rd_region *region)
{
    const struct rd_region *primary = region->primary;

    RD_EACH_IN (rd_region, sharer, primary->sharers)
        end_absent(sharer);
    /* Nothing tells which MR is that one's, or who is attached to it. */
    if (primary->has_unrestored_companion)
        return;
    RD_EACH_IN (rd_registration, registration, primary->registrations) {
        if (registration->needs_sweep && rd_registration_is_live(registration) &&
            !has_attacher(registration))
            rd_registration_sweep(registration);
    }
}

static void move_to(struct rd_attachment *attachment, struct rd_registration *home)
{
    g_autofree char *old_name = stored_name(attachment);
    struct rd_error error = {0};

    /* First, since the store takes no descriptor twice. */
    rd_fd_store_remove(old_name);
    attachment->region = home->region;
    attachment->registration = home;
    g_ptr_array_add(home->region->attachments, attachment);
    if (keep(attachment, &error) < 0)
        rd_log(LOG_WARNING, "A restart will end the attachment of process %d to region %s. %s",
               attachment->pid, rd_region_label(home->region), error.message);
    rd_error_clear(&error);
}

void rd_attachments_hand_over(struct rd_region *region)
{
    for (guint i = 0; i < region->attachments->len;) {
        struct rd_registration *home = home_of(region->attachments->pdata[i]);

        if (home)
            move_to(g_ptr_array_steal_index(region->attachments, i), home);
        else
            i++;
    }
}

static void on_pipe(int fd, short what G_GNUC_UNUSED, void *data)
{
    struct rd_attachment *attachment = data;
    char ignored[PIPE_BUF];

    if (read(fd, ignored, sizeof(ignored)) != 0)
        return;
    event_del(attachment->watch);
    rd_region_ask_for_upkeep(attachment->region);
}

static void watch(struct rd_attachment *attachment)
{
    if (attachment->watch)
        return;
    attachment->watch = rd_watch_readable(attachment->pipe_fd, on_pipe, attachment);
    /* The quota was checked when it attached. */
    attachment->descriptors = rd_charge_for(attachment->user, RD_DESCRIPTORS);
    if (attachment->watch)
        rd_charge_force(&attachment->descriptors, RD_ATTACHMENT_DESCRIPTORS);
}

static void unwatch(struct rd_attachment *attachment)
{
    if (!attachment->watch)
        return;
    g_clear_pointer(&attachment->watch, event_free);
    rd_charge_release(&attachment->descriptors);
}

static void announce(const struct rd_attachment *attachment, bool has_ended)
{
    struct region_attachment_news news = {
        .attachment = attachment->number,
        .user = attachment->user->name,
        .pid = attachment->pid,
        .destroyed_qps = attachment->destroyed_qps,
        .has_destroyed_qps = has_ended,
    };

    rd_event_emit(&(struct rd_event){.type = has_ended ? &rd_region_detached_event
                                                       : &rd_region_attached_event,
                                     .object = attachment->region->object,
                                     .details = &news},
                  "Process %u of %s has %s region %s.", news.pid, news.user,
                  has_ended ? "left" : "attached to", rd_region_label(attachment->region));
}

void rd_attachments_publish(struct rd_region *region)
{
    for (guint i = 0; i < region->attachments->len;) {
        struct rd_attachment *attachment = region->attachments->pdata[i];

        if (!attachment->is_announced)
            announce(attachment, false);
        attachment->is_announced = true;
        if (attachment->has_ended) {
            announce(attachment, true);
            unwatch(attachment);
            rd_attachment_free(g_ptr_array_steal_index(region->attachments, i));
        } else {
            watch(attachment);
            i++;
        }
    }
}

void rd_attachments_unwatch(struct rd_region *region)
{
    RD_EACH_IN (rd_attachment, attachment, region->attachments)
        unwatch(attachment);
}

static bool parse_name(const char *text, guint64 *parts)
{
    g_auto(GStrv) words = g_strsplit(text, "-", -1);
    bool is_valid = g_strv_length(words) == NAME_PARTS;

    for (size_t i = 0; is_valid && i < NAME_PARTS; i++)
        is_valid = g_ascii_string_to_unsigned(words[i], 10, 0, INT64_MAX, &parts[i], NULL);
    return is_valid;
}

static void inherit(struct rd_region *region, const char *name, const guint64 *parts)
{
    struct rd_attachment *attachment = g_new(struct rd_attachment, 1);
    struct stat status;

    *attachment = (struct rd_attachment){
        .region = region,
        .number = parts[NUMBER],
        .user = rd_user_of(parts[UID], parts[IS_CAPPED]),
        .pid = (pid_t)parts[PID],
        .since = (int64_t)parts[SINCE],
        .registration = parts[DEVICE] ? region->registrations->pdata[parts[DEVICE] - 1] : NULL,
        .epoch = parts[EPOCH],
        .pipe_fd = -1,
        .table_fd = -1,
        .is_announced = true,
    };
    /* They come back in any order. */
    for (int fd; (fd = rd_fd_store_take(name)) >= 0;) {
        if (fstat(fd, &status) == 0 && S_ISFIFO(status.st_mode))
            attachment->pipe_fd = fd;
        else
            attachment->table_fd = fd;
    }
    if (attachment->pipe_fd >= 0)
        return g_ptr_array_add(region->attachments, attachment);
    rd_fd_store_remove(name);
    rd_attachment_free(attachment);
}

static int compare_numbers(const void *a, const void *b)
{
    return rd_compare_numbers(&(*(struct rd_attachment *const *)a)->number,
                              &(*(struct rd_attachment *const *)b)->number);
}

void rd_attachments_inherit(struct rd_region *region)
{
    g_autofree char *prefix = rd_record_fd_name(region, NAME_PREFIX);
    g_autoptr(GPtrArray) names = rd_fd_store_list(prefix);
    guint64 parts[NAME_PARTS];

    for (guint i = 0; i < names->len; i++) {
        const char *name = names->pdata[i];

        if (parse_name(name + strlen(prefix), parts) && parts[DEVICE] <= region->registrations->len)
            inherit(region, name, parts);
    }
    g_ptr_array_sort(region->attachments, compare_numbers);
}
