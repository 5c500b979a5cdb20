/* SPDX-License-Identifier: MIT */
/* The dr_action kind: one thing that direct rules do with a packet. */
#include "daemon/mlx5/steering/dr_action.h"

const struct rd_name rd_dr_action_types[] = {
    {"drop", RD_DR_DROP},
    {"default_miss", RD_DR_DEFAULT_MISS},
    {"dest_ibv_qp", RD_DR_DEST_QP},
    {"dest_devx_tir", RD_DR_DEST_TIR},
    {"dest_table", RD_DR_DEST_TABLE},
    {"dest_vport", RD_DR_DEST_VPORT},
    {"dest_ib_port", RD_DR_DEST_IB_PORT},
    {"dest_array", RD_DR_DEST_ARRAY},
    {"flow_meter", RD_DR_METER},
    {"flow_sampler", RD_DR_SAMPLER},
    {"tag", RD_DR_TAG},
    {"flow_counter", RD_DR_COUNTER},
    {"packet_reformat", RD_DR_REFORMAT},
    {"modify_header", RD_DR_MODIFY_HEADER},
    {"pop_vlan", RD_DR_POP_VLAN},
    {"push_vlan", RD_DR_PUSH_VLAN},
    {0},
};

#define STATE(X) \
    X(STRUCT(rd_meter_rates), rounded, "A meter's rates and bursts as the device has them", \
      .optional = true)
RD_RESULT(state, STATE);

typedef struct rd_dr_action_params params;

static uint32_t flags_of(const params *p)
{
    return p->root_level ? MLX5DV_DR_ACTION_FLAGS_ROOT_LEVEL : 0;
}

static struct mlx5dv_dr_action *new_dest_array(const params *p)
{
    struct mlx5dv_dr_action_dest_reformat pairs[RD_MAX_DR_ACTIONS];
    struct mlx5dv_dr_action_dest_attr attrs[RD_MAX_DR_ACTIONS], *list[RD_MAX_DR_ACTIONS];

    for (size_t i = 0; i < p->dests.count; i++) {
        pairs[i].dest = RD_HW_OF(p->dests.items[i].dest, mlx5dv_dr_action);
        pairs[i].reformat = RD_HW_OF(p->dests.items[i].reformat, mlx5dv_dr_action);
        attrs[i].type = pairs[i].reformat ? MLX5DV_DR_ACTION_DEST_REFORMAT : MLX5DV_DR_ACTION_DEST;
        if (pairs[i].reformat)
            attrs[i].dest_reformat = &pairs[i];
        else
            attrs[i].dest = pairs[i].dest;
        list[i] = &attrs[i];
    }
    return mlx5dv_dr_action_create_dest_array(RD_HW_OF(p->domain, mlx5dv_dr_domain), p->dests.count,
                                              list);
}

static struct mlx5dv_dr_action *new_sampler(const params *p)
{
    struct mlx5dv_dr_action *actions[RD_MAX_DR_ACTIONS];
    struct mlx5dv_dr_flow_sampler_attr attr = {
        .sample_ratio = p->sample_ratio,
        .default_next_table = RD_HW_OF(p->table, mlx5dv_dr_table),
        .num_sample_actions = p->sample_actions.count,
        .sample_actions = actions,
    };

    for (size_t i = 0; i < p->sample_actions.count; i++)
        actions[i] = RD_HW_OF(p->sample_actions.items[i], mlx5dv_dr_action);
    if (p->has_metadata_reg_c_0)
        attr.action = rd_rewrite_step(PRM_REWRITE_SET, PRM_HEADER_REG_C_0, 32, p->metadata_reg_c_0);
    return mlx5dv_dr_action_create_flow_sampler(&attr);
}

static void show_rates(struct rd_object *meter, const uint8_t *parameters)
{
    struct state *state = RD_STATE_OF(meter, state);

    RD_SET(state, rounded, rd_meter_rates(parameters));
}

static struct mlx5dv_dr_action *new_meter(struct rd_call *call)
{
    const params *p = RD_PARAMS_OF(call, rd_dr_action_params);
    uint8_t parameters[PRM_METER_PARAMETER_BYTES];
    struct mlx5dv_dr_flow_meter_attr attr =
        rd_meter_attr(&p->meter, RD_HW_OF(p->table, mlx5dv_dr_table), parameters);

    show_rates(call->object, parameters);
    return mlx5dv_dr_action_create_flow_meter(&attr);
}

static struct mlx5dv_dr_action *new_rewrite(struct rd_call *call)
{
    const params *p = RD_PARAMS_OF(call, rd_dr_action_params);
    struct rd_rewrite_steps steps;

    errno = -rd_build_rewrite(&p->rewrite, &steps, call->error);
    if (errno)
        return NULL;
    return mlx5dv_dr_action_create_modify_header(RD_HW_OF(p->domain, mlx5dv_dr_domain), flags_of(p),
                                                 steps.count * PRM_REWRITE_BYTES,
                                                 (__be64 *)steps.items);
}

static struct mlx5dv_dr_action *new_action(struct rd_call *call)
{
    const params *p = RD_PARAMS_OF(call, rd_dr_action_params);

