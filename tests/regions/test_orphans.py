# SPDX-License-Identifier: MIT
"""All that a dead attacher made goes while others stay, and nothing of theirs does.

RDMAD_KILLED_WORKERS sets how many workers are killed at random moments.
"""

import collections
import contextlib
import mmap
import os
import random
import re
import select
import signal
import subprocess
import sys

import pytest

from harness.programs import (SOURCE_DIR, TIMEOUT, assert_no_report, program, run,
                              wait_for)

KILLED_WORKERS = int(os.environ.get("RDMAD_KILLED_WORKERS", 24))
MAX_ORPHANED_UARS = (2 << 20) // mmap.PAGESIZE


class Process(contextlib.AbstractContextManager):
    def __init__(self, command, env):
        self.process = subprocess.Popen(command, env={**os.environ, **env}, bufsize=0,
                                        stdin=subprocess.PIPE, stdout=subprocess.PIPE,
                                        stderr=subprocess.PIPE)
        self.pid = self.process.pid

    def __exit__(self, *exception):
        self.kill()

    def line(self):
        assert select.select([self.process.stdout], [], [], TIMEOUT)[0], "it is stuck"
        line = self.process.stdout.readline()
        assert line, self.process.stderr.read()
        return line.decode().strip()

    def tell(self, text=""):
        self.process.stdin.write(text.encode() + b"\n")

    def ask(self, text=""):
        self.tell(text)
        return self.line()

    def kill(self):
        if self.process.returncode is None:
            self.process.kill()
            errors = self.process.communicate()[1].decode()
            assert_no_report(errors)
            assert self.process.returncode == -signal.SIGKILL, errors


@pytest.fixture
def region(emulator, client):
    client.call("event.subscribe", types=["region_detached"])
    return client.call("region.create", name="r", size="1MiB", devices=["mlx5_0"])


@pytest.fixture
def start_script(env):
    library = program(".libs/librdmad-verbs.so")
    sanitizers = re.findall(r"=> (\S*lib[at]san\S*)", run("ldd", library).stdout)
    env = {**env, "LD_PRELOAD": ":".join([*sanitizers, env["LD_PRELOAD"]]),
           "ASAN_OPTIONS": "detect_leaks=0"}

    def start():
        script = stack.enter_context(Process(
            [sys.executable, SOURCE_DIR / "tests/regions/scripted_attacher.py", library], env))
        assert script.line() == "attached"
        return script

    with contextlib.ExitStack() as stack:
        yield start


def census(emulator, pid=None):
    return collections.Counter(item["type"] for item in emulator.dump()["objects"]
                               if pid in (None, item["pid"]))


def shown(client):
    return client.call("region.get", id="r")


def metrics(client):
    lines = client.call("daemon.metrics")["text"].splitlines()
    return {line.split()[0].removeprefix("rdmad_"): int(line.split()[1]) for line in lines
            if line.startswith("rdmad_region")}


def kill(client, attacher):
    attacher.kill()
    client.event("region_detached", pid=attacher.pid)


def test_workers_killed_at_any_moment_leave_nothing_and_the_stayer_loses_nothing(
        emulator, client, region, env):
    def churner(threads):
        return Process([program("tests/regions/churner"), "r", str(threads)], env)

    def at_rest():
        """What the device holds while the stayer pauses, and how many rounds that has made."""
        wait_for(lambda: len(shown(client)["attachers"]) == 1, "the workers' ends")
        wait_for(lambda: not {item["pid"] for item in emulator.dump()["objects"]} & dead,
                 "a sweep while the stayer is busy")
        rounds = int(stayer.ask())
        # libmlx5 keeps as many UARs as the stayer's threads have ever needed at once.
        objects = census(emulator) - collections.Counter(uar=census(emulator, stayer.pid)["uar"])
        print(len(dead), "killed:", dict(census(emulator)), rounds, "rounds")
        stayer.tell()
        return objects, rounds

    def kill_workers(count):
        for _ in range(count):
            with churner(2) as worker:
                assert worker.line() == "attaching"
                if random.random() < 0.8:
                    assert worker.line() == "attached"
                select.select([worker.process.stderr], [], [], random.uniform(0, 0.05))
                dead.add(worker.pid)

    dead = set()
    with churner(3) as stayer:
        assert (stayer.line(), stayer.line()) == ("attaching", "attached")
        kill_workers(3)
        first, first_rounds = at_rest()
        kill_workers(KILLED_WORKERS)
        last, last_rounds = at_rest()
        assert last_rounds > first_rounds
        assert last == first
        errors = stayer.process.communicate(timeout=TIMEOUT)[1]
        assert (stayer.process.returncode, errors) == (0, b"")
    assert shown(client)["devices"][0] == region["devices"][0]


