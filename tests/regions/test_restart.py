# SPDX-License-Identifier: MIT
"""Regions across restarts and crashes of the daemon, with a stand-in for systemd."""

import json
import mmap

import pytest

from harness import users
from harness.programs import wait_for


def create(manager, **params):
    return manager.connect().call("region.create", **{"name": "r", "size": "1MiB", **params})


def get(manager):
    return manager.connect().call("region.get", id="r")


def assert_nothing_left(manager, emulator):
    assert manager.connect().list("region") == []
    assert manager.stored() == manager.records() == []
    wait_for(lambda: not emulator.resources(), "the device's objects to go")


@pytest.mark.parametrize("how", ["crash", "restart"])
def test_a_region_comes_back_as_it_was_while_traffic_goes_on(
        emulator, manager, start_daemon, start_worker, how):
    create(manager, allow=["@0", "nobody"], access=["local_write", "remote_write"])
    worker = start_worker(manager.env)
    peer = worker.connect(start_daemon().connect(), "mlx5_1")
    before = get(manager)
    assert before["survives_restart"] and len(before["attachers"]) == 1

    for round_number in range(2):
        getattr(manager.daemon, "kill" if how == "crash" else "stop")()
        worker.take_write(peer, b"away%d" % round_number)
        manager.start()
        assert get(manager) == before
    successor = start_worker(manager.env)
    assert (successor.rkey, successor.read(5)) == (worker.rkey, b"away1")
    assert emulator.dump()["devices"][0]["commands"]["reg_mr"] == 1

    client = manager.connect()
    client.fails("EBUSY", "region.destroy", id="r")
    assert client.call("daemon.status")["usage"][0]["pinned_bytes"] == 1 << 20
    worker.kill()
    wait_for(lambda: len(get(manager)["attachers"]) == 1, "the end of the old attachment")
    assert worker.qpn not in [qp["number"] for qp in emulator.objects("qp")]


def test_a_worker_that_dies_while_the_daemon_is_away_is_cleared_up_after(
        emulator, manager, start_worker):
    create(manager)
    stayer, doomed = start_worker(manager.env), start_worker(manager.env)
    kept = stayer.new_qp()
    doomed.new_qp()
    manager.crash(meanwhile=lambda: (doomed.new_qp(), doomed.kill()))
    assert [item["pid"] for item in get(manager)["attachers"]] == [stayer.pid]
    assert [qp["number"] for qp in emulator.objects("qp")] == [kept]


def test_restarts_pile_nothing_up(emulator, manager):
    def census():
        get(manager)
        return manager.stored(), sorted(item["type"] for item in emulator.dump()["objects"])

    create(manager)
    before = census()
    manager.crash()
    manager.crash()
    assert census() == before
    manager.connect().call("region.destroy", id="r")
    assert_nothing_left(manager, emulator)


@pytest.mark.root
def test_owner_and_guests_come_back(manager):
    owner = manager.connect(users.FIRST_USER)
    owner.call("region.create", name="r", size=1)
    before = owner.call("region.modify", id="r", allow=[users.OBSERVER.name])
    manager.crash()
    assert manager.connect(users.FIRST_USER).call("region.get", id="r") == before
    manager.connect(users.OBSERVER).call("region.attach", id=before["id"])
    manager.connect(users.SECOND_USER).fails("ENOENT", "region.attach", id=before["id"])


def test_a_crash_during_registration_or_deregistration_leaks_nothing(emulator, manager):
    def crash_during(command, method, **params):
        emulator.inject("stall", "mlx5_1", command)
        manager.connect().start(method, **params)
        emulator.wait_for_stall("mlx5_1")
        manager.crash(meanwhile=lambda: emulator.inject("release", "mlx5_1"))
        assert_nothing_left(manager, emulator)

    crash_during("reg_mr", "region.create", name="r", size=1)
    create(manager)
    crash_during("dereg_mr", "region.destroy", id="r")


# A destroy sends the fewest: for the memory, two contexts and the index, and then a barrier.
@pytest.mark.parametrize("message", [1, 2, 3, 4])
def test_a_crash_at_each_word_to_the_store_leaks_nothing(emulator, manager, message):
    def crash_during(method, **params):
        client = manager.connect()
        client.call("daemon.ping")
        manager.stored()
        manager.fatal_message = message
        client.start(method, **params)
        assert client.receive() is None
        manager.start()
        assert_nothing_left(manager, emulator)

    crash_during("region.create", name="r", size=1)
    create(manager)
    crash_during("region.destroy", id="r")


def edit_body(text, **changes):
    record = json.loads(text)
    return json.dumps({**record, "body": {**record["body"], **changes}})


@pytest.mark.parametrize("spoil, complaint", [
    (lambda text: text[:40], "damaged"),
    (lambda text: edit_body(text, registrations=[{}]), "damaged"),
    (lambda text: edit_body(text, size=4096), "damaged"),
    (lambda text: json.dumps({**json.loads(text), "version": 2}), "newer"),
])
def test_a_damaged_or_newer_record_is_reported_and_left_alone(manager, spoil, complaint):
    before = create(manager)
    record, = manager.records()
    healthy = create(manager, name="healthy")
    good, stored = record.read_text(), manager.stored()
    manager.crash(meanwhile=lambda: record.write_text(spoil(good)))
    client = manager.connect()
    assert client.list("region") == [healthy]
    event, = client.call("event.list", types=["region_not_restored"])["items"]
    assert complaint in event["message"] and str(record) in manager.daemon.log
    assert before["id"] in client.fails("ESTALE", "region.create", name="r", size=1).message
    assert (record.read_text(), manager.stored()) == (spoil(good), stored)

    manager.crash(meanwhile=lambda: record.write_text(good))
    assert get(manager) == before


