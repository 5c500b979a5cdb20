# SPDX-License-Identifier: MIT
"""The kernel's and the firmware's rules for objects, and sharing a context between processes."""

import ctypes
import errno
import mmap
import os
import resource
import socket
import struct
import sys

import pytest
from pyverbs import enums as e
from pyverbs.addr import AH, GID, AHAttr, GlobalRoute
from pyverbs.device import DM, AllocDmAttr, Context
from pyverbs.mr import MR
from pyverbs.pd import PD
from pyverbs.providers.mlx5 import mlx5_enums as dv
from pyverbs.providers.mlx5.mlx5dv import Mlx5Context, Mlx5QP
from pyverbs.providers.mlx5.mlx5dv_sched import Mlx5dvSchedAttr, Mlx5dvSchedLeaf, Mlx5dvSchedNode
from pyverbs.pyverbs_error import PyverbsError
from pyverbs.qp import QPAttr

from emulator.rig import ALL_ACCESS, IPV4_GID, Endpoint, devx_context, refused, uverbs_ioctl
from harness.programs import run, wait_for

OBJECT_PD, OBJECT_QP, OBJECT_MR = 1, 4, 7
SHARE = dv.MLX5DV_SCHED_ELEM_ATTR_FLAGS_BW_SHARE
CAP = dv.MLX5DV_SCHED_ELEM_ATTR_FLAGS_MAX_AVG_BW

# Registers a shared file, makes a QP, hands the context over and ends without cleaning up.
OPENER = """
import ctypes, mmap, os, socket, sys
from emulator.rig import ALL_ACCESS, MR, Endpoint
end = Endpoint()
pages = mmap.mmap(int(sys.argv[2]), 8192)
address = ctypes.addressof(ctypes.c_char.from_buffer(pages))
mr = MR(end.pd, 8192, ALL_ACCESS, address=address)
facts = f"{end.pd.handle} {mr.handle} {address}".encode()
socket.send_fds(socket.socket(fileno=int(sys.argv[1])), [facts], [end.context.cmd_fd])
os._exit(0)
"""


def verb(name, *words):
    """Calls a constructor that pyverbs lacks."""
    function = getattr(ctypes.CDLL("libibverbs.so.1"), name)
    function.restype = ctypes.c_void_p
    result = function(*map(ctypes.c_uint64, words))
    assert result, f"{name} failed"
    return result


def handles(fd, object_id):
    found, count = (ctypes.c_uint32 * 16)(), ctypes.c_uint32()
    uverbs_ioctl(fd, 0, 1, (0, 8, object_id), (1, 4, ctypes.addressof(count)),
                 (2, ctypes.sizeof(found), ctypes.addressof(found)))
    return found[:count.value]


def destroy(fd, object_id, method, handle):
    """Returns the errno."""
    try:
        uverbs_ioctl(fd, object_id, method, (0, 0, handle))
    except OSError as error:
        return error.errno
    return 0


def test_handles_are_typed_counted_and_reused(lab):
    end = Endpoint()
    fd = end.context.cmd_fd
    assert handles(fd, OBJECT_MR) == [end.mr.handle]
    assert destroy(fd, OBJECT_PD, 0, end.pd.handle) == errno.EBUSY
    assert destroy(fd, OBJECT_PD, 0, end.mr.handle) == errno.EINVAL
    assert destroy(fd, OBJECT_PD, 0, 999) == errno.ENOENT
    assert destroy(fd, OBJECT_PD, 77, 0) == errno.EPROTONOSUPPORT
    handle, key = end.mr.handle, end.mr.rkey
    end.mr.close()
    again = MR(end.pd, 64, 0)
    assert again.handle == handle and again.rkey != key


def test_a_context_outlives_its_opener(lab):
    ours, theirs = socket.socketpair()
    memory = os.memfd_create("region")
    os.ftruncate(memory, 8192)
    run(sys.executable, "-c", OPENER, theirs.fileno(), memory, pass_fds=[theirs.fileno(), memory],
        env={"PYTHONPATH": os.pathsep.join(sys.path)})
    facts, (fd,), _, _ = socket.recv_fds(ours, 100, 1)
    pd_handle, mr_handle, address = map(int, facts.split())

    (orphan,) = handles(fd, OBJECT_QP)
    assert destroy(fd, OBJECT_QP, 1, orphan) == 0 and lab.objects("qp") == []
    context = Context(cmd_fd=fd)
    pd = PD(context, handle=pd_handle)
    mr = MR(pd, handle=mr_handle)
    target, writer = Endpoint(context=context, pd=pd), Endpoint("mlx5_1")
    target.connect(writer)
    writer.connect(target)
    assert writer.write(address + 5000, mr.rkey, b"still here") == e.IBV_WC_SUCCESS
    assert os.pread(memory, 10, 5000) == b"still here"

    context.close()
    wait_for(lambda: len(lab.dump()["contexts"]) == 1, "the last close")
    assert {item["device"] for item in lab.dump()["objects"]} == {"mlx5_1"}


@pytest.mark.parametrize("call, by_fd, memory", [
    ("ibv_reg_mr_iova", False, "shared"), ("ibv_reg_dmabuf_mr", True, "dmabuf")])
def test_a_file_registered_at_iova_zero(lab, call, by_fd, memory):
    writer, target = lab.pair()
    file = os.memfd_create("region")
    os.ftruncate(file, 3 * 4096)
    pages = mmap.mmap(file, 3 * 4096)
    start = 4096 if by_fd else ctypes.addressof(ctypes.c_char.from_buffer(pages)) + 4096
    context = verb("ibv_import_device", os.dup(target.context.cmd_fd))
    pd = verb("ibv_import_pd", context, target.pd.handle)
    verb(call, pd, start, 8192, 0, *([file] if by_fd else []), ALL_ACCESS)

    (mr,) = [item for item in lab.objects("mr") if item["iova"] == "0x0"]
    assert (mr["memory"], mr["length"]) == (memory, 8192)
    assert writer.write(8188, mr["rkey"], b"last") == e.IBV_WC_SUCCESS
    assert pages[-4:] == b"last"
    assert writer.write(8189, mr["rkey"], b"over") == e.IBV_WC_REM_ACCESS_ERR


