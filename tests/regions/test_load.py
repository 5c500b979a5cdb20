# SPDX-License-Identifier: MIT
"""rdmactl region load and save, and replacing one version by the next."""

import itertools
import os
import pty
import random
import signal
import subprocess
from pathlib import Path

import pytest

from harness import users
from harness.attacher import MEMORY_ONLY
from harness.programs import TIMEOUT, program, run, wait_for
from harness.readers import READER, assert_gets_only_the_bytes

NO_DEVICE = ("--devices", "[]")
DATA = random.Random(1).randbytes((9 << 20) + 123)


@pytest.fixture
def file(tmp_path):
    path = tmp_path / "model"
    path.write_bytes(DATA)
    return path


def rdmactl(daemon, *words):
    return [str(word) for word in (program("rdmactl"), "--socket", daemon.socket, *words)]


def load(daemon, text, *words, name="r", **options):
    return daemon.ctl("region", "load", name, "-", *words, input=text, **options)


def saved(daemon, name="r"):
    return subprocess.run(rdmactl(daemon, "region", "save", name, "-"), stdout=subprocess.PIPE,
                          check=True, timeout=TIMEOUT).stdout


def names(client):
    return [item["name"] for item in client.list("region")]


def start_stuck_load(daemon, client, *words):
    """One that has half of its input."""
    process = subprocess.Popen(rdmactl(daemon, "region", "load", "r", "-", "--size", 8, *words),
                               stdin=subprocess.PIPE, stderr=subprocess.PIPE)
    process.stdin.write(b"half")
    process.stdin.flush()
    wait_for(lambda: any(item["attachers"] and not item["persist"]
                         for item in client.list("region")), "the load to begin")
    return process


def test_a_load_shows_each_devices_keys_on_one_line(backend, daemon):
    lines = [line.split() for line in load(daemon, "text").stdout.splitlines()]
    devices = daemon.ctl_json("region", "get", "r")["devices"]
    assert lines[-len(devices) - 1] == ["DEVICE", "LKEY", "RKEY", "SHARED", "LOST"]
    assert [(words[0], int(words[2], 16)) for words in lines[-len(devices):]] == [
        (device["device"], device["rkey"]) for device in devices]
    assert "node_guid:" in daemon.ctl("region", "get", "r").stdout


def test_a_file_is_loaded_published_and_saved(backend, daemon, env, start_worker, file):
    made = daemon.ctl_json("region", "load", "r", file, "--labels", "version=1")
    assert (made["name"], made["size"], made["published"], made["persist"], made["labels"]) == (
        "r", len(DATA), True, True, {"version": "1"})
    assert start_worker(env).do("publication", "version") == ["1", "1", "1"]
    copy = file.with_name("copy")
    assert daemon.ctl_json("region", "save", "r", copy) == {"id": made["id"], "size": len(DATA)}
    assert copy.read_bytes() == DATA == saved(daemon)


@pytest.mark.parametrize("size", [(), ("--size", len(DATA))])
def test_a_pipe_is_loaded(daemon, size):
    subprocess.run(rdmactl(daemon, "region", "load", "r", "-", *NO_DEVICE, *size), input=DATA,
                   check=True, timeout=TIMEOUT)
    assert saved(daemon) == DATA


def test_standard_input_is_read_from_where_it_stands_and_so_is_a_file_with_no_size(daemon, file):
    with file.open("rb", buffering=0) as source:
        source.seek(1000)
        daemon.ctl("region", "load", "r", "-", *NO_DEVICE, stdin=source)
    daemon.ctl("region", "load", "version", "/proc/version", *NO_DEVICE)
    assert saved(daemon) == DATA[1000:]
    assert saved(daemon, "version") == Path("/proc/version").read_bytes()


@pytest.mark.soft_roce
def test_huge_pages_are_loaded_locked_and_saved_without_their_padding(
        device, daemon, env, start_worker, file, request):
    pool = Path("/sys/kernel/mm/hugepages/hugepages-2048kB/nr_hugepages")
    request.addfinalizer(lambda: pool.write_text("0"))
    pool.write_text("5")
    made = daemon.ctl_json("region", "load", "r", file, "--huge-pages", "--allow-read", READER.name)
    assert (made["size"], saved(daemon)) == (10 << 20, DATA)
    assert start_worker(env).do("publication", "") == ["1", "1", "-"]
    assert_gets_only_the_bytes(daemon.connect(READER), "root/r", DATA[:100])


