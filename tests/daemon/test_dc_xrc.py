# SPDX-License-Identifier: MIT
"""The DC and XRC transports."""

import os
import random
import struct

import pytest

from harness.programs import wait_for
from harness.queues import DC_KEY, Receiver, dc_destination, make_ready
from harness.verbs import Peer

pytestmark = pytest.mark.usefixtures("emulator")

DATA = random.Random(5).randbytes(10_000)


def dc_pair(client, **options):
    initiator = make_ready(Peer(client, "mlx5_0", qp_type="dci", **options))
    target = make_ready(Receiver(client, "mlx5_1", "dct"))
    return initiator, target, dc_destination(initiator, target)


def xrc_pair(client):
    sender = Peer(client, "mlx5_0", qp_type="xrc_send")
    receiver = Receiver(client, "mlx5_1", "xrc_recv")
    sender.connect(receiver)
    return sender, receiver


@pytest.mark.parametrize("profile", [
    pytest.param(name, marks=pytest.mark.emulator(profile=name)) for name in ("roce", "ib")])
def test_a_dc_write_moves_the_right_bytes(client, emulator, profile):
    assert emulator.dump()["devices"][0]["profile"] == profile
    initiator, target, to = dc_pair(client)
    initiator.write(DATA)
    done = initiator.perform(initiator.span(len(DATA)), opcode="rdma_write", rkey=target.rkey,
                             remote_addr=7, wr_id="99", **to)
    assert (done["opcode"], done["wr_id"]) == ("rdma_write", "99")
    assert target.read(len(DATA) + 8) == bytes(7) + DATA + bytes(1)
    initiator.perform(initiator.span(len(DATA), 20_000), opcode="rdma_read", rkey=target.rkey,
                      remote_addr=7, **to)
    assert initiator.read(len(DATA), 20_000) == DATA


def test_dc_sends_and_atomics(client):
    initiator, target, to = dc_pair(client, cap={"max_send_sge": 2, "max_inline_data": 32})
    initiator.write(b"abcdef")
    for flags in (["signaled"], ["signaled", "inline"]):
        target.write(bytes(8))
        target.post_recv(target.span(8))
        initiator.perform(initiator.span(2, 4), initiator.span(3), opcode="send_with_imm",
                          imm_data=0x01020304, send_flags=flags, **to)
        assert target.completion()["imm_data"] == 0x01020304
        assert target.read(6) == b"efabc\0"
    target.write(bytes(8))
    initiator.perform(initiator.span(8), opcode="atomic_cmp_and_swp", compare_add=0, swap=40,
                      rkey=target.rkey, **to)
    initiator.perform(initiator.span(8), opcode="atomic_fetch_and_add", compare_add=2,
                      rkey=target.rkey, **to)
    assert struct.unpack("QQ", initiator.read(8) + target.read(8)) == (40, 42)


def test_a_dc_target_has_a_number_and_attributes_once_it_is_ready(client, emulator):
    target = Receiver(client, "mlx5_0", "dct")
    shown = client.call("qp.get", id=target.qp)
    assert (shown["qp_num"], shown["qp_state"], shown["dct_access_key"]) == (0, "reset", DC_KEY)
    assert client.call("qp.query", id=target.qp)["qp_state"] == "reset"
    client.call("qp.modify", id=target.qp, qp_state="init", port_num=1, pkey_index=0,
                qp_access_flags=["remote_read"])
    shown = client.call("qp.connect", id=target.qp, min_rnr_timer=9)
    (real,) = emulator.objects("qp")
    assert shown["qp_num"] == shown["endpoint"]["qpn"] == real["qp_num"]
    assert int(real["dct_access_key"], 0) == int(DC_KEY, 0)
    queried = client.call("qp.query", id=target.qp)
    assert (queried["qp_state"], queried["min_rnr_timer"]) == ("rtr", 9)
    assert queried["qp_access_flags"] == ["remote_read"] and "sq_psn" not in queried
    error = client.fails("EINVAL", "qp.modify", id=target.qp, qp_state="reset")
    assert error.data["field"] == "qp_state"


def test_a_wrong_dc_key_fails_the_initiator_which_can_be_connected_again(client):
    initiator, target, to = dc_pair(client)
    initiator.write(b"data")
    write = dict(opcode="rdma_write", rkey=target.rkey)
    initiator.post_send(initiator.span(4), **write, **{**to, "remote_dc_key": int(DC_KEY, 0) ^ 1})
    initiator.completion("rem_access_err")
    assert target.read(4) == bytes(4)
    assert client.call("qp.query", id=initiator.qp)["qp_state"] == "err"
    client.call("qp.modify", id=initiator.qp, qp_state="reset")
    make_ready(initiator).perform(initiator.span(4), **write, **to)
    assert target.read(4) == b"data"


def test_a_stream_fails_alone_and_can_be_reset(client, emulator):
    streams = {"log_num_concurent": 2, "log_num_errored": 1}
    initiator, target, to = dc_pair(client, dci_streams=streams)
    assert any(streams.items() <= qp.items() for qp in emulator.objects("qp"))

    def write(stream, status, **changes):
        initiator.post_send(initiator.span(4), opcode="rdma_write", rkey=target.rkey,
                            stream_id=stream, **{**to, **changes})
        initiator.completion(status)

    write(1, "rem_access_err", remote_dc_key="1")
    write(2, "success")
    write(1, "wr_flush_err")
    assert client.fails("EINVAL", "qp.reset_stream", id=initiator.qp,
                        stream_id=2).data["field"] == "stream_id"
    client.call("qp.reset_stream", id=initiator.qp, stream_id=1)
    write(1, "success")


