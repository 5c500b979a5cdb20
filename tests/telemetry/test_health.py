# SPDX-License-Identifier: MIT
"""Each port's history."""

import itertools
import json
import time
from datetime import datetime, timezone

import pytest

from harness.ports import NO_POLL, device_folder, flap, health, health_when, put
from harness.programs import wait_for
from harness.users import FIRST_USER, OBSERVER, SECOND_USER
from harness.verbs import Peer

PORT_1_DOWN = pytest.mark.emulator(arguments=["--set", "mlx5_1:port_up=0"])


def events(client, event_type):
    return client.call("event.list", types=[event_type])["items"]


def record_of(daemon):
    return daemon.folder / "state/port-health.json"


def test_a_down_has_its_time_its_duration_and_the_objects_it_hit(backend, daemon, client):
    peer = Peer(client, backend.device)
    client.call("event.subscribe")
    assert health(client, backend.device)["status"] == "healthy"
    began = datetime.now(timezone.utc)
    backend.port_down()
    assert client.event("port_err")["objects"] == [peer.qp]
    port = health(client, backend.device)
    assert (port["status"], port["rate_mbps"], port["downs"][0]["ongoing"]) == ("down", None, True)

    wait_for(lambda: health(client, backend.device)["downs"][0]["duration_ms"] >= 50, "time")
    backend.port_up()
    client.event("port_active")
    port = health(client, backend.device)
    (down,) = port["downs"]
    assert (port["status"], port["down_count"], down["ongoing"]) == ("healthy", 1, False)
    assert (down["objects"], down["rate_mbps"]) == ([peer.qp], port["rate_mbps"])
    assert datetime.fromisoformat(down["time"]) >= began and down["duration_ms"] >= 50
    assert health(client, backend.device)["downs"] == [down]
    assert peer.qp in daemon.ctl("port", "health").stdout


def test_three_quick_flaps_are_flapping_also_after_recovery(backend, client):
    """Soft-RoCE loses some of these events."""
    client.call("event.subscribe")
    for _ in range(3):
        backend.port_down()
        backend.port_up()
    port = health_when(client, backend.device, up=True, down_count=3)
    assert client.event("port_flapping", device=backend.device, port=1)["count"] == 3
    assert (port["flapping"], port["recent_downs"]) == (True, 3) and port["last_flapping"]
    health_when(client, backend.device, status="flapping", down_count=3)
    assert len(events(client, "port_flapping")) == 1


@pytest.mark.parametrize("counter", ["counters/link_downed",
                                     "../../device/net/emu0/carrier_down_count"])
def test_downs_that_raised_no_event_are_found_by_polling(emulator, start_daemon, counter):
    client = start_daemon({"health": {"poll_interval_ms": 20}}).connect()
    client.call("event.subscribe")
    flap(emulator, client)
    put(emulator, counter, 4)
    assert client.event("port_flapping")["count"] == 4
    first, missed = health(client)["downs"]
    assert (first["count"], missed["count"]) == (1, 3)
    assert (missed["source"], missed["duration_ms"]) == ("counter", None)
    assert first["time"] < missed["after"] <= missed["time"]


def test_a_down_is_counted_once_if_its_counter_is_read_first(emulator, start_daemon):
    """That holds if the event follows within 3 s, which a busy machine may need tries for."""
    for downs in itertools.count(1):
        client = start_daemon({"health": NO_POLL}).connect()
        began = time.monotonic()
        put(emulator, "counters/link_downed", downs)
        assert health(client)["down_count"] == 1
        flap(emulator, client)
        if time.monotonic() - began < 3:
            break
    port = health(client)
    assert (port["down_count"], len(port["downs"])) == (1, 1)
    assert port["downs"][0]["duration_ms"] is not None


def test_events_count_where_the_counters_are_reset_or_unreadable(emulator, client):
    flap(emulator, client, 2)
    for text in (0, "N/A (no PMA)", 200):
        put(emulator, "counters/link_downed", text)
        assert health(client)["down_count"] == 2
    client.call("event.subscribe")
    emulator.inject("event", "mlx5_0", "port_err", "port_err", "port_active")
    assert client.event("port_flapping")["count"] == 3


