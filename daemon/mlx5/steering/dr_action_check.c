/* SPDX-License-Identifier: MIT */
/*
 * Says why an action cannot be made, or cannot stand in a rule. libmlx5 gives a bare EINVAL for
 * most of these, and follows a wrong pointer for a root table or a root rule in the wrong place.
 */
#include "daemon/mlx5/steering/dr_action.h"

#include "daemon/mlx5/steering/flow_counter.h"

#include <linux/if_ether.h>

/* Sets of action types. */
#define ONLY(type) (1U << (type))
#define PORTS (ONLY(RD_DR_DEST_VPORT) | ONLY(RD_DR_DEST_IB_PORT))
#define QUEUES (ONLY(RD_DR_DEST_QP) | ONLY(RD_DR_DEST_TIR))
#define CHANGES (ONLY(RD_DR_REFORMAT) | ONLY(RD_DR_MODIFY_HEADER))
#define NEED_DOMAIN (PORTS | CHANGES | ONLY(RD_DR_DEST_ARRAY) | ONLY(RD_DR_PUSH_VLAN))
#define NOT_AT_ROOT \
    (PORTS | ONLY(RD_DR_METER) | ONLY(RD_DR_SAMPLER) | ONLY(RD_DR_POP_VLAN) | ONLY(RD_DR_PUSH_VLAN))
#define SWITCH_DESTS (PORTS | ONLY(RD_DR_DEFAULT_MISS))
#define RECEIVE_SAMPLES (QUEUES | ONLY(RD_DR_TAG) | ONLY(RD_DR_COUNTER))

const struct rd_name rd_vlan_protocols[] = {{"cvlan", ETH_P_8021Q}, {"svlan", ETH_P_8021AD}, {0}};

static const char *type_name(const struct rd_dr_action_params *action)
{
    return rd_name_of(rd_dr_action_types, action->type);
}

static bool is_one_of(const struct rd_dr_action_params *action, unsigned types)
{
    return ONLY(action->type) & types;
}

static bool is_switch(const struct rd_object *domain)
{
    return rd_dr_ft_type(domain) == MLX5DV_FLOW_TABLE_TYPE_FDB;
}

const struct rd_object *rd_dr_action_domain(const struct rd_dr_action_params *action)
{
    return action->table ? rd_dr_table(action->table)->domain : action->domain;
}

uint32_t rd_vlan_header(const struct rd_vlan *vlan)
{
    if (vlan->has_vlan_hdr)
        return vlan->vlan_hdr;
    return (vlan->has_tpid ? vlan->tpid : ETH_P_8021Q) << 16 | vlan->vlan_priority << 13 |
           vlan->vlan_cfi << 12 | vlan->vlan_id;
}

static int check_vlan(const struct rd_vlan *vlan, struct rd_error *error)
{
    if (vlan->has_vlan_hdr
            ? vlan->has_vlan_id || vlan->has_vlan_priority || vlan->has_vlan_cfi || vlan->has_tpid
            : !vlan->has_vlan_id)
        return rd_fail_param(error, "vlan_id",
                             "push_vlan takes either \"vlan_id\", with \"vlan_priority\", "
                             "\"vlan_cfi\" and \"tpid\", or \"vlan_hdr\".");
    if (!rd_name_of(rd_vlan_protocols, rd_vlan_header(vlan) >> 16))
        return rd_fail_param(error, "vlan_hdr", "\"vlan_hdr\" must start with 0x8100 or 0x88a8.");
    return 0;
}

/* `action` is to be used, as part of `field`, in `domain`, where only `types` will do. */
static int check_member(const struct rd_object *action, const struct rd_object *domain,
                        unsigned types, const char *field, struct rd_error *error)
{
    const struct rd_object *home = rd_dr_action_domain(RD_PARAMS_OF(action, rd_dr_action_params));

    if (home && home != domain)
        return rd_fail_param(error, field, "%s belongs to %s, not to %s.", action->id, home->id,
                             domain->id);
    if (!is_one_of(RD_PARAMS_OF(action, rd_dr_action_params), types))
        return rd_fail_param(error, field, "%s is of type %s, which \"%s\" cannot have in %s.",
                             action->id, type_name(RD_PARAMS_OF(action, rd_dr_action_params)),
                             field, rd_name_of(rd_flow_table_types, rd_dr_ft_type(domain)));
    return 0;
}

static int check_dest(const struct rd_dr_dest *dest, const struct rd_object *domain,
                      struct rd_error *error)
{
    unsigned types =
        (is_switch(domain) ? SWITCH_DESTS : QUEUES) | ONLY(RD_DR_DEST_TABLE) | ONLY(RD_DR_COUNTER);
    int r = check_member(dest->dest, domain, types, "dests", error);

    if (r < 0 || !dest->reformat)
        return r;

    const struct rd_dr_action_params *reformat = RD_PARAMS_OF(dest->reformat, rd_dr_action_params);

