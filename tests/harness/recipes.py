# SPDX-License-Identifier: MIT
"""How to make an object of each kind, and what it looks like in the emulator's dump.

The fault walk fails until a new kind has a row in TRACES and at least one in RECIPES."""

from typing import NamedTuple

from harness.crypto import CREDENTIAL, WRAPPED, wrap
from harness.devx import mailbox
from harness.mkeys import b64
from harness.vfio import ADDRESS

# What the walk creates first, and what everything else is made in.
CONTEXT = "here"
HERE = {"context": CONTEXT}
DEVICE = "mlx5_0"
SUBJECT = "subject"

# Types in the dump that libmlx5 makes for itself, and may keep until the context closes.
# Several of the daemon's objects can have a part of one.
LIBRARYS_OWN = {"uar", "reserved_qpn"}

# And those that it keeps for as long as an object of some kind exists.
HELD_FOR = {"mkey": {"psv"},
            "dr_domain": {"pd", "cq", "qp", "mr", "dm", "umem", "match_definer"}}

# Kinds that libmlx5 makes without a command to the device.
NEEDS_NO_COMMAND = {"msi_vector"}

# Kinds that libmlx5 reports as destroyed whatever the device says.
HIDES_FAILED_DESTROY = {"dr_action", "dr_domain", "dr_matcher"}


class Recipe(NamedTuple):
    """`needs` names rows of PARTS; `changes` are parameters for KIND.modify, applied in order.

    Any parameters may be a function instead, of the objects made so far by name."""

    kind: str
    variant: str
    params: dict
    needs: tuple = ()
    changes: tuple = ()
    changes_reach_device: bool = True
    emulator_arguments: tuple = ()
    device: str = DEVICE


def create(client, made, name, kind, params):
    """Makes an object and enters it in `made`."""
    made[name] = client.call(f"{kind}.create", **resolve(params, made), name=name)


def resolve(params, made):
    return params(made) if callable(params) else params


def prepare(client, recipe):
    """Makes a context and what the recipe needs, and returns them by name."""
    made = {}
    create(client, made, CONTEXT, "context", {"device": recipe.device})
    for name in recipe.needs:
        create(client, made, name, *PARTS[name])
    return made


def trace(dump_type, *same, **renamed):
    """One object in the dump, whose attributes equal fields of the same or of another name."""
    fields = {**{name: name for name in same}, **renamed}
    return lambda shown: [{"type": dump_type, **{key: shown[name] for key, name in fields.items()}}]


def mr_trace(shown):
    if shown["source"] == "null":
        return []
    keys = {"lkey": shown["lkey"], "access": set(shown["access"])} if shown["usable"] else {}
    return [{"type": "mr", "length": shown["length"], **keys}]


def vfio_mr_trace(shown):
    is_block = shown["length"].bit_count() == 1
    return (mr_trace(shown) if shown["usable"] else []) + ([] if is_block else [{"type": "umem"}])


def cq_trace(shown):
    return [{"type": "cq", "handle": shown["handle"], "cqe": shown["cqe"],
             **{name: shown.get(name, 0) for name in ("cq_count", "cq_period")}}]


def qp_trace(shown):
    # A DC target has no number until it is ready to receive, and an RSS QP has no states.
    number = {"qp_num": shown["qp_num"]} if shown["qp_num"] else {}
    state = {"qp_state": shown["qp_state"]} if shown["qp_type"] != "rss" else {}
    return [{"type": "qp", "handle": shown["handle"], **number, **state}]


def region_trace(shown):
    return [part for device in shown["devices"] if not device["lost"]
            for part in ({"type": "mr", "lkey": device["lkey"], "length": shown["size"]},
                         {"type": "pd"}, {"type": "context"})]


def dr_action_trace(shown):
    if shown["type"] == "flow_meter":
        return [{"type": "flow_meter", "active": shown["active"], "cbs": shown["rounded"]["cbs"]}]
    # Copies and samples leave through a table of the firmware's.
    table = [{"type": "flow_table", "sw_owner": False}, {"type": "flow_group"},
             {"type": "flow_table_entry"}]
    return {"dest_array": table,
            "flow_sampler": [{"type": "flow_sampler"}, *table],
            "modify_header": [{"type": "flow_action"}] if shown.get("root_level") else [],
            "packet_reformat": [{"type": "packet_reformat"}]}.get(shown["type"], [])


