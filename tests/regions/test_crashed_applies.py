# SPDX-License-Identifier: MIT
"""After a crash at any point of an apply, the old set or the new one stands, whole."""

import base64
import mmap
import os
import random
import time
from pathlib import Path

import pytest

from harness.programs import run, wait_for
from harness.sets import ids, statuses, write_set

KILLS = int(os.environ.get("RDMAD_TEST_KILLS", 24))
MARK = b"precious"
DEVICES = ["mlx5_0"]


def region(name, size=4096, **params):
    return {"kind": "region", "name": name, "size": size, "devices": DEVICES, **params}


def dm(name, home, length=64):
    return {"kind": "dm", "name": name, "region": home, "length": length}


def resized(variant):
    """A region changes its size and takes along all that is built on it. Another is renamed."""
    return [region("r", 4096 << variant), region("companion", share_with="r"), dm("flags", "r"),
            {"kind": "sched_node", "name": "root", "region": "r"},
            {"kind": "pd", "name": "p", "device": "mlx5_0"},
            {"kind": "mr", "name": "window", "pd": "p", "region": "r"},
            region(f"extra{variant}", devices=[]), region("stays"), dm("stays_too", "stays")]


def rearranged(variant):
    """The region stays, and what lies in its context is replaced or modified."""
    return [region("stays"), dm("stays_too", "stays"), dm("flags", "stays", 64 << variant),
            {"kind": "sched_node", "name": "root", "region": "stays"},
            {"kind": "sched_node", "name": "inner", "parent": "root", "bw_share": 1 + variant},
            {"kind": "sched_leaf", "name": "leaf", "parent": ["root", "inner"][variant]}]


def crowded(variant):
    """The test has the device refuse the new memory at first, so that the apply destroys first."""
    return [region("stays"), dm("flags", "stays", 64 << variant)]


def removed(variant):
    return None if variant else [region("r"), region("companion", share_with="r"), dm("flags", "r")]


class Scene:
    """A set that goes back and forth between two variants, by hand or with a file."""

    def __init__(self, manager, emulator, variants, has_file, env=None):
        self.manager, self.emulator, self.variants = manager, emulator, variants
        self.has_file, self.env = has_file, env or {}
        self.variant = 0
        self.write_file(0)
        manager.daemon.stop()
        self.start()
        self.reset()

    def start(self):
        self.manager.start(**self.env)
        self.client = self.manager.connect()

    def write_file(self, variant):
        if self.has_file and self.variants(variant):
            write_set(self.manager.folder, "s", self.variants(variant))
        elif self.has_file:
            (self.manager.folder / "objects.d/s.json").unlink()

    def send(self, variant):
        if self.variants(variant):
            self.client.start("config.apply", name="s", objects=self.variants(variant), force=True)
        else:
            self.client.start("config.remove", name="s", force=True)

    def reset(self):
        """Has variant 0 stand, with a mark in all that holds bytes."""
        if self.has_file:
            self.write_file(0)
            self.manager.daemon.reload()
        self.send(0)
        self.client.finish()
        for entry in self.holders(0):
            self.access(entry, MARK)
        self.before = ids(self.client)
        self.write_file(1)
        self.manager.stored()

    def holders(self, variant):
        entries = self.variants(variant) or []
        return [entry for entry in entries if entry["kind"] in ("region", "dm")]

    def access(self, entry, data=None):
        if entry["kind"] == "dm":
            if data:
                self.client.call("dm.write", id=entry["name"], data=base64.b64encode(data).decode())
            reply = self.client.call("dm.read", id=entry["name"], length=len(MARK))
            return base64.b64decode(reply["data"])
        path = next(self.memory_links(entry["name"]))
        with open(path, "r+b") as file, mmap.mmap(file.fileno(), 0) as memory:
            assert len(memory) == entry["size"]
            memory[:len(data or b"")] = data or b""
            return memory[:len(MARK)]

    def memory_links(self, name):
        """Not by attaching, whose end would keep the daemon busy in the background."""
        for link in Path(f"/proc/{self.manager.daemon.pid}/fd").iterdir():
            try:
                if os.readlink(link) == f"/memfd:rdmad-region-{name} (deleted)":
                    yield link
            except FileNotFoundError:
                pass

    def recover(self, was_answered):
        """Restarts, checks that one variant stands whole, and tells which."""
        had_begun = any(self.manager.folder.glob("state/applies/*.json"))
        if self.has_file and not had_begun and not was_answered and self.is_untouched():
            # The daemon knows nothing of the force, and rightly refuses the edited file.
            self.write_file(0)
        self.start()
        variant = self.standing()
        assert variant == 1 or not was_answered
        self.check_objects(variant)
        self.check_stores(variant)
        return variant

    def is_untouched(self):
        records = self.manager.folder.glob("state/re*/*.json")
        numbers = {path.stem.split("-")[-1] for path in records}
        return all(self.before[entry["name"]].split(":")[1] in numbers for entry in self.holders(0))

    def standing(self):
        status = statuses(self.client).get("s")
        assert not status or (status["state"], status["missing"]) == ("applied", []), status
        if not status:
            assert self.variants(1) is None
            return 1
        variant, = [variant for variant in (0, 1) if self.variants(variant) and self.is_as(variant)]
        return variant

    def is_as(self, variant):
        return not self.client.call("config.apply", name="s", objects=self.variants(variant),
                                    force=True, dry_run=True)["changes"]

    def check_objects(self, variant):
        found = [item for item in self.client.list("object") if "context" not in item["id"]]
        assert (sorted(str(item["name"]) for item in found)
                == sorted(entry["name"] for entry in self.variants(variant) or []))
        now = ids(self.client)
        for entry in self.holders(variant):
            if variant == 0 or entry["name"].startswith("stays"):
                assert now[entry["name"]] == self.before[entry["name"]]
                assert self.access(entry) == MARK
        assert self.client.call("daemon.status")["losses"] == []

    def check_stores(self, variant):
        entries = self.variants(variant) or []
        kinds = [entry["kind"] for entry in entries]
        contexts = sum(bool(item.get("devices")) and "share_with" not in item for item in entries)
        state = self.manager.folder / "state"
        assert len(self.manager.stored()) == kinds.count("region") + contexts
        assert len(self.manager.records()) == kinds.count("region")
        assert [path for pattern in ("applies/*", "unfinished/*", "*/*.new")
                for path in state.glob(pattern)] == []
        wanted = (kinds.count("dm"), kinds.count("sched_node") + kinds.count("sched_leaf"))
        wait_for(lambda: (len(self.emulator.objects("dm")),
                          len(self.emulator.objects("sched_element"))) == wanted,
                 "the device to hold only the set's objects")


