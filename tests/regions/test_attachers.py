# SPDX-License-Identifier: MIT
"""Applications that attach through librdmad-verbs, and what is cleared up after them."""

import collections
import os
import pty
import re
import subprocess

import pytest

from harness.attacher import MEMORY_ONLY, MUST_SHARE
from harness.programs import SOURCE_DIR, TIMEOUT, Service, program, run, wait_for


@pytest.fixture
def region(client, device):
    client.call("event.subscribe", types=["region_detached", "region_leftovers"])
    return client.call("region.create", name="r", size="1MiB", devices=[device])


def made_by(emulator, worker):
    return collections.Counter(item["type"] for item in emulator.dump()["objects"]
                               if item["pid"] == worker.pid)


def qpns(emulator):
    return {qp["number"] for qp in emulator.objects("qp")}


@pytest.mark.parametrize("has_company", [False, True])
def test_a_killed_workers_successor_finds_its_bytes_and_key_but_not_its_qp(
        emulator, client, region, env, start_worker, has_company):
    if has_company:
        bystander = start_worker(env)
        bystanders_peer = bystander.connect(client, "mlx5_1")
    first = start_worker(env, flags=MUST_SHARE)
    first.take_write(first.connect(client, "mlx5_1"), b"precious", offset=5000)
    assert first.qpn in qpns(emulator)
    first.kill()

    second = start_worker(env)
    assert second.read(8, 5000) == b"precious"
    assert second.rkey == first.rkey == region["devices"][0]["rkey"]
    assert emulator.dump()["devices"][0]["commands"]["reg_mr"] == 1
    assert first.qpn not in qpns(emulator)
    assert not made_by(emulator, first)
    assert client.event("region_detached", pid=first.pid)["destroyed_qps"] == 1
    if has_company:
        bystander.take_write(bystanders_peer, b"still")
        assert second.read(5) == b"still"


def test_work_requests_use_offsets_on_any_device(backend, client, region, env, start_worker):
    first = start_worker(env)
    assert first.is_shared == region["devices"][0]["shared"] == (backend.name == "emulator")
    first.take_write(first.connect(client, backend.device), b"roundtrip", offset=4093)
    first.kill()
    second = start_worker(env)
    peer = second.connect(client, backend.device)
    second.do("push", 4093, 9, peer.rkey)
    assert peer.read(9) == b"roundtrip"
    second.detach()
    client.call("region.destroy", id="r")


def test_the_sweep_spares_the_daemons_own(emulator, client, region, env, start_worker):
    before = emulator.dump()["objects"]
    stayer, litterer = start_worker(env), start_worker(env)
    litterer.do("litter")
    litterer.new_qp("unreported-qp")
    litter = made_by(emulator, litterer)
    assert set(litter) == {"pd", "srq", "mw", "mr", "cq", "qp", "uar"}
    litterer.kill()
    client.event("region_detached", pid=litterer.pid)
    assert not made_by(emulator, litterer)
    stayer.kill()
    client.event("region_detached", pid=stayer.pid)
    assert emulator.dump()["objects"] == before


def test_what_will_not_go_is_reported_and_tried_again(emulator, client, region, env, start_worker):
    worker = start_worker(env)
    worker.do("litter")
    emulator.inject("fail", "mlx5_0", "destroy_srq", "--count", 0, "--errno", "EBUSY")
    worker.kill()
    assert "2 objects" in client.event("region_leftovers", device="mlx5_0")["message"]
    assert client.call("region.get", id="r")["devices"][0]["leftovers"] == 2
    assert made_by(emulator, worker) == {"srq": 1, "pd": 1}

    emulator.inject("clear", "mlx5_0")
    successor = start_worker(env)
    successor.detach()
    client.event("region_detached", pid=successor.pid)
    assert client.call("region.get", id="r")["devices"][0]["leftovers"] == 0
    assert not made_by(emulator, worker)


@pytest.mark.parametrize("destroy, successor", [("destroy", "unreported-qp"),
                                                ("destroy-unreported", "qp")])
def test_a_reused_handle_does_not_cost_another_worker_its_qp(
        emulator, client, region, env, start_worker, destroy, successor):
    doomed, survivor = start_worker(env), start_worker(env)
    survivor.new_qp()
    qpn = doomed.new_qp()
    handle, = [qp["handle"] for qp in emulator.objects("qp") if qp["number"] == qpn]
    doomed.do(destroy)
    qpn = survivor.new_qp(successor)
    doomed.kill()
    assert client.event("region_detached", pid=doomed.pid)["destroyed_qps"] == 0
    assert (qpn, handle) in [(qp["number"], qp["handle"]) for qp in emulator.objects("qp")]


def test_many_qps_and_those_made_elsewhere_are_all_destroyed(
        emulator, client, region, env, start_worker):
    start_worker(env)
    worker = start_worker(env)
    for _ in range(130):
        worker.new_qp()
    worker.do("destroy")
    worker.new_qp("unreported-qp")
    worker.do("destroy", outcome="ENOENT")
    worker.do("report")
    worker.do("report", outcome="EEXIST")
    worker.kill()
    assert client.event("region_detached", pid=worker.pid)["destroyed_qps"] == 130
    assert not qpns(emulator)


