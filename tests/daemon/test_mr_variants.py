# SPDX-License-Identifier: MIT
"""Re-registration, null, dma-buf and on-demand MRs, and device memory."""

import base64
import fcntl
import json
import os
import socket
from pathlib import Path

import pytest

from harness.client import RpcError
from harness.programs import wait_for
from harness.users import FIRST_USER
from harness.verbs import FULL_ACCESS, connected_pair

PAGE = os.sysconf("SC_PAGESIZE")
LARGEST_SIZE = 2**53 - 4
WRITABLE = ["local_write", "remote_write", "remote_read"]
ON_DEMAND = WRITABLE + ["on_demand"]

pytestmark = pytest.mark.usefixtures("backend")
emulated = pytest.mark.emulator()


def encoded(data):
    return base64.b64encode(data).decode()


def fetch(client, method, target, **params):
    return base64.b64decode(client.call(method, id=target, **params)["data"])


def refused(client, field, method, fds=(), **params):
    error = client.fails("EINVAL", method, fds, **params)
    assert (error.code, error.data.get("field")) == (-32602, field), error
    return error.message


def in_device(emulator, mr):
    (found,) = [item for item in emulator.objects("mr") if item["lkey"] == mr["lkey"]]
    return found


def steps(*calls):
    return [{"method": method, "params": params} for method, params in calls]


@pytest.fixture
def pd(client, device):
    return client.call("pd.create", device=device)["id"]


@pytest.fixture
def dm(client, device):
    return client.call("dm.create", device=device, length=256)["id"]


@pytest.fixture
def pair(client, device):
    return connected_pair(client, device, cap={"max_inline_data": 64})


@pytest.fixture
def memfd():
    """Four sealed pages. The emulator takes such a file for a dma-buf too."""
    with os.fdopen(os.memfd_create("test", os.MFD_ALLOW_SEALING)) as file:
        os.ftruncate(file.fileno(), 4 * PAGE)
        fcntl.fcntl(file, fcntl.F_ADD_SEALS, fcntl.F_SEAL_SHRINK)
        yield file.fileno()


def write_remotely(sender, data, mr, status="success", offset=0):
    sender.write(data)
    sender.post_send(sender.span(len(data)), opcode="rdma_write", rkey=mr["rkey"],
                     remote_addr=hex(offset))
    sender.completion(status)


@emulated
def test_reregistration_grants_and_withdraws_remote_access(client, pair):
    near, far = pair
    mr = client.call("mr.create", pd=far.pd, length=PAGE, access=["local_write"])
    write_remotely(near, b"first", client.call("mr.modify", id=mr["id"], access=WRITABLE))
    closed = client.call("mr.modify", id=mr["id"], access=[])
    write_remotely(near, b"again", closed, "rem_access_err")
    assert closed["access"] == [] and fetch(client, "mr.read", mr["id"], length=5) == b"first"


def test_reregistration_moves_an_mr_and_its_dependency_to_another_pd(client, emulator, device, pd):
    other = client.call("pd.create", device=device)["id"]
    mr = client.call("mr.create", pd=pd, length=PAGE, iova=hex(PAGE))
    moved = client.call("mr.modify", id=mr["id"], pd=other)
    client.call("pd.destroy", id=pd)
    assert client.fails("EBUSY", "pd.destroy", id=other).data["users"] == [mr["id"]]
    assert in_device(emulator, moved)["pd"] == emulator.objects("pd")[0]["number"]
    assert moved["iova"] == mr["iova"] and int(in_device(emulator, moved)["iova"], 0) == PAGE


def test_a_transaction_undoes_a_reregistration(client, emulator, device, pd):
    mr = client.call("mr.create", pd=pd, length=PAGE)
    before = in_device(emulator, mr)
    emulator.inject("fail", device, "create_cq")
    client.fails("ENOMEM", "txn.run", steps=steps(
        ("pd.create", {"device": device, "name": "new"}),
        ("mr.modify", {"id": mr["id"], "pd": "new", "access": WRITABLE}),
        ("cq.create", {"device": device})))
    assert client.call("mr.get", id=mr["id"]) == mr and in_device(emulator, mr) == before
    assert emulator.dump()["devices"][0]["commands"]["rereg_mr"] == 2