    if (reformat->type != RD_DR_REFORMAT || reformat->root_level ||
        !rd_reformat_adds_tunnel(&reformat->reformat))
        return rd_fail_param(error, "dests",
                             "As a \"reformat\", %s must add a tunnel header, and not be "
                             "\"root_level\".",
                             dest->reformat->id);
    return check_member(dest->reformat, domain, ONLY(RD_DR_REFORMAT), "dests", error);
}

static int check_members(const struct rd_dr_action_params *p, struct rd_error *error)
{
    const struct rd_object *domain = rd_dr_action_domain(p);
    int r = 0;

    if (rd_dr_ft_type(domain) == MLX5DV_FLOW_TABLE_TYPE_NIC_TX)
        return rd_fail_param(error, "type", "%s is for nic_rx and fdb, not for nic_tx.",
                             type_name(p));
    for (size_t i = 0; r == 0 && i < p->dests.count; i++)
        r = check_dest(&p->dests.items[i], domain, error);
    for (size_t i = 0; r == 0 && i < p->sample_actions.count; i++)
        r = check_member(p->sample_actions.items[i], domain,
                         is_switch(domain) ? SWITCH_DESTS : RECEIVE_SAMPLES, "sample_actions",
                         error);
    return r;
}

static int check_references(const struct rd_dr_action_params *p, struct rd_error *error)
{
    if (!p->domain && is_one_of(p, NEED_DOMAIN))
        return rd_fail_param(error, "domain", "\"domain\" is required when type is %s.",
                             type_name(p));
    if (p->domain && p->domain != rd_dr_action_domain(p))
        return rd_fail_param(error, "table", "%s is not in %s.", p->table->id, p->domain->id);
    if (p->table && rd_dr_table(p->table)->level == 0)
        return rd_fail_param(error, "table", "%s has level 0, where no packet can be sent on to.",
                             p->table->id);
    if (is_one_of(p, PORTS) && !is_switch(p->domain))
        return rd_fail_param(error, "domain", "%s needs a domain of type fdb.", type_name(p));
    return rd_check_steering_qp(p->qp, error);
}

int rd_dr_check_action(struct rd_call *call)
{
    const struct rd_dr_action_params *p = RD_PARAMS_OF(call, rd_dr_action_params);
    struct rd_rewrite_steps steps;
    int r = check_references(p, call->error);

    if (r < 0)
        return r;
    switch (p->type) {
    case RD_DR_DEST_ARRAY:
    case RD_DR_SAMPLER:
        return check_members(p, call->error);
    case RD_DR_METER:
        return rd_check_meter(&p->meter, call->error);
    case RD_DR_COUNTER:
        return rd_flow_counter_check_offset(call, p->counter, p->offset, "offset");
    case RD_DR_REFORMAT:
        return rd_check_reformat(&p->reformat, rd_dr_ft_type(p->domain), call->error);
    case RD_DR_MODIFY_HEADER:
        return rd_build_rewrite(&p->rewrite, &steps, call->error);
    case RD_DR_PUSH_VLAN:
        return check_vlan(&p->vlan, call->error);
    default:
        return 0;
    }
}

static int check_level(const struct rd_object *action, uint32_t level, struct rd_error *error)
{
    const struct rd_dr_action_params *p = RD_PARAMS_OF(action, rd_dr_action_params);

    if (level == 0 && is_one_of(p, NOT_AT_ROOT))
        return rd_fail_param(error, "actions",
                             "%s is of type %s, which needs a table above level 0.", action->id,
                             type_name(p));
    if (is_one_of(p, CHANGES) && p->root_level != (level == 0))
        return rd_fail_param(error, "actions", "For a table of level %u, %s must be made %s.",
                             level, action->id,
                             level ? "without \"root_level\"" : "with \"root_level\"");
    if (p->table && rd_dr_table(p->table)->level <= level)
        return rd_fail_param(error, "actions", "%s leads to level %u, which is not above %u.",
                             action->id, rd_dr_table(p->table)->level, level);
    return 0;
}

int rd_dr_check_rule_actions(struct rd_object *const *actions, size_t count,
                             const struct rd_object *table, struct rd_error *error)
{
    const struct rd_dr_table_params *place = rd_dr_table(table);
    bool receives = rd_dr_ft_type(place->domain) == MLX5DV_FLOW_TABLE_TYPE_NIC_RX;
    unsigned types = receives ? ~0U : ~(QUEUES | ONLY(RD_DR_TAG));
    const struct rd_object *destination = NULL;

    for (size_t i = 0; i < count; i++) {
        const struct rd_dr_action_params *p = RD_PARAMS_OF(actions[i], rd_dr_action_params);
        int r = check_member(actions[i], place->domain, types, "actions", error);

        if (r == 0)
            r = check_level(actions[i], place->level, error);
        if (r < 0)
            return r;
        if (destination && p->type < RD_DR_TAG)
            return rd_fail_param(error, "actions",
                                 "Both %s and %s say where the packet goes; a dest_array sends "
                                 "copies.",
                                 destination->id, actions[i]->id);
        if (p->type < RD_DR_TAG)
            destination = actions[i];
    }
    return 0;
}
