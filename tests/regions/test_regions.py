# SPDX-License-Identifier: MIT
"""Creating, sharing and destroying regions, through the protocol alone."""

import base64
import fcntl
import mmap
import os
import re
from pathlib import Path

import pytest

from harness import users
from harness.programs import wait_for

MIB = 1 << 20
POOL = Path("/sys/kernel/mm/hugepages/hugepages-2048kB")


def attach(client, region="r", **params):
    """The reply, and a mapping of the memory. The attachment ends when the client is closed."""
    reply = client.call("region.attach", id=region, **params)
    return reply, mmap.mmap(client.fds[reply["memory_fd"]], reply["size"])


def memfds(daemon):
    return [target for target in daemon.open_files() if "memfd:rdmad-" in target]


def test_a_region_is_sealed_resident_and_outlives_its_connection(device, daemon):
    creator = daemon.connect()
    region = creator.call("region.create", name="r", size="3MiB", devices=[device])
    creator.close()
    assert (region["size"], region["persist"], region["device"]) == (3 * MIB, True, None)
    assert region["survives_restart"] is False
    assert [(entry["device"], entry["lost"]) for entry in region["devices"]] == [(device, False)]

    client = daemon.connect()
    assert client.list("region") == client.list("region", device=device) == [region]
    reply, memory = attach(client)
    fd = client.fds[reply["memory_fd"]]
    assert fcntl.fcntl(fd, fcntl.F_GET_SEALS) == (
        fcntl.F_SEAL_SHRINK | fcntl.F_SEAL_GROW | fcntl.F_SEAL_SEAL)
    assert os.fstat(fd).st_blocks * 512 >= 3 * MIB
    memory[-5:] = b"bytes"
    assert attach(daemon.connect())[1][-5:] == b"bytes"


def test_each_device_gets_one_registration_in_a_context_of_its_own(emulator, client):
    region = client.call("region.create", name="r", size=MIB, access=["remote_read"])
    client.call("region.create", name="other", size=MIB, devices=["mlx5_0"])
    mrs = emulator.objects("mr")
    ours = [mr for mr in mrs if mr["access"] == ["remote_read"]]
    assert sorted((mr["device"], mr["rkey"], int(str(mr["iova"]), 0)) for mr in ours) == [
        (entry["device"], entry["rkey"], int(region["address"], 16))
        for entry in region["devices"]]
    assert len(ours) == 2 and len({mr["context"] for mr in mrs}) == 3
    assert [item["name"] for item in client.list("region", device="mlx5_1")] == ["r"]
    assert attach(client, device="mlx5_1")[0]["rkey"] == region["devices"][1]["rkey"]
    client.fails("ENOENT", "region.attach", id="other", device="mlx5_1")


def test_destroy_frees_everything(emulator, daemon, client):
    contexts = emulator.dump()["contexts"]
    client.call("region.create", name="r", size=MIB)
    assert memfds(daemon)
    client.call("region.destroy", id="r")
    assert emulator.dump()["contexts"] == contexts and not memfds(daemon)
    assert client.call("daemon.status")["usage"][0]["pinned_bytes"] == 0


@pytest.mark.root
def test_the_context_has_no_capabilities_even_for_an_admin(emulator, client):
    client.call("region.create", name="r", size=MIB)
    ours = {mr["context"] for mr in emulator.objects("mr")}
    client.call("context.create", device="mlx5_0")
    capable = {context["id"] for context in emulator.dump()["contexts"]
               if context["capabilities"] not in ([], 0, "0x0")}
    assert len(ours) == 2 and len(capable) == 1 and not ours & capable


def test_devices_are_registered_at_the_same_time(emulator, client):
    emulator.inject("stall", "mlx5_0", "reg_mr")
    client.start("region.create", name="r", size=MIB)
    wait_for(lambda: [mr["device"] for mr in emulator.objects("mr")] == ["mlx5_1"], "mlx5_1's MR")
    emulator.wait_for_stall()
    emulator.inject("release", "mlx5_0")
    assert len(client.finish()["devices"]) == 2