def test_the_stayers_objects_are_all_that_is_left_also_after_a_restart(
        emulator, manager, start_worker):
    manager.connect().call("region.create", name="r", size="1MiB", devices=["mlx5_0"])
    stayer, doomed = start_worker(manager.env), start_worker(manager.env)
    for worker in stayer, doomed:
        worker.do("litter")
        worker.new_qp("unreported-qp")
    kept, total = census(emulator, stayer.pid), census(emulator) - census(emulator, doomed.pid)
    for meanwhile in doomed.kill, lambda: None:
        manager.crash(meanwhile)
        assert (census(emulator, stayer.pid), census(emulator)) == (kept, total)


def test_a_sweep_waits_for_a_command_that_is_under_way_and_then_goes_on_by_itself(
        emulator, client, region, start_script):
    stayer, doomed = start_script(), start_script()
    emulator.inject("stall", "mlx5_0", "alloc_pd")
    stayer.tell("bool(new_pd())")
    emulator.wait_for_stall("mlx5_0")
    left = census(emulator, doomed.pid)["uar"]
    kill(client, doomed)
    assert shown(client)["devices"][0]["orphans"] == left > 0
    emulator.inject("release", "mlx5_0")
    assert stayer.line() == "True"
    wait_for(lambda: shown(client)["devices"][0]["orphans"] == 0, "the sweep")
    assert not census(emulator, doomed.pid) and census(emulator, stayer.pid)["pd"] == 1


def test_an_object_that_is_listed_before_its_maker_has_marked_it_is_spared(
        emulator, client, region, start_script):
    stayer, doomed = start_script(), start_script()
    for command in "info_handles", "alloc_pd":
        emulator.inject("stall", "mlx5_0", command)
    doomed.kill()
    emulator.wait_for_stall("mlx5_0")
    stayer.tell("call('ibv_dealloc_pd', new_pd(), result=ctypes.c_int)")
    wait_for(lambda: len(emulator.dump()["devices"][0]["stalled"]) == 2, "both commands")
    stayer.process.send_signal(signal.SIGSTOP)
    os.waitpid(stayer.pid, os.WUNTRACED)
    emulator.inject("release", "mlx5_0")
    client.event("region_detached", pid=doomed.pid)
    assert census(emulator, stayer.pid)["pd"] == 1
    stayer.process.send_signal(signal.SIGCONT)
    assert stayer.line() == "0"


@pytest.mark.pyverbs
def test_objects_of_pyverbs_are_held_and_swept(emulator, client, region, start_script):
    stayer, doomed = start_script(), start_script()
    for script in stayer, doomed:
        script.ask("(kept := use_pyverbs()) and None")
    kept = census(emulator, stayer.pid)
    kill(client, doomed)
    assert (census(emulator, stayer.pid), census(emulator, doomed.pid)) == (kept, {})
    assert kept["pd"] == kept["cq"] == 1


def test_an_object_whose_destroy_failed_stays_held(emulator, client, region, env, start_worker):
    stayer = start_worker(env)
    stayer.new_qp("unreported-qp")
    emulator.inject("fail", "mlx5_0", "destroy_qp", "--errno", "EBUSY")
    stayer.do("destroy-unreported", outcome="EBUSY")
    kill(client, start_worker(env))
    stayer.do("destroy-unreported")


def test_objects_made_through_a_second_import_are_held_too(emulator, client, region, start_script):
    stayer, doomed = start_script(), start_script()
    for script in stayer, doomed:
        assert script.ask("bool(new_pd(import_again()))") == "True"
    kept = census(emulator, stayer.pid)
    kill(client, doomed)
    assert (census(emulator, stayer.pid), census(emulator, doomed.pid)) == (kept, {})


