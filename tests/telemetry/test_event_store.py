# SPDX-License-Identifier: MIT
"""The event log across restarts, and rdmactl events."""

import json
import time
from datetime import datetime, timedelta, timezone

import pytest

from harness.ports import flap
from harness.programs import wait_for
from harness.users import FIRST_USER, OBSERVER, SECOND_USER
from harness.verbs import Peer


def logged(client, **params):
    return client.call("event.list", limit=10000, **params)["items"]


def record(daemon, name="device-events"):
    return daemon.folder / f"state/{name}.json"


def raise_events(emulator, client, count):
    """Events of a new QP of the client's. Returns the QP."""
    peer = Peer(client, "mlx5_0")
    client.call("event.subscribe", types=["sq_drained"])
    qpn = peer.endpoint["qpn"]
    emulator.inject("event", "mlx5_0", f"comm_est,qp={qpn},count={count}", f"sq_drained,qp={qpn}")
    client.event("sq_drained")
    return peer.qp


@pytest.mark.parametrize("ending", ["stop", "kill"])
def test_events_come_back_as_they_were(emulator, start_daemon, ending):
    daemon = start_daemon()
    client = daemon.connect()
    raise_events(emulator, client, 2)
    flap(emulator, client)
    before = logged(client)
    if ending == "kill":
        for name, text in (("device-events", "port_active"), ("user-events", "sq_drained")):
            wait_for(lambda: record(daemon, name).exists()
                     and text in record(daemon, name).read_text(), "the record")
    getattr(daemon, ending)()
    emulator.rename("mlx5_0", "renamed")

    client = start_daemon(folder=daemon.folder).connect()
    after = logged(client)
    assert after[:len(before)] == before
    assert [event["seq"] for event in after] == sorted({event["seq"] for event in after})
    (down,) = logged(client, device="renamed", types=["port_err"])
    assert down in before and down["objects"]


@pytest.mark.root
def test_each_user_sees_the_same_after_a_restart(emulator, start_daemon):
    def views(daemon):
        clients = [daemon.connect(user) for user in (None, FIRST_USER, SECOND_USER, OBSERVER)]
        return [logged(client, types=["comm_est", "port_err"]) for client in clients]

    daemon = start_daemon()
    for user in (FIRST_USER, SECOND_USER):
        raise_events(emulator, daemon.connect(user), 1)
    flap(emulator, daemon.connect())
    before = views(daemon)
    assert [(len(view), len(view[-1]["objects"])) for view in before] == [
        (3, 2), (2, 1), (2, 1), (1, 0)]
    daemon.stop()
    assert views(start_daemon(folder=daemon.folder)) == before


@pytest.mark.root
def test_a_noisy_user_fills_only_its_share_of_the_disk_and_of_the_next_log(emulator, start_daemon):
    def counts(daemon):
        return [len(logged(daemon.connect(user), types=["comm_est"]))
                for user in (FIRST_USER, SECOND_USER)]

    daemon = start_daemon({"event_log_size": 20000})
    raise_events(emulator, daemon.connect(FIRST_USER), 5)
    noisy = daemon.connect(SECOND_USER)
    for _ in range(12):
        last = raise_events(emulator, noisy, 1000)
    daemon.stop()
    assert 2**20 < record(daemon, "user-events").stat().st_size <= 2 * 2**20

    daemon = start_daemon({"event_log_size": 20}, folder=daemon.folder)
    assert counts(daemon) == [5, 13]
    assert logged(daemon.connect(SECOND_USER), types=["comm_est"])[-1]["object"] == last


@pytest.mark.parametrize("text, complaint", [
    ('{"version": 2, "body": {}}', "newer"), ("{", "damaged"),
    ('{"version": 1, "body": {"events": [{"owner": 5}]}}', "damaged")])
def test_a_record_that_cannot_be_read_is_left_alone(emulator, start_daemon, text, complaint):
    daemon = start_daemon()
    daemon.stop()
    record(daemon).write_text(text)
    daemon = start_daemon(folder=daemon.folder)
    assert len(logged(daemon.connect(), types=["device_added"])) == 2
    daemon.stop()
    assert complaint in daemon.log and record(daemon).read_text() == text


def test_odd_entries_spoil_no_other(emulator, start_daemon):
    daemon = start_daemon()
    daemon.stop()
    stored = json.loads(record(daemon).read_text())
    events = stored["body"]["events"]
    events += [events[0], {"event": "text"}, {"event": {"type": "of_the_future", "seq": 900}},
               {"event": {"type": "port_err", "seq": -1}}]
    record(daemon).write_text(json.dumps(stored))
    types = [event["type"] for event in logged(start_daemon(folder=daemon.folder).connect())]
    assert types == ["device_added"] * 4


def test_a_record_that_cannot_be_written_is_tried_again(emulator, start_daemon, new_folder):
    folder = new_folder()
    obstacle = folder / "state/device-events.json.new"
    obstacle.mkdir(parents=True)
    daemon = start_daemon(folder=folder)
    wait_for(lambda: "device-events.json cannot be written" in daemon.log, "the failure")
    obstacle.rmdir()
    wait_for(record(daemon).exists, "the record")


def test_since_takes_an_age_a_time_or_a_number(emulator, start_daemon):
    def shown(since):
        lines = daemon.ctl("--json", "events", f"--since={since}", env={"TZ": "UTC-2"}).stdout
        return [json.loads(line)["type"] for line in lines.splitlines()]

    daemon = start_daemon()
    daemon.stop()
    stored = json.loads(record(daemon).read_text())
    now = datetime.fromtimestamp(time.time(), timezone.utc)
    for entry, hours in zip(stored["body"]["events"], (2, 72), strict=True):
        entry["event"]["time"] = f"{now - timedelta(hours=hours):%Y-%m-%dT%H:%M:%S.%fZ}"
    record(daemon).write_text(json.dumps(stored))
    daemon = start_daemon(folder=daemon.folder)

    for since, count in {"1h": 2, "90min": 2, "1h90m": 3, "2.5h": 3, "-3h": 3, "2 days ago": 3,
                         "1w": 4, "2001-01-01": 4, "9999-01-01": 0, "0": 4, "3": 1,
                         f"{now + timedelta(hours=1):%Y-%m-%d %H:%M}": 2,
                         f"{now - timedelta(hours=3):%Y-%m-%dT%H:%M:%SZ}": 3}.items():
        assert shown(since) == ["device_added"] * count, since
    for since in ("", "h", "1x", "1h30", "-5", "1.2.3h", "2026-13-01"):
        assert "such as 1h" in daemon.ctl("events", f"--since={since}", status=2).stderr