@pytest.mark.parametrize("way_out", ["repair", "give up", "stop"])
def test_a_set_puts_no_zeroes_in_place_of_a_region_that_is_not_restored(manager, way_out):
    manager.connect().call("config.apply", objects=[{"kind": "region", "name": "r", "size": 1}])
    before = get(manager)
    record, = manager.records()
    good = record.read_text()
    manager.crash(meanwhile=lambda: record.write_text("{"))
    client = manager.connect()
    assert client.list("region") == []
    assert before["id"] in client.call("config.list")["items"][0]["error"]

    if way_out == "stop":
        manager.stop()
        manager.start()
    elif way_out == "give up":
        client.call("daemon.clear_losses", force=True)
        wait_for(lambda: client.list("region"), "the set to be tried again")
    else:
        manager.crash(meanwhile=lambda: record.write_text(good))
    assert (get(manager)["id"] == before["id"]) == (way_out == "repair")


def test_of_two_records_with_one_name_the_older_comes_back_without_it(manager):
    older = create(manager, name="older")
    record, = manager.records()
    newer = create(manager)
    manager.crash(meanwhile=lambda: record.write_text(edit_body(record.read_text(), name="r")))
    assert manager.connect().list("region") == [{**older, "name": None}, newer]


def test_an_mr_that_is_not_the_stored_one_is_not_adopted(manager, start_worker):
    rkey = create(manager, devices=["mlx5_0"])["devices"][0]["rkey"]
    start_worker(manager.env).do("replace-mr")
    manager.crash()
    after = get(manager)
    assert start_worker(manager.env).rkey == after["devices"][0]["rkey"] != rkey
    assert sum("context" in name for name in manager.stored()) == 1


def test_an_import_that_fails_for_a_while_keeps_the_keys(emulator, manager):
    before = create(manager)
    manager.crash(meanwhile=lambda: emulator.inject("fail", "mlx5_0", "query_mr", "--count", 0))
    assert "Importing" in get(manager)["devices"][0]["problem"]
    emulator.inject("clear", "mlx5_0")
    wait_for(lambda: get(manager) == before, "the import")


def test_a_device_that_goes_while_the_daemon_is_away_costs_keys_but_no_bytes(emulator, manager):
    def memory():
        client = manager.connect()
        reply = client.call("region.attach", id="r", memory_only=True)
        return mmap.mmap(client.fds[reply["memory_fd"]], 0)

    create(manager)
    memory()[:4] = b"kept"
    manager.crash(meanwhile=lambda: emulator.inject("unplug", "mlx5_0"))
    assert [device["lost"] for device in get(manager)["devices"]] == [True, False]
    emulator.inject("plug", "mlx5_0")
    manager.daemon.reload()
    wait_for(lambda: not get(manager)["devices"][0]["lost"], "the new registration")
    devices = get(manager)["devices"]
    manager.crash()
    assert (get(manager)["devices"], memory()[:4]) == (devices, b"kept")
    assert sum("context" in name for name in manager.stored()) == 2


def test_stopping_the_service_ends_its_regions(emulator, manager):
    before = create(manager)
    manager.stop()
    manager.start()
    assert_nothing_left(manager, emulator)
    assert "Region r of" in manager.daemon.log
    assert create(manager)["id"] != before["id"]


def test_what_the_store_has_no_room_for_is_refused(emulator, manager):
    create(manager)
    manager.daemon.stop()
    manager.start(FDSTORE="7")  # two are the daemon's own
    client = manager.connect()
    error = client.fails("ENOSPC", "region.create", size=1)
    assert error.data["limit"] == "FileDescriptorStoreMax"
    assert emulator.dump()["devices"][0]["commands"]["reg_mr"] == 1
    attacher = manager.connect()
    attacher.call("region.attach", id="r")
    client.fails("ENOSPC", "region.attach", id="r")
    attacher.close()
    wait_for(lambda: not client.call("region.get", id="r")["attachers"], "its end")
    client.call("region.attach", id="r")
    assert len(manager.stored()) == 5


def test_a_record_that_cannot_be_written_fails_the_create(emulator, manager):
    manager.connect().call("daemon.ping")
    (manager.folder / "state/regions").write_text("in the way")
    assert "regions" in manager.connect().fails("ENOTDIR", "region.create", size=1).message
    assert_nothing_left(manager, emulator)


def test_new_keys_that_cannot_be_stored_are_stored_later(emulator, manager):
    create(manager, devices=["mlx5_0"])
    record, = manager.records()
    old, draft = record.read_text(), record.with_suffix(".json.new")
    draft.mkdir()
    manager.crash(meanwhile=lambda: [emulator.inject(action, "mlx5_0")
                                     for action in ("unplug", "plug")])
    before = get(manager)
    assert not before["devices"][0]["lost"] and "cannot be written" in manager.daemon.log
    draft.rmdir()
    wait_for(lambda: record.read_text() != old, "the record")
    stored = manager.stored()
    manager.crash()
    assert (get(manager), manager.stored()) == (before, stored)


def test_a_daemon_started_by_hand_leaves_the_records_alone(manager, start_daemon):
    before = create(manager)

    def start_by_hand():
        daemon = start_daemon(folder=manager.folder)
        assert daemon.connect().list("region") == []
        assert daemon.connect().call("daemon.status")["held_objects"] == 1
        daemon.stop()

    manager.crash(meanwhile=start_by_hand)
    assert get(manager) == before
