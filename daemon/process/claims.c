/* SPDX-License-Identifier: MIT */
/* Collecting QP numbers from the daemon's objects and from attachers' tables. */
#include "daemon/process/claims.h"

#include "daemon/core/lock.h"
#include "daemon/core/registry.h"
#include "daemon/region/qp_table.h"
#include "protocol/value.h"

#include <unistd.h>

/* Attachers decide how full their tables are, and these are read on the loop. */
#define MAX_SLOTS_READ 65536

static void claim(GHashTable *claims, uint32_t qp_num, pid_t pid)
{
    g_hash_table_insert(claims, GUINT_TO_POINTER(qp_num), GINT_TO_POINTER(pid));
}

static void claim_reported(struct rd_reported_qp *qp, void *claims)
{
    claim(claims, qp->slot.qp_num, qp->attachment->pid);
}

/* A region that is busy is left out, so a fault never waits for its lock. */
static void claim_attachers(GHashTable *claims, const struct rd_device *device)
{
    size_t slots = 0;

    for (GTreeNode *node = rd_objects_after(&rd_region_kind, 0); node;
         node = g_tree_node_next(node)) {
        const struct rd_object *object = g_tree_node_value(node);

        if (object->phase != RD_LIVE || object->lock->holder)
            continue;
        RD_EACH_IN (rd_attachment, attachment, RD_EXTRA_OF(object, rd_region)->attachments) {
            if (slots < MAX_SLOTS_READ && attachment->registration &&
                rd_registration_is_on(attachment->registration, device))
                slots += 1 + rd_qp_table_visit(attachment, claim_reported, claims);
        }
    }
}

static void claim_own(GHashTable *claims, const struct rd_device *device)
{
    const struct rd_kind *kind = rd_kind_find("qp");
    const struct rd_field *number = rd_record_find(kind->state(), "qp_num");
    pid_t pid = getpid();

    for (GTreeNode *node = rd_objects_after(kind, 0); node; node = g_tree_node_next(node)) {
        const struct rd_object *object = g_tree_node_value(node);

        if (object->phase == RD_LIVE && rd_object_device(object) == device)
            claim(claims, rd_load_uint(rd_field_slot(number, object->shown_state), number->size),
                  pid);
    }
}

GHashTable *rd_qp_claims(const struct rd_device *device)
{
    GHashTable *claims = g_hash_table_new(NULL, NULL);

    claim_attachers(claims, device);
    claim_own(claims, device);
    return claims;
}