def at_root(dump_type):
    """Matchers and rules above level 0 are only bytes in the device's memory."""
    return lambda shown: [{"type": dump_type}] if shown["match"] == AT_ROOT else []


def wq_trace(shown):
    return [{"type": "wq", "wq_num": shown["wq_num"], "wq_state": shown["wq_state"]}]


# For each kind: from an object as the daemon lists it, to the objects that the dump must have.
TRACES = {
    "ah": trace("ah"),
    "cmd_comp": trace("devx_cmd_comp"),
    "comp_channel": trace("comp_channel"),
    "context": trace("context", "devx"),
    "cq": cq_trace,
    "crypto_login": trace("crypto_login"),
    "dek": trace("dek", "key_size", "has_keytag"),
    "devx_obj": trace("sched_element", "number"),
    "dm": trace("dm", "handle", "length"),
    "dr_action": dr_action_trace,
    "dr_domain": lambda shown: [{"type": "pd"}] if shown["sw_steering"] else [],
    "dr_matcher": at_root("flow_matcher"),
    "dr_rule": at_root("mlx5_flow"),
    "dr_table": lambda shown: [{"type": "flow_table", "sw_owner": True}] if shown["level"] else [],
    "eq": trace("eq", "eqn", "entries"),
    "event_channel": trace("devx_event_channel", "omit_data"),
    "flow": trace("flow", "priority"),
    "flow_action": trace("flow_action", action="type"),
    "flow_counter": trace("flow_counter", "count", number="flow_counter_id"),
    "flow_matcher": trace("flow_matcher", "priority", "ft_type"),
    "mkey": trace("mkey", "lkey", "max_entries"),
    "mlx5_flow": trace("mlx5_flow", "tag"),
    "mr": mr_trace,
    "msi_vector": lambda shown: [],
    "mw": trace("mw", "rkey"),
    "pd": trace("pd", "handle"),
    "pp": trace("pp", "handle", "index", "rate_limit", "max_burst_sz"),
    "qp": qp_trace,
    "region": region_trace,
    "reserved_qpn": lambda shown: [{"type": "reserved_qpn", "first_qpn": shown["qpn"] & ~3}],
    "rwq_ind_table": trace("rwq_ind_table", "log_ind_tbl_size"),
    "sched_leaf": trace("sched_element", "bw_share", "max_avg_bw"),
    "sched_node": trace("sched_element", "bw_share", "max_avg_bw"),
    "srq": trace("srq", "handle", "srq_limit"),
    "uar": trace("uar", number="page_id"),
    "umem": trace("umem", "length", number="umem_id"),
    "var": trace("var", "handle", number="page_id"),
    "wq": wq_trace,
    "xrcd": trace("xrcd"),
}

# On a VFIO device, contexts share one opening, and a PD has no handle.
VFIO_TRACES = {
    **TRACES,
    "context": lambda shown: [],
    "mr": vfio_mr_trace,
    "pd": trace("pd"),
}


def raw_element(opcode, *fields):
    """A command on a scheduling node, which stands for all raw objects here."""
    return {"in": mailbox(opcode, 112, (0x30, 16, 0x26), (0xc0, 8, 3), *fields), "outlen": 16}


def raw_child(made):
    return {"depends_on": ["raw_root"],
            **raw_element(0xa00, (0x1c0, 32, made["raw_root"]["number"]))}


def raw_weight(made):
    return raw_element(0xa01, (0x40, 32, made[SUBJECT]["number"]), (0x80, 64, 1), (0x220, 32, 9))


QUEUES = {"pd": "pd", "send_cq": "cq"}
TO_INIT = {"qp_state": "init", "port_num": 1}
AT_ROOT, IN_SOFTWARE = {"udp_dport": 7}, {"vlan_id": 7}
REWRITE = {"type": "modify_header", "set": {"ip_ttl": 1}}
LOGIN = {**HERE, "credential": b64(wrap(CREDENTIAL))}
DEK = {"pd": "pd", "key_size": 128, "key": b64(bytes(range(32)))}

