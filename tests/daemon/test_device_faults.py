# SPDX-License-Identifier: MIT
"""Devices that change, die, refuse to open and come back, and undoing that fails."""

import contextlib
import os
import signal
from pathlib import Path

import pytest

from harness.programs import wait_for
from harness.users import FIRST_USER
from harness.verbs import Peer, connected_pair, ids

DEVICE, OTHER = "mlx5_0", "mlx5_1"


@pytest.fixture
def daemon(emulator, start_daemon):
    return start_daemon({"rescan_interval_ms": 50})


@pytest.fixture
def client(daemon):
    client = daemon.connect()
    client.call("event.subscribe")
    return client


@contextlib.contextmanager
def asleep(daemon, emulator):
    """The daemon finds all that happens meanwhile waiting for it."""
    daemon.process.send_signal(signal.SIGSTOP)
    try:
        os.waitid(os.P_PID, daemon.pid, os.WSTOPPED)
        yield
        emulator.dump()  # answered only after the events have been written
    finally:
        daemon.process.send_signal(signal.SIGCONT)


def event_types(client, since):
    return [event["type"] for event in client.call("event.list", since=since["seq"])["items"]]


def footprint(daemon):
    """How many descriptors it holds, and how many mappings of devices and registered memory."""
    maps = Path(f"/proc/{daemon.pid}/maps").read_text().splitlines()
    return len(os.listdir(f"/proc/{daemon.pid}/fd")), sum("rdmad" in line and "memfd" in line
                                                          for line in maps)


@pytest.mark.parametrize("table, index, reason", [
    ({2: "10.0.0.1 roce_v1", 3: "10.0.0.1"}, 3, "routable IPv4"),
    ({2: "none", 3: "none", 4: "2001:db8::1 roce_v1", 5: "2001:db8::1"}, 5, "routable IPv6"),
    ({0: "none", 1: "none", 2: "none", 3: "none", 4: "fe80::7 roce_v1", 5: "fe80::7",
      6: "10.0.0.7 roce_v1", 7: "10.0.0.7"}, 7, "routable IPv4"),
], ids=["IPv4", "IPv6 only", "macvlan pod"])
def test_new_qps_send_from_the_best_gid_of_a_rewritten_table(client, emulator, table, index,
                                                             reason):
    for place, entry in table.items():
        emulator.inject("gid", DEVICE, place, *entry.split())
    client.event("gid_change", new_index=max(table))
    chosen = client.call("gid.select", device=DEVICE)
    assert chosen["index"] == index and reason in chosen["reason"]
    near, far = connected_pair(client, DEVICE)
    assert client.call("qp.get", id=near.qp)["gid_index"] == index
    assert near.endpoint["gid"] == chosen["gid"] and near.send_to(far, b"routed") == b"routed"


@pytest.mark.root
def test_a_moved_gid_names_only_the_qps_that_it_hit_and_that_the_reader_may_see(daemon, client,
                                                                                emulator):
    user = daemon.connect(FIRST_USER)
    user.call("event.subscribe")
    own, theirs = connected_pair(client, DEVICE), connected_pair(user, DEVICE)
    connected_pair(client, DEVICE, gid_index=1)
    connected_pair(client, OTHER)
    emulator.port_down()
    emulator.inject("gid", DEVICE, 3, "none")
    emulator.port_up()
    emulator.inject("gid", DEVICE, 4, "192.0.2.1")
    for reader, peers in ((client, own + theirs), (user, theirs)):
        moved = reader.event("gid_change", device=DEVICE, port=1, old_index=3, new_index=4)
        assert set(moved["objects"]) == {peer.qp for peer in peers}
    assert client.call("gid.select", device=DEVICE)["index"] == 4


@pytest.mark.parametrize("count", [100, 1000])
def test_a_backlog_on_two_contexts_keeps_its_place_between_port_events(daemon, client, emulator,
                                                                       count):
    peers = []
    for _ in range(2):
        context = client.call("context.create", device=DEVICE)["id"]
        pd = client.call("pd.create", context=context)["id"]
        cq = client.call("cq.create", context=context)["id"]
        peers.append(client.call("qp.create", pd=pd, send_cq=cq))
    first, second = (f"comm_est,qp={qp['qp_num']},count={count}" for qp in peers)
    with asleep(daemon, emulator):
        emulator.inject("event", DEVICE, first, "port_err", second, "port_active", first,
                        "lid_change")
    expected = [*[peers[0]["id"]] * count, "port_err", *[peers[1]["id"]] * count, "port_active",
                *[peers[0]["id"]] * count, "lid_change"]
    events = [client.notification("event") for _ in expected]
    assert [event.get("object", event["type"]) for event in events] == expected


