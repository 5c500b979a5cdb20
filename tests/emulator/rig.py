# SPDX-License-Identifier: MIT
"""What the tests that call verbs share: the emulator's controls, and connected QPs."""

import contextlib
import fcntl
import json
import os
import struct
from pathlib import Path

import pytest
from pyverbs import enums as e
from pyverbs.addr import AHAttr, GlobalRoute
from pyverbs.cq import CQ
from pyverbs.device import Context
from pyverbs.mr import MR
from pyverbs.pd import PD
from pyverbs.providers.mlx5.mlx5_enums import MLX5DV_CONTEXT_FLAGS_DEVX
from pyverbs.providers.mlx5.mlx5dv import Mlx5Context, Mlx5DVContextAttr
from pyverbs.pyverbs_error import PyverbsError
from pyverbs.qp import QP, QPAttr, QPCap, QPInitAttr
from pyverbs.wr import SGE, RecvWR, SendWR

from harness.programs import program, run, wait_for

ALL_ACCESS = (e.IBV_ACCESS_LOCAL_WRITE | e.IBV_ACCESS_REMOTE_WRITE | e.IBV_ACCESS_REMOTE_READ
              | e.IBV_ACCESS_REMOTE_ATOMIC)
IPV4_GID = 3
QKEY = 0x1234
BUFFER_SIZE = 16384
RDMA_VERBS_IOCTL = 0xC0181B01


class Lab:
    """The emulator that this process runs under."""

    sysfs = Path(os.environ.get("SYSFS_PATH", ""))

    def inject(self, *words):
        run(program("rdmad-emu"), "inject", *words)

    def dump(self):
        return json.loads(run(program("rdmad-emu"), "dump").stdout)

    def device(self):
        return self.dump()["devices"][0]

    def objects(self, object_type):
        return [item for item in self.dump()["objects"] if item["type"] == object_type]

    def port_file(self, name, device="mlx5_0"):
        return self.sysfs / "class/infiniband" / device / "ports/1" / name

    def pair(self, **options):
        """Two connected endpoints, on different devices."""
        first, second = Endpoint("mlx5_0", **options), Endpoint("mlx5_1", **options)
        first.connect(second)
        second.connect(first)
        return first, second


def devx_context(name="mlx5_0"):
    return Mlx5Context(Mlx5DVContextAttr(MLX5DV_CONTEXT_FLAGS_DEVX), name)


class Endpoint:
    """A QP with all that it needs."""

    def __init__(self, device="mlx5_0", qp_type=e.IBV_QPT_RC, context=None, pd=None, cq=None,
                 srq=None):
        self.context = context or Context(name=device)
        self.pd = pd or PD(self.context)
        self.cq = cq or CQ(self.context, 64)
        self.mr = MR(self.pd, BUFFER_SIZE, ALL_ACCESS | e.IBV_ACCESS_MW_BIND)
        self.qp = QP(self.pd, QPInitAttr(qp_type=qp_type, scq=self.cq, rcq=self.cq, srq=srq,
                                         cap=QPCap(max_send_wr=32, max_recv_wr=32)))

    def address(self):
        """How others reach this endpoint."""
        if self.context.query_port(1).link_layer == e.IBV_LINK_LAYER_INFINIBAND:
            return AHAttr(dlid=self.context.query_port(1).lid)
        route = GlobalRoute(dgid=self.context.query_gid(1, IPV4_GID), sgid_index=IPV4_GID)
        return AHAttr(is_global=1, gr=route)

    def connect(self, peer, **changes):
        attr = QPAttr()
        values = dict(ah_attr=peer.address(), dest_qp_num=peer.qp.qp_num, qkey=QKEY,
                      qp_access_flags=ALL_ACCESS, max_rd_atomic=1, max_dest_rd_atomic=1,
                      timeout=8, retry_cnt=1, rnr_retry=7, min_rnr_timer=1)
        for name, value in {**values, **changes}.items():
            setattr(attr, name, value)
        self.qp.to_rts(attr)

    def receive(self, length=BUFFER_SIZE, wr_id=0):
        self.qp.post_recv(RecvWR(wr_id, 1, [SGE(self.mr.buf, length, self.mr.lkey)]))

    def request(self, opcode, data=b"data", lkey=None, **options):
        self.mr.write(data, len(data))
        sge = SGE(self.mr.buf, len(data), lkey or self.mr.lkey)
        return SendWR(opcode=opcode, num_sge=1, sg=[sge], **options)

    def send(self, data=b"data", **options):
        self.qp.post_send(self.request(e.IBV_WR_SEND, data, **options))

    def write(self, address, rkey, data=b"data", opcode=e.IBV_WR_RDMA_WRITE):
        """Returns the status."""
        request = self.request(opcode, data)
        request.set_wr_rdma(rkey, address)
        self.qp.post_send(request)
        return self.completion().status

    def completion(self):
        return wait_for(lambda: self.cq.poll()[1], "a completion")[0]

    def state(self):
        return self.qp.query(e.IBV_QP_STATE)[0].qp_state


def next_event(context):
    """The type of the next asynchronous event."""
    event = context.get_async_event()
    event.ack()
    return event.event_type


def uverbs_ioctl(fd, object_id, method_id, *attrs):
    """Each attribute is (id, length, data)."""
    header = struct.pack("HHHHQII", 24 + 16 * len(attrs), object_id, method_id, len(attrs), 0, 1, 0)
    body = b"".join(struct.pack("HHHHQ", name, length, 1, 0, data) for name, length, data in attrs)
    fcntl.ioctl(fd, RDMA_VERBS_IOCTL, bytearray(header + body))


@contextlib.contextmanager
def refused(code):
    try:
        yield
    except PyverbsError as error:
        assert abs(error.error_code) == code
    else:
        pytest.fail("the call succeeded")
