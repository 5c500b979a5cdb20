/* SPDX-License-Identifier: MIT */
/* region.qps and region.set_sched: the QPs that attachers have made, and their leaves. */
#include "daemon/device/device.h"
#include "daemon/mlx5/sched.h"
#include "daemon/region/membership.h"
#include "daemon/region/resident.h"
#include "daemon/settings.h"

#include <string.h>

#define MOST_QPS_LISTED 65536

#define REGION_QP(X) \
    X(U32, qp_num, "Its number", .column = true) \
    X(DEVICE, device, "Its device", .column = true) \
    X(COUNT, attachment, "The attachment that reported it") \
    X(STRING, user, "Who attached", .column = true) \
    X(U32, pid, "The process that attached", .column = true) \
    X(STRING, requestor, "Id of the leaf for the requests that it sends", .nullable = true, \
      .column = true) \
    X(STRING, responder, "Id of the leaf for its answers", .nullable = true, .column = true)
RD_RESULT(region_qp, REGION_QP);

#define QPS_REQUEST(X) X(REF(region), id, "Id or name of the region", .required = true)
RD_PARAMS(qps_request, QPS_REQUEST);

#define REGION_QPS(X) \
    X(LIST(STRUCT(region_qp)), items, "The QPs, by device and attachment") \
    X(COUNT, omitted, "How many more there are than fit in a reply")
RD_RESULT(region_qps, REGION_QPS);

#define PLACEMENT(X) \
    X(REF(region), id, "Id or name of the region", .required = true) \
    X(U32, qp_num, "Number of a QP that an attacher has reported", .required = true) \
    X(COUNT, attachment, "Number of its attachment, if the QP's alone may not tell") \
    X(STRING, requestor, \
      "Id or name of the leaf, whoever owns it, for the requests that it sends; if absent, none") \
    X(STRING, responder, \
      "The same for its answers, such as the data of RDMA reads (RC only); if absent, none")
RD_PARAMS(placement, PLACEMENT);

struct move {
    struct rd_reported_qp qp;
    const struct rd_object *leaves[RD_SIDES];
};

static char *leaf_id(const struct rd_registration *registration, uint32_t element_id)
{
    RD_EACH_IN (rd_resident, resident, registration->primary->residents) {
        if (resident->object->kind == &rd_sched_leaf_kind &&
            rd_sched_element_id(resident->object) == element_id)
            return g_strdup(resident->object->id);
    }
    return NULL;
}

static struct region_qp describe(const struct rd_reported_qp *qp)
{
    const struct rd_attachment *attachment = qp->attachment;

    return (struct region_qp){
        .qp_num = qp->slot.qp_num,
        .device = g_strdup(attachment->registration->keys.device),
        .attachment = attachment->number,
        .user = g_strdup(attachment->user->name),
        .pid = attachment->pid,
        .requestor = leaf_id(attachment->registration, qp->slot.leaves[RD_REQUESTOR]),
        .responder = leaf_id(attachment->registration, qp->slot.leaves[RD_RESPONDER]),
    };
}

static int list_qps(struct rd_call *call)
{
    g_autoptr(GArray) items = g_array_new(FALSE, FALSE, sizeof(struct region_qp));
    const struct rd_region *region = call->object->extra;
    struct region_qps *result = call->result;

    RD_EACH_IN (rd_registration, registration, region->registrations) {
        g_autoptr(GArray) qps = rd_reported_qps(registration);

        for (guint i = 0; i < qps->len && items->len < MOST_QPS_LISTED; i++) {
            struct region_qp item = describe(&g_array_index(qps, struct rd_reported_qp, i));

            g_array_append_val(items, item);
        }
        result->omitted += qps->len;
    }
    result->omitted -= items->len;
    result->items.items = g_array_steal(items, &result->items.count);
    return 0;
}

static bool is_meant(const struct rd_call *call, const struct rd_reported_qp *qp)
{
    const struct placement *p = call->params;
    const struct rd_attachment *attachment = qp->attachment;

    return qp->slot.qp_num == p->qp_num &&
           (!p->has_attachment || attachment->number == p->attachment) &&
           (attachment->user == call->session->user ||
            rd_session_sees(call->session, call->object->owner));
}

