# SPDX-License-Identifier: MIT
"""The inventory, GID choice, and devices that come, go and change their names."""

import json
import re

import pytest

from harness.programs import run, wait_for
from harness.verbs import Peer, ids

NO_RESCAN = {"rescan_interval_ms": 3_600_000}
QUICK_RESCAN = {"rescan_interval_ms": 20}


def with_settings(*settings):
    return pytest.mark.emulator(arguments=[word for text in settings for word in ("--set", text)])


def names(client):
    return [device["name"] for device in client.list("device")]


def test_the_inventory_agrees_with_ibv_devinfo(client, backend):
    text = run("ibv_devinfo", "-v", "-d", backend.device, env=backend.env).stdout
    stock = dict(reversed(re.findall(r"^\s*(\w+):\s+(\S+)", text, re.MULTILINE)))
    device = client.call("device.get", device=backend.device)
    port = client.call("port.get", device=backend.device, port=1)

    assert device["ports"] == [port] and backend.device in names(client)
    for field in ("node_guid", "sys_image_guid"):
        assert device[field] == stock[field]
    for field in ("max_qp", "max_cqe", "max_sge", "max_pd", "max_srq_wr", "vendor_part_id"):
        assert device[field] == int(stock[field], 0), field
    for field in ("active_mtu", "max_mtu", "gid_tbl_len", "pkey_tbl_len"):
        assert port[field] == int(stock[field]), field
    assert (port["state"], port["link_layer"]) == ("active", "ethernet")


def test_a_device_is_found_by_guid_and_by_netdev(client, device):
    info = client.call("device.get", device=device)
    for spelling in (info["node_guid"], info["ports"][0]["netdev"]):
        assert client.call("pd.create", device=spelling)["device"] == device


def test_a_device_is_found_by_pci_address(client, emulator):
    assert client.call("device.get", device="0000:04:00.0")["name"] == "mlx5_1"


def test_a_wrong_device_or_port_is_explained(client, device):
    assert device in client.fails("ENOENT", "device.get", device="nic9").data["hint"]
    assert client.fails("EINVAL", "port.get", device=device, port=2).data["field"] == "port"


def test_gids_have_their_type_and_netdev_and_the_routable_one_is_chosen(client, device):
    netdev = client.call("port.get", device=device, port=1)["netdev"]
    chosen = client.call("gid.select", device=device, port=1)
    assert "IPv4" in chosen.pop("reason")
    assert (chosen["type"], chosen["netdev"]) == ("roce_v2", netdev)
    assert chosen["gid"] == "0000:0000:0000:0000:0000:ffff:c000:0201"
    assert chosen in client.list("gid", device=device, port=1)


def test_the_default_partition_key_is_listed(client, device):
    assert client.list("pkey", device=device, port=1) == [
        {"index": 0, "pkey": 0xffff, "full_member": True}]


@pytest.mark.parametrize("index, reason", [
    pytest.param(3, "IPv4", id="link-local, then IPv4 v1 and v2"),
    pytest.param(3, "IPv6", id="IPv6 only",
                 marks=with_settings("gid.2=2001:db8::1,roce_v1", "gid.3=2001:db8::1")),
    pytest.param(7, "IPv4", id="a macvlan pod", marks=with_settings(
        "gids=none", "gid.4=fe80::1,roce_v1", "gid.5=fe80::1", "gid.6=10.0.0.7,roce_v1",
        "gid.7=10.0.0.7")),
    pytest.param(1, "link-local", id="no address", marks=with_settings("gid.2=none", "gid.3=none")),
    pytest.param(0, "own", id="InfiniBand", marks=pytest.mark.emulator(profile="ib")),
])
def test_the_best_gid_is_chosen_with_its_reason(client, emulator, index, reason):
    chosen = client.call("gid.select", device=emulator.device, port=1)
    assert chosen["index"] == index and reason in chosen["reason"]


@with_settings("mlx5_0:node_guid=0xfedcba9876543210", "mlx5_1:node_guid=0xfedcba9876543211")
def test_guids_that_differ_in_the_last_bit_stay_different_through_jq(client):
    text = run("jq", "-r", ".[].node_guid", input=json.dumps(client.list("device"))).stdout
    assert text.split() == ["fedc:ba98:7654:3210", "fedc:ba98:7654:3211"]


@pytest.mark.parametrize("rate_mbps, speed_code", [
    pytest.param(400_000, 128, marks=with_settings("active_speed=128", "active_width=2")),
    pytest.param(400_000, 256, marks=with_settings("active_speed=256", "active_width=16")),
    pytest.param(None, 3, marks=with_settings("active_speed=3")),
])
def test_new_and_unknown_link_speeds(client, emulator, rate_mbps, speed_code):
    port = client.call("port.get", device=emulator.device, port=1)
    assert (port["rate_mbps"], port["active_speed_ex"]) == (rate_mbps, speed_code)


