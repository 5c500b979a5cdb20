/* SPDX-License-Identifier: MIT */
/* The multicast groups that a UD QP has joined. */

#include "emulator/verbs/qp.h"

enum {
    FIRST_MULTICAST_LID = 0xc000,
    PERMISSIVE_LID = 0xffff,
};

static int find_group(const struct qp *qp, const uint8_t gid[16], uint16_t lid)
{
    for (unsigned i = 0; i < qp->memberships->len; i++) {
        const struct membership *group = &g_array_index(qp->memberships, struct membership, i);

        if (memcmp(group->gid, gid, sizeof(group->gid)) == 0 &&
            (group->lid == lid || qp->object.device->attr[ATTR_ETHERNET]))
            return (int)i;
    }
    return -1;
}

bool qp_is_member(const struct qp *qp, const qp_path *group)
{
    return find_group(qp, group->dgid, group->dlid) >= 0;
}

/* Attaching and detaching have the same request. Returns NULL if that is not valid. */
static struct qp *read_request(struct call *call, struct membership *group)
{
    struct ib_uverbs_attach_mcast request;
    struct qp *qp;

    CALL_READ(call, UVERBS_ATTR_CORE_IN, request);
    memcpy(group->gid, request.gid, sizeof(group->gid));
    group->lid = request.mlid;
    qp = object_by_handle(call->context, request.qp_handle, &qp_type);
    if (!qp || qp->kind != QP_UD || !gid_is_multicast(group->gid))
        return NULL;
    if (!call->device->attr[ATTR_ETHERNET] &&
        (group->lid < FIRST_MULTICAST_LID || group->lid == PERMISSIVE_LID))
        return NULL;
    return qp;
}

static int attach_mcast(struct call *call)
{
    struct membership group;
    struct qp *qp = read_request(call, &group);

    if (!qp)
        return -EINVAL;
    if (find_group(qp, group.gid, group.lid) < 0)
        g_array_append_val(qp->memberships, group);
    return 0;
}

static int detach_mcast(struct call *call)
{
    struct membership group;
    struct qp *qp = read_request(call, &group);
    int index = qp ? find_group(qp, group.gid, group.lid) : -1;

    if (index < 0)
        return -EINVAL;
    g_array_remove_index(qp->memberships, index);
    return 0;
}

static const struct method methods[] = {
    {"attach_mcast", WRITE_COMMAND, IB_USER_VERBS_CMD_ATTACH_MCAST, .run = attach_mcast},
    {"detach_mcast", WRITE_COMMAND, IB_USER_VERBS_CMD_DETACH_MCAST, .run = detach_mcast},
    {0},
};

RD_MODULE(multicast, .methods = methods);