@pytest.mark.emulator(profile="ib")
def test_the_carrier_of_ipoib_is_no_witness(emulator, client):
    put(emulator, "../../device/net/emu0/carrier_down_count", 5)
    assert health(client)["down_count"] == 0


def test_the_rule_is_configurable_and_flapping_ends_with_its_window(emulator, start_daemon):
    daemon = start_daemon({"health": {"flap_count": 5}})
    client = daemon.connect()
    flap(emulator, client, 4)
    assert not health(client)["flapping"] and not events(client, "port_flapping")
    flap(emulator, client, 2)
    assert [event["count"] for event in events(client, "port_flapping")] == [5]
    daemon.write_settings({"health": {"flap_window_seconds": 1}})
    daemon.reload()
    port = health_when(client, status="healthy", recent_downs=0)
    assert port["last_flapping"] and port["down_count"] == 6


@PORT_1_DOWN
def test_a_port_that_was_never_up_is_no_alarm_unless_it_is_expected(daemon, client):
    port = health(client, "mlx5_1")
    assert (port["status"], port["expected_up"], port["downs"]) == ("unused", False, [])
    daemon.write_settings({"health": {"expected_up": [{"device": "emu1"}, {"device": "mlx5_7"}]}})
    daemon.reload()
    health_when(client, "mlx5_1", status="down")
    assert [(port["device"], port["status"]) for port in client.call("port.health")["items"]] == [
        ("mlx5_0", "healthy"), ("mlx5_1", "down"), ("mlx5_7", "missing")]


@pytest.mark.emulator(devices=1)
@pytest.mark.parametrize("settings, rate, lanes", [
    (["active_speed=4"], 40000, 4), (["active_speed=64", "active_width=16"], 100000, 2)])
def test_a_link_that_comes_back_slower_or_narrower(emulator, client, settings, rate, lanes):
    client.call("event.subscribe")
    emulator.port_down()
    emulator.inject("set", "mlx5_0", *settings)
    emulator.port_up()
    expected = {"rate_mbps": rate, "lanes": lanes, "best_rate_mbps": 100000, "best_lanes": 4}
    assert expected.items() <= client.event("port_degraded").items()
    port = health(client)
    assert port["status"] == "degraded" and expected.items() <= port.items()
    assert (port["downs"][0]["rate_mbps"], port["downs"][0]["lanes"]) == (rate, lanes)

    client.call("port.reset_health", device="mlx5_0")
    port = health(client)
    assert (port["status"], port["best_lanes"], port["downs"]) == ("healthy", lanes, [])
    assert len(events(client, "port_degraded")) == 1


def test_only_faults_of_the_link_are_rising_errors(emulator, client):
    put(emulator, "counters/symbol_error", 5)
    put(emulator, "hw_counters/req_cqe_flush_error", 9)
    assert health(client)["rising_errors"] == [{"counter": "symbol_error", "rise": "5"}]
    client.call("port.reset_health", device="mlx5_0")
    assert health(client)["rising_errors"] == []


def test_the_history_follows_a_device_through_rename_removal_and_return(emulator, start_daemon):
    client = start_daemon({"rescan_interval_ms": 20}).connect()
    client.call("event.subscribe")
    flap(emulator, client)
    pd = client.call("pd.create", device="mlx5_0")
    emulator.rename("mlx5_0", "rocep3s0")
    client.event("device_renamed")
    assert health(client, "rocep3s0")["down_count"] == 1

    emulator.inject("unplug", "rocep3s0")
    port = health_when(client, "0000:03:00.0", status="missing")
    assert port["downs"][-1]["source"] == "device" and pd["id"] in port["downs"][-1]["objects"]
    assert pd["id"] in (events(client, "device_fatal") + events(client, "device_removed"))[0][
        "objects"]
    emulator.inject("plug", "0000:03:00.0")
    port = health_when(client, "0000:03:00.0", status="healthy")
    assert port["down_count"] == 2 and port["downs"][-1]["duration_ms"] is not None

    emulator.inject("unplug", "mlx5_1")
    health_when(client, "mlx5_1", status="missing")
    client.call("port.reset_health", device="mlx5_1")
    assert len(client.call("port.health")["items"]) == 1


