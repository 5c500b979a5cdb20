# SPDX-License-Identifier: MIT
"""A region's tree across restarts and crashes: never lost, doubled or orphaned."""

import json
import os

import pytest

from harness.devx import mailbox
from harness.programs import wait_for
from harness.sets import ids, leaves, shaping, shared_qos, statuses, write_set


def records(manager):
    return sorted(manager.folder.glob("state/residents/*.json"),
                  key=lambda path: int(path.stem.split("-")[-1]))


def draft_of(manager, number):
    """Where the record of that object is written before it is renamed."""
    prefix = records(manager)[0].stem.rpartition("-")[0]
    return manager.folder / f"state/residents/{prefix}-{number}.json.new"


def number_of(manager, name):
    return int(ids(manager.connect())[name].split(":")[1])


def elements(manager):
    client = manager.connect()
    return client.list("sched_node") + client.list("sched_leaf")


@pytest.fixture
def qpn(emulator, manager, start_worker):
    """Of a QP in the leaf "storage". Its process stays attached, so no sweep hides an orphan."""
    write_set(manager.folder, "qos", shared_qos())
    manager.restart()
    return start_worker(manager.env).join("storage")


@pytest.mark.parametrize("how", ["crash", "restart"])
def test_the_tree_comes_back_with_its_qps_and_can_be_changed(
        emulator, manager, start_worker, qpn, how):
    manager.connect().call("sched_leaf.create", parent="root", name="by_hand", bw_share=1)
    manager.connect().call("sched_leaf.modify", id="by_hand", bw_share=2)
    before, stored = elements(manager), manager.stored()
    for _ in range(2):
        getattr(manager, how)()
        assert (elements(manager), manager.stored()) == (before, stored)
    assert shaping(emulator) == [(2, []), (3, []), (7, [qpn])]
    assert emulator.dump()["devices"][0]["commands"]["create_sched_element"] == 4

    client = manager.connect()
    assert statuses(client)["qos"]["state"] == "applied"
    client.fails("EBUSY", "sched_leaf.destroy", id="storage")
    client.call("sched_leaf.destroy", id="by_hand")
    client.call("sched_leaf.modify", id="backup", bw_share=4)
    client.call("sched_leaf.create", parent="root", name="late", bw_share=9)
    other = start_worker(manager.env).join("backup")
    assert shaping(emulator) == [(4, [other]), (7, [qpn]), (9, [])]
    client.call("region.destroy", id="r", cascade=True, force=True)
    assert emulator.objects("sched_element") == records(manager) == manager.stored() == []


def test_the_sweep_after_a_restart_spares_the_tree(emulator, manager):
    manager.connect().call("config.apply", objects=shared_qos())
    before = elements(manager)
    manager.crash()
    assert (elements(manager), shaping(emulator)) == (before, [(3, []), (7, [])])


def test_a_file_that_changes_while_the_daemon_is_away_is_followed(emulator, manager, qpn):
    manager.crash(meanwhile=lambda: write_set(manager.folder, "qos", "{"))
    assert statuses(manager.connect())["qos"]["state"] == "failed"
    assert len(ids(manager.connect())) == 4

    manager.crash(meanwhile=lambda: write_set(
        manager.folder, "qos", shared_qos(backup=None, storage={"bw_share": 8})))
    wait_for(lambda: shaping(emulator) == [(8, [qpn])], "the dropped leaf to go")

    manager.crash(meanwhile=(manager.folder / "objects.d/qos.json").unlink)
    wait_for(lambda: set(ids(manager.connect())) == {"r"}, "the tree to lose its names")
    assert shaping(emulator) == [(8, [qpn])]
    manager.connect().call("region.set_sched", id="r", qp_num=qpn)
    wait_for(lambda: elements(manager) == [], "the tree to go")
    assert emulator.objects("sched_element") == records(manager) == []


