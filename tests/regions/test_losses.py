# SPDX-License-Identifier: MIT
"""What does not come back is reported everywhere, to those who may know, until it is cleared."""

import json
import mmap
import shutil
from pathlib import Path

import pytest

from harness import users
from harness.programs import wait_for
from harness.sets import ids, statuses, wait_for_state, write_set

EVENTS = {"held": "region_not_restored", "gone": "object_gone", "ended": "object_ended"}
REGION = {"name": "cache", "size": 4096, "devices": ["mlx5_0"]}
SET = [{"kind": "region", **REGION},
       {"kind": "dm", "name": "flags", "region": "cache", "length": 8}]
DATA = "b3JpZ2luYWw="


def findings(daemon):
    report = json.loads(daemon.ctl("--json", "doctor", "--watch", "0", status=None).stdout)
    return {item["id"]: item for item in report["findings"]
            if item["id"].startswith(("object_", "set_"))}


def metrics(client):
    lines = client.call("daemon.metrics")["text"].splitlines()
    return {line.split()[0]: int(line.split()[1]) for line in lines
            if line.startswith(("rdmad_objects_not_restored", "rdmad_sets_failed"))
            and not line.endswith(" 0")}


def assert_reported(daemon, state, *objects):
    client, wanted = daemon.connect(), sorted(item["id"] for item in objects)
    status, shown = client.call("daemon.status"), daemon.ctl("status").stdout
    # The log also has the events of earlier runs, and the metric counts only this one's.
    events = client.call("event.list", types=[EVENTS[state]])["items"][-len(objects):]
    raised = f'rdmad_events_total{{type="{EVENTS[state]}"}} {len(objects)}\n'
    assert raised in client.call("daemon.metrics")["text"]
    assert sorted((loss["id"], loss["state"]) for loss in status["losses"]) == [
        (each, state) for each in wanted]
    assert sorted(event["id"] for event in events) == wanted
    assert all(event["message"] in daemon.log and event["id"] in shown for event in events)
    assert metrics(client)[f'rdmad_objects_not_restored{{state="{state}"}}'] == len(objects)
    assert findings(daemon)[f"object_{state}"]["severity"] == (
        "note" if state == "ended" else "warning")
    return status["losses"]


def assert_quiet(daemon):
    client = daemon.connect()
    assert client.call("daemon.status")["losses"] == []
    assert metrics(client) == findings(daemon) == {}


def fill(client):
    reply = client.call("region.attach", id="cache", memory_only=True)
    mmap.mmap(client.fds[reply["memory_fd"]], 0)[:4] = b"kept"
    client.call("region.detach", id="cache")


def pretend_reboot(folder):
    (folder / "state/boot.json").write_text('{"version": 1, "body": {"id": "an earlier boot"}}')


def test_a_stop_is_a_loss_until_an_admin_clears_it(manager):
    client = manager.connect()
    made = [client.call("region.create", **REGION),
            client.call("dm.create", region="cache", length=8)]
    manager.stop()
    manager.start()
    assert_reported(manager.daemon, "gone", *made)
    manager.crash()
    assert_reported(manager.daemon, "gone", *made)
    manager.connect().fails("ENOENT", "daemon.clear_losses", object="region:999")
    assert manager.daemon.ctl_json("daemon", "clear-losses") == {"cleared": 2, "held": 0}
    assert_quiet(manager.daemon)
    manager.crash()
    assert_quiet(manager.daemon)


def test_a_reboot_is_only_noted_and_only_once(manager):
    made = manager.connect().call("region.create", **REGION)
    manager.stop()
    pretend_reboot(manager.folder)
    manager.start()
    assert_reported(manager.daemon, "ended", made)
    manager.restart()
    assert_quiet(manager.daemon)


@pytest.mark.parametrize("state", ["gone", "ended"])
def test_a_daemon_with_no_store_reports_what_the_last_one_had(start_daemon, emulator, state):
    daemon = start_daemon()
    client = daemon.connect()
    made = client.call("region.create", **REGION)
    client.call("region.destroy", id=client.call("region.create", size=1)["id"])
    daemon.kill()
    if state == "ended":
        pretend_reboot(daemon.folder)
    assert_reported(start_daemon(folder=daemon.folder), state, made)


@pytest.mark.parametrize("way_out", ["put back", "give up"])
def test_an_emptied_state_directory_costs_no_bytes(emulator, manager, way_out):
    client = manager.connect()
    client.call("config.apply", objects=SET)
    client.call("dm.write", id="flags", data=DATA)
    fill(client)
    before, state, aside = ids(client), manager.folder / "state", manager.folder / "aside"
    manager.crash(meanwhile=lambda: state.rename(aside))
    manager.crash()
    loss, = assert_reported(manager.daemon, "held", {"id": before["cache"]})
    assert (loss["name"], Path(loss["bytes_path"]).read_bytes()[:4]) == ("cache", b"kept")
    client = manager.connect()
    client.fails("ESTALE", "region.create", **REGION)
    client.fails("EBUSY", "daemon.clear_losses", object=loss["id"])
    assert client.call("daemon.clear_losses") == {"cleared": 0, "held": 1}

    if way_out == "put back":
        manager.crash(meanwhile=lambda: (shutil.rmtree(state), aside.rename(state)))
        assert ids(manager.connect()) == before
        assert manager.connect().call("dm.read", id="flags")["data"] == DATA
    else:
        client.call("daemon.clear_losses", object=loss["id"], force=True)
        assert manager.stored() == []
        wait_for(lambda: not emulator.resources(), "the device's objects to go")
        client.call("region.create", **REGION)
    assert_quiet(manager.daemon)