@emulated
def test_a_failed_reregistration_is_made_good(client, emulator, device, pair):
    near, far = pair
    far.write(b"kept", 8)
    emulator.inject("fail", device, "rereg_mr", "--errno", "EIO")
    assert "registered again" in client.fails("EIO", "mr.modify", id=far.mr, access=[]).data["hint"]
    mr = client.call("mr.get", id=far.mr)
    assert mr["usable"] and mr["access"] == FULL_ACCESS and len(emulator.objects("mr")) == 2
    assert emulator.dump()["devices"][0]["commands"]["dereg_mr"] == 1
    write_remotely(near, b"it works", mr)
    assert far.read(12) == b"it workskept"


@pytest.mark.parametrize("repair", [True, False])
@pytest.mark.parametrize("second_failure", ["dereg_mr", "reg_mr"])
def test_an_mr_that_cannot_be_made_good_is_unusable_and_keeps_its_bytes(
        client, emulator, device, pair, second_failure, repair):
    near, far = pair
    far.write(b"kept")
    for command in ("rereg_mr", second_failure):
        emulator.inject("fail", device, command)
    assert "unusable" in client.fails("ENOMEM", "mr.modify", id=far.mr, access=[]).data["hint"]
    mr = client.call("mr.get", id=far.mr)
    assert (mr["usable"], mr["lkey"], mr["rkey"], far.read(4)) == (False, None, None, b"kept")
    window = client.call("mw.create", pd=far.pd)["id"]
    client.fails("ESTALE", "mw.bind", id=window, qp=far.qp, mr=far.mr)
    for method in ("qp.post_send", "qp.post_recv"):
        client.fails("ESTALE", method, id=far.qp, wrs=[{"sg_list": [far.span(4)]}])
    if repair:
        assert client.call("mr.modify", id=far.mr)["usable"]
        assert far.send_to(near, b"mended") == b"mended"
    client.call("mr.destroy", id=far.mr)
    assert len(emulator.objects("mr")) == 1


def test_what_reregistration_cannot_change(client, emulator, pair, dm, memfd):
    near, _ = pair
    mr = client.call("mr.create", [memfd], pd=near.pd, fd=0)["id"]
    refused(client, "length", "mr.modify", id=mr, length=PAGE)
    refused(client, "fd", "mr.modify", [memfd], id=mr, fd=0)
    refused(client, "access", "mr.modify", id=mr, access=["on_demand"])
    refused(client, "access", "mr.modify", id=mr, access=["remote_write"])
    for source in ({"dm": dm}, {"null": True}):
        other = client.call("mr.create", pd=near.pd, **source)["id"]
        client.fails("EOPNOTSUPP", "mr.modify", id=other, access=["local_write"])
    window = client.call("mw.create", pd=near.pd)["id"]
    client.call("mw.bind", id=window, qp=near.qp, mr=near.mr)
    assert client.fails("EBUSY", "mr.modify", id=near.mr, access=[]).data["users"] == [window]
    assert "rereg_mr" not in emulator.dump()["devices"][0]["commands"]


@emulated
def test_a_null_mr_reads_as_zeroes_and_discards_what_is_written(client, pair):
    near, far = pair
    null = client.call("mr.create", pd=near.pd, null=True)
    assert (null["source"], null["length"], null["rkey"]) == ("null", None, None)
    nothing = {"mr": null["id"], "length": 4}
    far.write(b"abcdefgh")
    near.perform(nothing, opcode="rdma_read", rkey=far.rkey)
    near.perform(nothing, opcode="rdma_write", rkey=far.rkey)
    assert far.read(8) == b"\0\0\0\0efgh"
    refused(client, "wrs[0].sg_list", "qp.post_send", id=near.qp,
            wrs=[{"sg_list": [{"mr": null["id"]}]}])


@emulated
def test_a_peer_writes_into_a_dma_buf(client, pair, memfd):
    near, far = pair
    mr = client.call("mr.create", [memfd], pd=far.pd, dmabuf_fd=0, offset=PAGE, length=PAGE,
                     iova=hex(8 * PAGE), access=WRITABLE)
    write_remotely(near, b"to the GPU", mr, offset=8 * PAGE + 3)
    assert mr["source"] == "dmabuf" and os.pread(memfd, 10, PAGE + 3) == b"to the GPU"


