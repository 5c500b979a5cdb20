# SPDX-License-Identifier: MIT
"""Traffic, and what becomes of requests that are wrong."""

import ctypes
import errno
import struct

import pytest
from pyverbs import enums as e
from pyverbs.addr import AH, GID, AHAttr, GlobalRoute
from pyverbs.cq import CQ, CompChannel
from pyverbs.device import Context
from pyverbs.mr import MR
from pyverbs.pd import PD
from pyverbs.qp import QPAttr
from pyverbs.srq import SRQ, SrqAttr, SrqInitAttr
from pyverbs.wr import SGE, RecvWR

from emulator.rig import ALL_ACCESS, IPV4_GID, QKEY, Endpoint, next_event, refused, uverbs_ioctl
from harness.programs import wait_for

GRH_SIZE = 40
ATTACH_MCAST, DETACH_MCAST = 30, 31


def test_write_and_read_move_bytes_and_counters(lab):
    first, second = lab.pair()
    data = bytes(range(256)) * 40
    lab.port_file("counters/symbol_error").write_text("N/A (no PMA)\n")
    assert first.write(second.mr.buf, second.mr.rkey, data) == e.IBV_WC_SUCCESS
    assert second.mr.read(len(data), 0) == data
    assert first.write(second.mr.buf + 1, second.mr.rkey, bytes(3), e.IBV_WR_RDMA_READ) == 0
    assert first.mr.read(3, 0) == b"\1\2\3"

    received = lab.port_file("counters/port_rcv_data", "mlx5_1")
    wait_for(lambda: received.read_text() == f"{len(data) // 4}\n", "the counter")
    lab.dump()
    assert lab.port_file("counters/port_xmit_packets").read_text() == "10\n"
    assert lab.port_file("hw_counters/rx_read_requests", "mlx5_1").read_text() == "1\n"
    assert lab.port_file("counters/symbol_error").read_text() == "N/A (no PMA)\n"


@pytest.mark.parametrize("fault", ["key", "bounds", "rights", "domain", "deregistered"])
def test_remote_access_is_checked(lab, fault):
    first, second = lab.pair()
    mr = MR(PD(second.context) if fault == "domain" else second.pd, 64,
            e.IBV_ACCESS_LOCAL_WRITE if fault == "rights" else ALL_ACCESS)
    address, key = mr.buf + (61 if fault == "bounds" else 0), mr.rkey ^ (fault == "key")
    if fault == "deregistered":
        mr.close()
    second.receive(wr_id=5)
    assert first.write(address, key) == e.IBV_WC_REM_ACCESS_ERR
    assert next_event(second.context) == e.IBV_EVENT_QP_ACCESS_ERR
    assert first.state() == second.state() == e.IBV_QPS_ERR
    assert fault == "deregistered" or mr.read(64, 0) == bytes(64)
    flushed = second.completion()
    assert (flushed.wr_id, flushed.status) == (5, e.IBV_WC_WR_FLUSH_ERR)
    assert first.write(second.mr.buf, second.mr.rkey) == e.IBV_WC_WR_FLUSH_ERR


def test_a_wrong_local_key(lab):
    first, _ = lab.pair()
    first.send(lkey=0x4242)
    assert first.completion().status == e.IBV_WC_LOC_PROT_ERR


def test_a_receive_that_is_too_short(lab):
    first, second = lab.pair()
    second.receive(3)
    first.send(b"four")
    assert first.completion().status == e.IBV_WC_REM_INV_REQ_ERR
    assert second.completion().status == e.IBV_WC_LOC_LEN_ERR


@pytest.mark.parametrize("changes, status", [
    ({}, e.IBV_WC_SUCCESS),
    ({"rq_psn": 1}, e.IBV_WC_RETRY_EXC_ERR),
    ({"dest_qp_num": 7}, e.IBV_WC_RETRY_EXC_ERR),
    ({"path_mtu": e.IBV_MTU_512}, e.IBV_WC_REM_INV_REQ_ERR),
    ({"qp_access_flags": e.IBV_ACCESS_REMOTE_READ}, e.IBV_WC_REM_INV_REQ_ERR),
])
def test_both_sides_must_agree(lab, changes, status):
    first, second = Endpoint("mlx5_0"), Endpoint("mlx5_1")
    first.connect(second)
    second.connect(first, **changes)
    assert first.write(second.mr.buf, second.mr.rkey, bytes(2000)) == status


