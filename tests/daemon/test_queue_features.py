# SPDX-License-Identifier: MIT
"""Optional attributes of CQs and QPs, devices without them, and every method on every QP type."""

import base64
import contextlib
import itertools
import json

import pytest

from harness.client import RpcError
from harness.programs import SOURCE_DIR, wait_for
from harness.queues import Receiver, address_of, dc_destination, make_ready
from harness.verbs import Peer, connected_pair

RECEIVERS = ["dct", "xrc_recv", "rss"]
QP_TYPES = ["rc", "uc", "ud", "xrc_send", "dci", "raw_packet", *RECEIVERS]


def test_cq_moderation_is_set_changed_and_rolled_back(client, emulator):
    def real():
        return [(cq["cq_count"], cq["cq_period"]) for cq in emulator.objects("cq")]

    cq = client.call("cq.create", device="mlx5_0", cq_count=8, cq_period=50)["id"]
    assert real() == [(8, 50)]
    assert client.call("cq.modify", id=cq, cq_period=20)["cq_count"] == 8
    assert real() == [(8, 20)]
    assert client.fails("EINVAL", "cq.modify", id=cq, cq_period=65535).data["field"] == "cq_period"
    emulator.inject("fail", "mlx5_0", "resize_cq")
    client.fails("ENOMEM", "cq.modify", id=cq, cq_count=1, cqe=4096)
    assert real() == [(8, 20)] and client.call("cq.get", id=cq)["cq_count"] == 8


def test_mlx5_attributes_reach_the_device(client, emulator):
    local, remote = connected_pair(client, "mlx5_0",
                                   cq={"cqe_size": 128, "mlx5_flags": ["cqe_pad"]})
    assert local.send_to(remote, b"padded") == b"padded"
    assert all(cq["cqe_size"] == 128 and cq["cqe_pad"] for cq in emulator.objects("cq"))
    compressed = client.call("cq.create", device="mlx5_0", cqe_comp_res_format="csum")["id"]
    assert emulator.objects("cq")[-1]["cqe_comp_res_format"] == 2
    assert "compress" in client.fails("EOPNOTSUPP", "cq.poll", id=compressed).message
    for params in ({"cqe_size": 96}, {"mlx5_flags": ["cqe_pad"]}):
        error = client.fails("EINVAL", "cq.create", device="mlx5_0", **params)
        assert error.data["field"] == "cqe_size"
    Peer(client, "mlx5_0", qp_type="raw_packet", create_flags=["cvlan_stripping"],
         mlx5_create_flags=["tir_allow_self_loopback_uc"])
    # With scatter_to_cqe, libmlx5 would copy small payloads to an iova as if it were a pointer.
    assert [(qp["create_flags"], qp["mlx5_flags"]) for qp in emulator.objects("qp")] == [
        ([], []), ([], []), (["cvlan_stripping"], ["tir_allow_self_loopback_uc"])]


def test_the_lag_port_and_udp_source_port_are_set(client, emulator):
    end = Peer(client, "mlx5_0")
    client.fails("ENOTCONN", "qp.set_lag_port", id=end.qp, port_num=1)
    client.fails("ENOTCONN", "qp.set_udp_sport", id=end.qp, udp_sport=50000)
    client.call("qp.connect", id=end.qp, remote=end.endpoint)
    for port in (1, 2):
        client.call("qp.set_lag_port", id=end.qp, port_num=port)
        assert emulator.objects("qp")[0]["lag_port"] == port
        assert client.call("qp.query_lag_port", id=end.qp) == {"port_num": port,
                                                               "active_port_num": port}
    client.fails("EINVAL", "qp.set_lag_port", id=end.qp, port_num=9)
    emulator.inject("fail", "mlx5_0", "alloc_pd")
    client.fails("ENOMEM", "txn.run", steps=[
        {"method": "qp.set_lag_port", "params": {"id": end.qp, "port_num": 1}},
        {"method": "pd.create", "params": {"device": "mlx5_0"}}])
    assert client.call("qp.set_udp_sport", id=end.qp, udp_sport=50000)["udp_sport"] == 50000
    (real,) = emulator.objects("qp")
    assert (real["lag_port"], real["udp_sport"]) == (2, 50000)
    assert "udp_sport" not in client.call("qp.modify", id=end.qp, qp_state="reset")


