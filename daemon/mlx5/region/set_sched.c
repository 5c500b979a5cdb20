/* SPDX-License-Identifier: MIT */
/* region.set_sched: putting an attacher's QP in leaves of the region's tree. */
#include "daemon/mlx5/qos/sched.h"
#include "daemon/mlx5/region/membership.h"
#include "daemon/region/region_object.h"

#include <string.h>

#define PLACEMENT(X) \
    X(REF(region), id, "Id or name of the region", .required = true) \
    X(U32, qp_num, "Number of a QP that an attacher has reported", .required = true) \
    X(COUNT, attachment, "Number of its attachment, if the QP's alone may not tell") \
    X(STRING, requestor, \
      "Id or name of the leaf, whoever owns it, for the requests that it sends; if absent, none") \
    X(STRING, responder, \
      "The same for its answers, such as the data of RDMA reads (RC only); if absent, none")
RD_PARAMS(placement, PLACEMENT);

static bool is_meant(const struct rd_call *call, const struct rd_reported_qp *qp)
{
    const struct placement *p = RD_PARAMS_OF(call, placement);
    const struct rd_attachment *attachment = qp->attachment;

    return qp->slot.qp_num == p->qp_num &&
           (!p->has_attachment || attachment->number == p->attachment) &&
           (attachment->user == call->session->user ||
            rd_session_sees(call->session, call->object->owner));
}

struct search {
    const struct rd_call *call;
    struct rd_reported_qp found;
    bool is_ambiguous;
};

static void consider(struct rd_reported_qp *qp, void *data)
{
    struct search *search = data;

    if (!is_meant(search->call, qp))
        return;
    search->is_ambiguous |= search->found.attachment && search->found.attachment != qp->attachment;
    search->found = *qp;
}

/* On a worker, since the attachers decide how long it takes. */
static int find_qp(struct rd_call *call, struct rd_reported_qp *found)
{
    const struct rd_region *region = RD_EXTRA_OF(call->object, rd_region);
    const struct placement *p = RD_PARAMS_OF(call, placement);
    struct search search = {.call = call};

    RD_EACH_IN (rd_registration, registration, region->registrations)
        rd_qp_tables_visit(registration, consider, &search);
    *found = search.found;
    if (search.is_ambiguous)
        return rd_fail_param(call->error, "attachment",
                             "Several attachments have a QP %u, and \"attachment\" must say which "
                             "is meant.",
                             p->qp_num);
    if (found->attachment)
        return 0;
    rd_fail(call->error, ENOENT, "Region %s has no QP %u that you may move.",
            rd_region_label(region), p->qp_num);
    rd_error_hint(call->error, "region.qps lists those that attachers have reported.");
    return rd_error_field(call->error, "qp_num");
}

/* What a call's two names mean in one context. */
struct named_leaves {
    const struct rd_object *leaves[RD_SIDES];
};

static const char *leaf_name(const struct placement *p, enum rd_side side)
{
    return side == RD_REQUESTOR ? p->requestor : p->responder;
}

static void note_leaf(const struct rd_call *call, const struct rd_object *leaf)
{
    const struct rd_region *primary = RD_EXTRA_OF(call->object, rd_region)->primary;
    struct named_leaves *named = call->saved;
    guint index;

    if (!g_ptr_array_find(primary->registrations, rd_region_object_home(leaf), &index))
        return;
    for (int side = 0; side < RD_SIDES; side++) {
        const char *text = leaf_name(RD_PARAMS_OF(call, placement), side);
        const struct rd_object **found = &named[index].leaves[side];

        if (text && (!*found || leaf->number < (*found)->number) &&
            rd_region_object_is_called(leaf, text))
            *found = leaf;
    }
}

/* Walks the object graph, which also has the leaves that earlier steps have planned. */
static void note_leaves_below(const struct rd_call *call, const struct rd_object *object)
{
    for (const GList *link = object->users.head; link; link = link->next) {
        const struct rd_object *user = ((const struct rd_edge *)link->data)->user;

        if (user->is_doomed)
            continue;
        if (user->kind == &rd_sched_leaf_kind)
            note_leaf(call, user);
        else if (strcmp(user->kind->name, "sched_node") == 0)
            note_leaves_below(call, user);
    }
}

/*
 * Workers may not read names, and the QP's context is not known yet, so this looks in each. It does
 * so whoever owns them, since an attacher need not be able to see the leaves in any other way.
 */
static int find_leaves(struct rd_call *call)
{
    const struct rd_region *primary = RD_EXTRA_OF(call->object, rd_region)->primary;

    call->saved = g_new0(struct named_leaves, primary->registrations->len);
    RD_EACH_IN (rd_region, sharer, primary->sharers)
        note_leaves_below(call, sharer->object);
    return 0;
}

static int choose_leaves(const struct rd_call *call, struct rd_call *on_device,
                         const struct rd_registration *home, uint32_t ids[RD_SIDES])
{
    const struct named_leaves *named = call->saved;
    guint index = 0;

    g_ptr_array_find(home->region->registrations, home, &index);
    for (int side = 0; side < RD_SIDES; side++) {
        const struct rd_object *leaf = named[index].leaves[side];
        const char *text = leaf_name(RD_PARAMS_OF(call, placement), side);

        if (text && !leaf) {
            rd_fail(call->error, ENOENT, "Region %s has no leaf \"%.200s\" on %s.",
                    rd_region_label(home->region), text, home->keys.device);
            return rd_error_field(call->error, side == RD_REQUESTOR ? "requestor" : "responder");
        }
        if (leaf && !RD_EXTRA_OF(leaf, rd_sched_element)->caps.has_qps)
            return rd_unsupported(on_device, RD_SCHEDULING " of QPs");
        ids[side] = rd_sched_element_id(leaf);
    }
    return 0;
}

static int place(struct rd_call *call, struct rd_reported_qp *qp)
{
    const struct rd_registration *home = qp->attachment->registration->primary;

    if (!rd_registration_is_live(home))
        return rd_fail(call->error, ENODEV, "Region %s is not registered on %s now.",
                       rd_region_label(home->region), home->keys.device);

    struct rd_call on_device = {.method = call->method,
                                .context = home->context,
                                .device = home->context->device,
                                .verbs = home->context->verbs,
                                .error = call->error};
    uint32_t ids[RD_SIDES] = {0};
    int r = choose_leaves(call, &on_device, home, ids);

    return r < 0 ? r : rd_member_place(&on_device, qp, ids);
}

static int set_sched(struct rd_call *call)
{
    struct rd_reported_qp qp;
    int r = find_qp(call, &qp);

    if (!qp.attachment || r < 0)
        return r;
    r = place(call, &qp);
    if (r == 0)
        *RD_RESULT_OF(call, region_qp) = rd_region_qp_describe(&qp);
    return r;
}

static const struct rd_method methods[] = {
    {
        .name = "region.set_sched",
        .doc = "Put an attacher's QP in leaves of the region's tree, or with neither take it out",
        .params = placement_record,
        .result = region_qp_record,
        .role = RD_OBSERVER,
        .for_guests = true,
        .check = find_leaves,
        .run = set_sched,
    },
    {0},
};

RD_MODULE(set_sched, .methods = methods);
