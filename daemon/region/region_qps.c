/* SPDX-License-Identifier: MIT */
/* region.qps and region.set_sched: the QPs that attachers have made, and their leaves. */
#include "daemon/base/settings.h"
#include "daemon/device/device.h"
#include "daemon/mlx5/qos/sched.h"
#include "daemon/region/allow.h"
#include "daemon/region/membership.h"
#include "daemon/region/qp_status.h"
#include "daemon/region/region_object.h"
#include "daemon/verbs/qp.h"

#include <string.h>

#define MAX_QPS_LISTED 65536

#define REGION_QP(X) \
    X(U32, qp_num, "Its number", .column = true) \
    X(DEVICE, device, "Its device", .column = true) \
    X(ENUM(rd_qp_states), qp_state, "Its state; null if the device does not tell", \
      .nullable = true, .column = true) \
    X(U32, dest_qp_num, "Number of its peer; null if it has none", .nullable = true, \
      .column = true) \
    X(GID, dgid, "Its peer's GID, in a shared context and on a global path", .nullable = true, \
      .column = true) \
    X(U32, dlid, "Its peer's LID, in a shared context on InfiniBand", .nullable = true) \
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

/* Element id -> object id, of the leaves in the registration's context. */
static GHashTable *leaf_ids(const struct rd_registration *registration)
{
    GHashTable *ids = g_hash_table_new(NULL, NULL);

    RD_EACH_IN (rd_region_object, kept, registration->primary->objects) {
        if (kept->object->kind == &rd_sched_leaf_kind)
            g_hash_table_insert(ids, GUINT_TO_POINTER(rd_sched_element_id(kept->object)),
                                kept->object->id);
    }
    return ids;
}

static char *leaf_id(GHashTable *leaves, const struct rd_reported_qp *qp, enum rd_side side)
{
    return g_strdup(g_hash_table_lookup(leaves, GUINT_TO_POINTER(qp->slot.leaves[side])));
}

static struct region_qp describe(const struct rd_reported_qp *qp, GHashTable *leaves,
                                 GHashTable *statuses)
{
    const struct rd_attachment *attachment = qp->attachment;
    struct rd_qp_status status = rd_qp_status_of(qp, statuses);

    return (struct region_qp){
        .qp_state = status.state,
        .has_qp_state = status.is_known,
        .dest_qp_num = status.dest_qp_num,
        .has_dest_qp_num = status.dest_qp_num != 0,
        .dgid = status.dgid,
        .has_dgid = status.has_dgid,
        .dlid = status.dlid,
        .has_dlid = status.dlid != 0,
        .qp_num = qp->slot.qp_num,
        .device = g_strdup(attachment->registration->keys.device),
        .attachment = attachment->number,
        .user = g_strdup(attachment->user->name),
        .pid = attachment->pid,
        .requestor = leaf_id(leaves, qp, RD_REQUESTOR),
        .responder = leaf_id(leaves, qp, RD_RESPONDER),
    };
}

struct listing {
    GArray *items; /* region_qp */
    uint64_t omitted;
    GHashTable *leaves;
    GHashTable *statuses;
};

static void list_qp(struct rd_reported_qp *qp, void *data)
{
    struct listing *listing = data;

    if (listing->items->len == MAX_QPS_LISTED) {
        listing->omitted++;
        return;
    }

    struct region_qp item = describe(qp, listing->leaves, listing->statuses);

    g_array_append_val(listing->items, item);
}

/* Attachers that have registered the memory themselves, each in a context of its own. */
static void list_unshared(const struct rd_registration *registration, struct listing *listing)
{
    g_autoptr(GHashTable) statuses = NULL;

    RD_EACH_IN (rd_attachment, attachment, registration->region->attachments) {
        if (attachment->registration != registration || attachment->epoch || attachment->has_ended)
            continue;
        if (!statuses)
            statuses = listing->statuses = rd_qp_statuses_on(registration);
        rd_qp_table_visit(attachment, list_qp, listing);
    }
}

static int list_qps(struct rd_call *call)
{
    g_autoptr(GArray) items = g_array_new(FALSE, FALSE, sizeof(struct region_qp));
    const struct rd_region *region = call->object->extra;
    struct region_qps *result = call->result;
    struct listing listing = {.items = items};

    RD_EACH_IN (rd_registration, registration, region->registrations) {
        g_autoptr(GHashTable) leaves = leaf_ids(registration);
        g_autoptr(GPtrArray) attachments = rd_attachments_in(registration);

        listing.leaves = leaves;
        RD_EACH_IN (rd_attachment, attachment, attachments)
            rd_qp_table_visit_held(attachment, list_qp, &listing);
        list_unshared(registration, &listing);
    }
    result->omitted = listing.omitted;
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
    const struct rd_region *region = call->object->extra;
    const struct placement *p = call->params;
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
    const struct rd_region *primary = ((const struct rd_region *)call->object->extra)->primary;
    struct named_leaves *named = call->saved;
    guint index;

    if (!g_ptr_array_find(primary->registrations, rd_region_object_home(leaf), &index))
        return;
    for (int side = 0; side < RD_SIDES; side++) {
        const char *text = leaf_name(call->params, side);
        const struct rd_object **found = &named[index].leaves[side];

        if (text && (!*found || leaf->number < (*found)->number) &&
            rd_region_object_is_called(leaf, text))
            *found = leaf;
    }
}

/* Down the graph, which also has the leaves that earlier steps of the transaction plan. */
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
    const struct rd_region *primary = ((const struct rd_region *)call->object->extra)->primary;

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
        const char *text = leaf_name(call->params, side);

        if (text && !leaf) {
            rd_fail(call->error, ENOENT, "Region %s has no leaf \"%.200s\" on %s.",
                    rd_region_label(home->region), text, home->keys.device);
            return rd_error_field(call->error, side == RD_REQUESTOR ? "requestor" : "responder");
        }
        if (leaf && !((const struct rd_sched_element *)leaf->extra)->caps.has_qps)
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
    if (r < 0)
        return r;

    g_autoptr(GHashTable) leaves = leaf_ids(qp.attachment->registration);

    *(struct region_qp *)call->result = describe(&qp, leaves, NULL);
    return 0;
}

static const struct rd_method methods[] = {
    {
        .name = "region.qps",
        .doc = "List the QPs that attachers have reported, with their states, peers, processes and "
               "leaves",
        .params = qps_request_record,
        .result = region_qps_record,
        .role = RD_OBSERVER,
        .for_guests = true,
        .effect = RD_READS,
        .reply_bytes = 24 * RD_MIB,
        .check = rd_allow_check_not_reader,
        .run = list_qps,
    },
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

RD_MODULE(region_qps, .methods = methods);