@pytest.mark.parametrize("spoil", [lambda text: text[:40],
                                   lambda text: text.replace('"length":8', '"length":"x"'),
                                   lambda text: text.replace('"version":1', '"version":2')])
@pytest.mark.parametrize("way_out", ["repair", "give up"])
def test_declared_device_memory_gets_no_zeroed_namesake(emulator, manager, spoil, way_out):
    client = manager.connect()
    client.call("config.apply", objects=SET)
    client.call("dm.write", id="flags", data=DATA)
    before, (record,) = ids(client), manager.folder.glob("state/residents/*.json")
    good = record.read_text()
    manager.crash(meanwhile=lambda: record.write_text(spoil(good)))
    client = manager.connect()
    assert client.list("dm") == [] and len(emulator.objects("dm")) == 1
    loss, = client.call("daemon.status")["losses"]
    assert loss["id"] in statuses(client)["default"]["error"] and str(record) in loss["reason"]
    client.fails("ESTALE", "dm.create", name="flags", region="cache", length=8)

    if way_out == "repair":
        manager.crash(meanwhile=lambda: record.write_text(good))
        assert ids(manager.connect()) == before
        assert manager.connect().call("dm.read", id="flags")["data"] == DATA
    else:
        client.call("daemon.clear_losses", force=True)
        wait_for_state(client, "default", "applied")
        assert not record.exists()
    assert_quiet(manager.daemon)


def test_no_scheduling_element_takes_a_name_that_may_be_kept(manager):
    client = manager.connect()
    client.call("region.create", **REGION)
    client.call("sched_node.create", region="cache", name="root")
    number = client.call("sched_leaf.create", parent="root", name="leaf")["id"].split(":")[1]
    record, = manager.folder.glob(f"state/residents/*-{number}.json")
    manager.crash(meanwhile=lambda: record.write_text("{"))
    for kind in "sched_leaf", "sched_node":
        manager.connect().fails("ESTALE", f"{kind}.create", parent="root", name="leaf")


def test_device_memory_outlasts_the_record_of_its_set(manager):
    manager.connect().call("config.apply", objects=SET)
    before = ids(manager.connect())
    manager.crash(meanwhile=(manager.folder / "state/sets/default.json").unlink)
    manager.restart()
    assert ids(manager.connect()) == before


def test_device_memory_that_goes_with_its_device_meanwhile_is_reported(emulator, manager):
    manager.connect().call("config.apply", objects=[
        *SET, {"kind": "sched_node", "name": "made_again", "region": "cache"}])
    before = manager.connect().list("dm")
    manager.crash(meanwhile=lambda: [emulator.inject(action, "mlx5_0")
                                     for action in ("unplug", "plug")])
    assert_reported(manager.daemon, "gone", *before)


def test_a_failed_set_is_reported_until_it_is_mended(daemon, client, emulator):
    for objects in "{", [{"kind": "sched_node", "name": "n", "device": "mlx5_0", "bw_share": 1}]:
        write_set(daemon.folder, "qos", objects)
        daemon.reload()
        error = wait_for_state(client, "qos", "failed")["error"]
        event = client.call("event.list", types=["set_failed"])["items"][-1]
        assert event["set"] == "qos" and error in event["message"] and error in daemon.log
        assert client.call("daemon.status")["set_errors"] == [{"name": "qos", "error": error}]
        assert error in daemon.ctl("status").stdout
        assert "qos" in findings(daemon)["set_failed"]["cause"]
        assert metrics(client) == {"rdmad_sets_failed": 1}
    write_set(daemon.folder, "qos", [])
    daemon.reload()
    wait_for_state(client, "qos", "applied")
    assert_quiet(daemon)


@pytest.mark.root
def test_others_learn_only_how_many(manager):
    manager.connect(users.FIRST_USER).call("region.create", name="secret", size=1)
    write_set(manager.folder, "secret", "{")
    manager.stop()
    manager.start()
    owner = manager.connect(users.FIRST_USER)
    assert [loss["name"] for loss in owner.call("daemon.status")["losses"]] == ["secret"]
    owner.fails("EPERM", "daemon.clear_losses")
    for user in users.SECOND_USER, users.OBSERVER:
        client = manager.connect(user)
        seen = [client.call(method) for method in ("daemon.status", "event.list", "daemon.metrics")]
        assert (seen[0]["gone_objects"], seen[0]["failed_sets"]) == (1, 1)
        assert "secret" not in str(seen) and users.FIRST_USER.name not in str(seen[:2])


def test_drafts_do_not_outlast_a_start(start_daemon, new_folder):
    folder = new_folder()
    drafts = [folder / "state" / name for name in ("gone.json.new", "regions/7.json.new")]
    for path in [*drafts, folder / "state/regions/notes.new"]:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("{")
    start_daemon(folder=folder)
    assert [path.name for path in folder.glob("state/**/*.new")] == ["notes.new"]
