/* SPDX-License-Identifier: MIT */
/* region.qps: the QPs that attachers have made, and their leaves. */
#include "daemon/region/region_qps.h"

#include "daemon/base/settings.h"
#include "daemon/base/thread.h"
#include "daemon/device/device.h"
#include "daemon/region/allow.h"
#include "daemon/region/qp_status.h"
#include "daemon/region/region_object.h"

#define MAX_QPS_LISTED 65536

#define QPS_REQUEST(X) X(REF(region), id, "Id or name of the region", .required = true)
RD_PARAMS(qps_request, QPS_REQUEST);

#define REGION_QPS(X) \
    X(LIST(STRUCT(region_qp)), items, "The QPs, by device and attachment") \
    X(COUNT, omitted, "How many more there are than fit in a reply")
RD_RESULT(region_qps, REGION_QPS);

/* Element id -> object id, of the leaves in the registration's context. */
static GHashTable *leaf_ids(const struct rd_registration *registration)
{
    GHashTable *ids = g_hash_table_new(NULL, NULL);

    RD_EACH_IN (rd_region_object, kept, registration->primary->objects) {
        const struct rd_leaf_ops *ops = rd_object_device(kept->object)->provider->leaves;
        uint32_t number = ops ? ops->number_of(kept->object) : 0;

        if (number)
            g_hash_table_insert(ids, GUINT_TO_POINTER(number), kept->object->id);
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

struct region_qp rd_region_qp_describe(const struct rd_reported_qp *qp)
{
    rd_assert_on_worker();
    g_autoptr(GHashTable) leaves = leaf_ids(qp->attachment->registration);

    return describe(qp, leaves, NULL);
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

/* Lists the QPs of attachers that have registered the memory in contexts of their own. */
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
    const struct rd_region *region = RD_EXTRA_OF(call->object, rd_region);
    struct region_qps *result = RD_RESULT_OF(call, region_qps);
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
    {0},
};

RD_MODULE(region_qps, .methods = methods);