@pytest.mark.parametrize("variants, has_file", [
    (resized, False), (rearranged, False), (crowded, False), (removed, False),
    (rearranged, True), (removed, True)])
def test_a_crash_at_each_point(emulator, manager, variants, has_file):
    library, trigger = manager.folder / "crash-points.so", manager.folder / "crash-at"
    run("cc", "-shared", "-fPIC", "-o", library, Path(__file__).with_name("crash-points.c"))
    scene = Scene(manager, emulator, variants, has_file, {
        "CRASH_AT": str(trigger), "LD_PRELOAD": f"{emulator.env['LD_PRELOAD']}:{library}"})
    outcomes, reply = [], None
    while not reply:
        if variants is crowded:
            emulator.inject("fail", "mlx5_0", "alloc_dm", "--errno", "ENOSPC")
        trigger.write_bytes(bytes(len(outcomes) + 1))
        scene.send(1)
        reply = scene.client.receive()
        assert not reply or "result" in reply, reply
        manager.daemon.kill()
        trigger.unlink()
        emulator.inject("clear", "mlx5_0")
        outcomes.append(scene.recover(was_answered=bool(reply)))
        scene.reset()
    assert outcomes == sorted(outcomes) and set(outcomes[:-1]) == {0, 1}
    assert reply["result"]["destroys_first"] == (variants is crowded)


@pytest.mark.parametrize("variants, has_file", [
    (resized, False), (rearranged, False), (resized, True), (removed, False)])
def test_kills_at_random_times(emulator, manager, variants, has_file):
    scene = Scene(manager, emulator, variants, has_file)
    start = time.monotonic()
    scene.send(1)
    scene.client.finish()
    span = time.monotonic() - start
    outcomes = []
    for _ in range(KILLS // 4):
        scene.reset()
        scene.send(1)
        time.sleep(random.uniform(0, span))  # it waits for nothing, but picks the moment
        manager.daemon.kill()
        outcomes.append((scene.recover(was_answered=False), "cut short" in manager.daemon.log))
    print({outcome: outcomes.count(outcome) for outcome in set(outcomes)})


def test_what_a_crash_discards_still_goes_after_a_late_import_and_more_crashes(emulator, manager):
    scene = Scene(manager, emulator, rearranged, False)
    emulator.inject("stall", "mlx5_0", "destroy_sched_element")
    scene.send(1)
    emulator.wait_for_stall()
    manager.crash(meanwhile=lambda: (emulator.inject("release", "mlx5_0"),
                                     emulator.inject("fail", "mlx5_0", "query_mr", "--count", 0)))
    manager.daemon.kill()
    scene.start()
    assert scene.client.list("dm") == []
    emulator.inject("clear", "mlx5_0")
    wait_for(lambda: statuses(scene.client)["s"]["state"] == "applied"
             and len(scene.client.list("object")) == len(rearranged(1)), "the import")
    scene.check_objects(1)
    scene.check_stores(1)
    manager.crash()
    assert not (manager.folder / "state/discarded.json").exists()


def test_a_destroy_that_fails_leaves_the_old_set_stored(emulator, manager):
    scene = Scene(manager, emulator, rearranged, False)
    record = manager.folder / "state/sets/s.json"
    for objects in rearranged(0)[:-1], rearranged(1):
        before = record.read_text()
        emulator.inject("fail", "mlx5_0", "destroy_sched_element", "--errno", "EBUSY")
        scene.client.fails("EBUSY", "config.apply", name="s", objects=objects)
        assert record.read_text() == before
    manager.daemon.kill()
    scene.start()
    assert scene.standing() == 0
    scene.check_stores(0)


@pytest.mark.parametrize("obstacle", ["sets/s.json.new", "applies/s.json.new"])
def test_an_apply_that_cannot_be_stored_destroys_nothing(emulator, manager, obstacle):
    scene = Scene(manager, emulator, resized, False)
    (manager.folder / "state" / obstacle).symlink_to("/dev/full")
    error = scene.client.fails("ENOSPC", "config.apply", name="s", objects=resized(1), force=True)
    assert error.data["limit"] == "StateDirectory" and ids(scene.client) == scene.before
    manager.daemon.kill()
    assert scene.recover(was_answered=False) == 0