def test_a_terminal_shows_progress(daemon, file):
    for words, doing in ((("load", "r", file, *NO_DEVICE), "Loading"),
                         (("save", "r", file), "Saving")):
        master, terminal = pty.openpty()
        subprocess.run(rdmactl(daemon, "region", *words), stderr=terminal, check=True,
                       env={**os.environ, "TERM": "xterm"}, timeout=TIMEOUT)
        os.close(terminal)
        with open(master, "rb") as screen:
            assert f"{doing:<11} [{'#' * 30}] 100%".encode() in screen.read1()


@pytest.mark.parametrize("text, words, complaint", [
    ("new", (), "--replace"),
    ("new", ("--json",), "EEXIST"),
    ("", ("--replace",), "is empty"),
    ("new", ("--replace", "--size", 4), "fewer than the 4 bytes"),
    ("new", ("--replace", "--size", 2), "more than the 2 bytes"),
    ("new", ("--replace", "--allow", "no such user"), "no user"),
])
def test_a_load_that_fails_leaves_the_old_version_and_nothing_else(
        daemon, client, text, words, complaint):
    load(daemon, "old", *NO_DEVICE)
    assert complaint in load(daemon, text, *NO_DEVICE, *words, status=1).stderr
    assert (names(client), saved(daemon)) == (["r"], b"old")


def test_a_missing_file_or_a_folder_is_refused(daemon, client, tmp_path):
    for path in (tmp_path / "none", tmp_path):
        assert "Cannot read" in daemon.ctl("region", "load", "r", path, status=1).stderr
    assert names(client) == []


@pytest.mark.parametrize("has_old", [False, True])
@pytest.mark.parametrize("victim", ["rdmactl", "daemon"])
def test_a_load_that_is_killed_leaves_nothing(emulator, manager, has_old, victim):
    if has_old:
        load(manager.daemon, "old")
    before = manager.stored(), manager.records(), emulator.resources()["mr"]
    with start_stuck_load(manager.daemon, manager.connect(), "--replace") as process:
        if victim == "daemon":
            manager.crash()
            process.communicate(b"rest", timeout=TIMEOUT)
            assert process.returncode == 3
        process.kill()
    client = manager.connect()
    wait_for(lambda: names(client) == ["r"] * has_old, "the draft to go")
    wait_for(lambda: (manager.stored(), manager.records(), emulator.resources()["mr"]) == before,
             "its descriptors to go")
    assert client.call("daemon.status")["losses"] == []
    assert not list(manager.folder.glob("state/unfinished/*"))
    assert not has_old or saved(manager.daemon) == b"old"


def test_the_old_version_goes_with_its_last_attacher(emulator, manager, start_worker):
    load(manager.daemon, "old")
    client = manager.connect()
    old = client.call("region.get", id="r")["id"]
    workers = [start_worker(manager.env), start_worker(manager.env, flags=MEMORY_ONLY)]
    client.call("event.subscribe")
    load(manager.daemon, "newer", "--replace")
    new = client.call("region.get", id="r")["id"]
    client.event("region_replaced", name="r", replaced=old, replaced_by=new)
    manager.crash()
    client = manager.connect()
    assert start_worker(manager.env).read(5) == b"newer"
    client.fails("ESTALE", "region.attach", id=old)
    assert "replaced" in manager.daemon.ctl("region", "list").stdout
    workers[1].kill()
    wait_for(lambda: len(client.call("region.get", id=old)["attachers"]) == 1, "one to leave")
    assert client.call("region.get", id=old)["replaced_by"] == new
    assert workers[0].push(workers[0].connect(client, "mlx5_0"), 3) == b"old"
    workers[0].kill()
    wait_for(lambda: names(client) == ["r"], "the old version to go")
    assert len(manager.records()) == 1


def test_an_mr_keeps_the_old_version_too(device, daemon, client):
    load(daemon, "old")
    mr = client.call("mr.create", pd=client.call("pd.create", device=device)["id"], region="r")
    load(daemon, "new", "--replace")
    assert client.call("mr.read", id=mr["id"])["data"] == "b2xk"
    client.call("mr.destroy", id=mr["id"])
    wait_for(lambda: names(client) == ["r"], "the old version to go")


def test_of_two_loads_the_one_that_ends_last_stands(manager):
    load(manager.daemon, "old")
    with start_stuck_load(manager.daemon, manager.connect(), "--replace") as slow:
        load(manager.daemon, "quick", "--replace")
        slow.communicate(b"rest", timeout=TIMEOUT)
    assert slow.returncode == 0
    manager.crash()
    assert saved(manager.daemon) == b"halfrest"