def test_a_full_initiator_keeps_the_requests_that_it_took(client):
    initiator, target, to = dc_pair(client, cap={"max_send_wr": 4})
    room = client.call("qp.get", id=initiator.qp)["cap"]["max_send_wr"]
    initiator.write(DATA[:room + 2])
    # This one waits for a receive, and holds up the writes behind it.
    wrs = [{"sg_list": [], **to}] + [
        {"opcode": "rdma_write", "sg_list": [initiator.span(1, at)], "rkey": target.rkey,
         "remote_addr": at, **to} for at in range(room + 1)]
    error = client.fails("ENOMEM", "qp.post_send", id=initiator.qp, wrs=wrs)
    assert error.data["field"] == f"wrs[{room}]"
    target.post_recv()
    for _ in range(room):
        initiator.completion()
    assert target.read(room + 1) == DATA[:room - 1] + bytes(2)


def test_wrong_dc_parameters_are_named(client):
    initiator, target, to = dc_pair(client)
    srq = target.queues[0]["id"]
    dct = dict(qp_type="dct", pd=target.pd, recv_cq=target.cq, srq=srq, dct_access_key="1")
    dci = dict(qp_type="dci", pd=initiator.pd, send_cq=initiator.cq)

    def without(params, key):
        return {name: value for name, value in params.items() if name != key}

    for field, params in [
            *((key, without(dct, key)) for key in ("srq", "recv_cq", "dct_access_key")),
            ("dci_streams", {**dct, "dci_streams": {}}),
            ("dct_access_key", {**dct, "dct_access_key": str(2**64)}),
            ("dci_streams.log_num_errored", {**dci, "dci_streams": {"log_num_errored": 200}})]:
        assert client.fails("EINVAL", "qp.create", **params).data["field"] == field
    for key, wr in [*((key, without(to, key)) for key in to), ("stream_id", {**to, "stream_id": 0}),
                    ("remote_qpn", {**to, "remote_qpn": 1})]:
        error = client.fails("EINVAL", "qp.post_send", id=initiator.qp, wrs=[wr])
        assert error.data["field"] == f"wrs[0].{key}"


def test_one_xrc_connection_reaches_several_srqs(client):
    sender, receiver = xrc_pair(client)
    second = client.call("srq.create", srq_type="xrc", pd=receiver.pd, cq=receiver.cq,
                         xrcd=receiver.xrcd)
    sender.write(DATA)
    for index, srq in enumerate([*receiver.queues, second]):
        receiver.post_recv(receiver.span(len(DATA), index * 20_000), queue=srq, wr_id=index)
    for index, srq in ((1, second), (0, receiver.queues[0])):
        sender.perform(sender.span(len(DATA)), remote_srqn=srq["srq_num"])
        assert receiver.completion()["wr_id"] == str(index)
        assert receiver.read(len(DATA), index * 20_000) == DATA
    error = client.fails("EBUSY", "xrcd.destroy", id=receiver.xrcd)
    assert set(error.data["users"]) == {receiver.qp, second["id"], receiver.queues[0]["id"]}
    error = client.fails("EINVAL", "qp.create", pd=receiver.pd, send_cq=receiver.cq,
                         srq=second["id"])
    assert error.data["field"] == "srq"


def test_a_destroyed_xrc_srq_takes_its_completions_and_leaves_the_others(client):
    sender, receiver = xrc_pair(client)
    doomed = client.call("srq.create", srq_type="xrc", pd=receiver.pd, cq=receiver.cq,
                         xrcd=receiver.xrcd)
    for index, srq in enumerate([doomed, *receiver.queues] * 2):
        receiver.post_recv(queue=srq, wr_id=index)
        sender.perform(remote_srqn=srq["srq_num"])
    client.call("srq.destroy", id=doomed["id"])
    # This takes the SRQ's index in libmlx5, and has no receive queue to look completions up in.
    client.call("qp.create", qp_type="dci", pd=receiver.pd, send_cq=receiver.cq)
    found = client.call("cq.poll", id=receiver.cq)["completions"]
    assert [completion["wr_id"] for completion in found] == ["1", "3"]


def test_an_xrc_domain_is_shared_through_a_file(client, emulator):
    with os.fdopen(os.memfd_create("xrcd")) as file:
        shared = dict(fds=[file.fileno()], fd=0, device="mlx5_0")
        client.fails("ENOENT", "xrcd.create", oflags=[], **shared)
        client.call("xrcd.create", oflags=["creat", "excl"], **shared)
        client.fails("EEXIST", "xrcd.create", oflags=["creat", "excl"], **shared)
        client.call("xrcd.create", oflags=[], **shared)
        inode = os.fstat(file.fileno()).st_ino
    assert [int(xrcd["inode"], 0) for xrcd in emulator.objects("xrcd")] == [inode, inode]
    client.close()
    wait_for(lambda: not emulator.objects("xrcd"), "the domains to close")