@pytest.mark.soft_roce
def test_a_uevent_announces_a_device_added_later(start_daemon, backend):
    client = start_daemon(NO_RESCAN).connect()
    client.call("event.subscribe")
    backend.add_device("rxe1")
    client.event("device_added", device="rxe1")
    assert names(client) == ["rxe0", "rxe1"]
    assert client.call("pd.create", device="rxe1")["device"] == "rxe1"


@pytest.mark.soft_roce
def test_deleting_a_link_returns_although_the_daemon_holds_a_qp_on_it(start_daemon, backend):
    backend.add_device("rxe1")
    client = start_daemon(NO_RESCAN).connect()
    client.call("event.subscribe")
    peer = Peer(client, "rxe1")
    run("rdma", "link", "delete", "rxe1")
    client.event("device_removed", device="rxe1")
    assert_is_lost(client, peer)
    assert names(client) == ["rxe0"]


def assert_is_lost(client, peer):
    assert client.call("qp.get", id=peer.qp)["lost"]
    client.fails("ENODEV", "mr.create", pd=peer.pd, length=1)
    assert peer.qp in client.call("pd.destroy", id=peer.pd, cascade=True)["destroyed"]


@pytest.mark.parametrize("fault", ["fatal", "unplug"])
def test_a_dying_device_loses_its_objects_and_frees_their_memory(start_daemon, emulator, fault):
    client = start_daemon(QUICK_RESCAN).connect()
    client.call("event.subscribe")
    doomed = Peer(client, "mlx5_0")
    emulator.inject(fault, "mlx5_0")
    wait_for(lambda: client.call("daemon.status")["usage"][0]["pinned_bytes"] == 0, "the release")
    spared = Peer(client, "mlx5_1")

    emulator.inject("plug", "mlx5_0")
    client.event("device_added", device="mlx5_0")
    assert_is_lost(client, doomed)
    revived = Peer(client, "mlx5_0")
    assert ids(client.list("qp")) == [spared.qp, revived.qp]


def test_a_device_that_fails_to_open_is_tried_again(start_daemon, emulator):
    emulator.inject("fail", "mlx5_0", "open", "--count", 2)
    client = start_daemon(NO_RESCAN).connect()
    wait_for(lambda: "mlx5_0" in names(client), "the retry")
    assert emulator.dump()["devices"][0]["faults"][0]["fired"] == 2


def test_objects_survive_a_rename_and_the_new_name_is_served(start_daemon, backend):
    if backend.name == "emulator":
        old, settings = "mlx5_1", QUICK_RESCAN
    else:
        old, settings = "rxe1", NO_RESCAN
        backend.add_device(old)
    client = start_daemon(settings).connect()
    client.call("event.subscribe")
    before, was_mlx5 = Peer(client, old), client.call("device.get", device=old)["mlx5"]

    backend.rename(old, "rocep3s0f0")
    client.event("device_renamed", device="rocep3s0f0")
    client.fails("ENOENT", "device.get", device=old)
    assert client.call("device.get", device="rocep3s0f0")["mlx5"] == was_mlx5
    assert client.list("pkey", device="rocep3s0f0", port=1)
    assert client.call("qp.get", id=before.qp)["device"] == "rocep3s0f0"
    after = Peer(client, "rocep3s0f0")
    before.connect(after)
    assert before.send_to(after, b"still here") == b"still here"


def test_a_stalled_device_delays_only_those_who_need_it(daemon, client, emulator):
    emulator.inject("stall", "mlx5_0", "alloc_pd")
    client.start("pd.create", device="mlx5_0")
    emulator.wait_for_stall()
    other = daemon.connect()
    assert other.call("pd.create", device="mlx5_1")["device"] == "mlx5_1"
    assert names(other) == ["mlx5_0", "mlx5_1"]
    emulator.inject("release", "mlx5_0")
    assert client.finish()["device"] == "mlx5_0"


def test_a_call_past_its_deadline_times_out_and_what_it_makes_is_destroyed(daemon, client,
                                                                           emulator):
    client.call("event.subscribe")
    emulator.inject("stall", "mlx5_0", "alloc_pd")
    with daemon.short_deadline():
        client.fails("ETIMEDOUT", "pd.create", device="mlx5_0")
    client.event("device_hung", device="mlx5_0")
    emulator.wait_for_stall()
    emulator.inject("release", "mlx5_0")
    wait_for(lambda: emulator.dump()["devices"][0]["commands"].get("dealloc_pd"), "the clean-up")
    assert not emulator.objects("pd") and not client.list("pd")