def test_the_history_survives_a_restart_and_gains_what_was_missed(backend, start_daemon):
    daemon = start_daemon()
    client = daemon.connect()
    Peer(client, backend.device)
    flap(backend, client)
    before = health(client, backend.device)
    daemon.stop()
    for _ in range(2):
        backend.port_down()
        backend.port_up()

    client = start_daemon(folder=daemon.folder).connect()
    after = health_when(client, backend.device, up=True, down_count=3)
    assert (after["since"], after["downs"][0]) == (before["since"], before["downs"][0])
    assert after["flapping"] and json.loads(record_of(daemon).read_text())["version"] == 1


def test_a_crash_loses_no_down_and_invents_no_duration(emulator, start_daemon):
    daemon = start_daemon()
    emulator.port_down()
    wait_for(lambda: record_of(daemon).exists() and '"ongoing":true' in record_of(
        daemon).read_text(), "the record")
    daemon.kill()
    emulator.port_up()
    emulator.inject("unplug", "mlx5_1")
    client = start_daemon(folder=daemon.folder).connect()
    (down,) = health(client)["downs"]
    assert (down["count"], down["ongoing"], down["duration_ms"]) == (1, False, None)
    assert health(client, "mlx5_1")["status"] == "missing"


def test_counts_of_another_boot_or_from_long_ago_are_no_flaps(emulator, start_daemon):
    daemon = start_daemon()
    daemon.stop()
    record = json.loads(record_of(daemon).read_text())
    ports = {port["name"]: port for port in record["body"]["ports"]}
    ports["mlx5_0"]["counter_scope"] = "another boot"
    ports["mlx5_1"]["last_seen"] -= 86400 * 10**6
    record_of(daemon).write_text(json.dumps(record))
    for device in ports:
        put(emulator, "counters/link_downed", 9, device)
    ports = start_daemon(folder=daemon.folder).connect().call("port.health")["items"]
    assert [(port["down_count"], port["status"]) for port in ports] == [(0, "healthy"),
                                                                        (9, "healthy")]


@pytest.mark.parametrize("text, complaint", [
    ('{"version": 2, "body": {}}', "newer"), ('{"version": 1, "body": {"ports": [{}]}}', "damaged"),
    ("{", "damaged")])
def test_a_record_that_cannot_be_read_is_left_alone(emulator, start_daemon, new_folder, text,
                                                    complaint):
    folder = new_folder()
    (folder / "state").mkdir()
    (folder / "state/port-health.json").write_text(text)
    daemon = start_daemon(folder=folder)
    client = daemon.connect()
    flap(emulator, client)
    assert health(client)["down_count"] == 1
    daemon.stop()
    assert complaint in daemon.log and record_of(daemon).read_text() == text


def test_a_record_that_cannot_be_written_is_tried_again(emulator, start_daemon, new_folder):
    folder = new_folder()
    obstacle = folder / "state/port-health.json.new"
    obstacle.mkdir(parents=True)
    daemon = start_daemon({"health": NO_POLL}, folder=folder)
    wait_for(lambda: "port-health.json cannot be written" in daemon.log, "the failure")
    assert health(daemon.connect())["status"] == "healthy"
    obstacle.rmdir()
    wait_for(record_of(daemon).exists, "the record")


def test_the_history_is_bounded_and_its_count_is_not(emulator, start_daemon):
    client = start_daemon({"health": NO_POLL}).connect()
    for count in range(1, 121):
        put(emulator, "counters/link_downed", count)
        client.call("port.counters", device="mlx5_0")
    port = health(client)
    assert (port["down_count"], len(port["downs"])) == (120, 100)


def test_a_port_whose_files_cannot_be_read_still_has_its_events(emulator, client):
    (device_folder(emulator) / "ports/1/state").unlink()
    emulator.inject("event", "mlx5_0", "port_err")
    health_when(client, down_count=1)


@pytest.mark.root
def test_users_see_only_their_own_objects_in_the_history(emulator, daemon, client):
    first, second = daemon.connect(FIRST_USER), daemon.connect(SECOND_USER)
    qps = [Peer(user, "mlx5_0").qp for user in (first, second)]
    Peer(first, "mlx5_1")
    flap(emulator, client)
    for viewer, seen in ((client, qps), (first, qps[:1]), (daemon.connect(OBSERVER), [])):
        (down,) = health(viewer)["downs"]
        assert (down["objects"], down["object_count"]) == (seen, 2)
