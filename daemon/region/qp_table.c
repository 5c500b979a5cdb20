/* SPDX-License-Identifier: MIT */
/* Reading attachers' tables of QPs, and destroying what they list. */
#include "daemon/region/qp_table.h"

#include "daemon/base/thread.h"
#include "daemon/region/handles.h"
#include "daemon/region/marks.h"

#define SLOTS_PER_READ 128

/* Read rather than mapped, since the attacher can punch holes in it. */
size_t rd_qp_table_visit(const struct rd_attachment *attachment, rd_qp_visitor visit, void *data)
{
    struct rd_qp_slot slots[SLOTS_PER_READ];
    size_t index = 0;

    while (index < RD_QP_TABLE_SLOTS && pread(attachment->table_fd, slots, sizeof(slots),
                                              (off_t)(index * sizeof(*slots))) == sizeof(slots)) {
        for (size_t i = 0; i < SLOTS_PER_READ; i++, index++) {
            if (slots[i].state == RD_SLOT_UNUSED)
                return index;
            if (slots[i].state == RD_SLOT_TAKEN)
                visit(&(struct rd_reported_qp){attachment, index, slots[i]}, data);
        }
    }
    return index;
}

bool rd_qp_tables_visit_some(const struct rd_registration *registration, size_t max_slots,
                             rd_qp_visitor visit, void *data)
{
    size_t slots = 0;

    RD_EACH_IN (rd_region, sharer, registration->region->primary->sharers) {
        RD_EACH_IN (rd_attachment, attachment, sharer->attachments) {
            if (!rd_attachment_is_in(attachment, registration))
                continue;
            if (slots >= max_slots)
                return false;
            slots += rd_qp_table_visit(attachment, visit, data);
        }
    }
    return true;
}

void rd_qp_tables_visit(const struct rd_registration *registration, rd_qp_visitor visit, void *data)
{
    rd_qp_tables_visit_some(registration, SIZE_MAX, visit, data);
}

struct held_visit {
    GHashTable *held;
    rd_qp_visitor visit;
    void *data;
};

static void visit_if_held(struct rd_reported_qp *qp, void *data)
{
    const struct held_visit *how = data;

    if (!how->held || g_hash_table_contains(how->held, GUINT_TO_POINTER(qp->slot.qp_handle)))
        how->visit(qp, how->data);
}

void rd_qp_table_visit_held(const struct rd_attachment *attachment, rd_qp_visitor visit, void *data)
{
    rd_assert_on_worker();
    g_autoptr(GHashTable) held = g_hash_table_new(NULL, NULL);
    bool is_tracked = rd_marks_collect(attachment, RD_HELD_NOW, held);

    rd_qp_table_visit(attachment, visit_if_held,
                      &(struct held_visit){is_tracked ? held : NULL, visit, data});
}

int rd_reported_qp_save_leaves(const struct rd_reported_qp *qp)
{
    off_t at = (off_t)(qp->index * sizeof(qp->slot) + offsetof(struct rd_qp_slot, leaves));

    return pwrite(qp->attachment->table_fd, qp->slot.leaves, sizeof(qp->slot.leaves), at) < 0
               ? rd_errno()
               : 0;
}

struct doomed_qps {
    const struct rd_attachment *attachment;
    GHashTable *slots; /* the QP's handle -> rd_qp_slot */
};

static void doom(struct rd_reported_qp *qp, void *data)
{
    const struct doomed_qps *doomed = data;

    g_hash_table_insert(doomed->slots, GUINT_TO_POINTER(qp->slot.qp_handle),
                        g_memdup2(&qp->slot, sizeof(qp->slot)));
}

/* If a QP was destroyed without updating the table, another attacher's may have its handle. */
static void spare_if_of_another(struct rd_reported_qp *qp, void *data)
{
    const struct doomed_qps *doomed = data;

    if (qp->attachment != doomed->attachment)
        g_hash_table_remove(doomed->slots, GUINT_TO_POINTER(qp->slot.qp_handle));
}

static void destroy_cq(void *handle, void *unused G_GNUC_UNUSED, void *context_fd)
{
    if (GPOINTER_TO_UINT(handle) != RD_NO_HANDLE)
        rd_handle_destroy(*(int *)context_fd,
                          (struct rd_handle){UVERBS_OBJECT_CQ, GPOINTER_TO_UINT(handle)});
}

/* What cannot be destroyed now is left to rd_orphans_reap(), which reports it. */
uint32_t rd_qp_table_destroy_queues(const struct rd_attachment *attachment)
{
    rd_assert_on_worker();
    g_autoptr(GHashTable) slots = g_hash_table_new_full(NULL, NULL, NULL, g_free);
    g_autoptr(GHashTable) cqs = g_hash_table_new(NULL, NULL);
    struct doomed_qps doomed = {attachment, slots};
    int context_fd = attachment->registration->primary->context->verbs->cmd_fd;
    uint32_t destroyed = 0;
    GHashTableIter all;
    struct rd_qp_slot *slot;

    rd_qp_table_visit_held(attachment, doom, &doomed);
    if (g_hash_table_size(slots) > 0 && !rd_marks_read_head(attachment, &(struct rd_marks){0}))
        rd_qp_tables_visit(attachment->registration, spare_if_of_another, &doomed);
    for (g_hash_table_iter_init(&all, slots); g_hash_table_iter_next(&all, NULL, (void **)&slot);) {
        if (rd_handle_destroy(context_fd, (struct rd_handle){UVERBS_OBJECT_QP, slot->qp_handle}) <
            0)
            continue;
        destroyed++;
        g_hash_table_add(cqs, GUINT_TO_POINTER(slot->send_cq_handle));
        g_hash_table_add(cqs, GUINT_TO_POINTER(slot->recv_cq_handle));
    }
    g_hash_table_foreach(cqs, destroy_cq, &context_fd);
    return destroyed;
}
