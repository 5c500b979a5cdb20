# SPDX-License-Identifier: MIT
"""Sound calls for the generator to start from: every recipe, and what chance would seldom find."""

import contextlib

from harness.client import RpcError
from harness.devx import mailbox
from harness.queues import Receiver, address_of, dc_destination, frame, make_ready, send_frame
from harness.recipes import CONTEXT, DEVICE, RECIPES, SUBJECT, prepare, resolve
from harness.verbs import Peer, connected_pair


class Nameless:
    """Follows a recipe with ids in place of names, so that all can share one context."""

    def __init__(self, client, context):
        self.client, self.made = client, {CONTEXT: context}

    def with_ids(self, value):
        if isinstance(value, dict):
            return {key: item if key.endswith("type") else self.with_ids(item)
                    for key, item in value.items()}
        if isinstance(value, (list, tuple)):
            return [self.with_ids(item) for item in value]
        return self.made[value]["id"] if isinstance(value, str) and value in self.made else value

    def call(self, method, name, **params):
        if name not in self.made:
            self.made[name] = self.client.call(method, **self.with_ids(params))
        return self.made[name]

    def follow(self, recipe):
        prepare(self, recipe)
        made = self.call(f"{recipe.kind}.create", SUBJECT, **resolve(recipe.params, self.made))
        for change in recipe.changes:
            self.client.call(f"{recipe.kind}.modify", id=made["id"], **resolve(change, self.made))


def reliable(client):
    channel = client.call("comp_channel.create", device=DEVICE)["id"]
    near, far = connected_pair(client, DEVICE, cq={"channel": channel})
    client.call("cq.arm", id=far.cq)
    near.send_to(far, b"hello")
    for opcode in "rdma_write", "rdma_read":
        near.perform(near.span(8), opcode=opcode, rkey=far.rkey, remote_addr="0")
    window = client.call("mw.create", pd=far.pd)["id"]
    client.call("mw.bind", id=window, qp=far.qp, mr=far.mr)
    client.call("qp.set_lag_port", id=near.qp, port_num=1)
    client.call("qp.set_udp_sport", id=near.qp, udp_sport=50000)


def datagrams(client):
    end = make_ready(Peer(client, DEVICE, qp_type="ud"))
    for verb in "attach", "detach", "attach":
        client.call(f"qp.{verb}_mcast", id=end.qp, gid="ff0e::1", lid=0xc001)
    address = address_of(end, end.endpoint)
    end.post_send(end.span(8), ah=address, remote_qpn=end.endpoint["qpn"])
    client.call("ah.map_to_qp", id=address, qp=end.qp)


def dynamic(client):
    target = make_ready(Receiver(client, DEVICE, "dct"))
    target.post_recv(target.span(8))
    initiator = make_ready(Peer(client, DEVICE, qp_type="dci", dci_streams={
        "log_num_concurent": 1, "log_num_errored": 1}))
    initiator.perform(initiator.span(8), **dc_destination(initiator, target))
    client.call("dct.arm", id=target.qp)
    client.call("dct.query", id=target.qp)
    initiator.post_send(initiator.span(8), opcode="rdma_write", rkey=1, stream_id=1,
                        **dc_destination(initiator, target))
    initiator.completion("rem_access_err")
    client.call("qp.reset_stream", id=initiator.qp, stream_id=1)


def packets(client):
    end = make_ready(Peer(client, DEVICE, qp_type="raw_packet"))
    match = {"dst_ip": "10.0.1.0/24", "udp_dport": 4791}
    client.call("mlx5_flow.create", qp=end.qp, match=match,
                matcher=client.call("flow_matcher.create", device=DEVICE, match=match)["id"])
    send_frame(end, frame())


def software_rules(client):
    domain = client.call("dr_domain.create", device=DEVICE)["id"]
    table = client.call("dr_table.create", domain=domain, level=1)["id"]
    actions = [client.call("dr_action.create", domain=domain, **params)["id"] for params in (
        {"type": "pop_vlan"}, {"type": "modify_header", "set": {"ip_ttl": 1}},
        {"type": "tag", "tag": 1})]
    match = {"dst_ip": "10.0.1.0/24", "udp_dport": 4791}
    client.call("dr_rule.create", actions=actions, match=match,
                matcher=client.call("dr_matcher.create", table=table, match=match)["id"])


def memory(client):
    pd = client.call("pd.create", device=DEVICE)["id"]
    client.call("mr.create", pd=pd, fd=0)
    client.call("mr.prefetch",
                id=client.call("mr.create", pd=pd, length=4096, access=["on_demand"])["id"])
    dm = client.call("dm.create", device=DEVICE, length=64)["id"]
    client.call("dm.op_read", id=dm, op=0)
    client.call("dm.op_write", id=dm, op=0, data="AAAAAAAAAAA=")


def raw_commands(client):
    context = client.call("context.create", device=DEVICE)["id"]
    client.call("devx.command", id=context, outlen=4112, **{"in": mailbox(0x100)})
    counter = client.call("devx_obj.create", context=context, outlen=16, **{"in": mailbox(0x939)})
    client.call("devx_obj.query", id=counter["id"], outlen=32,
                **{"in": mailbox(0x93b, 32, (0xe0, 32, counter["number"]))})
    end = connected_pair(client, DEVICE)[0]
    for verb, opcode in ("query", 0x50b), ("modify", 0x505):
        client.call(f"devx.{verb}", id=end.qp, outlen=272,
                    **{"in": mailbox(opcode, 272, (0x48, 24, end.endpoint["qpn"]))})


def furnish(client, is_complete):
    """Leaves out recipes that clash, and scenes too unless device and role should lack nothing."""
    context = client.call("context.create", device=DEVICE)
    for recipe in RECIPES:
        with contextlib.suppress(RpcError):
            Nameless(client, context).follow(recipe)
    for scene in reliable, datagrams, dynamic, packets, software_rules, memory, raw_commands:
        with contextlib.nullcontext() if is_complete else contextlib.suppress(RpcError):
            scene(client)