@emulated
def test_a_descriptor_that_is_no_dma_buf_is_refused_without_being_read(client, pd, memfd):
    """Reading any of these would block."""
    pipe, (near, far), counter = os.pipe(), socket.socketpair(), os.eventfd(0)
    with near, far:
        for fd in (pipe[0], near.fileno(), counter):
            refused(client, "dmabuf_fd", "mr.create", [fd], pd=pd, dmabuf_fd=0, length=PAGE)
    for fd in (*pipe, counter):
        os.close(fd)
    refused(client, "dmabuf_fd", "mr.create", [memfd], pd=pd, dmabuf_fd=0, length=5 * PAGE)
    refused(client, "length", "mr.create", [memfd], pd=pd, dmabuf_fd=0)
    assert client.list("mr") == []


def test_an_on_demand_mr_takes_pages_only_as_they_are_used(client, emulator, pair):
    near, far = pair
    mr = client.call("mr.create", pd=far.pd, length="1GiB", access=ON_DEMAND)
    write_remotely(near, b"faulted", mr, offset=1 << 29)
    assert fetch(client, "mr.read", mr["id"], offset=1 << 29, length=7) == b"faulted"
    client.call("mr.fd", id=mr["id"])
    assert os.fstat(client.fds[0]).st_blocks * 512 <= 2 << 20
    assert in_device(emulator, mr)["memory"] == "on_demand"


def test_prefetching_reaches_the_device_in_pieces_that_fit(client, emulator, pd, memfd):
    small = client.call("mr.create", [memfd], pd=pd, fd=0, iova=hex(PAGE), access=ON_DEMAND)
    client.call("mr.prefetch", id=small["id"], offset=PAGE, advice="prefetch_write", flush=False)
    assert in_device(emulator, small)["prefetches"] == 1
    large = client.call("mr.create", pd=pd, length="5GiB", access=["on_demand"])
    client.call("mr.prefetch", id=large["id"], advice="prefetch_no_fault")
    assert in_device(emulator, large)["prefetches"] == 5

    refused(client, "advice", "mr.prefetch", id=large["id"], advice="prefetch_write")
    refused(client, "length", "mr.prefetch", id=small["id"], offset=PAGE, length=LARGEST_SIZE)
    refused(client, "id", "mr.prefetch", id=client.call("mr.create", pd=pd, length=1)["id"])


@pytest.mark.emulator(arguments=["--set", "max_mr_size=1024TiB"])
def test_prefetching_more_than_the_host_has_is_refused(client, pd):
    mr = client.call("mr.create", pd=pd, length="4TiB", access=["on_demand"])
    assert client.fails("ENOMEM", "mr.prefetch", id=mr["id"]).data["limit"] == "MemAvailable"


@emulated
def test_an_implicit_on_demand_mr_is_refused(client, pd):
    assert "implicit" in refused(client, "length", "mr.create", pd=pd, access=ON_DEMAND)
    refused(client, "length", "mr.create", pd=pd, access=ON_DEMAND, length=2**64 - 1)


@emulated
@pytest.mark.root
def test_on_demand_memory_counts_against_a_users_quota(start_daemon, device):
    user = start_daemon({"limits": {"pinned_bytes": "1MiB"}}).connect(FIRST_USER)
    pd = user.call("pd.create", device=device)["id"]
    with pytest.raises(RpcError, match="pinned_bytes"):
        user.call("mr.create", pd=pd, length="2MiB", access=ON_DEMAND)


@emulated
def test_sources_exclude_each_other_and_what_does_not_apply_to_them(client, pd, dm, memfd):
    for field, params in [
            ("null", {"dm": dm, "null": True}), ("dmabuf_fd", {"fd": 0, "dmabuf_fd": 0}),
            ("length", {"null": True, "length": 8}), ("iova", {"dm": dm, "iova": hex(PAGE)}),
            ("access", {"null": True, "access": ["remote_read"]}),
            ("access", {"dm": dm, "access": ["on_demand"]}),
            ("access", {"dmabuf_fd": 0, "length": 8, "access": ["mw_bind"]}),
            ("offset", {"dmabuf_fd": 0, "length": 8, "offset": 1}),
            ("offset", {"dm": dm, "offset": 256}),
            ("length", {"dm": dm, "offset": 8, "length": LARGEST_SIZE})]:
        refused(client, field, "mr.create", [memfd], pd=pd, **params)
    assert client.call("mr.create", pd=pd, null=False, length=8)["source"] == "new"


