/* SPDX-License-Identifier: MIT */
/* Recording an eviction, and stopping the evicted attachment's QPs. */
#include "daemon/region/eviction.h"

#include "daemon/base/log.h"
#include "daemon/base/thread.h"
#include "daemon/device/device.h"
#include "daemon/region/handles.h"
#include "daemon/region/marks.h"
#include "daemon/region/region_qps.h"

/* The flag is in the table of QPs, since a stored descriptor cannot be renamed atomically. */
#define FLAG_OFFSET \
    (RD_QP_TABLE_BYTES - sizeof(struct rd_qp_slot) + offsetof(struct rd_qp_slot, reserved))

void rd_eviction_begin(struct rd_attachment *attachment)
{
    const uint32_t flag = 1;

    attachment->is_evicted = attachment->needs_stop = true;
    if (pwrite(attachment->table_fd, &flag, sizeof(flag), FLAG_OFFSET) < 0)
        rd_log(LOG_WARNING, "A restart will forget that process %d is evicted from region %s: %s.",
               attachment->pid, rd_region_label(attachment->region), g_strerror(errno));
}

/* The last run may have died before it had stopped the QPs. */
void rd_eviction_inherit(struct rd_attachment *attachment)
{
    uint32_t flag = 0;

    attachment->is_evicted = attachment->needs_stop =
        pread(attachment->table_fd, &flag, sizeof(flag), FLAG_OFFSET) > 0 && flag;
}

/* A QP to be stopped first leaves its scheduling leaves, which it cannot do in the error state. */
static void add_reported(struct rd_reported_qp *qp, void *handles)
{
    const struct rd_context *context = qp->attachment->registration->primary->context;

    if (qp->attachment->needs_stop && context->device->provider->leaves)
        context->device->provider->leaves->leave(qp);
    g_hash_table_add(handles, GUINT_TO_POINTER(qp->slot.qp_handle));
}

struct claims {
    GHashTable *reported, *held;
};

/*
 * Whether a handle is an evicted attachment's. A reported QP belongs to its attachment, and any
 * other to the last attachment of its process. An untracked table may list a QP that has been
 * destroyed, so another attachment's claim to its handle prevails.
 */
static bool is_evicted(void *handle, const struct claims *evicted, const struct claims *staying)
{
    if (g_hash_table_contains(staying->reported, handle))
        return false;
    if (g_hash_table_contains(evicted->held, handle) &&
        g_hash_table_contains(evicted->reported, handle))
        return true;
    return !g_hash_table_contains(staying->held, handle);
}

static void stop_qps(int context_fd, const struct claims *evicted, const struct claims *staying)
{
    GHashTableIter all;
    void *handle;

    for (g_hash_table_iter_init(&all, evicted->reported);
         g_hash_table_iter_next(&all, &handle, NULL);) {
        if (!g_hash_table_contains(evicted->held, handle) && is_evicted(handle, evicted, staying))
            rd_handle_stop_qp(context_fd, GPOINTER_TO_UINT(handle));
    }
    /* The kernel refuses those that are not QPs. */
    for (g_hash_table_iter_init(&all, evicted->held);
         g_hash_table_iter_next(&all, &handle, NULL);) {
        if (is_evicted(handle, evicted, staying))
            rd_handle_stop_qp(context_fd, GPOINTER_TO_UINT(handle));
    }
}

static void stop_in(const struct rd_registration *home, const GPtrArray *attachments)
{
    struct claims evicted = {g_hash_table_new(NULL, NULL), g_hash_table_new(NULL, NULL)};
    struct claims staying = {g_hash_table_new(NULL, NULL), g_hash_table_new(NULL, NULL)};

    RD_EACH_IN (rd_attachment, attachment, attachments) {
        const struct claims *claims = attachment->is_evicted ? &evicted : &staying;

        if (attachment->needs_stop)
            rd_marks_freeze(attachment, true);
        else if (attachment->is_evicted)
            continue;
        rd_qp_table_visit_held(attachment, add_reported, claims->reported);
        rd_marks_collect(attachment, RD_HELD_NOW, claims->held);
    }
    stop_qps(home->context->verbs->cmd_fd, &evicted, &staying);
    RD_EACH_IN (rd_attachment, attachment, attachments) {
        if (attachment->needs_stop)
            rd_marks_freeze(attachment, false);
        attachment->needs_stop = false;
    }
    g_hash_table_unref(evicted.reported);
    g_hash_table_unref(evicted.held);
    g_hash_table_unref(staying.reported);
    g_hash_table_unref(staying.held);
}

void rd_evictions_stop_qps(const struct rd_region *primary)
{
    rd_assert_on_worker();
    RD_EACH_IN (rd_registration, home, primary->registrations) {
        g_autoptr(GPtrArray) attachments = rd_attachments_in(home);
        bool is_needed = false;

        RD_EACH_IN (rd_attachment, attachment, attachments)
            is_needed |= attachment->needs_stop;
        if (is_needed && rd_registration_is_live(home))
            stop_in(home, attachments);
    }
}
