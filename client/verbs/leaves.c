/* SPDX-License-Identifier: MIT */
/* Joins and leaves a scheduling leaf. The daemon sends the command, so it knows each QP's leaf. */
#include "client/verbs/calls.h"
#include "client/verbs/region.h"

#define DOING "Setting the QP's leaf"

static struct json_object *placement(const struct rdmad_region *region, const struct ibv_qp *qp,
                                     const char *leaf)
{
    struct json_object *params = json_object_new_object();
    bool is_whole = add_param(params, "id", json_object_new_string(region->id)) &&
                    add_param(params, "attachment", json_object_new_uint64(region->attachment)) &&
                    add_param(params, "qp_num", json_object_new_uint64(qp->qp_num));

    if (is_whole && leaf)
        is_whole = add_param(params, "requestor", json_object_new_string(leaf));
    if (is_whole && leaf && qp->qp_type == IBV_QPT_RC)
        is_whole = add_param(params, "responder", json_object_new_string(leaf));
    if (is_whole)
        return params;
    json_object_put(params);
    return NULL;
}

static int set_leaf(struct rdmad *client, struct rdmad_region *region, struct ibv_qp *qp,
                    const char *leaf, struct rdmad_attach_error *error)
{
    struct rdmad_reply *reply = NULL;

    if (!region || !qp || qp->context != region->context)
        return explain_failure(error, -EINVAL, DOING, "It must lie in the region's context.");
    if (!region->is_shared)
        return explain_failure(error, -EOPNOTSUPP, DOING,
                               "The device cannot share the region's context.");

    int r = call_daemon(client, "region.set_sched", placement(region, qp, leaf), &reply, error);

    rdmad_reply_free(reply);
    return r;
}

int rdmad_region_join_leaf(struct rdmad *client, struct rdmad_region *region, struct ibv_qp *qp,
                           const char *leaf, struct rdmad_attach_error *error)
{
    return leaf ? set_leaf(client, region, qp, leaf, error)
                : explain_failure(error, -EINVAL, DOING, "No leaf is named.");
}

int rdmad_region_leave_leaf(struct rdmad *client, struct rdmad_region *region, struct ibv_qp *qp,
                            struct rdmad_attach_error *error)
{
    return set_leaf(client, region, qp, NULL, error);
}
