# SPDX-License-Identifier: MIT
"""Sets that the daemon applies by itself: at start, on reload and on hot-plug."""

import os

import pytest

from harness.programs import wait_for
from harness.sets import ids, leaves, qos, reload, statuses, text_of, wait_for_state, write_set

TREE = [(3, 4000), (7, 0)]
QUICK = {"rescan_interval_ms": 20}


@pytest.fixture
def folder(new_folder):
    return new_folder()


@pytest.fixture
def daemon(start_daemon, folder, emulator):
    """It starts with the file qos.json."""
    write_set(folder, "qos", qos())
    return start_daemon(QUICK, folder)


def test_files_are_applied_before_clients_are_let_in(client, emulator, folder):
    assert client.call("config.get", name="qos") == {
        "name": "qos", "state": "applied", "file": str(folder / "objects.d/qos.json"),
        "stored": False, "objects": ["root", "storage", "backup"], "missing": [],
        "waiting_for": [], "error": None}
    assert leaves(emulator) == TREE


@pytest.mark.parametrize("loss", ["unplug", "fatal"])
def test_a_tree_returns_with_its_device(client, emulator, loss):
    for _ in range(2):
        before = ids(client)
        emulator.inject(loss, "mlx5_0")
        if loss == "unplug":
            assert wait_for_state(client, "qos", "waiting")["waiting_for"] == ["mlx5_0"]
            assert leaves(emulator) == []
        else:
            emulator.inject("unplug", "mlx5_0")
        emulator.inject("plug", "mlx5_0")
        wait_for(lambda: ids(client).get("root", before["root"]) != before["root"], "a new root")
        wait_for_state(client, "qos", "applied")
        assert leaves(emulator) == TREE
        wait_for(lambda: not any(item["lost"] for item in client.list("object")), "the lost to go")


def test_a_reload_modifies_only_the_weight_that_was_edited(daemon, client, emulator, folder):
    before = ids(client)
    write_set(folder, "qos", qos(storage={"bw_share": 8}))
    assert reload(daemon, client)["qos"]["state"] == "applied"
    assert ids(client) == before
    assert sorted((item["bw_share"], item["modifications"])
                  for item in emulator.objects("sched_element")) == [(0, 0), (3, 0), (8, 1)]


@pytest.mark.parametrize("text, place", [
    (text_of(qos(storage={"bw_share": 8})).replace("8},", "8}"), "2: objects[0]: A comma"),
    (text_of(qos(backup={"bw_share": -1})), '3: sched_leaf "backup": "bw_share"'),
    (text_of(qos(storage={"bw_share": 8}, root={"bw_share": 1})), '4: sched_node "root"'),
    ("", '1: "objects" is required'),
], ids=["syntax", "value", "refused", "empty"])
def test_a_bad_file_changes_nothing(daemon, client, emulator, folder, text, place):
    before, elements = ids(client), emulator.objects("sched_element")
    path = write_set(folder, "qos", text)
    status = reload(daemon, client)["qos"]
    assert status["state"] == "failed" and status["error"].startswith(f"{path}:{place}")
    assert status["error"] in daemon.log
    assert (ids(client), emulator.objects("sched_element")) == (before, elements)

    emulator.inject("unplug", "mlx5_0")
    wait_for(lambda: statuses(client)["qos"]["waiting_for"], "the loss")
    emulator.inject("plug", "mlx5_0")
    wait_for(lambda: leaves(emulator) == TREE, "the set in force to return")

    write_set(folder, "qos", qos())
    assert reload(daemon, client)["qos"]["state"] == "applied"


def test_a_set_goes_with_its_file_but_survives_a_rename(daemon, client, emulator, folder):
    before = ids(client)
    (folder / "objects.d/qos.json").rename(folder / "objects.d/qos.json.off")
    write_set(folder, "tree", "{")
    assert reload(daemon, client)["qos"]["state"] == "applied"
    path = write_set(folder, "tree", qos())
    assert list(reload(daemon, client)) == ["tree"]
    assert ids(client) == before

    path.unlink()
    assert reload(daemon, client) == {} and emulator.objects("sched_element") == []


def test_an_entry_moves_to_a_later_file_untouched(daemon, client, folder):
    before = ids(client)
    write_set(folder, "qos", qos(backup=None))
    write_set(folder, "z", qos(root=None, storage=None))
    assert reload(daemon, client)["z"]["objects"] == ["backup"] and ids(client) == before


def test_a_set_whose_file_has_gone_stays_while_it_is_in_use(daemon, client, folder):
    client.call("sched_leaf.create", parent="root", name="mine")
    (folder / "objects.d/qos.json").unlink()
    assert "in use by" in reload(daemon, client)["qos"]["error"]
    assert len(ids(client)) == 4
    client.call("sched_leaf.destroy", id="mine")
    assert reload(daemon, client) == {} and ids(client) == {}


def test_one_bad_file_does_not_hold_up_the_others(start_daemon, folder, emulator):
    write_set(folder, "a", qos(), name="qos")
    write_set(folder, "b", [], name="qos")
    write_set(folder, "c", "{]")
    os.mkfifo(folder / "objects.d/d.json")
    found = statuses(start_daemon(QUICK, folder).connect())
    assert {name: status["state"] for name, status in found.items()} == {
        "qos": "applied", "b": "failed", "c": "failed", "d": "failed"}
    assert "a.json" in found["b"]["error"] and leaves(emulator) == TREE