def test_reserved_numbers_belong_to_no_qp_and_are_given_back(client, emulator):
    reserved = [client.call("reserved_qpn.create", device="mlx5_0") for _ in range(8)]
    numbers = {item["qpn"] for item in reserved}
    assert numbers == {block["first_qpn"] + index for block in emulator.objects("reserved_qpn")
                       for index in range(block["count"])}
    assert len(numbers) == 8 and Peer(client, "mlx5_0").endpoint["qpn"] not in numbers
    for item in reserved:
        client.call("reserved_qpn.destroy", id=item["id"])
    assert not emulator.objects("reserved_qpn")


def test_a_reserved_number_is_lost_with_its_device(client, emulator):
    reserved = client.call("reserved_qpn.create", device="mlx5_0")["id"]
    client.call("event.subscribe")
    emulator.inject("unplug", "mlx5_0")
    client.event("device_removed")
    assert client.call("reserved_qpn.get", id=reserved)["lost"]
    client.call("reserved_qpn.destroy", id=reserved)


def test_a_mapped_address_handle_keeps_its_qp(client, emulator):
    end, other, connected = (Peer(client, "mlx5_0", qp_type=name) for name in ("dci", "ud", "rc"))
    ah = address_of(end, other.endpoint)
    assert client.fails("EINVAL", "ah.map_to_qp", id=ah, qp=connected.qp).data["field"] == "qp"
    assert client.call("ah.map_to_qp", id=ah, qp=end.qp)["qp"] == end.qp
    client.fails("EEXIST", "ah.map_to_qp", id=ah, qp=other.qp)
    assert [item["qp_num"] for item in emulator.objects("av_qp_mapping")] == [end.endpoint["qpn"]]
    client.call("qp.destroy", id=other.qp)
    assert client.fails("EBUSY", "qp.destroy", id=end.qp).data["users"] == [ah]
    client.call("qp.destroy", id=end.qp, cascade=True)
    assert not emulator.objects("av_qp_mapping")


@pytest.mark.parametrize("lacking", [
    pytest.param("minimal", marks=pytest.mark.emulator(profile="minimal")),
    pytest.param("soft-roce", marks=pytest.mark.soft_roce)])
def test_a_missing_feature_is_named(client, device, lacking):
    end, _ = connected_pair(client, device)
    datagram = Peer(client, device, qp_type="ud")
    queues = dict(pd=end.pd, send_cq=end.cq)
    srq = client.call("srq.create", pd=end.pd)["id"]
    is_mlx5 = lacking == "minimal"
    for feature, method, params in [
            ("DC initiators", "qp.create", dict(qp_type="dci", **queues)),
            ("DC initiators", "qp.create", dict(qp_type="dci", dci_streams={}, **queues)),
            ("DC targets", "qp.create", dict(qp_type="dct", pd=end.pd, recv_cq=end.cq, srq=srq,
                                             dct_access_key="1")),
            ("stream", "qp.reset_stream", dict(id=end.qp, stream_id=0)),
            ("XRC", "xrcd.create", dict(device=device)),
            ("XRC", "qp.create", dict(qp_type="xrc_send", **queues)),
            ("raw-packet", "qp.create", dict(qp_type="raw_packet", **queues)),
            ("segmentation", "qp.create", dict(qp_type="raw_packet", max_tso_header=64, **queues)),
            ("flags", "qp.create", dict(mlx5_create_flags=["packet_based_credit_mode"], **queues)),
            ("work queues", "wq.create", dict(pd=end.pd, cq=end.cq)),
            ("flow steering", "flow.create", dict(qp=end.qp)),
            ("moderation", "cq.create", dict(device=device, cq_count=4)),
            ("moderation", "cq.modify", dict(id=end.cq, cq_period=4)),
            ("compression" if is_mlx5 else "mlx5 CQ", "cq.create",
             dict(device=device, cqe_comp_res_format="hash")),
            ("padding" if is_mlx5 else "mlx5 CQ", "cq.create",
             dict(device=device, cqe_size=128, mlx5_flags=["cqe_pad"])),
            ("LAG", "qp.query_lag_port", dict(id=end.qp)),
            ("LAG", "qp.set_lag_port", dict(id=end.qp, port_num=1)),
            ("UDP source port", "qp.set_udp_sport", dict(id=end.qp, udp_sport=50000)),
            ("reserved QP numbers", "reserved_qpn.create", dict(device=device)),
            ("mapping", "ah.map_to_qp", dict(id=address_of(datagram, end.endpoint),
                                             qp=datagram.qp))]:
        message = client.fails("EOPNOTSUPP", method, **params).message
        assert feature in message and device in message, message


