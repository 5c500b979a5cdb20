# SPDX-License-Identifier: MIT
"""DMA memcpy, raw send queue entries and raw completions."""

import base64
import struct

import pytest

from harness.mkeys import READ_WRITE, KeyPeer, assert_bad_param, b64
from harness.programs import wait_for

pytestmark = pytest.mark.emulator(devices=1)


@pytest.fixture
def peer(client):
    return KeyPeer(client, ["mkey_configure", "memcpy", "raw_wqe"])


def post_wqe(peer, *segments, **control):
    peer.client.call("qp.post_wqe", id=peer.qp, segments=segments, **control)


def waiting(peer, count):
    def look():
        cqes = peer.client.call("cq.peek", id=peer.cq)["cqes"]
        return len(cqes) == count and cqes

    return wait_for(look, f"{count} raw completions")


def test_memcpy_copies_between_mrs_and_mkeys(client, peer):
    key = peer.new_key()
    peer.configure(key, access=READ_WRITE,
                   layout={"entries": [peer.span(2, 110), peer.span(3, 100)]})
    peer.write(b"hello")
    for dest in (peer.span(9, 50), {"mkey": key}):
        client.call("qp.post_memcpy", id=peer.qp, src=peer.span(5), dest=dest, wr_id=4)
        done = peer.completion()
        assert (done["opcode"], done["wr_id"]) == ("driver3", "4")
    assert (peer.read(6, 50), peer.read(3, 100), peer.read(2, 110)) == (b"hello\0", b"llo", b"he")


def test_memcpy_refuses_bad_ranges(client, peer):
    most = client.call("mlx5.query_device", device="mlx5_0")["max_wr_memcpy_length"]
    long = {"mr": client.call("mr.create", pd=peer.pd, length=most + 1)["id"]}
    for src, dest, field in [(peer.span(0), peer.span(1), "src"),
                             (peer.span(2), peer.span(1), "dest"),
                             (peer.span(4, 2 ** 64 - 2), peer.span(4), "src.offset"),
                             (peer.span(4, 2 ** 32 - 2), peer.span(4), "src"),
                             (peer.span(4), peer.span(4, 65533), "dest"),
                             (long, long, "src.length")]:
        error = client.fails("EINVAL", "qp.post_memcpy", id=peer.qp, src=src, dest=dest)
        assert_bad_param(error, field)


def test_raw_entries_of_every_segment_move_data(peer):
    far = peer.far
    remote = {"type": "raddr", "rkey": far.rkey, "remote_addr": 64}
    peer.write(b"pointed")
    far.post_recv(far.span(64))
    post_wqe(peer, {"sge": peer.span(7)}, opcode="send_imm", imm=99, wr_id=5)
    assert (peer.completion()["opcode"], far.completion()["imm_data"]) == ("driver2", 99)
    assert far.read(7) == b"pointed"

    post_wqe(peer, remote, {"type": "inline", "data": b64(struct.pack("Q9s", 5, b" and more"))},
             opcode="rdma_write")
    peer.completion()
    post_wqe(peer, remote, {"type": "atomic", "compare": 5, "swap_add": 6}, {"sge": peer.span(8)},
             opcode="atomic_cs")
    peer.completion()
    post_wqe(peer, {"type": "raw", "data": b64(struct.pack(">QII", 64, far.rkey, 0))},
             {"sge": peer.span(17)}, raw_opcode="0x10")
    peer.completion()
    assert peer.read(17) == struct.pack("Q9s", 6, b" and more")


def test_raw_entries_stay_within_their_queue(client):
    peer = KeyPeer(client, ["raw_wqe"], cap={"max_send_wr": 2})
    for segments, field in [([{"type": "raw", "data": b64(bytes(17))}], "segments[0]"),
                            ([{"sge": peer.span(0)}], "segments[0]"),
                            ([{"sge": peer.span(4, 2 ** 64 - 2)}], "segments[0].sge.offset"),
                            ([{"sge": peer.span(4, 2 ** 32 - 2)}], "segments[0]"),
                            ([{"type": "raw", "data": b64(bytes(256))}], "segments"),
                            ([{"type": "raw", "data": b64(bytes(1008))}] * 62, "segments")]:
        error = client.fails("EINVAL", "qp.post_wqe", id=peer.qp, opcode="send", segments=segments)
        assert_bad_param(error, field)
    assert_bad_param(client.fails("EINVAL", "qp.post_wqe", id=peer.qp), "opcode")

    largest = {"type": "raw", "data": b64(bytes(240))}
    post_wqe(peer, opcode="nop")
    peer.completion()
    for number in range(2):
        post_wqe(peer, largest, opcode="nop", wr_id=number)
    client.fails("ENOMEM", "qp.post_wqe", id=peer.qp, raw_opcode=0xff)
    assert [peer.completion()["wr_id"] for _ in range(2)] == ["0", "1"]


@pytest.mark.parametrize("cqe_size", [64, 128])
def test_peek_decodes_completions_and_leaves_them(client, cqe_size):
    peer = KeyPeer(client, ["raw_wqe"], cq={"cqe": 7, "cqe_size": cqe_size})
    for _ in range(7):
        post_wqe(peer, opcode="nop")
        peer.completion()
    assert client.call("cq.peek", id=peer.cq) == {"cqes": []}
    peer.post_recv(peer.span(8))
    peer.far.perform(peer.far.span(5), opcode="send_with_imm", imm_data=3,
                     send_flags=["signaled", "solicited"])
    post_wqe(peer, raw_opcode=0xff)
    received, failed = waiting(peer, 2)
    assert received.items() >= {
        "index": 7, "owner": 0, "opcode": "resp_send_imm", "byte_cnt": 5, "imm_inval_pkey": 3,
        "solicited": True, "format": "no_data", "qpn": peer.endpoint["qpn"]}.items()
    assert failed.items() >= {"index": 0, "owner": 1, "opcode": "req_err", "wqe_counter": 7,
                              "syndrome": "local_qp_op_err"}.items()
    assert peer.completion()["imm_data"] == 3
    peer.completion("loc_qp_op_err")


def test_entries_in_a_umem_are_reset_and_decoded(client, peer):
    post_wqe(peer, opcode="nop")
    (real,) = waiting(peer, 1)
    umem = client.call("umem.create", device="mlx5_0", length=4096)["id"]
    ring = {"id": umem, "offset": 128, "count": 2, "cqe_size": 128}
    client.call("umem.reset_cqes", **ring)
    client.call("umem.write", id=umem, offset=192, data=real["raw"])
    first, second = client.call("umem.read_cqes", **ring)["cqes"]
    assert first == real and real["wqe_opcode"] == "nop"
    assert (second["opcode"], second["owner"]) == ("invalid", 1)
    assert base64.b64decode(second["raw"]) == bytes(63) + b"\xf1"
    for change, field in [({"count": 32}, "count"), ({"offset": 2 ** 64 - 64}, "offset"),
                          ({"offset": 1}, "offset"), ({"cqe_size": 100}, "cqe_size")]:
        assert_bad_param(client.fails("EINVAL", "umem.reset_cqes", **{**ring, **change}), field)