def test_a_link_that_is_down(lab):
    first, second = lab.pair()
    lab.inject("port-down", "mlx5_1")
    assert first.write(second.mr.buf, second.mr.rkey) == e.IBV_WC_RETRY_EXC_ERR


def test_a_send_waits_for_a_receive_as_long_as_it_may(lab):
    patient, hasty = Endpoint("mlx5_0"), Endpoint("mlx5_1")
    patient.connect(hasty)
    hasty.connect(patient, rnr_retry=2)
    patient.send(b"late")
    lab.dump()
    assert patient.cq.poll()[0] == 0
    hasty.receive()
    assert patient.completion().status == hasty.completion().status == e.IBV_WC_SUCCESS
    assert hasty.mr.read(4, 0) == b"late"
    hasty.send()
    assert hasty.completion().status == e.IBV_WC_RNR_RETRY_EXC_ERR


def test_a_drained_queue_holds_its_requests(lab):
    first, second = lab.pair()
    attr = QPAttr(e.IBV_QPS_SQD)
    attr.en_sqd_async_notify = 1
    first.qp.modify(attr, e.IBV_QP_STATE | e.IBV_QP_EN_SQD_ASYNC_NOTIFY)
    assert next_event(first.context) == e.IBV_EVENT_SQ_DRAINED
    second.receive()
    first.send()
    assert [cq["completions"] for cq in lab.objects("cq")] == [0, 0]
    first.qp.modify(QPAttr(e.IBV_QPS_RTS), e.IBV_QP_STATE)
    assert second.completion().byte_len == 4


def test_a_full_cq_overflows(lab):
    context = Context(name="mlx5_0")
    end = Endpoint(context=context, cq=CQ(context, 3))
    end.connect(end)
    for _ in range(5):
        end.receive()
        end.send()
    assert next_event(context) == e.IBV_EVENT_CQ_ERR
    assert next_event(context) == e.IBV_EVENT_QP_FATAL


def test_a_cq_notifies_only_when_armed(lab):
    context = Context(name="mlx5_0")
    channel = CompChannel(context)
    end, peer = Endpoint(context=context, cq=CQ(context, 16, None, channel)), Endpoint("mlx5_1")
    end.connect(peer)
    peer.connect(end)

    def events_after_send(flags=0):
        end.receive()
        peer.send(send_flags=e.IBV_SEND_SIGNALED | flags)
        assert peer.completion().status == end.completion().status == e.IBV_WC_SUCCESS
        return lab.objects("cq")[0]["events"]

    assert events_after_send() == 0
    end.cq.req_notify(solicited_only=True)
    assert events_after_send() == 0
    assert events_after_send(e.IBV_SEND_SOLICITED) == 1
    assert events_after_send(e.IBV_SEND_SOLICITED) == 1
    channel.get_cq_event(end.cq)
    end.cq.ack_events(1)
    end.cq.req_notify()
    assert events_after_send() == 2
    # The second event is unread, and must not be waited for.
    end.cq.close()


def test_an_srq_reports_its_limit_once(lab):
    context = Context(name="mlx5_0")
    pd = PD(context)
    srq = SRQ(pd, SrqInitAttr(SrqAttr(max_wr=8)))
    end, peer = Endpoint(context=context, pd=pd, srq=srq), Endpoint("mlx5_1")
    end.connect(peer)
    peer.connect(end)
    for wr_id in range(4):
        srq.post_recv(RecvWR(wr_id, 1, [SGE(end.mr.buf, 64, end.mr.lkey)]))
    srq.modify(SrqAttr(srq_limit=3), e.IBV_SRQ_LIMIT)
    for wr_id, limit in enumerate([3, 0, 0]):
        peer.send()
        assert (end.completion().wr_id, srq.query().srq_limit) == (wr_id, limit)
    end.qp.modify(QPAttr(e.IBV_QPS_ERR), e.IBV_QP_STATE)
    assert next_event(context) == e.IBV_EVENT_SRQ_LIMIT_REACHED
    assert next_event(context) == e.IBV_EVENT_QP_LAST_WQE_REACHED


