/* SPDX-License-Identifier: MIT */
/* The parameters of the dr_action kind, and the checks on where an action may stand. */
#pragma once

#include "daemon/mlx5/steering/dr.h"
#include "daemon/mlx5/steering/meter.h"
#include "daemon/verbs/qp.h"

#define RD_MAX_DR_ACTIONS 32

enum rd_dr_action_type {
    RD_DR_DROP,
    RD_DR_DEFAULT_MISS,
    RD_DR_DEST_QP,
    RD_DR_DEST_TIR,
    RD_DR_DEST_TABLE,
    RD_DR_DEST_VPORT,
    RD_DR_DEST_IB_PORT,
    RD_DR_DEST_ARRAY,
    RD_DR_METER,
    RD_DR_SAMPLER,
    /* Those above decide where a packet goes, and so end a rule. */
    RD_DR_TAG,
    RD_DR_COUNTER,
    RD_DR_REFORMAT,
    RD_DR_MODIFY_HEADER,
    RD_DR_POP_VLAN,
    RD_DR_PUSH_VLAN,
};

extern const struct rd_name rd_dr_action_types[], rd_vlan_protocols[];

#define RD_DR_DEST(X) \
    X(REF(dr_action), dest, "Action that names where one copy goes, or a counter", \
      .required = true) \
    X(REF(dr_action), reformat, "Action that adds a tunnel header to that copy")
RD_PARAMS(rd_dr_dest, RD_DR_DEST);

#define RD_VLAN(X) \
    X(U16, vlan_id, "VLAN id", .when = "push_vlan", .max = 4095) \
    X(U8, vlan_priority, "Its priority", .when = "push_vlan", .max = 7) \
    X(U8, vlan_cfi, "Its drop-eligible bit", .when = "push_vlan", .max = 1) \
    X(ENUM(rd_vlan_protocols), tpid, "cvlan (802.1Q, the default) or svlan (802.1ad)", \
      .when = "push_vlan") \
    X(U32, vlan_hdr, "In place of those: the whole tag, with the TPID in its upper half", \
      .when = "push_vlan", .hex = true)
RD_PARAMS(rd_vlan, RD_VLAN);

#define RD_DR_ACTION_PARAMS(X) \
    X(ENUM(rd_dr_action_types), type, "What it does", .tag = true, .required = true, \
      .column = true) \
    X(REF(dr_domain), domain, \
      "Domain whose rules use it; needed by dest_vport, dest_ib_port, dest_array, " \
      "packet_reformat, modify_header and push_vlan", \
      .column = true) \
    X(REF(qp), qp, "Raw-packet QP that gets the packet", .when = "dest_ibv_qp", .required = true) \
    X(REF(devx_obj), tir, "TIR that gets the packet", .when = "dest_devx_tir", .required = true) \
    X(REF(dr_table), table, "Table above level 0 where the packet goes on", \
      .when = "dest_table flow_meter flow_sampler", .required = true) \
    X(U16, vport, "Virtual port that gets the packet; 65535 is the wire", .when = "dest_vport", \
      .required = true) \
    X(U32, ib_port, "Port of this device that gets the packet", .when = "dest_ib_port", \
      .required = true, .min = 1) \
    X(LIST(STRUCT(rd_dr_dest)), dests, "Where the copies go", .when = "dest_array", \
      .required = true, .min = 2, .max = RD_MAX_DR_ACTIONS) \
    X(U32, tag, "Flow tag for the packet's completion", .when = "tag", .required = true, \
      .max = RD_24_BITS) \
    X(REF(flow_counter), counter, "Counter of packets and bytes", .when = "flow_counter", \
      .required = true) \
    X(U32, offset, "Which counter of a bulk", .when = "flow_counter") \
    X(BOOL, root_level, "It is for tables of level 0, and not for those above", \
      .when = "packet_reformat modify_header") \
    X(INLINE(rd_reformat), reformat, "") \
    X(INLINE(rd_rewrite), rewrite, "") \
    X(INLINE(rd_vlan), vlan, "") \
    X(INLINE(rd_meter), meter, "") \
    X(U32, sample_ratio, "One packet in so many is sampled", .when = "flow_sampler", \
      .required = true, .min = 1) \
    X(LIST(REF(dr_action)), sample_actions, "What is done with a sample", .when = "flow_sampler", \
      .required = true, .min = 1, .max = RD_MAX_DR_ACTIONS) \
    X(U32, metadata_reg_c_0, "Value to put back in register C0, as the fdb of a ConnectX-5 needs", \
      .when = "flow_sampler")
RD_PARAMS(rd_dr_action_params, RD_DR_ACTION_PARAMS);

/* The tag that push_vlan adds, in host order. */
uint32_t rd_vlan_header(const struct rd_vlan *vlan);

/* NULL for an action that any domain of its context may use. */
const struct rd_object *rd_dr_action_domain(const struct rd_dr_action_params *action);

int rd_dr_check_action(struct rd_call *call);

/* Whether a rule in `table` may have these actions. */
int rd_dr_check_rule_actions(struct rd_object *const *actions, size_t count,
                             const struct rd_object *table, struct rd_error *error);
