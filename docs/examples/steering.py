#!/usr/bin/env python3
# SPDX-License-Identifier: MIT
"""Builds a steering pipeline on one device, and sends packets into it from another.

    usage: steering.py RECEIVER SENDER

The root table counts RoCE packets for one network and hands them to a QP. VXLAN goes on through
two software-steered tables, which unwrap one tenant's packets and meter them. All of it is made
in one transaction, and goes when the program ends.
"""

import ipaddress
import struct
import sys

import rdmad

ROCE = {"dst_ip": "10.0.0.0/24", "udp_dport": 4791}
FRAME_BYTES = 64


def raw_queue(rd: rdmad.Client, device: str) -> tuple[rdmad.Record, rdmad.Record]:
    """A raw-packet QP whose completions come as events, and memory for it."""
    pd = rd.pd.create(device=device)
    cq = rd.cq.create(channel=rd.comp_channel.create(device=device), relay=True)
    qp = rd.qp.create(pd=pd, send_cq=cq, qp_type="raw_packet")
    return rd.qp.connect(qp), rd.mr.create(pd=pd, length="4KiB", access=["local_write"])


def add_rule(txn: rdmad.Transaction, table: rdmad.Step, priority: int, match: object,
             *actions: rdmad.Step) -> None:
    matcher = txn.dr_matcher.create(table=table, priority=priority, match=match)
    txn.dr_rule.create(matcher=matcher, match=match, actions=actions)


def build_pipeline(rd: rdmad.Client, qp: rdmad.Record) -> tuple[rdmad.Record, rdmad.Record]:
    """Returns the domain and the counter."""
    with rd.transaction() as txn:
        domain = txn.dr_domain.create(device=qp.device)
        root, tenants, delivery = (txn.dr_table.create(domain=domain, level=n) for n in range(3))
        counter = txn.flow_counter.create(device=qp.device)

        action = txn.dr_action.create
        deliver = action(type="dest_ibv_qp", qp=qp)
        add_rule(txn, root, 0, ROCE, action(type="flow_counter", counter=counter), deliver)
        add_rule(txn, root, 1, {"udp_dport": 4789}, action(type="dest_table", table=tenants))
        add_rule(txn, tenants, 0, {"vxlan_vni": 5000},
                 action(type="packet_reformat", domain=domain, reformat_type="l2_tunnel_to_l2"),
                 action(type="flow_meter", table=delivery, reg_c_index=1, cir="1Gbit", cbs="64KiB"))
        add_rule(txn, delivery, 0, {}, deliver)
    rd.dr_domain.sync(domain)
    return domain.result, counter.result


def udp_frame(destination: str, port: int) -> bytes:
    ethernet = bytes.fromhex("020000000002 020000000001 0800")
    ip = struct.pack("!BxH4xBB2x4x4s", 0x45, 28, 64, 17, ipaddress.ip_address(destination).packed)
    return (ethernet + ip + struct.pack("!HHH2x", 1000, port, 8)).ljust(FRAME_BYTES, b"\0")


def main(receiver: str, sender: str) -> None:
    with rdmad.connect() as rd, rd.events(types=["completion"], timeout=60) as events:
        taker, inbox = raw_queue(rd, receiver)
        giver, outbox = raw_queue(rd, sender)
        domain, counter = build_pipeline(rd, taker)

        rd.qp.post_recv(taker, wrs=[{"sg_list": [{"mr": inbox}]}])
        for index, address in enumerate(["10.0.1.7", "10.0.0.7"]):
            offset = index * FRAME_BYTES
            rd.mr.write(outbox, offset=offset, data=udp_frame(address, 4791))
            rd.qp.post_send(giver, wrs=[
                {"sg_list": [{"mr": outbox, "offset": offset, "length": FRAME_BYTES}]}])
        next(event for event in events if event.object == taker.send_cq)

        arrived = ipaddress.ip_address(rd.mr.read(inbox, offset=30, length=4).data)
        traffic = rd.flow_counter.query(counter)
        print(f"A packet for {arrived} came. Counted: {traffic.packets}, {traffic.octets} bytes.")
        print(rd.dr_domain.dump(domain).text, end="")


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    try:
        main(*sys.argv[1:])
    except rdmad.Error as error:
        sys.exit(f"steering.py: {error}")