def send_datagram(end, address, qpn, qkey, data):
    request = end.request(e.IBV_WR_SEND, data)
    ah = AH(end.pd, attr=address)
    request.set_wr_ud(ah, qpn, qkey)
    end.qp.post_send(request)
    assert end.completion().status == e.IBV_WC_SUCCESS


def test_a_datagram_needs_the_q_key_and_names_its_sender(lab):
    first, second = lab.pair(qp_type=e.IBV_QPT_UD)
    second.receive()
    send_datagram(first, second.address(), second.qp.qp_num, QKEY + 1, b"wrong")
    send_datagram(first, second.address(), second.qp.qp_num, QKEY, b"right")
    arrival = second.completion()
    assert (arrival.byte_len, arrival.src_qp) == (GRH_SIZE + 5, first.qp.qp_num)
    assert second.mr.read(13, GRH_SIZE - 8) == bytes([192, 0, 2, 1, 192, 0, 2, 2]) + b"right"


def change_membership(lab, end, command, group):
    """pyverbs has no multicast calls."""
    (handle,) = [qp["handle"] for qp in lab.objects("qp") if qp["qp_num"] == end.qp.qp_num]
    request = ctypes.create_string_buffer(
        bytes.fromhex(group.gid.replace(":", "")) + struct.pack("II", handle, 0), 24)
    uverbs_ioctl(end.context.cmd_fd, 0, 0, (2, 8, command), (0, 24, ctypes.addressof(request)))


def test_multicast_reaches_the_members(lab):
    sender, member = lab.pair(qp_type=e.IBV_QPT_UD)
    outsider, _ = lab.pair(qp_type=e.IBV_QPT_UD)
    group = GID("ff0e:0000:0000:0000:0000:ffff:e101:0101")
    change_membership(lab, member, ATTACH_MCAST, group)
    member.receive()
    outsider.receive()
    address = AHAttr(is_global=1, gr=GlobalRoute(dgid=group, sgid_index=IPV4_GID))
    send_datagram(sender, address, 0xffffff, QKEY, b"to all")
    assert member.completion().byte_len == GRH_SIZE + 6
    assert outsider.cq.poll()[0] == 0
    with refused(errno.EBUSY):
        member.qp.close()
    change_membership(lab, member, DETACH_MCAST, group)
    member.qp.close()


def arrives_by_polling(lab, endpoint, data):
    """Whether the bytes were still in the endpoint's first completion when that was written."""
    wait_for(lambda: any(cq["completions"] for cq in lab.objects("cq")), "the completion")
    was_absent = endpoint.mr.read(len(data), 0) != data
    assert endpoint.completion().status == e.IBV_WC_SUCCESS
    assert endpoint.mr.read(len(data), 0) == data
    return was_absent


@pytest.mark.parametrize("cqe_size, scatters, length, expected", [
    (64, 1, 32, True), (64, 1, 33, False), (64, 0, 8, False), (128, 1, 64, True),
    (128, 1, 65, False)])
def test_a_small_receive_is_in_its_completion(
        lab, monkeypatch, cqe_size, scatters, length, expected):
    monkeypatch.setenv("MLX5_CQE_SIZE", str(cqe_size))
    monkeypatch.setenv("MLX5_SCATTER_TO_CQE", str(scatters))
    first, second = lab.pair()
    data = bytes(range(1, length + 1))
    second.receive()
    first.send(data)
    assert arrives_by_polling(lab, second, data) == expected


# With 128-byte entries, libmlx5 copies a response from one byte too early until May 2026.
@pytest.mark.parametrize("what, length, expected", [
    ("read", 32, True), ("read", 33, False), ("atomic", 8, True)])
def test_a_small_response_is_in_its_completion(lab, what, length, expected):
    first, second = lab.pair()
    data = bytes(range(1, length + 1))
    second.mr.write(data, length)
    if what == "read":
        request = first.request(e.IBV_WR_RDMA_READ, bytes(length))
        request.set_wr_rdma(second.mr.rkey, second.mr.buf)
    else:
        request = first.request(e.IBV_WR_ATOMIC_FETCH_AND_ADD, bytes(length))
        request.set_wr_atomic(second.mr.rkey, second.mr.buf, 0)
    first.qp.post_send(request)
    assert arrives_by_polling(lab, first, data) == expected