# What recipes build on: by name, the kind and its parameters.
PARTS = {
    "channel": ("comp_channel", HERE),
    "cq": ("cq", HERE),
    "dm": ("dm", {**HERE, "length": 64}),
    "domain": ("dr_domain", HERE),
    "drop": ("dr_action", {**HERE, "type": "drop"}),
    "flow_matcher": ("flow_matcher", {**HERE, "match": AT_ROOT}),
    "level0": ("dr_table", {"domain": "domain"}),
    "level1": ("dr_table", {"domain": "domain", "level": 1}),
    "login": ("crypto_login", LOGIN),
    "matcher0": ("dr_matcher", {"table": "level0", "match": AT_ROOT}),
    "pd": ("pd", HERE),
    "raw": ("qp", {**QUEUES, "qp_type": "raw_packet"}),
    "raw_root": ("devx_obj", {**HERE, **raw_element(0xa00)}),
    "root": ("sched_node", HERE),
    "srq": ("srq", {"pd": "pd"}),
    "table": ("rwq_ind_table", {"ind_tbl": ["wq"]}),
    "to_raw": ("dr_action", {"type": "dest_ibv_qp", "qp": "raw"}),
    "tx_domain": ("dr_domain", {**HERE, "type": "nic_tx"}),
    "vector": ("msi_vector", HERE),
    "wq": ("wq", {"pd": "pd", "cq": "cq"}),
    "xrcd": ("xrcd", HERE),
}

SCHED_CHANGES = ({"bw_share": 5, "max_avg_bw": 100}, {"max_avg_bw": 0})