def test_handles_from_a_lost_context_are_not_used_in_the_new_one(
        emulator, daemon, client, region, env, start_worker):
    old = start_worker(env)
    old.new_qp()
    emulator.inject("unplug", "mlx5_0")
    wait_for(lambda: client.call("region.get", id="r")["devices"][0]["lost"], "the loss")
    emulator.inject("plug", "mlx5_0")
    daemon.reload()
    wait_for(lambda: not client.call("region.get", id="r")["devices"][0]["lost"], "the return")
    qpn = start_worker(env).new_qp("unreported-qp")
    old.kill()
    client.event("region_detached", pid=old.pid)
    assert qpns(emulator) == {qpn}


def test_a_forced_destroy_makes_the_key_invalid(emulator, client, region, env, start_worker):
    worker = start_worker(env)
    peer = worker.connect(client, "mlx5_1")
    worker.take_write(peer, b"before")
    iova = worker.addresses()[0]
    client.call("region.destroy", id="r", force=True)
    peer.post_send(peer.span(6), opcode="rdma_write", rkey=worker.rkey, remote_addr=iova)
    peer.completion("rem_access_err")
    assert worker.read(6) == b"before"
    worker.detach()


@pytest.mark.soft_roce
def test_a_region_lets_its_device_leave(backend, client, env, start_worker):
    backend.add_device("rxe1")
    wait_for(lambda: len(client.list("device")) == 2, "the device")
    client.call("event.subscribe")
    client.call("region.create", name="r", size="1MiB", devices=["rxe1"])
    run("rdma", "link", "delete", "rxe1")
    client.event("region_unregistered", device="rxe1")
    start_worker(env, flags=MEMORY_ONLY).detach()


def test_the_library_explains_its_failures(backend, client, region, env, start_worker):
    def complaint(name, flags=0, **changes):
        return run(program("tests/regions/worker"), name, flags, env={**env, **changes},
                   status=1).stderr

    assert complaint("nope") == 'ENOENT: There is no region "nope".\n'
    assert complaint("r", RDMAD_SOCKET=env["RDMAD_SOCKET"] + "-not").startswith(
        "ENOENT: Cannot reach rdmad at ")
    assert complaint("r", 1 << 9).startswith("EINVAL")
    client.call("region.create", name="plain", size=1, devices=[])
    assert complaint("plain").startswith("ENODEV")
    start_worker(env, "plain", MEMORY_ONLY).detach()
    if backend.name == "emulator":
        start_worker(env).do("replace-mr")
        assert complaint("r").startswith("ESTALE")
    else:
        assert complaint("r", MUST_SHARE).startswith("EOPNOTSUPP")


def test_the_cache_example_survives_its_worker(backend, daemon, region, env):
    cache, path = program("examples/cache"), daemon.folder / "cache.sock"
    greetings = []
    for command, output in ((("put", path, "colour", "green"), ""),
                            (("get", path, "colour"), "green\n")):
        worker = Service([cache, "serve", "r", path], daemon.folder / "cache.log", env)
        try:
            greetings.append(worker.wait_until(lambda: worker.log, "the worker"))
            assert run(cache, *command, env=env).stdout == output
            assert "not there" in run(cache, "get", path, "shape", env=env, status=1).stderr
        finally:
            worker.kill()
    if backend.name == "emulator":
        assert greetings == [f"Serving {region['id']} with rkey "
                             f"{region['devices'][0]['rkey']:#x}.\n"] * 2


def test_rdmactl_shows_progress_on_a_terminal_only(emulator, daemon, env, start_worker):
    master, terminal = pty.openpty()
    with os.fdopen(master, "rb", 0) as screen, os.fdopen(terminal, "wb") as errors:
        subprocess.run([program("rdmactl"), "region", "create", "r", "--size", "64MiB"],
                       env={**os.environ, **env, "TERM": "xterm"}, stdout=subprocess.DEVNULL,
                       stderr=errors, check=True, timeout=TIMEOUT)
        errors.close()
        shown = ""
        with pytest.raises(OSError, match="Input/output error"):  # a terminal's end of file
            while True:
                shown += screen.read(4096).decode()
    assert shown.endswith("100% of 128 MiB\r\n")
    assert f"Faulting in [{'#' * 15}{'.' * 15}]  50% of 64 MiB" in shown
    assert daemon.ctl("region", "create", "quiet", "--size", "64MiB").stderr == ""

    worker = start_worker(env)
    assert str(worker.pid) in daemon.ctl("region", "get", "r").stdout
    assert re.search(r"region:\d+ +r +root", daemon.ctl("region", "list").stdout)
    assert "quiet" in daemon.ctl("tree").stdout
    daemon.ctl("region", "destroy", "r", status=1)
    daemon.ctl("region", "destroy", "r", "--force")


def test_the_benchmark_runs(emulator):
    output = run(SOURCE_DIR / "tests/bench/regions.py", os.path.dirname(program("rdmad")),
                 "--runs", 1, "--sizes", 1, 2, env=emulator.env).stdout
    assert len(re.findall(r"(?m)^ +\d MiB( +[\d.]+( ms)?){7}$", output)) == 2
    assert "by importing the MR" in output
