# SPDX-License-Identifier: MIT
"""Raw-packet QPs: flow rules, RSS and the offloads."""

import socket
import struct

from pyverbs import enums as e
from pyverbs.flow import Flow, FlowAttr
from pyverbs.qp import QPAttr, QPCap, QPEx, QPInitAttrEx
from pyverbs.spec import EthSpec
from pyverbs.wq import WQ, RwqIndTable, RwqIndTableInitAttr, RxHashConf, WQAttr, WQInitAttr
from pyverbs.wr import SGE, RecvWR

RSS_KEY = bytes.fromhex("6d5a56da255b0ec24167253d43a38fb0d0ca2bcb"
                        "ae7b30b477cb2da38030f20c6a42b73bbeac01fa")
# From the verification table of Microsoft's RSS specification, for that key.
RSS_CASES = [("66.9.149.187", 2794, "161.142.100.80", 1766, 0x51ccc178),
             ("199.92.111.2", 14230, "65.69.140.83", 4739, 0xc626b0ea)]


def tcp_headers(source="10.0.0.1", source_port=1, target="10.0.0.2", target_port=2, mac=7):
    return (struct.pack("!B4xB6xH", 2, mac, 0x0800)
            + struct.pack("!BxHH2xBB2x", 0x45, 40, 100, 64, socket.IPPROTO_TCP)
            + socket.inet_aton(source) + socket.inet_aton(target)
            + struct.pack("!HHI4xBB6x", source_port, target_port, 5000, 0x50, 0x18))


def checksum_holds(data):
    return int.from_bytes(data, "big") % 0xffff == 0


def steer_to(qp):
    attr = FlowAttr(num_of_specs=1)
    attr.specs.append(EthSpec(dst_mac="02:00:00:00:00:07", dst_mac_mask="ff:ff:ff:ff:ff:ff"))
    return Flow(qp, attr)


def send(end, frame):
    end.send(frame)
    assert end.completion().status == e.IBV_WC_SUCCESS


def test_a_flow_takes_only_its_frames(lab):
    sender, taker = lab.pair(qp_type=e.IBV_QPT_RAW_PACKET)
    flow = steer_to(taker.qp)
    taker.receive()
    send(sender, tcp_headers(mac=8))
    send(sender, tcp_headers(mac=7))
    assert taker.mr.read(taker.completion().byte_len, 0) == tcp_headers(mac=7)
    assert lab.objects("flow")[0]["packets"] == 1
    flow.close()


def test_rss_uses_the_toeplitz_hash(lab):
    sender, taker = lab.pair(qp_type=e.IBV_QPT_RAW_PACKET)
    queues = [WQ(taker.context, WQInitAttr(wq_pd=taker.pd, wq_cq=taker.cq)) for _ in range(16)]
    for index, queue in enumerate(queues):
        queue.modify(WQAttr(attr_mask=e.IBV_WQ_ATTR_STATE, wq_state=e.IBV_WQS_RDY))
        queue.post_recv(RecvWR(index, 1, [SGE(taker.mr.buf, 100, taker.mr.lkey)]))
    table = RwqIndTable(taker.context, RwqIndTableInitAttr(4, queues))
    hashing = RxHashConf(
        rx_hash_function=e.IBV_RX_HASH_FUNC_TOEPLITZ, rx_hash_key_len=len(RSS_KEY),
        rx_hash_key=list(RSS_KEY),
        rx_hash_fields_mask=(e.IBV_RX_HASH_SRC_IPV4 | e.IBV_RX_HASH_DST_IPV4
                             | e.IBV_RX_HASH_SRC_PORT_TCP | e.IBV_RX_HASH_DST_PORT_TCP))
    qp = QPEx(taker.context, QPInitAttrEx(
        qp_type=e.IBV_QPT_RAW_PACKET, pd=taker.pd, hash_conf=hashing, ind_table=table,
        comp_mask=(e.IBV_QP_INIT_ATTR_PD | e.IBV_QP_INIT_ATTR_RX_HASH
                   | e.IBV_QP_INIT_ATTR_IND_TABLE)))
    flow = steer_to(qp)
    for *addresses, expected_hash in RSS_CASES:
        send(sender, tcp_headers(*addresses))
        assert taker.completion().wr_id == expected_hash % 16
    flow.close()


def test_tso_cuts_segments_with_good_checksums(lab):
    sender, taker = lab.pair(qp_type=e.IBV_QPT_RAW_PACKET)
    qp = QPEx(sender.context, QPInitAttrEx(
        qp_type=e.IBV_QPT_RAW_PACKET, pd=sender.pd, scq=sender.cq, rcq=sender.cq, cap=QPCap(),
        max_tso_header=64, send_ops_flags=e.IBV_QP_EX_WITH_TSO,
        comp_mask=(e.IBV_QP_INIT_ATTR_PD | e.IBV_QP_INIT_ATTR_MAX_TSO_HEADER
                   | e.IBV_QP_INIT_ATTR_SEND_OPS_FLAGS)))
    qp.to_rts(QPAttr())
    flow = steer_to(taker.qp)
    for index in range(3):
        place = SGE(taker.mr.buf + 2000 * index, 2000, taker.mr.lkey)
        taker.qp.post_recv(RecvWR(index, 1, [place]))
    headers, payload = tcp_headers(), bytes(range(250)) * 10
    sender.mr.write(headers + payload, len(headers + payload))

    qp.wr_start()
    qp.wr_flags = e.IBV_SEND_IP_CSUM
    qp.wr_send_tso(sender.mr.buf, len(headers), 1000)
    qp.wr_set_sge(SGE(sender.mr.buf + len(headers), len(payload), sender.mr.lkey))
    qp.wr_complete()

    for index, size in enumerate([1000, 1000, 500]):
        arrival = taker.completion()
        frame = taker.mr.read(arrival.byte_len, 2000 * index)
        ip, tcp = frame[14:34], frame[34:]
        assert tcp[20:] == payload[1000 * index:][:size]
        assert struct.unpack("!HH", ip[2:6]) == (40 + size, 100 + index)
        assert struct.unpack("!I", tcp[4:8]) == (5000 + 1000 * index,)
        assert checksum_holds(ip)
        assert checksum_holds(ip[12:] + struct.pack("!HH", socket.IPPROTO_TCP, len(tcp)) + tcp)
        assert arrival.wc_flags & e.IBV_WC_IP_CSUM_OK
    flow.close()