RECIPES = [
    Recipe("ah", "roce", {"pd": "pd", "dgid": "::ffff:192.0.2.1"}, ("pd",)),
    Recipe("cmd_comp", "plain", HERE),
    Recipe("comp_channel", "plain", HERE),
    Recipe("context", "devx", {"device": DEVICE}),
    Recipe("cq", "plain", {**HERE, "cqe": 4}, (),
           ({"cqe": 100}, {"cqe": 1000, "cq_count": 4, "cq_period": 8})),
    Recipe("cq", "extended", {**HERE, "channel": "channel", "wc_flags": ["byte_len"],
                              "cq_count": 2, "cq_period": 2}, ("channel",)),
    Recipe("crypto_login", "object", LOGIN, emulator_arguments=WRAPPED),
    Recipe("crypto_login", "global", {**LOGIN, "global": True}, emulator_arguments=WRAPPED),
    Recipe("dek", "plaintext", DEK, ("pd",)),
    Recipe("dek", "wrapped", {**DEK, "login": "login", "key": b64(wrap(bytes(range(32))))},
           ("pd", "login"), emulator_arguments=WRAPPED),
    Recipe("devx_obj", "node", raw_child, ("raw_root",), (raw_weight,)),
    Recipe("dm", "memic", {**HERE, "length": 64}),
    Recipe("dr_action", "array", {"domain": "domain", "type": "dest_array",
                                  "dests": [{"dest": "to_raw"}] * 2},
           ("domain", "pd", "cq", "raw", "to_raw")),
    Recipe("dr_action", "meter", {"type": "flow_meter", "table": "level1", "reg_c_index": 1,
                                  "cir": 1, "cbs": 1},
           ("domain", "level1"), ({"cir": 8, "cbs": 64, "active": False},)),
    Recipe("dr_action", "rewrite", {"domain": "domain", "root_level": True, **REWRITE},
           ("domain",)),
    Recipe("dr_action", "sampler", {"type": "flow_sampler", "table": "level1", "sample_ratio": 2,
                                    "sample_actions": ["to_raw"]},
           ("domain", "level1", "pd", "cq", "raw", "to_raw")),
    Recipe("dr_action", "tunnel", {"domain": "tx_domain", "type": "packet_reformat",
                                   "reformat_type": "l2_to_l2_tunnel", "data": "A" * 64},
           ("tx_domain",)),
    Recipe("dr_domain", "receive", HERE, (), ({"allow_duplicate_rules": False},),
           changes_reach_device=False),
    Recipe("dr_matcher", "root", {"table": "level0", "match": AT_ROOT}, ("domain", "level0"),
           ({"resizable": True},), changes_reach_device=False),
    Recipe("dr_matcher", "software", {"table": "level1", "match": IN_SOFTWARE},
           ("domain", "level1")),
    Recipe("dr_rule", "root", {"matcher": "matcher0", "match": AT_ROOT, "actions": ["drop"]},
           ("domain", "level0", "matcher0", "drop")),
    Recipe("dr_table", "software", {"domain": "domain", "level": 1}, ("domain",)),
    Recipe("eq", "vfio", {"msi_vector": "vector"}, ("vector",), device=ADDRESS),
    Recipe("event_channel", "plain", HERE),
    Recipe("flow", "udp", {"qp": "raw", "match": {"udp_dport": 7}}, ("pd", "cq", "raw")),
    Recipe("flow_action", "rewrite", {**HERE, **REWRITE}),
    Recipe("flow_counter", "bulk", {**HERE, "count": 128}),
    Recipe("flow_matcher", "udp", {**HERE, "match": AT_ROOT, "priority": 2}),
    Recipe("mlx5_flow", "udp", {"matcher": "flow_matcher", "match": AT_ROOT, "qp": "raw", "tag": 5},
           ("flow_matcher", "pd", "cq", "raw")),
    Recipe("mkey", "plain", {"pd": "pd"}, ("pd",)),
    Recipe("mkey", "transforming", {"pd": "pd", "create_flags": ["block_signature", "crypto"]},
           ("pd",)),
    Recipe("mr", "new", {"pd": "pd", "length": 4096, "access": ["local_write"]}, ("pd",),
           ({"access": ["local_write", "remote_read"]},)),
    Recipe("mr", "dm", {"pd": "pd", "dm": "dm", "access": ["zero_based"]}, ("pd", "dm")),
    Recipe("mr", "vfio-block", {"pd": "pd", "length": 4096}, ("pd",), device=ADDRESS),
    Recipe("mr", "vfio-odd", {"pd": "pd", "length": 5000}, ("pd",), device=ADDRESS),
    Recipe("msi_vector", "vfio", HERE, device=ADDRESS),
    Recipe("mw", "type-2", {"pd": "pd", "type": 2}, ("pd",)),
    Recipe("pd", "plain", HERE),
    Recipe("pd", "default-context", {"device": DEVICE}),
    Recipe("pp", "plain", {**HERE, "rate_limit": 1000, "max_burst_sz": 4096}),
    Recipe("qp", "rc", QUEUES, ("pd", "cq"),
           ({**TO_INIT, "pkey_index": 0, "qp_access_flags": []}, {"qp_state": "err"})),
    Recipe("qp", "dci", {**QUEUES, "qp_type": "dci"}, ("pd", "cq"),
           ({**TO_INIT, "pkey_index": 0},)),
    Recipe("qp", "dct", {"qp_type": "dct", "pd": "pd", "recv_cq": "cq", "srq": "srq",
                         "dct_access_key": "0x1"}, ("pd", "cq", "srq")),
    Recipe("qp", "raw-packet", {**QUEUES, "qp_type": "raw_packet"}, ("pd", "cq"), (TO_INIT,)),
    Recipe("qp", "rss", {"qp_type": "rss", "pd": "pd", "rwq_ind_tbl": "table",
                         "rx_hash_fields_mask": ["src_ipv4"]}, ("pd", "cq", "wq", "table")),
    Recipe("qp", "xrc-recv", {"qp_type": "xrc_recv", "xrcd": "xrcd"}, ("xrcd",)),
    Recipe("region", "small", {"size": 4096}, (), ({"allow": ["root"]},),
           changes_reach_device=False),
    Recipe("reserved_qpn", "first", HERE),
    Recipe("rwq_ind_table", "two", {"ind_tbl": ["wq", "wq"]}, ("pd", "cq", "wq")),
    Recipe("sched_leaf", "weighted", {"parent": "root", "bw_share": 3}, ("root",), SCHED_CHANGES),
    Recipe("sched_leaf", "vfio", {"parent": "root", "bw_share": 3}, ("root",), SCHED_CHANGES,
           device=ADDRESS),
    Recipe("sched_node", "root", HERE),
    Recipe("sched_node", "vfio", HERE, device=ADDRESS),
    Recipe("sched_node", "inner", {"parent": "root"}, ("root",), SCHED_CHANGES),
    Recipe("srq", "armed", {"pd": "pd", "srq_limit": 2}, ("pd",), ({"srq_limit": 5},)),
    Recipe("srq", "xrc", {"srq_type": "xrc", "pd": "pd", "cq": "cq", "xrcd": "xrcd"},
           ("pd", "cq", "xrcd")),
    Recipe("uar", "blueflame", {**HERE, "type": "bf"}),
    Recipe("umem", "new", {**HERE, "length": 4096}),
    Recipe("var", "plain", HERE),
    Recipe("wq", "plain", {"pd": "pd", "cq": "cq", "wq_state": "rdy"}, ("pd", "cq"),
           ({"wq_state": "err"},)),
    Recipe("xrcd", "private", HERE),
]
