/* SPDX-License-Identifier: MIT */
/* The flow kind. */
#include "daemon/device/device.h"
#include "daemon/verbs/flow_match.h"
#include "daemon/verbs/qp.h"

static const struct rd_name flow_types[] = {
    {"normal", IBV_FLOW_ATTR_NORMAL},
    {"all_default", IBV_FLOW_ATTR_ALL_DEFAULT},
    {"mc_default", IBV_FLOW_ATTR_MC_DEFAULT},
    {"sniffer", IBV_FLOW_ATTR_SNIFFER},
    {0},
};

static const struct rd_name flow_flags[] = {
    {"dont_trap", IBV_FLOW_ATTR_FLAGS_DONT_TRAP}, {"egress", IBV_FLOW_ATTR_FLAGS_EGRESS}, {0}};

#define PARAMS(X) \
    X(REF(qp), qp, "The raw-packet or RSS QP that gets the packets", .required = true, \
      .column = true) \
    X(ENUM(flow_types), type, \
      "What it takes: what matches (the default), what no other flow takes, the multicast of " \
      "that, or a copy of everything", \
      .tag = true, .always = true, .column = true) \
    X(STRUCT(rd_flow_match), match, "What packets must have; by default nothing", \
      .when = "normal") \
    X(U16, priority, "Lower numbers are tried first", .when = "normal", .always = true, \
      .column = true) \
    X(FLAGS(flow_flags), flags, "Options", .when = "normal") \
    X(U32, tag_id, "Comes back as \"flow_tag\" in completions", .when = "normal") \
    X(BOOL, drop, "Drop the packets instead", .when = "normal")
RD_PARAMS(params, PARAMS);

static int build_rule(struct rd_call *call, struct rd_flow_rule *rule)
{
    const struct params *p = RD_PARAMS_OF(call, params);
    struct ibv_flow_spec_action_tag tag = {IBV_FLOW_SPEC_ACTION_TAG, sizeof(tag), p->tag_id};
    struct ibv_flow_spec_action_drop drop = {IBV_FLOW_SPEC_ACTION_DROP, sizeof(drop)};

    *rule = (struct rd_flow_rule){.attr = {.type = p->type,
                                           .size = sizeof(rule->attr),
                                           .priority = p->priority,
                                           .flags = p->flags}};
    if (p->type != IBV_FLOW_ATTR_NORMAL)
        return 0;

    int r = rd_flow_rule_add_match(rule, &p->match, call->error);

    if (p->has_tag_id)
        rd_flow_rule_add(rule, &tag, sizeof(tag));
    else if (p->drop)
        rd_flow_rule_add(rule, &drop, sizeof(drop));
    return r;
}

static int check(struct rd_call *call)
{
    const struct params *p = RD_PARAMS_OF(call, params);
    struct rd_flow_rule rule;

    if (!(rd_device_attr(call->device)->device_cap_flags & IBV_DEVICE_MANAGED_FLOW_STEERING))
        return rd_unsupported(call, "flow steering");
    if (!rd_qp_traits(p->qp)->is_ethernet)
        return rd_fail_param(call->error, "qp", "A flow needs a raw-packet or RSS QP.");
    if (p->drop && p->has_tag_id)
        return rd_fail_param(call->error, "tag_id", "A flow that drops packets cannot tag them.");
    return build_rule(call, &rule);
}

static int create(struct rd_call *call)
{
    const struct params *p = RD_PARAMS_OF(call, params);
    struct rd_flow_rule rule;
    int r = build_rule(call, &rule);

    rule.attr.port = RD_STATE_OF(p->qp, rd_qp_state)->port_num;
    if (r == 0)
        r = RD_CREATED(call, ibv_flow, ibv_create_flow(RD_HW_OF(p->qp, ibv_qp), &rule.attr));
    /* mlx5 also gives ENOMEM for a priority that it does not have. */
    if (r == -ENOMEM && p->priority) {
        rd_fail(call->error, ENOMEM, "%s has no room for a flow at priority %u.",
                call->device->name, p->priority);
        return rd_error_hint(call->error, "Devices have few priorities; try a lower number.");
    }
    return rd_name_feature(call, r, "flows with these fields and flags");
}

static int destroy(struct rd_call *call)
{
    return rd_status(ibv_destroy_flow(RD_HW_OF(call->object, ibv_flow)));
}

static const struct rd_kind kind = {
    .name = "flow",
    .doc = "Steering rule: which Ethernet packets a QP receives",
    .params = params_record,
    .state = rd_empty_record,
    .role = RD_ADMIN,
    .check = check,
    .create = create,
    .destroy = destroy,
};

RD_MODULE(flow, .kind = &kind);