@pytest.mark.emulator(arguments=["--set", "dci_streams=0", "--set", "atomics=0"])
def test_dc_works_without_its_optional_parts(client, emulator):
    end = make_ready(Peer(client, "mlx5_0", qp_type="dci"))
    target = make_ready(Receiver(client, "mlx5_0", "dct"))
    request = dict(sg_list=[end.span(8)], rkey=target.rkey, **dc_destination(end, target))
    assert "atomics" in client.fails("EOPNOTSUPP", "qp.post_send", id=end.qp, wrs=[
        dict(opcode="atomic_fetch_and_add", compare_add=1, **request)]).message
    assert end.perform(opcode="rdma_write", **request)["opcode"] == "rdma_write"
    assert "streams" in client.fails("EOPNOTSUPP", "qp.create", qp_type="dci", pd=end.pd,
                                     send_cq=end.cq, dci_streams={}).message


def new_end(client, qp_type):
    if qp_type in RECEIVERS:
        return Receiver(client, "mlx5_0", qp_type)
    extra = {"dci": {"dci_streams": {"log_num_errored": 1}}, "raw_packet": {"max_tso_header": 64}}
    return Peer(client, "mlx5_0", qp_type=qp_type, cap={"max_inline_data": 64},
                **extra.get(qp_type, {}))


def every_send(end, qp_type):
    """Each opcode, with each sort of data, addressed as the QP's type demands."""
    ah = address_of(end, {"lid": 0, "gid": "192.0.2.1"})
    to = {"ud": {"ah": ah, "remote_qpn": 1}, "xrc_send": {"remote_srqn": 1},
          "dci": {"ah": ah, "remote_dctn": 1, "remote_dc_key": 1}}.get(qp_type, {})
    remote, imm = {"rkey": end.rkey}, {"imm_data": 1}
    opcodes = {
        "send": {}, "send_with_imm": imm, "send_with_inv": {"invalidate_rkey": 1},
        "rdma_write": remote, "rdma_write_with_imm": {**remote, **imm}, "rdma_read": remote,
        "atomic_cmp_and_swp": {**remote, "compare_add": 1, "swap": 2},
        "atomic_fetch_and_add": {**remote, "compare_add": 1}, "local_inv": {"invalidate_rkey": 1},
        "tso": {"hdr": base64.b64encode(bytes(54)).decode(), "mss": 10}}
    data = [{}, {"sg_list": [end.span(8)]}, {"sg_list": [end.span(60)]},
            {"sg_list": [end.span(60)], "send_flags": ["signaled", "inline", "ip_csum"]}]
    for (opcode, fields), sort in itertools.product(opcodes.items(), data):
        address = {} if (qp_type, opcode) == ("xrc_send", "local_inv") else to
        yield "qp.post_send", {"wrs": [{"opcode": opcode, **fields, **sort, **address}]}


def every_call(client, end, qp_type):
    def create(kind, **params):
        return client.call(f"{kind}.create", **params)["id"]

    leaf = create("sched_leaf", parent=create("sched_node", device="mlx5_0"))
    own = [("qp.get", {}), ("qp.query", {}), ("qp.query_lag_port", {}),
           ("qp.modify", {}), ("qp.modify", {"min_rnr_timer": 1}), ("qp.modify", {"port_num": 1}),
           ("qp.set_lag_port", {"port_num": 2}), ("qp.set_udp_sport", {"udp_sport": 1}),
           ("qp.reset_stream", {"stream_id": 65535}), ("qp.set_sched", {"requestor": leaf}),
           ("qp.set_rate_limit", {"rate_limit": 1000}),
           ("qp.attach_mcast", {"gid": "ff0e::1"}), ("qp.detach_mcast", {"gid": "ff0e::1"}),
           ("qp.cancel_send", {"wr_id": 1}), ("qp.post_wqe", {"opcode": "nop"}),
           ("qp.post_memcpy", {"src": end.span(8), "dest": end.span(8, 8)}),
           ("qp.post_recv", {"wrs": [{"sg_list": [end.span(8)]}]}), *every_send(end, qp_type)]
    return [(method, {"id": end.qp, **params}) for method, params in own] + [
        *(("mw.bind", {"id": create("mw", pd=end.pd, type=number), "qp": end.qp, "mr": end.mr})
          for number in (1, 2)),
        ("ah.map_to_qp", {"id": create("ah", pd=end.pd, dgid="192.0.2.1"), "qp": end.qp}),
        ("flow.create", {"qp": end.qp}), ("cq.poll", {"id": end.cq, "max": 256})]