def test_a_crash_before_a_new_element_is_stored_leaves_no_orphan(emulator, manager, qpn):
    client = manager.connect()
    stored = manager.stored()
    newest = client.call("region.create", size=1, devices=[])["id"]
    client.call("region.destroy", id=newest)
    draft = draft_of(manager, int(newest.split(":")[1]) + 1)
    os.mkfifo(draft)  # opening it waits for a reader
    client.start("sched_leaf.create", parent="root", bw_share=99)
    wait_for(lambda: (99, 0) in leaves(emulator), "the leaf")
    manager.crash(meanwhile=draft.unlink)
    assert len(elements(manager)) == 3
    assert (shaping(emulator), manager.stored()) == ([(3, []), (7, [qpn])], stored)


def test_a_crash_before_a_change_is_stored_takes_it_back(emulator, manager, qpn):
    client = manager.connect()
    client.call("sched_leaf.create", parent="root", name="by_hand")
    draft = draft_of(manager, number_of(manager, "by_hand"))
    os.mkfifo(draft)
    client.start("sched_leaf.modify", id="by_hand", bw_share=99)
    wait_for(lambda: (99, 0) in leaves(emulator), "the change")
    manager.crash(meanwhile=draft.unlink)
    assert manager.connect().call("sched_leaf.get", id="by_hand")["bw_share"] == 0
    assert leaves(emulator) == [(0, 0), (3, 4000), (7, 0)]


def test_a_crash_before_a_record_is_removed_adopts_no_stranger(emulator, manager, qpn):
    client = manager.connect()
    client.call("sched_leaf.create", parent="root", name="gone", bw_share=1)
    record = records(manager)[-1]
    text = record.read_text()
    client.call("sched_leaf.destroy", id="gone")
    client.call("sched_leaf.create", parent="root", name="heir", bw_share=2)
    assert json.loads(records(manager)[-1].read_text())["body"]["handle"] == json.loads(text)[
        "body"]["handle"]
    manager.crash(meanwhile=lambda: record.write_text(text))
    assert set(ids(manager.connect())) == {"r", "root", "storage", "backup", "heir"}
    assert shaping(emulator) == [(2, []), (3, []), (7, [qpn])] and not record.exists()


def test_a_crash_while_a_set_replaces_a_leaf_leaves_one(emulator, manager, qpn):
    moved = shared_qos(inner={"kind": "sched_node", "parent": "root"}, backup={"parent": "inner"})
    write_set(manager.folder, "qos", moved)
    emulator.inject("stall", "mlx5_0", "destroy_sched_element")
    manager.daemon.reload()
    emulator.wait_for_stall()
    assert len(leaves(emulator)) == 3
    manager.crash(meanwhile=lambda: emulator.inject("release", "mlx5_0"))
    wait_for(lambda: len(elements(manager)) == 4, "the old leaf to go")
    client = manager.connect()
    assert client.call("sched_leaf.get", id="backup")["parent"] == ids(client)["inner"]
    assert shaping(emulator) == [(3, []), (7, [qpn])]


def test_what_cannot_be_stored_is_not_done(emulator, manager, qpn):
    client = manager.connect()
    folder = manager.folder / "state/residents"
    folder.rename(folder.with_name("aside"))
    folder.write_text("in the way")
    stored = manager.stored()
    client.fails("ENOTDIR", "sched_leaf.create", parent="root", bw_share=1)
    client.fails("ENOTDIR", "sched_leaf.modify", id="backup", bw_share=1)
    assert (shaping(emulator), manager.stored()) == ([(3, []), (7, [qpn])], stored)


def test_a_set_waits_for_an_import_that_fails_for_a_while(emulator, manager, qpn):
    before = elements(manager)
    manager.crash(meanwhile=lambda: emulator.inject("fail", "mlx5_0", "query_mr", "--count", 0))
    assert elements(manager) == []
    emulator.inject("clear", "mlx5_0")
    wait_for(lambda: statuses(manager.connect())["qos"]["state"] == "applied", "the import")
    assert (elements(manager), shaping(emulator)) == (before, [(3, []), (7, [qpn])])


@pytest.mark.parametrize("spoil", [lambda text: text[:40],
                                   lambda text: text.replace('"sched_leaf"', '"pd"'),
                                   lambda text: text.replace('"sched_node:', '"sched_node:9'),
                                   lambda text: text.replace('"version":1', '"version":2')])