def test_progress_is_reported_in_order(emulator, client):
    client.call("event.subscribe", types=["region_progress"])
    region = client.call("region.create", name="r", size=100 * MIB)
    client.event("region_progress", phase="registering", done_bytes=200 * MIB, object=region["id"])
    steps = [(item["params"]["phase"], item["params"]["done_bytes"] // MIB)
             for item in client.notifications]
    assert steps == sorted(set(steps)) and len(steps) >= 6
    assert {("faulting", 0), ("faulting", 100), ("registering", 100)} <= set(steps)


@pytest.mark.parametrize("params, errno, field", [
    ({"size": 0}, "EINVAL", "size"),
    ({"devices": ["nope"]}, "ENOENT", "devices"),
    ({"devices": ["mlx5_0", "emu0"]}, "EINVAL", "devices"),
    ({"access": ["remote_write"]}, "EINVAL", "access"),
    ({"allow": ["no-such-user"]}, "EINVAL", "allow"),
    ({"allow": ["@"]}, "EINVAL", "allow"),
    ({"numa_node": 1000}, "EINVAL", "numa_node"),
    ({"huge_page_size": "2MiB"}, "EINVAL", "huge_page_size"),
    ({"huge_pages": True, "huge_page_size": "3MiB"}, "EINVAL", "huge_page_size"),
])
def test_bad_parameters_are_named(emulator, client, params, errno, field):
    error = client.fails(errno, "region.create", **{"name": "r", "size": MIB, **params})
    assert error.data["field"] == field
    assert client.list("region") == []


def test_without_a_device_only_plain_memory_can_be_had(client):
    client.fails("ENODEV", "region.create", name="r", size=MIB)
    assert client.call("region.create", name="r", size=MIB, devices=[])["devices"] == []
    reply, _ = attach(client)
    assert reply["device"] is None and len(client.fds) == 2


def test_more_than_the_host_has_is_refused(client):
    error = client.fails("ENOMEM", "region.create", name="r", size=1 << 48, devices=[])
    assert error.data["limit"] == "MemAvailable"


def test_more_than_the_huge_page_pool_has_is_refused(client):
    if not POOL.exists():
        pytest.skip("this kernel has no 2 MiB pages")
    error = client.fails("ENOMEM", "region.create", name="r", size=(1 << 48) + MIB, devices=[],
                         huge_pages=True, huge_page_size="2MiB")
    assert f"{(1 << 27) + 1} huge pages of 2097152 bytes" in error.message
    assert "nr_hugepages" in error.data["hint"]


@pytest.mark.soft_roce
def test_huge_pages_round_the_size_up_and_say_so(device, client, request):
    request.addfinalizer(lambda: (POOL / "nr_hugepages").write_text("0"))
    (POOL / "nr_hugepages").write_text("3")
    region = client.call("region.create", name="r", size="3MiB", huge_pages=True, numa_node=0)
    assert (region["size"], region["page_size"]) == (4 * MIB, 2 * MIB)
    assert (POOL / "free_hugepages").read_text() == "1\n"
    error = client.fails("ENOMEM", "region.create", size="3MiB", huge_pages=True)
    assert re.search("take 2 huge pages .* has 1 free", error.message)
    client.call("pd.create", device=device, name="pd")
    client.call("mr.create", pd="pd", region="r", length=MIB)
    client.call("region.destroy", id="r", cascade=True)
    wait_for(lambda: (POOL / "free_hugepages").read_text() == "3\n", "the pages' return")


@pytest.mark.soft_roce
def test_an_mr_on_part_of_a_passed_huge_page_gives_it_back(device, client, request):
    request.addfinalizer(lambda: (POOL / "nr_hugepages").write_text("0"))
    (POOL / "nr_hugepages").write_text("1")
    client.call("pd.create", device=device, name="pd")
    with os.fdopen(os.memfd_create("huge", os.MFD_ALLOW_SEALING | os.MFD_HUGETLB)) as file:
        os.ftruncate(file.fileno(), 2 * MIB)
        fcntl.fcntl(file, fcntl.F_ADD_SEALS, fcntl.F_SEAL_SHRINK)
        mr = client.call("mr.create", pd="pd", fd=0, length=MIB, fds=[file.fileno()])
    assert (POOL / "free_hugepages").read_text() == "0\n"
    client.call("mr.destroy", id=mr["id"])
    wait_for(lambda: (POOL / "free_hugepages").read_text() == "1\n", "the page's return")


def test_pages_are_bound_to_the_numa_node(client):
    if not Path("/sys/devices/system/node/node0").exists():
        pytest.skip("this kernel has no NUMA support")
    client.call("region.create", name="bound", size=MIB, devices=[], numa_node=0)
    with attach(client, "bound")[1]:
        assert re.search(r"bind:0 file=/memfd:rdmad-region-bound",
                         Path("/proc/self/numa_maps").read_text())


@pytest.mark.parametrize("command", ["open", "alloc_pd", "reg_mr"])
def test_a_failure_on_one_device_leaves_nothing_on_any(emulator, daemon, client, command):
    client.call("daemon.ping")
    contexts = emulator.dump()["contexts"]
    emulator.inject("fail", "mlx5_1", command)
    assert "mlx5_1" in client.fails("ENOMEM", "region.create", name="r", size=MIB).message
    assert emulator.dump()["contexts"] == contexts and not memfds(daemon)
    client.call("region.create", name="r", size=MIB)


def test_transactions_roll_a_region_back_and_dry_runs_make_none(emulator, daemon, client):
    steps = [{"method": method, "params": params} for method, params in [
        ("region.create", {"name": "r", "size": MIB}),
        ("pd.create", {"device": "mlx5_0", "name": "pd"}),
        ("mr.create", {"pd": "pd", "region": "r"}),
        ("cq.create", {"device": "mlx5_0", "cqe": 1})]]
    client.call("txn.run", steps=steps, dry_run=True)
    emulator.inject("fail", "mlx5_0", "create_cq")
    assert client.fails("ENOMEM", "txn.run", steps=steps).data["step"] == 3
    assert not emulator.resources() and not memfds(daemon) and client.list("region") == []


def test_a_region_made_too_late_is_undone(emulator, daemon, client):
    emulator.inject("stall", "mlx5_0", "reg_mr")
    with daemon.short_deadline():
        client.fails("ETIMEDOUT", "region.create", name="r", size=MIB)
    emulator.wait_for_stall()
    emulator.inject("release", "mlx5_0")
    wait_for(lambda: not emulator.resources() and not memfds(daemon), "the undoing")


def test_destroying_an_attached_region_takes_force(backend, daemon, client):
    client.call("region.create", name="r", size=MIB)
    _, memory = attach(daemon.connect())
    memory[:4] = b"mine"
    for params in ({}, {"cascade": True}):
        error = client.fails("EBUSY", "region.destroy", id="r", **params)
        assert f"process {os.getpid()}" in error.message
    client.call("region.destroy", id="r", force=True)
    assert backend.resources()["mr"] == 0 and memory[:4] == b"mine"


def test_an_attachment_ends_with_its_pipe_or_on_request(backend, daemon, client):
    client.call("region.create", name="r", size=MIB)
    client.call("event.subscribe", types=["region_detached"])
    first, second, third = attachers = [daemon.connect() for _ in range(3)]
    numbers = [attach(attacher)[0]["attachment"] for attacher in attachers]
    listed = client.list("region")[0]["attachers"]
    assert [(item["attachment"], item["pid"]) for item in listed] == [
        (number, os.getpid()) for number in numbers]

    first.close()
    client.event("region_detached", attachment=numbers[0])
    assert client.call("region.detach", id="r", attachment=numbers[1])["detached"] == numbers[1:2]
    client.fails("ENOENT", "region.detach", id="r", attachment=numbers[1])
    assert third.call("region.detach", id="r")["detached"] == numbers[2:]
    attach(second)
    second.close()
    client.call("region.destroy", id="r")


@pytest.mark.root
def test_a_user_outside_allow_gets_no_descriptor(backend, daemon, client):
    region = client.call("region.create", name="r", size=MIB, allow=[users.FIRST_USER.name])
    for user in (users.SECOND_USER, users.OBSERVER):
        outsider = daemon.connect(user)
        for reference in (region["id"], "root/r"):
            outsider.fails("ENOENT", "region.attach", id=reference)
            assert outsider.fds == []
        assert outsider.list("region") == []
    outsider = daemon.connect(users.SECOND_USER)
    outsider.call("pd.create", device=backend.device, name="pd")
    outsider.fails("ENOENT", "mr.create", pd="pd", region="root/r")
    daemon.connect(capped=True).fails("ENOENT", "region.attach", id="root/r")
    assert client.call("region.get", id="r")["attachers"] == []
    assert attach(daemon.connect(users.FIRST_USER), "root/r")[0]["size"] == MIB


@pytest.mark.root
def test_guests_attach_but_change_nothing(backend, daemon, client):
    client.call("region.create", name="r", size=MIB,
                allow=["@" + users.USER_GROUP, str(users.OBSERVER.uid)])
    number = attach(client)[0]["attachment"]
    for user in (users.OBSERVER, users.FIRST_USER):
        guest = daemon.connect(user)
        attach(guest, "root/r")
        assert guest.list("region") == [guest.call("region.get", id="root/r")]
        guest.fails("EPERM", "region.destroy", id="root/r", force=True)
        guest.fails("EPERM", "region.modify", id="root/r", allow=[])
        guest.fails("ENOENT", "region.detach", id="root/r", attachment=number)

    client.fails("EINVAL", "region.modify", id="r", allow=["no-such-user"])
    attach(guest, "root/r")
    client.call("region.modify", id="r", allow=[])
    guest.fails("ENOENT", "region.attach", id="root/r")


@pytest.mark.root
def test_regions_and_attachments_count_against_quotas(emulator, start_daemon):
    daemon = start_daemon({"limits": {"pinned_bytes": "2MiB", "descriptors": 5}})
    user = daemon.connect(users.FIRST_USER)
    user.fails("EDQUOT", "region.create", name="r", size=3 * MIB)
    user.call("region.create", name="r", size=2 * MIB)
    attach(user)
    assert user.fails("EDQUOT", "region.attach", id="r").data["limit"] == "descriptors"


def test_a_region_keeps_its_bytes_while_its_device_is_away(emulator, daemon, client):
    client.call("event.subscribe")
    before = client.call("region.create", name="r", size=MIB)
    attach(daemon.connect())[1][:4] = b"kept"
    emulator.inject("unplug", "mlx5_0")
    client.event("region_unregistered", device="mlx5_0", object=before["id"])
    lost, untouched = client.call("region.get", id="r")["devices"]
    assert (lost["lost"], lost["rkey"], untouched) == (True, None, before["devices"][1])
    client.fails("ENODEV", "region.attach", id="r", device="mlx5_0")
    assert attach(client)[0]["device"] == "mlx5_1"
    assert attach(client, memory_only=True)[1][:4] == b"kept"

    emulator.inject("fail", "mlx5_0", "reg_mr")
    emulator.inject("plug", "mlx5_0")
    daemon.reload()
    rkey = client.event("region_registered", device="mlx5_0")["rkey"]
    reply, memory = attach(client, device="mlx5_0")
    assert (reply["rkey"], memory[:4]) == (rkey, b"kept")
    assert [mr["rkey"] for mr in emulator.objects("mr") if mr["device"] == "mlx5_0"] == [rkey]


def test_a_device_that_has_failed_is_still_one_of_the_regions(emulator, client):
    client.call("event.subscribe")
    client.call("region.create", name="r", size=MIB)
    emulator.inject("fatal", "mlx5_0")
    client.event("region_unregistered", device="mlx5_0")
    client.fails("ENODEV", "region.attach", id="r", device="mlx5_0")


def test_a_second_daemon_reads_a_region_from_a_qp_under_a_leaf(emulator, start_daemon):
    server, reader = start_daemon().connect(), start_daemon().connect()
    server.call("region.create", name="r", size=MIB, devices=["mlx5_0"])
    attach(server)[1][8192:8198] = b"served"
    server.call("sched_node.create", device="mlx5_0", name="root")
    server.call("sched_leaf.create", parent="root", name="leaf", bw_share=7)
    endpoints = []
    for side, device in ((server, "mlx5_0"), (reader, "mlx5_1")):
        side.call("pd.create", device=device, name="pd")
        side.call("cq.create", device=device, name="cq", cqe=4)
        endpoints.append(side.call("qp.create", pd="pd", send_cq="cq", name="qp")["endpoint"])
    served = server.call("mr.create", pd="pd", region="r", access=["remote_read"])
    server.call("qp.connect", id="qp", remote=endpoints[1])
    server.call("qp.set_sched", id="qp", requestor="leaf", responder="leaf")
    reader.call("qp.connect", id="qp", remote=endpoints[0])
    reader.call("mr.create", pd="pd", name="copy", length=6, access=["local_write"])

    reader.call("qp.post_send", id="qp", wrs=[{
        "opcode": "rdma_read", "sg_list": [{"mr": "copy"}], "send_flags": ["signaled"],
        "remote_addr": hex(int(served["iova"], 16) + 8192), "rkey": served["rkey"]}])
    completions = wait_for(lambda: reader.call("cq.poll", id="cq")["completions"], "the read")
    assert completions[0]["status"] == "success"
    assert base64.b64decode(reader.call("mr.read", id="copy")["data"]) == b"served"
    leaf, = [item for item in emulator.objects("sched_element") if item["element_type"] == "leaf"]
    assert (leaf["bw_share"], set(leaf["qps"])) == (7, {endpoints[0]["qpn"]})

    server.call("region.detach", id="r")
    assert server.fails("EBUSY", "region.destroy", id="r").data["users"] == [served["id"]]
    assert served["id"] in server.call("region.destroy", id="r", cascade=True)["destroyed"]