def test_memory_must_be_there_and_writable(lab):
    pd = PD(Context(name="mlx5_0"))
    libc = ctypes.CDLL(None)
    libc.mmap.restype = ctypes.c_void_p
    read_only = libc.mmap(None, ctypes.c_size_t(4096), mmap.PROT_READ,
                          mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS, -1, ctypes.c_size_t(0))
    assert MR(pd, 4096, e.IBV_ACCESS_REMOTE_READ, address=read_only).length == 4096
    with refused(errno.EFAULT):
        MR(pd, 4096, e.IBV_ACCESS_LOCAL_WRITE, address=read_only)
    with refused(errno.EFAULT):
        MR(pd, 4096, 0, address=4096)


def test_device_memory_runs_out(lab):
    first, second = Context(name="mlx5_0"), Context(name="mlx5_0")
    most = DM(first, AllocDmAttr(100000))
    with pytest.raises(PyverbsError):
        DM(second, AllocDmAttr(100000))
    most.close()
    again = DM(second, AllocDmAttr(100000))
    assert [dm["handle"] for dm in lab.objects("dm")] == [again.handle]


@pytest.mark.emulator(arguments=["--enforce-caps"])
def test_capabilities_and_memlock(lab):
    no_capabilities = ctypes.create_string_buffer(24)
    assert ctypes.CDLL(None).capset(struct.pack("Ii", 0x20080522, 0), no_capabilities) == 0
    resource.setrlimit(resource.RLIMIT_MEMLOCK, (65536, 65536))
    with refused(errno.EPERM):
        Endpoint(qp_type=e.IBV_QPT_RAW_PACKET).qp.close()
    pd = PD(Context(name="mlx5_1"))
    first = MR(pd, 32768, 0)
    with refused(errno.ENOMEM):
        MR(pd, 36864, 0)
    first.close()
    MR(pd, 36864, 0)


def test_transitions_need_exactly_their_attributes(lab):
    end = Endpoint()
    to_init = e.IBV_QP_STATE | e.IBV_QP_PKEY_INDEX | e.IBV_QP_PORT | e.IBV_QP_ACCESS_FLAGS
    for attr, mask in [(QPAttr(), to_init & ~e.IBV_QP_PORT), (QPAttr(), to_init | e.IBV_QP_QKEY),
                       (QPAttr(port_num=2), to_init), (QPAttr(e.IBV_QPS_RTS), e.IBV_QP_STATE),
                       (QPAttr(e.IBV_QPS_ERR), e.IBV_QP_STATE)]:
        with refused(errno.EINVAL):
            end.qp.modify(attr, mask)
    end.qp.modify(QPAttr(), to_init)
    assert end.state() == e.IBV_QPS_INIT


def test_addresses_are_resolved(lab):
    end = Endpoint()
    nobody = GID("0000:0000:0000:0000:0000:ffff:c000:02fe")
    with refused(errno.ETIMEDOUT):
        AH(end.pd, attr=AHAttr(is_global=1, gr=GlobalRoute(dgid=nobody, sgid_index=IPV4_GID)))
    ah = AH(end.pd, attr=end.address())
    assert lab.objects("ah")[0]["dgid"].endswith("ffff:c000:0201")
    ah.close()


def test_a_scheduling_tree(lab):
    end = Endpoint(context=devx_context())
    end.connect(end)
    root = Mlx5dvSchedNode(end.context, Mlx5dvSchedAttr())
    big = Mlx5dvSchedLeaf(end.context, Mlx5dvSchedAttr(root, 7, flags=SHARE))
    small = Mlx5dvSchedLeaf(end.context, Mlx5dvSchedAttr(root, 3, 4096, SHARE | CAP))
    Mlx5QP.modify_qp_sched_elem(end.qp, req_sched_leaf=small, resp_sched_leaf=None)
    big.modify(Mlx5dvSchedAttr(root, 9, 123, SHARE))

    tree = lab.objects("sched_element")
    assert [(item["element_type"], item["parent"], item["bw_share"], item["max_avg_bw"],
             item["qps"]) for item in tree] == [
        ("node", None, 0, 0, []), ("leaf", tree[0]["number"], 9, 0, []),
        ("leaf", tree[0]["number"], 3, 4096, [end.qp.qp_num])]
    with refused(errno.EBUSY):
        small.close()
    with refused(errno.EINVAL):
        Mlx5dvSchedLeaf(devx_context(), Mlx5dvSchedAttr(root))
    end.qp.modify(QPAttr(e.IBV_QPS_RESET), e.IBV_QP_STATE)
    for element in small, big, root:
        element.close()
    assert lab.objects("sched_element") == []


def test_lag_port_udp_port_and_reserved_numbers(lab):
    end = Endpoint(context=devx_context())
    end.connect(end)
    Mlx5QP.modify_lag_port(end.qp, 2)
    Mlx5QP.modify_udp_sport(end.qp, 50000)
    (qp,) = lab.objects("qp")
    assert (qp["lag_port"], qp["udp_sport"]) == (2, 50000)
    reserved = {Mlx5Context.reserved_qpn_alloc(end.context) for _ in range(6)}
    assert len(reserved | {end.qp.qp_num, Endpoint().qp.qp_num}) == 8
