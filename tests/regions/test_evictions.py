# SPDX-License-Identifier: MIT
"""Detaching a process that lives, and what region.qps says of QPs."""

import os
import stat

import pytest

from harness.attacher import ERR, INIT
from harness.programs import wait_for


def create(client, device="mlx5_0"):
    client.call("region.create", name="r", size="1MiB", devices=[device])
    return client


def attachers(client, region="r"):
    return {item["pid"]: item for item in client.call("region.get", id=region)["attachers"]}


def evict(client, worker, region="r"):
    client.call("region.detach", id=region,
                attachment=attachers(client, region)[worker.pid]["attachment"])


def states(emulator, worker):
    return [qp["qp_state"] for qp in emulator.objects("qp") if qp["pid"] == worker.pid]


def ready_qp(worker, command="qp"):
    """One in state INIT, since a QP that is in reset has no error state to go to."""
    qpn = worker.new_qp(command)
    worker.do("state", INIT)
    return qpn


def made_by(emulator, worker):
    return [item for item in emulator.dump()["objects"] if item["pid"] == worker.pid]


@pytest.mark.parametrize("restarts", [False, True])
def test_an_evicted_worker_that_shuts_down_destroys_nothing_of_its_successors(
        emulator, manager, start_daemon, start_worker, restarts):
    client, remote = create(manager.connect()), start_daemon().connect()
    old = start_worker(manager.env)
    old.connect(remote, "mlx5_1")
    evict(client, old)
    assert states(emulator, old) == ["err"]
    if restarts:
        manager.crash()
        client = manager.connect()
    assert attachers(client)[old.pid]["evicted"]
    assert "rdmad_region_attachers_evicted 1\n" in client.call("daemon.metrics")["text"]

    new = start_worker(manager.env)
    peer = new.connect(remote, "mlx5_1")
    kept = made_by(emulator, new)
    old.detach()
    wait_for(lambda: list(attachers(client)) == [new.pid], "the end of the attachment")
    assert (made_by(emulator, old), made_by(emulator, new)) == ([], kept)
    new.take_write(peer, b"alive")


def test_eviction_stops_plain_qps_too_and_frees_the_leaf_and_the_region(
        emulator, client, env, start_worker):
    create(client).call("sched_node.create", name="root", region="r")
    client.call("sched_leaf.create", name="a", parent="root")
    worker, bystander = start_worker(env), start_worker(env)
    for each in worker, bystander:
        ready_qp(each, "unreported-qp")
    worker.join("a")
    evict(client, worker)
    assert (states(emulator, worker), states(emulator, bystander)) == (["err"] * 2, ["init"])
    client.call("sched_leaf.destroy", id="a")
    bystander.kill()
    client.call("region.destroy", id="r", cascade=True)


def test_an_unwatched_attacher_that_lives_is_evicted_first(emulator, manager, start_worker):
    create(manager.connect())
    manager.denies = lambda fd: stat.S_ISFIFO(os.fstat(fd).st_mode)
    worker = start_worker(manager.env)
    worker.new_qp()
    manager.crash()
    client = manager.connect()
    evict(client, worker)
    assert attachers(client)[worker.pid]["evicted"] and len(states(emulator, worker)) == 1
    evict(client, worker)
    assert not attachers(client) and not made_by(emulator, worker)


def test_the_reported_qp_of_an_untracked_attacher_is_stopped(emulator, client, env, start_worker):
    create(client)
    worker = start_worker(env)
    ready_qp(worker)
    ready_qp(worker, "unreported-qp")
    with open(f"/proc/{worker.pid}/maps") as maps, open(f"/proc/{worker.pid}/mem", "wb") as memory:
        marks, = [line for line in maps if "rdmad-qps" in line and line.split()[2] != "0" * 8]
        memory.seek(int(marks.split("-")[0], 16))
        memory.write(bytes(8))  # the version, which an older library leaves at 0
    evict(client, worker)
    assert states(emulator, worker) == ["err", "init"]


def test_a_forced_destroy_of_a_companion_stops_its_qps_and_frees_no_handle(
        emulator, client, env, start_worker):
    create(client).call("region.create", name="c", size=4096, share_with="r",
                        access=["local_write", "mw_bind"])
    evicted, both = start_worker(env, "c"), start_worker(env)
    evicted.do("litter")
    ready_qp(evicted, "unreported-qp")
    ready_qp(both)
    ready_qp(both, "unreported-qp")
    both.do("beside", "c")
    both.do("swap")
    doomed = ready_qp(both)
    window, = emulator.objects("mw")
    client.call("region.destroy", id="c", force=True)

    assert states(emulator, evicted) == ["err"]
    assert {qp["number"] == doomed: qp["qp_state"] for qp in emulator.objects("qp")
            if qp["pid"] == both.pid} == {True: "err", False: "init"}
    assert states(emulator, both).count("err") == 1
    stand_in, = emulator.objects("mw")
    assert stand_in["handle"] == window["handle"] and stand_in["number"] != window["number"]
    wait_for(lambda: attachers(client).get(evicted.pid, {}).get("evicted"), "the handover")
    evicted.kill()
    wait_for(lambda: not made_by(emulator, evicted) + emulator.objects("mw"), "the sweep")


def test_qps_have_their_states_and_peers_on_any_device(backend, client, env, start_worker):
    def listed():
        return {qp["qp_num"]: (qp["qp_state"], qp["dest_qp_num"], qp["dgid"], qp["pid"])
                for qp in client.call("region.qps", id="r")["items"]}

    create(client, backend.device)
    worker = start_worker(env)
    idle = ready_qp(worker)
    peer = worker.connect(client, backend.device).endpoint
    gid = peer["gid"] if worker.is_shared else None
    assert listed() == {idle: ("init", None, None, worker.pid),
                        worker.qpn: ("rts", peer["qpn"], gid, worker.pid)}
    worker.do("state", ERR)
    assert listed()[worker.qpn] == ("err", peer["qpn"], gid, worker.pid)
    worker.kill()
    wait_for(lambda: not listed(), "the end of the attachment")
