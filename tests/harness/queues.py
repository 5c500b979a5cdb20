# SPDX-License-Identifier: MIT
"""Ends of the extended transports, and Ethernet frames to send between them."""

import ipaddress
import socket
import struct

from harness.verbs import FULL_ACCESS, Peer

DC_KEY = "0xfedcba9876543210"  # a JSON number would lose its low bits


class Receiver(Peer):
    """A Peer whose QP, of type dct, xrc_recv or rss, receives through other queues."""

    def __init__(self, client, device, qp_type, wq_count=1, **qp):
        def create(kind, **params):
            return client.call(f"{kind}.create", **params)

        self.client = client
        self.pd = create("pd", device=device)["id"]
        mr = create("mr", pd=self.pd, length="64KiB", access=FULL_ACCESS)
        self.mr, self.rkey = mr["id"], mr["rkey"]
        self.cq = create("cq", device=device)["id"]
        if qp_type == "dct":
            self.queues = [create("srq", pd=self.pd)]
            qp.update(pd=self.pd, recv_cq=self.cq, srq=self.queues[0]["id"], dct_access_key=DC_KEY)
        elif qp_type == "xrc_recv":
            self.xrcd = qp["xrcd"] = create("xrcd", device=device)["id"]
            self.queues = [create("srq", srq_type="xrc", pd=self.pd, cq=self.cq, xrcd=self.xrcd)]
        else:
            self.queues = [create("wq", pd=self.pd, cq=self.cq, wq_state="rdy")
                           for _ in range(wq_count)]
            self.table = create("rwq_ind_table", ind_tbl=[wq["id"] for wq in self.queues])["id"]
            qp.update(pd=self.pd, rwq_ind_tbl=self.table)
        made = create("qp", qp_type=qp_type, **qp)
        self.qp, self.endpoint = made["id"], made["endpoint"]

    def post_recv(self, *sg_list, queue=None, **wr):
        queue = queue or self.queues[0]
        self.client.call(f"{queue['kind']}.post_recv", id=queue["id"],
                         wrs=[{"sg_list": sg_list, **wr}])


def make_ready(end):
    """Readies a QP that has no one peer."""
    end.endpoint = end.client.call("qp.connect", id=end.qp, timeout=20)["endpoint"]
    return end


def address_of(sender, endpoint):
    path = {"dlid": endpoint["lid"]} if endpoint["lid"] else {"dgid": endpoint["gid"]}
    return sender.client.call("ah.create", pd=sender.pd, **path)["id"]


def dc_destination(initiator, target):
    """The members of a send request that take it to a DC target."""
    return {"ah": address_of(initiator, target.endpoint), "remote_dctn": target.endpoint["qpn"],
            "remote_dc_key": DC_KEY}


def frame(dst_mac="02:00:00:00:00:07", src_mac="02:00:00:00:00:01", vlan=None, src_ip="10.0.0.1",
          dst_ip="10.0.1.2", tos=0, protocol=socket.IPPROTO_UDP, sport=1000, dport=4791):
    """The headers of a frame, with room for TCP's."""
    source, target = ipaddress.ip_address(src_ip), ipaddress.ip_address(dst_ip)
    if source.version == 4:
        ip = struct.pack("!HBBH4xBB2x", 0x0800, 0x45, tos, 40, 64, protocol)
    else:
        ip = struct.pack("!HIHBB", 0x86dd, 6 << 28 | tos << 20, 20, protocol, 64)
    return (bytes.fromhex((dst_mac + src_mac).replace(":", ""))
            + (b"" if vlan is None else struct.pack("!HH", 0x8100, vlan))
            + ip + source.packed + target.packed + struct.pack("!HH8xB7x", sport, dport, 0x50))


def send_frame(sender, data, **wr):
    sender.write(data)
    sender.perform(sender.span(len(data)), **wr)