@emulated
@pytest.mark.parametrize("source", ["dm", "dmabuf", "null"])
def test_the_daemon_never_touches_bytes_that_it_has_not_mapped(client, pair, dm, memfd, source):
    near, far = pair
    params = {"dm": {"dm": dm}, "dmabuf": {"dmabuf_fd": 0, "length": 64}, "null": {"null": True}}
    mr = client.call("mr.create", [memfd], pd=near.pd, **params[source])["id"]
    refused(client, "id", "mr.read", id=mr, length=4)
    refused(client, "id", "mr.write", id=mr, data=encoded(b"four"))
    refused(client, "id", "mr.fd", id=mr)
    refused(client, "wrs[0].sg_list", "qp.post_send", id=near.qp,
            wrs=[{"sg_list": [{"mr": mr, "length": 4}], "send_flags": ["inline"]}])
    for window_type in (1, 2):
        window = client.call("mw.create", pd=near.pd, type=window_type)["id"]
        refused(client, "mr", "mw.bind", id=window, qp=near.qp, mr=mr, length=4)
    assert near.send_to(far, b"unharmed") == b"unharmed"


def test_device_memory_is_copied_in_and_out(client, emulator, device):
    dm = client.call("dm.create", device=device, length=64, log_align_req=7)["id"]
    (made,) = emulator.objects("dm")
    assert (made["length"], made["log_align_req"]) == (64, 7)
    assert client.call("dm.write", id=dm, offset=56, data=encoded(b"the tail")) == {"length": 8}
    assert fetch(client, "dm.read", dm) == bytes(56) + b"the tail"
    assert fetch(client, "dm.read", dm, offset=64) == b""
    emulator.inject("fail", device, "alloc_pd")
    client.fails("ENOMEM", "txn.run", steps=steps(
        ("dm.write", {"id": dm, "offset": 60, "data": encoded(b"head")}),
        ("pd.create", {"device": device})))
    assert fetch(client, "dm.read", dm, offset=56) == b"the tail"


@emulated
def test_an_mr_on_device_memory_is_addressed_from_zero_and_keeps_it_busy(client, pair, dm):
    near, far = pair
    mr = client.call("mr.create", pd=far.pd, dm=dm, offset=64, access=WRITABLE)
    assert (mr["source"], mr["length"]) == ("dm", 192)
    write_remotely(near, b"on board", mr, offset=4)
    assert fetch(client, "dm.read", dm, offset=68, length=8) == b"on board"
    far.perform({"mr": mr["id"], "offset": 7, "length": 5}, opcode="rdma_write", rkey=near.rkey)
    assert near.read(5) == b"board"
    assert client.fails("EBUSY", "dm.destroy", id=dm).data["users"] == [mr["id"]]


@emulated
def test_ranges_of_device_memory_are_checked(client, device, dm):
    word = encoded(b"word")
    for field, method, params in [
            ("offset", "dm.read", {"offset": 2**64 - 4, "length": 8}),
            ("offset", "dm.write", {"offset": 2**64 - 4, "data": encoded(bytes(8))}),
            ("offset", "dm.read", {"offset": 260}), ("offset", "dm.read", {"offset": 2}),
            ("length", "dm.read", {"offset": 4, "length": LARGEST_SIZE}),
            ("length", "dm.read", {"length": 3}),
            ("data", "dm.write", {"offset": 256, "data": word}),
            ("data", "dm.write", {"data": encoded(b"odd")}),
            ("offset", "dm.op_read", {"op": 0, "offset": LARGEST_SIZE}),
            ("length", "dm.op_read", {"op": 0, "offset": 256}),
            ("length", "dm.op_read", {"op": 0, "length": 3}),
            ("op", "dm.op_read", {"op": 32}),
            ("offset", "dm.op_write", {"op": 0, "offset": 2, "data": word}),
            ("data", "dm.op_write", {"op": 0, "data": ""}),
            ("data", "dm.op_write", {"op": 0, "data": encoded(bytes(16))})]:
        refused(client, field, method, id=dm, **params)
    refused(client, "length", "dm.create", device=device, length=6)


@pytest.mark.emulator(arguments=["--set", "max_dm_size=1KiB"])
def test_the_size_of_device_memory_is_named(client, device, dm):
    for errno, length in (("EINVAL", 1028), ("ENOMEM", 1024)):
        error = client.fails(errno, "dm.create", device=device, length=length)
        assert error.data["limit"] == "max_dm_size"