@pytest.mark.parametrize("speed, width, rate_mbps", [
    (128, 2, 400_000), (256, 16, 400_000), (3, 2, None), (128, 3, None)])
def test_a_link_that_retrains_shows_its_new_rate_or_its_raw_codes(client, emulator, speed, width,
                                                                  rate_mbps):
    emulator.port_down()
    client.event("port_err")
    emulator.inject("set", DEVICE, f"active_speed={speed}", f"active_width={width}")
    emulator.port_up()
    client.event("port_active")
    port = client.call("port.get", device=DEVICE)
    assert (port["rate_mbps"], port["active_speed_ex"], port["active_width"]) == (
        rate_mbps, speed, width)


@pytest.mark.emulator(arguments=["--set", "max_mr_size=2GiB"])
def test_no_source_of_memory_gets_past_max_mr_size(client, emulator):
    pd = client.call("pd.create", device=DEVICE)["id"]
    with open(os.memfd_create("empty")) as file:
        for source in ({}, {"access": ["on_demand"]}, {"dmabuf_fd": 0}):
            error = client.fails("EINVAL", "mr.create", [file.fileno()], pd=pd, length="3GiB",
                                 **source)
            assert error.data["limit"] == "max_mr_size" and str(2 << 30) in error.message
    assert not {"reg_mr", "reg_dmabuf_mr"} & emulator.dump()["devices"][0]["commands"].keys()


def build_one_of_each(client):
    near, _ = connected_pair(client, DEVICE)
    channel = client.call("comp_channel.create", device=DEVICE)["id"]
    client.call("cq.create", channel=channel)
    client.call("srq.create", pd=near.pd)
    client.call("mw.create", pd=near.pd)
    client.call("dm.create", device=DEVICE, length=64)
    client.call("ah.create", pd=near.pd, dgid=near.endpoint["gid"])
    root = client.call("sched_node.create", device=DEVICE)["id"]
    leaf = client.call("sched_leaf.create", parent=root, bw_share=1)["id"]
    client.call("qp.set_sched", id=near.qp, requestor=leaf)
    return near


@pytest.mark.parametrize("fault", ["fatal", "unplug"])
def test_a_device_that_dies_again_and_again_leaves_nothing_behind(daemon, client, emulator, fault):
    spared = connected_pair(client, OTHER)
    before, kept = footprint(daemon), ids(client.list("object"))
    for _ in range(3):
        peer = build_one_of_each(client)
        doomed = client.list("object", device=DEVICE)
        emulator.inject(fault, DEVICE)
        client.event("device_fatal" if fault == "fatal" else "device_removed", device=DEVICE)
        assert [(item["id"], item["lost"]) for item in client.list("object")] == [
            *((name, False) for name in kept), *((name, True) for name in ids(doomed))]
        client.fails("ENODEV", "mr.read", id=peer.mr)
        assert spared[0].send_to(spared[1], b"served") == b"served"

        emulator.inject("plug", DEVICE)
        client.event("device_added", device=DEVICE)
        wait_for(lambda: all(now <= then for now, then in zip(footprint(daemon), before)),
                 "the lost objects to be released")
        client.call("context.destroy", id=doomed[0]["id"], cascade=True)
        assert ids(client.list("object")) == kept


def test_a_fatal_event_from_a_device_that_still_answers_destroys_its_objects(client, emulator):
    peer = build_one_of_each(client)
    emulator.inject("event", DEVICE, "device_fatal")
    fatal = client.event("device_fatal", device=DEVICE)
    client.event("device_added", device=DEVICE)
    wait_for(lambda: not emulator.resources(), "the device's objects to go")
    assert client.call("qp.get", id=peer.qp)["lost"]
    assert event_types(client, fatal).count("device_added") == 1
    assert not client.call("pd.create", device=DEVICE)["lost"]


@pytest.mark.parametrize("command", ["open", "query_device", "query_port", "query_gid_table"])
def test_a_device_that_cannot_be_opened_is_listed_with_its_problem_until_it_can(
        emulator, start_daemon, command):
    emulator.inject("fail", DEVICE, command, "--count", 0, "--errno", "EBUSY")
    client = start_daemon({"rescan_interval_ms": 3_600_000}).connect()
    client.call("event.subscribe")
    listing = client.call("device.list")
    assert [item["name"] for item in listing["items"]] == [OTHER]
    assert [item["name"] for item in listing["unusable"]] == [DEVICE]
    assert listing["unusable"][0]["problem"] in client.fails("ENODEV", "pd.create",
                                                             device=DEVICE).message
    emulator.inject("clear", DEVICE)
    client.event("device_added", device=DEVICE)
    assert client.call("device.list")["unusable"] == []
    assert len(emulator.dump()["contexts"]) == 2


