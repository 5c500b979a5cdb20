/* SPDX-License-Identifier: MIT */
/* qp.attach_mcast and qp.detach_mcast. */
#include "daemon/verbs/qp.h"
#include "protocol/format.h"

#include <string.h>

/* Devices take millions, and every reply that shows the QP lists them all. */
#define MAX_GROUPS 64

#define MEMBERSHIP(X) \
    RD_QP_TARGET(X) \
    X(INLINE(rd_multicast_group), group, "")
RD_PARAMS(membership, MEMBERSHIP);

static union ibv_gid gid_of(const struct rd_multicast_group *group)
{
    union ibv_gid gid;

    memcpy(gid.raw, group->gid.raw, sizeof(gid.raw));
    return gid;
}

static struct rd_multicast_group *find(const struct rd_qp_state *state,
                                       const struct rd_multicast_group *wanted)
{
    RD_EACH (group, state->multicast_groups) {
        if (memcmp(&group->gid, &wanted->gid, sizeof(group->gid)) == 0)
            return group;
    }
    return NULL;
}

static int leave(struct rd_object *qp, struct rd_multicast_group *group)
{
    struct rd_qp_state *state = RD_STATE_OF(qp, rd_qp_state);
    union ibv_gid gid = gid_of(group);
    int r = rd_status(ibv_detach_mcast(RD_HW_OF(qp, ibv_qp), &gid, group->lid));

    if (r == 0)
        *group = state->multicast_groups.items[--state->multicast_groups.count];
    return r;
}

int rd_qp_leave_all_groups(struct rd_object *qp)
{
    struct rd_qp_state *state = RD_STATE_OF(qp, rd_qp_state);
    int r = 0;

    while (r == 0 && state->multicast_groups.count > 0)
        r = leave(qp, state->multicast_groups.items);
    return r;
}

static int check(struct rd_call *call)
{
    if (rd_qp_type(call->object) == IBV_QPT_UD)
        return 0;
    return rd_fail_param(call->error, "id", "Only a UD QP can be in a multicast group.");
}

static int attach(struct rd_call *call)
{
    const struct rd_multicast_group *group = &RD_PARAMS_OF(call, membership)->group;
    struct rd_qp_state *state = RD_STATE_OF(call->object, rd_qp_state);
    union ibv_gid gid = gid_of(group);

    if (find(state, group))
        return rd_fail(call->error, EEXIST, "%s is in the group %s already.", call->object->id,
                       rd_format_gid(&group->gid).text);
    if (state->multicast_groups.count == MAX_GROUPS)
        return rd_fail(call->error, ENOSPC, "%s is in %d groups, and can join no more.",
                       call->object->id, MAX_GROUPS);

    int r = rd_status(ibv_attach_mcast(RD_HW_OF(call->object, ibv_qp), &gid, group->lid));

    if (r == -EINVAL)
        return rd_fail_param(call->error, "gid",
                             "The device does not take %s with LID %u for a multicast group.",
                             rd_format_gid(&group->gid).text, group->lid);
    if (r < 0)
        return rd_name_feature(call, r, "multicast");
    state->multicast_groups.items =
        g_renew(struct rd_multicast_group, state->multicast_groups.items,
                state->multicast_groups.count + 1);
    state->multicast_groups.items[state->multicast_groups.count++] = *group;
    return 0;
}

static int detach(struct rd_call *call)
{
    const struct rd_multicast_group *wanted = &RD_PARAMS_OF(call, membership)->group;
    struct rd_multicast_group *group = find(RD_STATE_OF(call->object, rd_qp_state), wanted);

    if (!group)
        return rd_fail(call->error, ENOENT, "%s is not in the group %s.", call->object->id,
                       rd_format_gid(&wanted->gid).text);
    return leave(call->object, group);
}

static int undo_attach(struct rd_call *call)
{
    /* A QP that this transaction made is about to be destroyed, and may have left the group. */
    return call->object->phase == RD_PLANNED ? 0 : detach(call);
}

static const struct rd_method methods[] = {
    {"qp.attach_mcast", "Attach a QP to a multicast group", membership_record,
     .effect = RD_UNDOABLE, .reply_bytes = 8192, .check = check, .run = attach,
     .undo = undo_attach},
    {"qp.detach_mcast", "Detach a QP from a multicast group", membership_record,
     .effect = RD_CHANGES_TARGET, .check = check, .run = detach},
    {0},
};

RD_MODULE(qp_multicast, .methods = methods);