    switch ((enum rd_dr_action_type)p->type) {
    case RD_DR_DROP:
        return mlx5dv_dr_action_create_drop();
    case RD_DR_DEFAULT_MISS:
        return mlx5dv_dr_action_create_default_miss();
    case RD_DR_DEST_QP:
        return mlx5dv_dr_action_create_dest_ibv_qp(RD_HW_OF(p->qp, ibv_qp));
    case RD_DR_DEST_TIR:
        return mlx5dv_dr_action_create_dest_devx_tir(RD_HW_OF(p->tir, mlx5dv_devx_obj));
    case RD_DR_DEST_TABLE:
        return mlx5dv_dr_action_create_dest_table(RD_HW_OF(p->table, mlx5dv_dr_table));
    case RD_DR_DEST_VPORT:
        return mlx5dv_dr_action_create_dest_vport(RD_HW_OF(p->domain, mlx5dv_dr_domain), p->vport);
    case RD_DR_DEST_IB_PORT:
        return mlx5dv_dr_action_create_dest_ib_port(RD_HW_OF(p->domain, mlx5dv_dr_domain),
                                                    p->ib_port);
    case RD_DR_DEST_ARRAY:
        return new_dest_array(p);
    case RD_DR_METER:
        return new_meter(call);
    case RD_DR_SAMPLER:
        return new_sampler(p);
    case RD_DR_TAG:
        return mlx5dv_dr_action_create_tag(p->tag);
    case RD_DR_COUNTER:
        return mlx5dv_dr_action_create_flow_counter(RD_HW_OF(p->counter, mlx5dv_devx_obj),
                                                    p->offset);
    case RD_DR_REFORMAT:
        return mlx5dv_dr_action_create_packet_reformat(
            RD_HW_OF(p->domain, mlx5dv_dr_domain), flags_of(p), p->reformat.reformat_type,
            p->reformat.data.length, p->reformat.data.data);
    case RD_DR_MODIFY_HEADER:
        return new_rewrite(call);
    case RD_DR_POP_VLAN:
        return mlx5dv_dr_action_create_pop_vlan();
    case RD_DR_PUSH_VLAN:
        return mlx5dv_dr_action_create_push_vlan(RD_HW_OF(p->domain, mlx5dv_dr_domain),
                                                 htobe32(rd_vlan_header(&p->vlan)));
    }
    g_return_val_if_reached(NULL);
}

static int explain(struct rd_call *call, int r)
{
    const params *p = RD_PARAMS_OF(call, rd_dr_action_params);
    bool is_refused = r == -EINVAL || r == -EOPNOTSUPP;

    if (r == -EINVAL && p->tir)
        return rd_fail_param(call->error, "tir", "%s is not a TIR.", p->tir->id);
    if ((r == -EINVAL || r == -EREMOTEIO) && (p->has_vport || p->has_ib_port))
        return rd_fail_param(call->error, p->has_vport ? "vport" : "ib_port",
                             "The switch of %s has no such port.", call->device->name);
    if (is_refused && p->type == RD_DR_MODIFY_HEADER) {
        rd_unsupported(call, "this header rewrite");
        return rd_error_hint(call->error,
                             "One action cannot mix IPv4 with IPv6, or TCP with UDP. Register A "
                             "is for nic_tx, and B for nic_rx.");
    }

    g_autofree char *feature =
        g_strdup_printf("this %s action", rd_name_of(rd_dr_action_types, p->type));

    return rd_name_feature(call, r, feature);
}

static bool is_made_in_software(const params *p)
{
    if (p->type == RD_DR_REFORMAT || p->type == RD_DR_MODIFY_HEADER)
        return !p->root_level;
    return p->type == RD_DR_DEST_VPORT || p->type == RD_DR_DEST_IB_PORT;
}

static int create(struct rd_call *call)
{
    const params *p = RD_PARAMS_OF(call, rd_dr_action_params);
    int r = is_made_in_software(p) ? rd_need_sw_steering(call, p->domain) : 0;

    if (r < 0)
        return r;
    r = RD_CREATED(call, mlx5dv_dr_action, new_action(call));
    return r < 0 ? explain(call, r) : 0;
}

/* Only a meter has fields that can be modified. */
static int modify(struct rd_call *call)
{
    const params *p = RD_PARAMS_OF(call, rd_dr_action_params),
                 *changes = RD_CHANGES_OF(call, rd_dr_action_params);
    uint64_t selection = rd_meter_selection(&changes->meter);
    uint8_t parameters[PRM_METER_PARAMETER_BYTES];

    if (!selection)
        return 0;

    struct mlx5dv_dr_flow_meter_attr attr =
        rd_meter_attr(&p->meter, RD_HW_OF(p->table, mlx5dv_dr_table), parameters);
    int r = rd_status(mlx5dv_dr_action_modify_flow_meter(RD_HW_OF(call->object, mlx5dv_dr_action),
                                                         &attr, htobe64(selection)));

    if (r == 0)
        show_rates(call->object, parameters);
    return r;
}

static int destroy(struct rd_call *call)
{
    return rd_dr_abandoned(call)
               ? 0
               : rd_status(mlx5dv_dr_action_destroy(RD_HW_OF(call->object, mlx5dv_dr_action)));
}

static const struct rd_kind kind = {
    .name = "dr_action",
    .doc = "Something that direct rules do with a packet (mlx5)",
    .params = rd_dr_action_params_record,
    .state = state_record,
    .role = RD_ADMIN,
    .needs = {&rd_mlx5_verbs, RD_STEERING},
    .check = rd_dr_check_action,
    .create = create,
    .modify = modify,
    .destroy = destroy,
};

RD_MODULE(dr_action, .kind = &kind);
