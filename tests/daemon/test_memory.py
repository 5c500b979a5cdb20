# SPDX-License-Identifier: MIT
"""Memory regions and windows, and the descriptors that go with them."""

import base64
import fcntl
import mmap
import os
import socket
from pathlib import Path

import pytest

from harness.client import request
from harness.programs import wait_for
from harness.verbs import Peer, connected_pair

PAGE = mmap.PAGESIZE


@pytest.fixture
def memfd(request):
    def make(data, seals=fcntl.F_SEAL_SHRINK):
        fd = os.memfd_create("test", os.MFD_ALLOW_SEALING)
        request.addfinalizer(lambda: os.close(fd))
        os.write(fd, data)
        fcntl.fcntl(fd, fcntl.F_ADD_SEALS, seals)
        return fd

    return make


@pytest.fixture
def pd(client, device):
    return client.call("pd.create", device=device)["id"]


def read(client, mr, **params):
    return base64.b64decode(client.call("mr.read", id=mr["id"], **params)["data"])


def test_new_memory_is_zeroed_and_holds_what_is_written(client, device):
    peer = Peer(client, device)
    peer.write(bytes(range(256)), offset=100)
    assert peer.read(65536) == (bytes(100) + bytes(range(256))).ljust(65536, b"\0")


def test_a_range_outside_the_mr_is_refused(client, pd):
    mr = client.call("mr.create", pd=pd, length=100)
    assert read(client, mr, offset=100) == b""
    for offset, length in ((0, 101), (100, 1), (101, 0), (2**53 - 1, 2)):
        client.fails("EINVAL", "mr.read", id=mr["id"], offset=offset, length=length)
    client.fails("EINVAL", "mr.write", id=mr["id"], offset=99, data="AAAA")
    assert client.fails("EINVAL", "mr.write", id=mr["id"], data="A!").data["field"] == "data"


def test_faulty_parameters_name_their_field(client, pd):
    for field, params in (("length", {}), ("length", {"length": 0}), ("length", {"length": "1XB"}),
                          ("access", {"length": 1, "access": ["remote_write"]}),
                          ("iova", {"length": 1, "iova": 1})):
        assert client.fails("EINVAL", "mr.create", pd=pd, **params).data["field"] == field


def test_the_descriptor_of_an_mr_maps_its_bytes_and_cannot_shrink(client, device):
    peer = Peer(client, device)
    result = client.call("mr.fd", id=peer.mr)
    fd = client.fds[result["fd"]]
    with mmap.mmap(fd, result["length"]) as mapping:
        mapping[:6] = b"mapped"
        peer.write(b"written", offset=10)
        assert (peer.read(6), mapping[10:17]) == (b"mapped", b"written")
    with pytest.raises(PermissionError):
        os.ftruncate(fd, 0)


def test_the_descriptor_of_an_mr_on_a_region_comes_with_its_exact_length(client, device, pd):
    region = client.call("region.create", size=8192, devices=[device])["id"]
    mr = client.call("mr.create", pd=pd, region=region, offset=4096, length=100)["id"]
    result = client.call("mr.fd", id=mr)
    assert (result["offset"], result["length"]) == (4096, 100)


def test_a_passed_memfd_is_registered_in_place(client, device, memfd):
    local, remote = connected_pair(client, device)
    fd = memfd(b"a" * PAGE + b"b" * PAGE)
    mr = client.call("mr.create", fds=[fd], fd=0, offset=PAGE, pd=remote.pd,
                     access=["local_write", "remote_write"])
    assert read(client, mr) == b"b" * PAGE
    local.write(b"remote")
    local.perform(local.span(6), opcode="rdma_write", rkey=mr["rkey"])
    assert os.pread(fd, 8, PAGE - 1) == b"aremoteb"


def test_only_a_memfd_sealed_against_shrinking_is_taken(client, pd, memfd):
    with open(__file__) as file:
        for fd in (memfd(bytes(PAGE), seals=0), file.fileno()):
            assert "seal" in client.fails("EINVAL", "mr.create", fds=[fd], fd=0, pd=pd).message
    client.fails("EINVAL", "mr.create", fds=[memfd(bytes(PAGE))], fd=0, pd=pd, length=PAGE + 1)


def test_descriptors_go_to_their_own_requests_when_pipelined(client, pd, memfd):
    for letter in b"abc":
        client.start("daemon.ping")
        client.start("mr.create", fds=[memfd(b"x"), memfd(bytes([letter]))], fd=1, pd=pd)
    made = [client.finish() for _ in range(6)][1::2]
    assert [read(client, mr) for mr in made] == [b"a", b"b", b"c"]


def test_each_request_of_a_batch_takes_and_gives_its_own_descriptors(client, pd, memfd):
    client.send([{**request("mr.create", name, pd=pd, fd=0, name=name), "fds": 1}
                 for name in "ab"], fds=[memfd(b"a"), memfd(b"b")])
    assert all("result" in reply for reply in client.receive())
    client.send([request("mr.fd", name, id=name) for name in "ba"])
    assert [reply["fds"] for reply in client.receive()] == [1, 1]
    assert [os.pread(fd, 1, 0) for fd in client.fds] == [b"b", b"a"]


def test_a_descriptor_that_was_not_sent_is_an_error(client, pd, memfd):
    assert client.fails("EINVAL", "mr.create", fds=[memfd(b"a")], fd=1, pd=pd).data["field"] == "fd"
    client.send({**request("mr.create", 1, pd=pd, fd=0), "fds": 1})
    assert "descriptor" in client.receive()["error"]["message"]
    assert not client.list("mr")