def test_a_renamed_device_keeps_its_mlx5_features_through_a_replug(client, emulator):
    root = client.call("sched_node.create", device=DEVICE)["id"]
    emulator.inject("rename", DEVICE, "rocep3s0f0")
    client.event("device_renamed", device="rocep3s0f0", old_name=DEVICE)
    assert client.call("sched_leaf.create", parent=root)["device"] == "rocep3s0f0"
    emulator.inject("rename", OTHER, DEVICE)
    client.event("device_renamed", device=DEVICE, old_name=OTHER)
    assert client.list("sched_node", device=DEVICE) == []

    emulator.inject("unplug", "rocep3s0f0")
    client.event("device_removed", device="rocep3s0f0")
    emulator.inject("plug", "rocep3s0f0")
    client.event("device_added", device="rocep3s0f0")
    assert client.call("dm.create", device="rocep3s0f0", length=64)["length"] == 64
    assert client.call("sched_node.get", id=root)["lost"]


def test_eio_from_a_live_device_lets_go_of_the_object_with_a_warning(daemon, client, emulator):
    pd = client.call("pd.create", device=DEVICE)
    emulator.inject("fail", DEVICE, "dealloc_pd", "--errno", "EIO")
    client.call("pd.destroy", id=pd["id"])
    assert f"may keep {pd['id']}" in daemon.log and emulator.resources() == {"pd": 1}
    client.call("context.destroy", id=pd["context"])
    wait_for(lambda: not emulator.resources(), "it to go with its context")


def test_what_cannot_be_undone_stands_and_is_reported(daemon, client, emulator):
    emulator.inject("fail", DEVICE, "create_srq")
    emulator.inject("fail", DEVICE, "dereg_mr", "--errno", "EBUSY")
    error = client.fails("ENOMEM", "txn.run", steps=[
        {"method": "pd.create", "params": {"device": DEVICE, "name": "pd"}},
        {"method": "mr.create", "params": {"pd": "pd", "length": 1, "name": "mr"}},
        {"method": "cq.create", "params": {"device": DEVICE}},
        {"method": "srq.create", "params": {"pd": "pd"}}])
    assert (error.data["step"], error.data["completed"]) == (3, [0, 1])
    assert emulator.resources() == {"pd": 1, "mr": 1} and "cannot be undone" in daemon.log
    assert [item["name"] for item in client.list("object")[1:]] == ["pd", "mr"]
    assert error.data["results"] == [client.call(f"{kind}.get", id=kind) for kind in ("pd", "mr")]
    assert client.call("mr.read", id="mr")["data"] == "AA=="
    client.close()
    wait_for(lambda: not emulator.resources(), "them to go with their connection")


def test_a_modify_that_cannot_be_undone_shows_what_the_device_has(client, emulator):
    root = client.call("sched_node.create", device=DEVICE)["id"]
    leaf = client.call("sched_leaf.create", parent=root, bw_share=1)["id"]
    emulator.inject("fail", DEVICE, "alloc_pd")
    emulator.inject("fail", DEVICE, "modify_sched_element", "--nth", 2)
    error = client.fails("ENOMEM", "txn.run", steps=[
        {"method": "sched_leaf.modify", "params": {"id": leaf, "bw_share": 9}},
        {"method": "pd.create", "params": {"device": DEVICE}}])
    assert error.data["completed"] == [0]
    assert client.call("sched_leaf.get", id=leaf)["bw_share"] == 9
    assert emulator.objects("sched_element")[1]["bw_share"] == 9


def test_what_cannot_be_destroyed_when_its_connection_ends_stays_for_its_owner(daemon, client,
                                                                               emulator):
    leaver = daemon.connect()
    peer = Peer(leaver, DEVICE)
    emulator.inject("fail", DEVICE, "dereg_mr", "--errno", "EBUSY")
    leaver.close()
    wait_for(lambda: ids(client.list("object")[1:]) == [peer.pd, peer.mr], "the teardown")
    wait_for(lambda: client.call("mr.get", id=peer.mr)["persist"], "the MR to be kept")
    assert emulator.resources() == {"pd": 1, "mr": 1}
    client.call("pd.destroy", id=peer.pd, cascade=True)
    assert not emulator.resources()


def test_a_replug_that_the_daemon_sleeps_through_is_noticed(daemon, client, emulator):
    old = Peer(client, DEVICE)
    with asleep(daemon, emulator):
        emulator.inject("unplug", DEVICE)
        emulator.inject("plug", DEVICE)
    client.event("device_added", device=DEVICE)
    assert client.call("qp.get", id=old.qp)["lost"]
    near, far = connected_pair(client, DEVICE)
    assert near.send_to(far, b"again") == b"again"
    assert [item["name"] for item in client.list("device")] == [DEVICE, OTHER]