@pytest.mark.root
def test_guests_keep_their_rights_and_hear_of_the_move(daemon):
    load(daemon, "old", *NO_DEVICE, "--allow-read", users.FIRST_USER.name)
    guest = daemon.connect(users.FIRST_USER)
    guest.call("event.subscribe")
    old = guest.call("region.attach", id="root/r")["id"]
    load(daemon, "new", *NO_DEVICE, "--replace")
    assert (guest.event("region_replaced", replaced=old)["replaced_by"]
            == guest.call("region.get", id="root/r")["id"])


def test_what_cannot_be_replaced(emulator, client):
    client.call("config.apply", name="s", objects=[{"kind": "region", "name": "d", "size": 1}])
    for name in ("primary", "new", "old"):
        client.call("region.create", name=name, size=1)
    client.call("region.create", size=1, share_with="primary")
    for errno, old in (("EINVAL", "d"), ("EINVAL", "new"), ("EBUSY", "primary"), ("ENOENT", "x")):
        client.fails(errno, "region.publish", id="new", replaces=old)
    client.fails("EINVAL", "region.publish", id="d", replaces="old")
    assert not any(item["published"] for item in client.list("region"))


@pytest.mark.parametrize("is_older", [False, True])
def test_the_name_moves_in_one_step_wherever_the_daemon_crashes(
        emulator, manager, tmp_path, is_older):
    library, trigger = tmp_path / "crash-points.so", tmp_path / "crash-at"
    run("cc", "-shared", "-fPIC", "-o", library,
        Path(__file__).with_name("crash-points.c"))
    preload = f"{emulator.env['LD_PRELOAD']} {library}"
    outcomes = set()
    for point in itertools.count(1):
        manager.stop()
        manager.start(LD_PRELOAD=preload, CRASH_AT=str(trigger))
        client = manager.connect()
        makers = {"old": {"name": "r"}, "new": {"persist": False}}
        ids = {role: client.call("region.create", size=1, devices=["mlx5_0"], **makers[role])["id"]
               for role in sorted(makers, reverse=not is_older)}
        trigger.write_bytes(bytes(point))
        try:
            client.call("region.publish", id=ids["new"], replaces="r")
            wait_for(lambda: names(client) == ["r"], "the old version to go")
            has_crashed = False
        except (AssertionError, OSError):
            assert manager.daemon.process.wait(TIMEOUT) == -signal.SIGKILL
            has_crashed = True
        trigger.unlink()
        manager.crash()
        client = manager.connect()
        wait_for(lambda: names(client) == ["r"] and emulator.resources()["mr"] == 1,
                 "one version to stand")
        region = client.call("region.get", id="r")
        assert region["id"] == ids["new" if region["published"] else "old"]
        assert client.call("daemon.status")["losses"] == []
        client.call("region.destroy", id="r")
        assert manager.stored() == manager.records() == []
        if not has_crashed:
            break
        outcomes.add(region["published"])
    assert outcomes == {False, True}


def test_a_save_keeps_the_mode_and_the_link_and_a_failed_one_keeps_the_file(daemon, file):
    daemon.ctl("region", "load", "r", file, *NO_DEVICE)
    file.write_text("before")
    file.chmod(0o640)
    link = file.with_name("link")
    link.symlink_to(file)
    failed = run("prlimit", "--fsize=4096", *rdmactl(daemon, "region", "save", "r", link), status=1)
    assert "File too large" in failed.stderr
    daemon.ctl("region", "save", "none", link, status=1)
    assert (file.read_text(), sorted(file.parent.iterdir())) == ("before", [link, file])
    daemon.ctl("region", "save", "r", link)
    assert (link.is_symlink(), file.stat().st_mode & 0o777) == (True, 0o640)
    assert file.read_bytes() == DATA
    assert "No space" in daemon.ctl("region", "save", "r", "/dev/full", status=1).stderr


def test_both_are_verbs_in_the_help_and_the_completion(daemon):
    assert {"load", "save", "publish"} <= set(daemon.ctl("region", "--help").stdout.split())
    assert "--huge-pages" in daemon.ctl("region", "load", "--help").stdout
    assert daemon.ctl("--complete", "region", "lo").stdout.startswith("load")
    assert daemon.ctl("--complete", "region", "load", "r", "f", "--rep").stdout.startswith("--rep")