@pytest.mark.parametrize("message", [
    {**request("no.such", 1), "fds": 1}, request("daemon.ping", 1), b"}\n",
], ids=["refused", "undeclared", "malformed"])
def test_the_daemon_does_not_keep_a_descriptor_that_it_has_no_use_for(client, message):
    near, far = socket.socketpair()
    with near, far:
        client.send(message, fds=[far.fileno()])
        far.close()
        assert client.receive()
        near.settimeout(client.socket.gettimeout())
        assert near.recv(1) == b""


def test_destroying_an_mr_gives_back_its_memory_and_descriptor(daemon, client, pd):
    def holds_memory():
        maps = Path(f"/proc/{daemon.pid}/maps").read_text()
        return ["memfd:rdmad " in text for text in (str(daemon.open_files()), maps)]

    mr = client.call("mr.create", pd=pd, length="5MiB")
    assert holds_memory() == [True, True]
    client.call("mr.destroy", id=mr["id"])
    assert holds_memory() == [False, False]


@pytest.mark.parametrize("where", [
    pytest.param("emulator", marks=pytest.mark.emulator(arguments=["--enforce-caps"])),
    pytest.param("rxe", marks=pytest.mark.soft_roce)])
def test_the_memlock_limit_is_explained_with_its_figures(start_daemon, device, where):
    unprivileged = ["setpriv", "--bounding-set", "-all"] if os.geteuid() == 0 else []
    client = start_daemon(prefix=["prlimit", f"--memlock={8 << 20}", *unprivileged]).connect()
    client.call("pd.create", device=device, name="p")
    client.call("mr.create", pd="p", length="2MiB")
    message = client.fails("ENOMEM", "mr.create", pd="p", length="16MiB").message
    assert "LimitMEMLOCK" in message and "(8 MiB)" in message and "(16 MiB)" in message
    if where == "rxe":  # the emulator pins nothing, so the kernel has no figure to give
        assert "(2 MiB) are pinned" in message


@pytest.mark.emulator(arguments=["--set", "max_mr_size=2GiB"])
def test_a_length_beyond_the_device_limit_is_refused_and_not_clamped(client, pd):
    assert "max_mr_size" in client.fails("EINVAL", "mr.create", pd=pd, length="3GiB").message


def test_more_memory_than_the_host_has_is_refused_beforehand(client, pd):
    assert "available" in client.fails("ENOMEM", "mr.create", pd=pd, length="64TiB").message


def test_a_ping_is_answered_while_a_gibibyte_is_being_registered(daemon, client, backend, pd):
    other = daemon.connect()
    if backend.name == "emulator":  # it is too quick to be caught in the act
        backend.inject("stall", backend.device, "reg_mr")
    client.start("mr.create", pd=pd, length="1GiB")
    wait_for(lambda: "memfd:rdmad " in Path(f"/proc/{daemon.pid}/maps").read_text(), "the start")
    other.call("daemon.ping")
    assert not other.list("mr"), "the ping was answered only after the registration"
    if backend.name == "emulator":
        backend.inject("clear", backend.device)
    assert client.finish()["length"] == 1 << 30


@pytest.mark.parametrize("mw_type", [1, 2])
def test_a_window_opens_part_of_an_mr_under_its_own_key(client, device, mw_type):
    local, remote = connected_pair(client, device)
    mw = client.call("mw.create", pd=remote.pd, type=mw_type)
    bound = client.call("mw.bind", id=mw["id"], qp=remote.qp, mr=remote.mr, offset=PAGE, length=6,
                        access=["remote_read"])
    remote.completion()
    assert bound["rkey"] != mw["rkey"]
    assert client.fails("EBUSY", "mr.destroy", id=remote.mr).data["users"] == [mw["id"]]

    remote.write(b"window!", offset=PAGE)
    local.perform(local.span(6), opcode="rdma_read", rkey=bound["rkey"], remote_addr=PAGE)
    assert local.read(6) == b"window"
    local.post_send(local.span(1), opcode="rdma_write", rkey=bound["rkey"], remote_addr=PAGE)
    local.completion("rem_access_err")
    destroyed = client.call("qp.destroy", id=remote.qp, cascade=True)["destroyed"]
    assert destroyed == ([mw["id"], remote.qp] if mw_type == 2 else [remote.qp])


@pytest.mark.emulator
def test_a_bind_says_that_the_send_queue_is_full(client, device):
    end, _ = connected_pair(client, device)
    room = client.call("qp.get", id=end.qp)["cap"]["max_send_wr"]
    client.call("qp.post_send", id=end.qp,
                wrs=[{"opcode": "rdma_write", "rkey": 0, "send_flags": []}] * room)
    window = client.call("mw.create", pd=end.pd)["id"]
    error = client.fails("ENOMEM", "mw.bind", id=window, qp=end.qp, mr=end.mr)
    assert f"send queue of {end.qp}" in error.message


@pytest.mark.emulator  # the rxe of Linux 6.1 holds a request to the MR's bounds only
def test_a_window_ends_where_it_was_bound_to(client, device):
    local, remote = connected_pair(client, device)
    bound = client.call("mw.bind", id=client.call("mw.create", pd=remote.pd)["id"], qp=remote.qp,
                        mr=remote.mr, length=6, access=["remote_read"])
    remote.completion()
    local.perform(local.span(6), opcode="rdma_read", rkey=bound["rkey"])
    local.post_send(local.span(7), opcode="rdma_read", rkey=bound["rkey"])
    local.completion("rem_access_err")


def test_one_byte_is_not_called_bytes(client, device):
    client.call("pd.create", device=device, name="p")
    client.call("mr.create", pd="p", length=8, name="m")
    assert " 1 byte at " in client.fails("EINVAL", "mr.read", id="m", offset=8, length=1).message
