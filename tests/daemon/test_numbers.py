# SPDX-License-Identifier: MIT
"""Ids and event numbers never go back, however the daemon ended."""

import json

import pytest

from harness.programs import run


def take_numbers(daemon, device):
    """The numbers of this run's first event, the newest event and a new object."""
    client = daemon.connect()
    number = int(client.call("pd.create", device=device)["id"].split(":")[1])
    events = client.call("event.list")["items"]
    added = [event["seq"] for event in events if event["type"] == "device_added"]
    return added[-len(client.list("device"))], events[-1]["seq"], number


@pytest.mark.emulator
@pytest.mark.parametrize("ending", ["stop", "kill"])
def test_numbers_go_on_after_a_restart(start_daemon, device, ending):
    first = start_daemon()
    _, last_event, last_object = take_numbers(first, device)
    getattr(first, ending)()
    next_event, _, next_object = take_numbers(start_daemon(folder=first.folder), device)
    assert next_event > last_event and next_object > last_object
    if ending == "stop":
        assert next_event == last_event + 1


@pytest.mark.emulator
def test_numbers_go_on_after_more_than_one_reservation(start_daemon, device):
    first = start_daemon()
    client = first.connect()
    # A dry run takes numbers without troubling the device.
    steps = [{"method": "pd.create", "params": {"device": device}}] * 35000
    for _ in range(2):
        client.call("txn.run", steps=steps, dry_run=True)
    last_object = take_numbers(first, device)[2]
    assert last_object > 70000
    first.kill()
    assert take_numbers(start_daemon(folder=first.folder), device)[2] > last_object


@pytest.mark.emulator
@pytest.mark.parametrize("text, complaint", [
    ('{"version":1,"body":{"obj', "is damaged"),
    ('{"version":1,"body":{"objects":"many"}}', "is damaged"),
    (json.dumps({"version": 99, "body": {}}), "format version 99"),
])
def test_an_unreadable_record_is_reported_and_left(start_daemon, device, text, complaint):
    first = start_daemon()
    _, last_event, last_object = take_numbers(first, device)
    first.stop()
    record = first.folder / "state" / "counters.json"
    record.write_text(text)
    second = start_daemon(folder=first.folder)
    next_event, _, next_object = take_numbers(second, device)
    second.stop()
    assert next_event > last_event and next_object > last_object
    assert complaint in second.log and record.read_text() == text


def test_two_daemons_cannot_share_a_state_directory(daemon, new_folder):
    daemon.connect().call("daemon.ping")
    other = run(daemon.command[0], "--socket", new_folder() / "other.sock",
                "--config", daemon.config, "--state-dir", daemon.folder / "state", status=1)
    assert "Another daemon is using the state directory" in other.stderr