static int find_qp(struct rd_call *call, struct rd_reported_qp *found)
{
    const struct rd_region *region = call->object->extra;
    const struct placement *p = call->params;

    RD_EACH_IN (rd_registration, registration, region->registrations) {
        g_autoptr(GArray) qps = rd_reported_qps(registration);

        for (guint i = 0; i < qps->len; i++) {
            const struct rd_reported_qp *qp = &g_array_index(qps, struct rd_reported_qp, i);

            if (!is_meant(call, qp))
                continue;
            if (found->attachment && found->attachment != qp->attachment)
                return rd_fail_param(call->error, "attachment",
                                     "Several attachments have a QP %u, and \"attachment\" must "
                                     "say which is meant.",
                                     p->qp_num);
            *found = *qp;
        }
    }
    if (found->attachment)
        return 0;
    rd_fail(call->error, ENOENT, "Region %s has no QP %u that you may move.",
            rd_region_label(region), p->qp_num);
    rd_error_hint(call->error, "region.qps lists those that attachers have reported.");
    return rd_error_field(call->error, "qp_num");
}

/* Among the context's own, since an attacher need not be able to see them in any other way. */
static int find_leaf(struct rd_call *call, const struct rd_registration *home, const char *field,
                     const char *text, const struct rd_object **found)
{
    if (!text)
        return 0;
    for (GTreeNode *node = rd_objects_after(&rd_sched_leaf_kind, 0); node;
         node = g_tree_node_next(node)) {
        *found = g_tree_node_value(node);
        if ((*found)->context == home->context && !(*found)->is_doomed &&
            rd_resident_is_called(*found, text))
            return 0;
    }
    rd_fail(call->error, ENOENT, "Region %s has no leaf \"%.200s\" on %s.",
            rd_region_label(home->region), text, home->keys.device);
    return rd_error_field(call->error, field);
}

static int check_move(struct rd_call *call)
{
    const struct placement *p = call->params;
    struct move *move = call->saved = g_new0(struct move, 1);
    int r = find_qp(call, &move->qp);

    if (!move->qp.attachment || r < 0)
        return r;

    const struct rd_registration *home = move->qp.attachment->registration->primary;

    if (!rd_registration_is_live(home))
        return rd_fail(call->error, ENODEV, "Region %s is not registered on %s now.",
                       rd_region_label(home->region), home->keys.device);
    r = find_leaf(call, home, "requestor", p->requestor, &move->leaves[RD_REQUESTOR]);
    return r < 0 ? r
                 : find_leaf(call, home, "responder", p->responder, &move->leaves[RD_RESPONDER]);
}

static int set_sched(struct rd_call *call)
{
    struct move *move = call->saved;
    struct rd_context *context = move->qp.attachment->registration->primary->context;
    struct rd_call on_device = {.method = call->method,
                                .context = context,
                                .device = context->device,
                                .verbs = context->verbs,
                                .error = call->error};
    uint32_t ids[RD_SIDES];

    if (move->qp.attachment->has_ended)
        return rd_fail(call->error, ENOENT, "QP %u has been destroyed.", move->qp.slot.qp_num);
    for (int side = 0; side < RD_SIDES; side++) {
        const struct rd_object *leaf = move->leaves[side];

        if (leaf && !((const struct rd_sched_element *)leaf->extra)->caps.has_qps)
            return rd_unsupported(&on_device, RD_SCHEDULING " of QPs");
        ids[side] = rd_sched_element_id(leaf);
    }

    int r = rd_member_place(&on_device, &move->qp, ids);

    if (r == 0)
        *(struct region_qp *)call->result = describe(&move->qp);
    return r;
}

static const struct rd_method methods[] = {
    {
        .name = "region.qps",
        .doc = "List the QPs that attachers have reported, with their processes and leaves",
        .params = qps_request_record,
        .result = region_qps_record,
        .role = RD_OBSERVER,
        .for_guests = true,
        .effect = RD_READS,
        .reply_bytes = 16 * RD_MIB,
        .run = list_qps,
    },
    {
        .name = "region.set_sched",
        .doc = "Put an attacher's QP in leaves of the region's tree, or with neither take it out",
        .params = placement_record,
        .result = region_qp_record,
        .role = RD_OBSERVER,
        .for_guests = true,
        .check = check_move,
        .run = set_sched,
    },
    {0},
};

RD_MODULE(region_qps, .methods = methods);