def test_the_handles_of_two_contexts_in_one_process_are_kept_apart(
        emulator, client, region, start_script):
    client.call("region.create", name="other", size=4096, devices=["mlx5_0"])
    stayer = start_script()
    stayer.ask("(other := call('rdmad_region_context', attach('other')))")
    stayer.ask("[new_pd() for _ in range(9)]")
    stayer.ask("[call('ibv_dealloc_pd', pd) for pd in [new_pd(other) for _ in range(30)][:15]]")
    doomed, kept = start_script(), census(emulator, stayer.pid)
    kill(client, doomed)
    assert (census(emulator, stayer.pid), census(emulator, doomed.pid)) == (kept, {})


def test_objects_stay_held_when_the_attachment_that_imported_the_context_ends(
        emulator, client, region, env, start_worker):
    client.call("region.create", name="c", size=4096, share_with="r")
    stayer = start_worker(env)
    stayer.do("litter")
    for command in ("beside", "c"), ("swap",), ("detach-other",), ("litter",):
        stayer.do(*command)
    client.event("region_detached", pid=stayer.pid)
    doomed, kept = start_worker(env), census(emulator, stayer.pid)
    kill(client, doomed)
    assert kept["srq"] == 2
    assert (census(emulator, stayer.pid), census(emulator, doomed.pid)) == (kept, {})


@pytest.mark.parametrize("action, is_untracked", [("int", False), ("new_pd", True)])
def test_a_forked_child_that_makes_objects_holds_up_the_sweep(
        emulator, client, region, start_script, action, is_untracked):
    stayer, doomed = start_script(), start_script()
    stayer.ask(f"in_child({action})")
    pds = census(emulator)["pd"]
    kill(client, doomed)
    assert census(emulator)["pd"] == pds == 1 + is_untracked
    assert bool(census(emulator, doomed.pid)) == is_untracked
    assert ("untracked" in shown(client)["attachers"][0]) == is_untracked


def test_a_kernel_that_would_take_commands_by_write_makes_the_attacher_untracked(
        emulator, client, region, start_script):
    stayer, doomed = start_script(), start_script()
    emulator.inject("fail", "mlx5_0", "alloc_pd", "--errno", "EPROTONOSUPPORT")
    assert stayer.ask("bool(new_pd())") == "False"
    kill(client, doomed)
    assert shown(client)["attachers"][0]["untracked"] and census(emulator, doomed.pid)


def test_beside_an_untracked_attacher_orphans_are_counted_and_bounded(
        emulator, daemon, client, region, env, start_script, start_worker):
    untracked = daemon.connect()
    untracked.call("region.attach", id="r")
    worker = start_worker(env)
    worker.do("litter")
    worker.new_qp()
    kill(client, worker)
    left = census(emulator, worker.pid)
    assert set(left) == {"pd", "srq", "mw", "mr", "uar"}
    assert shown(client)["devices"][0]["orphans"] == left.total()
    assert metrics(client) == {
        "regions": 1, "region_bytes": 1 << 20, "region_attachers": 1,
        "region_attachers_evicted": 0, "region_attachers_untracked": 1,
        'region_registrations_lost{device="mlx5_0"}': 0, 'region_leftovers{device="mlx5_0"}': 0,
        'region_orphans{device="mlx5_0"}': left.total()}

    hoarder = start_script()
    assert hoarder.ask(f"take_uars({2 * (MAX_ORPHANED_UARS + 16)})") == "True"  # two to a page
    kill(client, hoarder)
    error = client.fails("ENOSPC", "region.attach", id="r")
    assert error.data["limit"] == "orphans" and f"process {os.getpid()}" in error.data["hint"]
    client.call("region.attach", id="r", memory_only=True)

    untracked.close()
    wait_for(lambda: shown(client)["devices"][0]["orphans"] == 0, "the sweep")
    assert not census(emulator, worker.pid) + census(emulator, hoarder.pid)
    start_worker(env)