def methods_on_a_qp():
    """Those of the schema that take an existing QP, so that a new one cannot be forgotten here."""
    document = json.loads((SOURCE_DIR / "protocol/openrpc.json").read_text())
    names = {method["name"] for method in document["methods"] if method["name"].startswith("qp.")}
    return names - {"qp.create", "qp.list", "qp.destroy"}


@pytest.mark.parametrize("qp_type", QP_TYPES)
def test_every_method_and_opcode_in_every_state_gets_an_answer(client, emulator, qp_type):
    end = new_end(client, qp_type)
    calls = every_call(client, end, qp_type)
    remote = {"remote": end.endpoint} if qp_type in ("rc", "uc", "xrc_send", "xrc_recv") else {}
    connect = ("qp.connect", {"id": end.qp, "retry_cnt": 0, "rnr_retry": 0, **remote})
    moves = [[], [connect], *([("qp.modify", {"id": end.qp, "qp_state": "reset"}), connect,
                               ("qp.modify", {"id": end.qp, "qp_state": state})]
                              for state in ("sqd", "err", "reset"))]
    tried, posted = set(), set()
    for method, params in (call for move in moves for call in move + calls):
        tried.add(method)
        try:
            client.call(method, **params)
            posted |= {wr.get("opcode") for wr in params.get("wrs", [])}
        except RpcError as error:
            assert error.errno and error.message.endswith("."), error
    assert tried >= methods_on_a_qp()
    opcode_counts = {"rc": 9, "uc": 6, "ud": 2, "xrc_send": 9, "dci": 8, "raw_packet": 2}
    assert len(posted - {None}) == opcode_counts.get(qp_type, 0)
    client.close()
    wait_for(lambda: not emulator.objects("qp"), "the QP to go with its connection")


@pytest.mark.parametrize("qp_type", [name for name in QP_TYPES if name not in RECEIVERS])
def test_a_qp_of_any_size_is_refused_or_usable(client, emulator, qp_type):
    end = new_end(client, qp_type)
    sends = list(every_send(end, qp_type))[:4]
    sizes = ["max_send_wr", "max_recv_wr", "max_send_sge", "max_recv_sge", "max_inline_data"]
    made = 0
    for cap in [dict.fromkeys(sizes, 0), dict.fromkeys(sizes, 1),
                *({size: value} for size in sizes for value in (0, 30, 65535, 2**32 - 1))]:
        try:
            qp = client.call("qp.create", qp_type=qp_type, pd=end.pd, send_cq=end.cq, cap=cap)
        except RpcError as error:
            assert error.errno == "EINVAL", (cap, error)
            continue
        made += 1
        remote = {"remote": qp["endpoint"]} if qp_type in ("rc", "uc", "xrc_send") else {}
        assert client.call("qp.connect", id=qp["id"], **remote)["qp_state"] == "rts"
        for method, params in [*sends, ("qp.post_recv", {"wrs": [{"sg_list": [end.span(8)]}]})]:
            with contextlib.suppress(RpcError):
                client.call(method, id=qp["id"], **params)
        client.call("qp.destroy", id=qp["id"])
    assert made >= 10 and len(emulator.objects("qp")) == 1


def destroy_all_after_unplug(client, emulator, kind, count):
    client.call("event.subscribe")
    emulator.inject("unplug", "mlx5_0")
    client.event("device_removed")
    assert [item["lost"] for item in client.list(kind)] == [True] * count
    (context,) = client.list("context")
    client.call("context.destroy", id=context["id"], cascade=True)
    assert not client.list(kind)


def test_every_queue_can_be_destroyed_after_its_device_has_gone(client, emulator):
    ends = {qp_type: new_end(client, qp_type) for qp_type in QP_TYPES}
    raw = make_ready(ends["raw_packet"])
    raw.perform(raw.span(60))
    client.call("flow.create", qp=raw.qp)
    destroy_all_after_unplug(client, emulator, "qp", len(QP_TYPES))


def test_so_can_reserved_numbers_and_mapped_address_handles(emulator, start_daemon):
    # For each, libmlx5 then loses 48 bytes that only it has a pointer to.
    client = start_daemon(env={"LSAN_OPTIONS": "detect_leaks=0"}).connect()
    end = Peer(client, "mlx5_0", qp_type="ud")
    client.call("ah.map_to_qp", id=address_of(end, end.endpoint), qp=end.qp)
    for _ in range(4):
        client.call("reserved_qpn.create", device="mlx5_0")
    destroy_all_after_unplug(client, emulator, "reserved_qpn", 4)