@pytest.mark.emulator(arguments=["--set", "dm_operations=3"])
def test_operation_addresses_are_mapped_once_and_never_shown(daemon, client, emulator, dm):
    """The emulator performs no operation: its addresses are plain views of the memory."""
    def mappings():
        return Path(f"/proc/{daemon.pid}/maps").read_text().count("rdmad-emu-dm")

    for length in (1, 2, 4, 8):
        operand = b"operands"[:length]
        client.call("dm.op_write", id=dm, op=0, offset=8, data=encoded(operand))
        assert fetch(client, "dm.op_read", dm, op=1, offset=8, length=length) == operand
        assert fetch(client, "dm.read", dm, offset=8, length=8) == operand.ljust(8, b"\0")
    assert emulator.objects("dm")[0]["mapped_operations"] == 3 and mappings() == 3
    assert "operation 2" in client.fails("EOPNOTSUPP", "dm.op_read", id=dm, op=2).message
    assert "0x" not in json.dumps(client.call("dm.get", id=dm))
    client.call("dm.destroy", id=dm)
    assert mappings() == 0


@pytest.mark.root
def test_steering_memory_is_for_admins(daemon, client, emulator, device):
    params = {"device": device, "length": PAGE, "type": "steering_sw_icm"}
    daemon.connect(FIRST_USER).fails("EPERM", "dm.create", **params)
    made = client.call("dm.create", **params)
    assert made["remote_va"] == emulator.objects("dm")[0]["icm_address"]
    emulator.inject("set", device, "sw_steering=0")
    assert "steering memory" in client.fails("EOPNOTSUPP", "dm.create", **params).message


def test_every_sort_of_memory_is_freed_when_its_device_goes(daemon, client, emulator, device, pd,
                                                            dm, memfd):
    client.call("dm.op_read", id=dm, op=0)
    for params in ({"dm": dm}, {"null": True}, {"dmabuf_fd": 0, "length": PAGE},
                   {"length": PAGE, "access": ON_DEMAND}):
        client.call("mr.create", [memfd], pd=pd, **params)
    emulator.inject("unplug", device)
    maps = Path(f"/proc/{daemon.pid}/maps")
    wait_for(lambda: "rdmad-emu-dm" not in maps.read_text(), "device memory to be unmapped")
    client.fails("ENODEV", "dm.read", id=dm)
    assert len(client.call("pd.destroy", id=pd, cascade=True)["destroyed"]) == 5
    client.call("dm.destroy", id=dm)
    assert "memfd:rdmad " not in maps.read_text()


@pytest.mark.parametrize("lacks_reregistration", [
    pytest.param(False, marks=pytest.mark.emulator(profile="minimal")),
    pytest.param(True, marks=pytest.mark.soft_roce)])
def test_a_device_that_lacks_a_feature_names_it(client, device, pd, memfd, lacks_reregistration):
    mr = client.call("mr.create", pd=pd, length=PAGE)
    cases = [("device memory", "dm.create", {"device": device, "length": 64}),
             ("null MRs", "mr.create", {"pd": pd, "null": True}),
             ("dma-buf", "mr.create", {"pd": pd, "dmabuf_fd": 0, "length": PAGE}),
             ("on-demand paging", "mr.create", {"pd": pd, "length": PAGE, "access": ON_DEMAND}),
             ("on-demand paging", "mr.prefetch", {"id": mr["id"]})]
    if lacks_reregistration:
        cases += [("re-registration", "mr.modify", {"id": mr["id"], "access": WRITABLE}),
                  ("DevX", "devx.command",
                   {"id": mr["context"], "in": encoded(bytes(16)), "outlen": 16})]
    for feature, method, params in cases:
        message = client.fails("EOPNOTSUPP", method, [memfd], **params).message
        assert feature in message and device in message
    assert client.list("mr") == [mr]


def test_an_offset_within_a_huge_page_is_refused_in_words(emulator, client):
    if not os.path.exists("/sys/kernel/mm/hugepages/hugepages-2048kB"):
        pytest.skip("this kernel has no 2 MiB pages")
    pd = client.call("pd.create", device="mlx5_0")["id"]
    with open(os.memfd_create("huge", os.MFD_HUGETLB | os.MFD_HUGE_2MB | os.MFD_ALLOW_SEALING),
              "wb") as file:
        file.truncate(6 << 20)
        fcntl.fcntl(file, fcntl.F_ADD_SEALS, fcntl.F_SEAL_SHRINK)
        assert "huge pages" in refused(client, "offset", "mr.create", [file.fileno()], pd=pd, fd=0,
                                       offset="1MiB")
