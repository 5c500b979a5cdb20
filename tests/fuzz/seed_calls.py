# SPDX-License-Identifier: MIT
"""Valid calls for the generator to start from: every recipe, and some that chance seldom finds."""

import contextlib

from harness.attacher import INIT
from harness.client import RpcError
from harness.devx import mailbox
from harness.mkeys import READ_WRITE, KeyPeer, b64
from harness.programs import wait_for
from harness.queues import Receiver, address_of, dc_destination, frame, make_ready, send_frame
from harness.raw_queues import RawQueues, about
from harness.recipes import CONTEXT, DEVICE, RECIPES, SUBJECT, prepare, resolve
from harness.verbs import Peer, connected_pair
from harness.vfio import ADDRESS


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


def keys(client):
    peer = KeyPeer(client, ["mkey_configure", "memcpy", "raw_wqe"], cap={"max_send_wr": 8})
    plain, transforming = peer.new_key("update_tag"), peer.new_key("block_signature", "crypto")
    peer.configure(plain, access=READ_WRITE, layout={
        "type": "interleaved", "repeat_count": 2, "entries": [{**peer.span(8), "skip": 8}]})
    peer.take_in(plain, b"hello")
    client.call("qp.post_memcpy", id=peer.qp, src=peer.span(8, 64), dest={"mkey": plain})
    peer.completion()
    client.call("qp.post_wqe", id=peer.qp, opcode="rdma_write", segments=[
        {"type": "raddr", "rkey": peer.far.rkey, "remote_addr": 0}, {"sge": peer.span(8)},
        {"type": "inline", "data": b64(b"more")}])
    peer.completion()
    dek = client.call("dek.create", pd=peer.pd, key_size=128, key=b64(bytes(range(32))))["id"]
    peer.configure(transforming, access=READ_WRITE, layout=peer.first(512), crypto={"dek": dek},
                   signature={"wire": {"type": "t10dif"}})
    peer.transmit(transforming)


def stopped_queue(client):
    peer = KeyPeer(client, mlx5_create_flags=["sig_pipelining"], cap={"max_send_wr": 4})
    key = peer.new_key("block_signature")
    peer.configure(key, layout=peer.first(516), signature={"mem": {"type": "crc32"}})
    client.call("qp.post_send", id=peer.qp, wrs=[
        {"opcode": "rdma_write", "rkey": peer.far.rkey, "sg_list": [{"mkey": key}]},
        {"send_flags": ["fence"], "sg_list": [peer.span(8)], "wr_id": 2}])
    wait_for(lambda: client.call("qp.get", id=peer.qp)["qp_state"] == "sqd", "the queue to stop")
    client.call("qp.cancel_send", id=peer.qp, wr_id=2)


def shared_objects(client):
    region = client.call("region.create", size=4096, devices=[DEVICE])["id"]
    root = client.call("sched_node.create", region=region)["id"]
    leaf = client.call("sched_leaf.create", parent=root)["id"]
    client.call("region.export", id=region,
                object=client.call("dm.create", region=region, length=64)["id"],
                attachment=client.call("region.attach", id=region)["attachment"])
    worker = client.start_worker(region)
    qpn = worker.new_qp()
    worker.do("state", INIT)
    client.call("region.set_sched", id=region, qp_num=qpn, requestor=leaf, responder=leaf)


def vfio_queues(client):
    eq = client.call("eq.create", events=["cq_error"],
                     msi_vector=client.call("msi_vector.create", device=ADDRESS)["id"])
    pd = client.call("pd.create", device=ADDRESS)["id"]
    mr = client.call("mr.create", pd=pd, length=5000, access=READ_WRITE)
    queues = RawQueues(client, ADDRESS, pd, mr["rkey"], eq["eqn"])
    queues.arm()
    queues.copy(8, to=64)
    client.call("devx.command", id=eq["context"], outlen=4112, **{"in": mailbox(0x100)})
    client.call("devx_obj.query", id="qp", **about(0x50b, queues.qp["number"]))


SCENARIOS = {DEVICE: [reliable, datagrams, dynamic, packets, software_rules, memory, raw_commands,
                      keys, stopped_queue, shared_objects],
             ADDRESS: [vfio_queues]}


def make_seed_calls(client, device, is_complete):
    """Skips recipes that fail. A scenario may fail too, unless `is_complete` says that all work."""
    context = client.call("context.create", device=device)
    # Those with most parts go first: a device takes one login, and a wrapped key needs it.
    for recipe in sorted(RECIPES, key=lambda recipe: -len(recipe.needs)):
        with contextlib.suppress(RpcError):
            Nameless(client, context).follow(recipe)
    for scenario in SCENARIOS[device]:
        with contextlib.nullcontext() if is_complete else contextlib.suppress(RpcError):
            scenario(client)