@pytest.mark.emulator(devices=2)
def test_a_set_is_applied_as_far_as_its_devices_are_there(start_daemon, folder, emulator):
    emulator.inject("unplug", "mlx5_1")
    write_set(folder, "both", qos("mlx5_1", p={"kind": "pd", "device": "mlx5_0"}))
    client = start_daemon(QUICK, folder).connect()
    status, before = statuses(client)["both"], ids(client)
    assert (status["state"], status["waiting_for"], list(before)) == ("waiting", ["mlx5_1"], ["p"])
    emulator.inject("plug", "mlx5_1")
    wait_for_state(client, "both", "applied")
    assert leaves(emulator) == TREE and ids(client)["p"] == before["p"]


def test_a_file_may_build_on_a_later_one(start_daemon, folder, emulator):
    write_set(folder, "a", qos(root=None))
    write_set(folder, "z", qos(storage=None, backup=None))
    client = start_daemon(QUICK, folder).connect()
    assert statuses(client)["a"]["state"] == "applied" and leaves(emulator) == TREE
    emulator.inject("unplug", "mlx5_0")
    assert wait_for_state(client, "a", "waiting")["waiting_for"] == ["root"]
    emulator.inject("plug", "mlx5_0")
    wait_for_state(client, "a", "applied")
    assert leaves(emulator) == TREE


def test_the_file_wins_over_an_apply_by_hand_at_the_next_reload(daemon, client, emulator):
    plan = client.call("config.apply", name="qos", objects=qos(backup=None))
    assert "qos.json" in plan["warning"] and leaves(emulator) == [(7, 0)]
    assert not reload(daemon, client)["qos"]["stored"] and leaves(emulator) == TREE


def test_a_set_applied_by_hand_returns_after_a_crash(start_daemon, folder, emulator):
    daemon = start_daemon(QUICK, folder)
    client = daemon.connect()
    assert "warning" not in client.call("config.apply", name="qos", objects=qos())
    client.fails("EINVAL", "config.apply", name="qos", objects=qos(root={"bw_share": 1}))
    client.call("config.apply", name="gone", objects=[])
    client.call("config.remove", name="gone")
    daemon.kill()

    daemon = start_daemon(QUICK, folder)
    client = daemon.connect()
    found = reload(daemon, client)
    assert list(found) == ["qos"] and found["qos"]["stored"]
    wait_for(lambda: leaves(emulator) == TREE, "the tree")

    write_set(folder, "qos", qos(backup=None))
    assert not reload(daemon, client)["qos"]["stored"]
    assert list((folder / "state/sets").iterdir()) == [] and leaves(emulator) == [(7, 0)]


@pytest.mark.parametrize("record, words", [
    ('{"version": 1, "bo', "damaged"),
    ('{"version": 1, "body": {"objects": [{"kind": "novelty", "name": "n"}]}}', "novelty"),
    ('{"version": 2, "body": {}}', "newer"),
])
def test_a_record_that_cannot_be_read_is_left_alone(start_daemon, folder, record, words):
    path = folder / "state/sets/old.json"
    path.parent.mkdir(parents=True)
    path.write_text(record)
    client = start_daemon(None, folder).connect()
    status = statuses(client)["old"]
    assert status["state"] == "failed" and words in status["error"]
    client.fails("EEXIST", "config.apply", name="old", objects=[])
    client.fails("EEXIST", "config.remove", name="old")
    assert path.read_text() == record
    client.call("config.remove", name="old", force=True)
    assert not path.exists() and statuses(client) == {}


def test_a_set_that_cannot_be_stored_is_not_applied(start_daemon, folder, emulator):
    client = start_daemon(None, folder).connect()
    (folder / "state/sets").write_text("")
    assert "cannot be written" in client.fails("ENOTDIR", "config.apply", objects=qos()).message
    assert (statuses(client), ids(client), leaves(emulator)) == ({}, {}, [])


def test_a_change_that_cannot_be_stored_is_not_made(start_daemon, folder, emulator):
    client = start_daemon(None, folder).connect()
    client.call("config.apply", objects=qos())
    before, record = ids(client), folder / "state/sets/default.json"
    text = record.read_text()
    record.with_suffix(".json.new").mkdir()
    client.fails("EISDIR", "config.apply", objects=qos(backup=None, storage={"bw_share": 1}))
    assert (ids(client), leaves(emulator), record.read_text()) == (before, TREE, text)
    assert statuses(client)["default"]["stored"]

    record.unlink()
    record.mkdir()
    client.fails("EISDIR", "config.remove", name="default")
    assert ids(client) == before


def test_a_file_that_gets_another_ending_keeps_its_set_and_fails_it(daemon, client, folder):
    before = ids(client)
    (folder / "objects.d/qos.json").rename(folder / "objects.d/qos.jsonc")
    assert "qos.jsonc: It is not applied" in reload(daemon, client)["qos"]["error"]
    assert ids(client) == before


def test_a_folder_that_cannot_be_listed_changes_nothing_and_shows(daemon, client, folder):
    before = ids(client)
    (folder / "objects.d").rename(folder / "aside")
    (folder / "objects.d").touch()
    assert "cannot be listed" in reload(daemon, client)["objects.d"]["error"]
    assert ids(client) == before
    (folder / "objects.d").unlink()
    (folder / "aside").rename(folder / "objects.d")
    assert list(reload(daemon, client)) == ["qos"]