def test_a_damaged_or_newer_record_and_its_element_are_left_alone(emulator, manager, spoil):
    client = manager.connect()
    client.call("region.create", name="r", size=1, devices=["mlx5_0"])
    client.call("sched_node.create", region="r", name="root")
    client.call("sched_leaf.create", parent="root", bw_share=5)
    before, record = elements(manager), records(manager)[-1]
    good = record.read_text()
    manager.crash(meanwhile=lambda: record.write_text(spoil(good)))
    event, = manager.connect().call("event.list", types=["region_not_restored"])["items"]
    assert str(record) in event["message"] and record.read_text() == spoil(good)
    assert (elements(manager), leaves(emulator)) == (before[:1], [(5, 0)])
    manager.crash(meanwhile=lambda: record.write_text(good))
    assert elements(manager) == before


@pytest.mark.parametrize("name", ["residents", "sets"])
def test_a_folder_that_cannot_be_listed_is_not_taken_for_empty(emulator, manager, name):
    folder, aside = manager.folder / "state" / name, manager.folder / "aside"
    manager.connect().call("config.apply", objects=shared_qos())
    before = elements(manager)
    manager.crash(meanwhile=lambda: (folder.rename(aside), folder.touch()))
    manager.connect().call("daemon.ping")
    manager.daemon.stop()
    log = manager.daemon.log
    folder.unlink()
    aside.rename(folder)
    manager.start()
    assert (elements(manager), shaping(emulator)) == (before, [(3, []), (7, [])])
    assert f"{folder} cannot be listed" in log


def test_what_uses_an_object_that_is_left_alone_is_left_too(emulator, manager):
    """The leaves' records are made those of DevX objects that no libmlx5 can import."""
    client = manager.connect()
    client.call("region.create", name="r", size=1, devices=["mlx5_0"])
    client.call("sched_node.create", region="r", name="root")
    for weight in 1, 2:
        client.call("sched_leaf.create", parent="root", bw_share=weight)
    before, uses = records(manager), []
    manager.daemon.stop()
    for path in before[1:]:
        record = json.loads(path.read_text())
        record["body"].update(kind="devx_obj", state={"export": "AAAA"},
                              params={"in": mailbox(0x939), "outlen": 16, "depends_on": uses})
        path.write_text(json.dumps(record))
        uses = ["devx_obj:" + path.stem.split("-")[-1]]
    manager.start()
    assert manager.connect().list("devx_obj") == []
    assert (records(manager), leaves(emulator)) == (before, [(1, 0), (2, 0)])
    assert manager.daemon.log.count("is not restored. It is left as it is") == 2


def test_a_full_disk_does_not_make_a_set_destroy_first(emulator, manager):
    client = manager.connect()
    client.call("config.apply", objects=shared_qos())
    before, newest = elements(manager), int(records(manager)[-1].stem.split("-")[-1])
    for number in range(newest + 1, newest + 10):
        draft_of(manager, number).symlink_to("/dev/full")
    spare = {"kind": "sched_leaf", "parent": "root"}
    error = client.fails("ENOSPC", "config.apply", objects=shared_qos(backup=None, spare=spare))
    assert (elements(manager), leaves(emulator)) == (before, [(3, 4000), (7, 0)])
    assert error.data["limit"] == "StateDirectory"


@pytest.mark.parametrize("loss", ["stop", "replug"])
def test_with_a_new_context_the_tree_is_made_anew(emulator, manager, loss):
    write_set(manager.folder, "qos", shared_qos())
    manager.restart()
    before = ids(manager.connect())
    if loss == "stop":
        manager.stop()
        manager.start()
    else:
        manager.crash(meanwhile=lambda: [emulator.inject(action, "mlx5_0")
                                         for action in ("unplug", "plug")])
    assert ids(manager.connect())["root"] != before["root"]
    assert (len(records(manager)), shaping(emulator)) == (3, [(3, []), (7, [])])
