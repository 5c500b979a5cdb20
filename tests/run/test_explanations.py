# SPDX-License-Identifier: MIT
"""What "rdmactl run" says about failures, on stderr and to the daemon."""

import errno
import os
import subprocess

import pytest

from harness import users
from harness.like_nccl import CONNECT, explanations
from harness.programs import run, wait_for
from harness.stock import pair

ENFORCING = ["--enforce-caps"]


def limited(limits):
    """Root is exempt only by its capability."""
    drop = [] if os.geteuid() else ["setpriv", "--bounding-set=-ipc_lock", "--inh-caps=-ipc_lock"]
    return [*drop, "prlimit", f"--memlock={limits}"]


def test_a_program_that_works_or_disconnects_hears_nothing(launcher):
    results, lines = launcher.run(f"{CONNECT} write arrived disconnect send close")
    assert (results["write"], results["arrived"], results["send"]) == (0, 1, 5)
    assert (results["close"], lines) == (0, [])


@pytest.mark.parametrize("limits, figures, fix", [
    pytest.param(*case, marks=mark)
    for case in [("1048576:1048576", "1 MiB (hard limit: 1 MiB)", "LimitMEMLOCK=infinity"),
                 ("524288:8388608", "512 KiB (hard limit: 8 MiB)", "'ulimit -l hard'")]
    for mark in (pytest.mark.emulator(arguments=ENFORCING), pytest.mark.soft_roce)])
def test_a_memlock_refusal_gets_the_figures_and_the_fix(launcher, backend, limits, figures, fix):
    results, [line] = launcher.run("size=65536 allocate register size=0x200000 allocate register",
                                   prefix=limited(limits))
    assert results["register"] == -errno.ENOMEM
    assert line.startswith(f"Registering 2 MiB on {backend.device} failed: Cannot allocate memory.")
    assert f"The memlock limit is {figures}" in line and fix in line and "room" not in line
    assert backend.name == "emulator" or "has pinned 64 KiB" in line


def test_other_refusals_of_a_registration(launcher):
    results, lines = launcher.run("allocate access=2 register access=1 unmap register")
    assert results["register"] == -errno.EFAULT
    assert "need IBV_ACCESS_LOCAL_WRITE too" in lines[0] and "not all mapped" in lines[1]


def test_a_queue_that_gets_no_memory(emulator, launcher):
    emulator.inject("fail", "mlx5_0", "create_cq")
    results, [line] = launcher.run("qps")
    assert results["qps"] == -errno.ENOMEM
    assert line.startswith("Creating a CQ on mlx5_0 failed") and "memlock" in line


def test_a_failed_transition_gets_the_attribute_at_fault(launcher, device):
    good = launcher.gid_index
    faults = {
        "rts": "from RESET to RTS failed: Invalid argument. qp_state cannot take that step",
        "port_num=2 init port_num=1": "port_num is 2, and must be from 1 to 1.",
        "flipped_mask=0x48 init flipped_mask=0":
            "The mask lacks IBV_QP_ACCESS_FLAGS. This step does not take IBV_QP_QKEY.",
        "init is_global=0 rtr is_global=1": "ah_attr.is_global is 0",
        f"sgid_index=9 rtr sgid_index={good}":
            f"sgid_index is 9, and port 1 has no GID there. Try index {good} (192.0.2.1).",
        f"sgid_index={good // 2} rtr sgid_index={good}":
            f"one is IPv4, and the other is not. Try index {good} (192.0.2.1).",
        "path_mtu=9 rtr path_mtu=3": "path_mtu is 9, and must be from 1 to 5.",
        "rtr max_rd_atomic=255 rts":
            "from RTR to RTS failed: Invalid argument. max_rd_atomic is 255",
    }
    results, lines = launcher.run("qps " + " ".join(faults))
    assert len(lines) == len(faults), lines
    for line, words in zip(lines, faults.values()):
        assert line.startswith(f"Taking RC QP {results['qps']} on {device} ") and words in line


@pytest.mark.emulator
def test_a_peer_that_nobody_answers_for(launcher):
    results, [line] = launcher.run("qps init dgid_end=99 rtr")
    assert results["rtr"] == -errno.ETIMEDOUT
    assert "dgid 192.0.2.99 cannot be reached from GID 3 (192.0.2.1)" in line


@pytest.mark.parametrize("steps, status, cause", [
    (f"{CONNECT} flipped_rkey=0x100 write", 10, "the rkey is wrong or stale"),
    (f"extended {CONNECT} flipped_rkey=0x100 write", 10, "the rkey is wrong or stale"),
    (f"{CONNECT} send", 13, "the peer had no receive posted, and rnr_retry is 0"),
    (f"timeout=12 retry_cnt=1 {CONNECT} reset-peer write", 12, "in 2 tries (34 ms)"),
], ids=["rkey", "extended", "rnr", "silence"])
def test_only_the_first_error_completion_is_explained(launcher, device, steps, status, cause):
    results, [line] = launcher.run(f"{steps} write")
    assert results["write"] == 5
    assert line.startswith(f"Request 0x77 of RC QP {results['qps']} on {device} failed: ")
    assert f"(status {status}," in line and cause in line
    assert f"Local: port 1, GID {launcher.gid_index} (192.0.2.1). Peer: QP " in line
    assert " at 192.0.2.1. Likely cause: " in line


@pytest.mark.parametrize("fault, cause", [
    (["port-down", "mlx5_0"], "the local port is down"),
    (["set", "mlx5_0", "gids=none", "gid.3=10.0.0.1"], "the local GID has gone or changed")])
def test_a_local_fault_is_not_blamed_on_the_peer(emulator, launcher, fault, cause):
    with launcher.waiting(f"timeout=8 {CONNECT}", then="write") as process:
        emulator.inject(*fault)
        results, [line] = process.finish()
    assert results["write"] == 12 and f"Likely cause: {cause}" in line


@pytest.mark.emulator
def test_a_qp_that_is_reset_is_explained_anew(launcher):
    assert len(launcher.run(f"{CONNECT} send reset init rtr rts flipped_rkey=1 write").lines) == 2


def test_a_linked_program_is_explained_too(emulator, launcher):
    emulator.inject("fail", "mlx5_0", "reg_mr", "--count", "0", "--errno", "EFAULT")
    result = run(*pair(*launcher.words(), "ib_write_bw", "-F", "-d", "mlx5_0"), env=launcher.env,
                 status=None)
    assert result.returncode and "Registering 128 KiB on mlx5_0" in explanations(result.stderr)[0]


@pytest.mark.emulator
def test_a_flood_is_thinned_out(launcher):
    assert len(launcher.run("qps " + "rts " * 50).lines) == 1
    lines = launcher.run("qps " + " ".join(f"port_num={n} init" for n in range(2, 202))).lines
    assert 64 < len(lines) < 200 and sum("only one a second" in line for line in lines) == 1


@pytest.mark.emulator
@pytest.mark.parametrize("is_full", [False, True], ids=["closed", "full"])
def test_a_stderr_that_takes_nothing_does_no_harm(launcher, is_full):
    reader, writer = os.pipe()
    with open(reader) as reading, open(writer, "wb", buffering=0) as writing:
        os.set_blocking(writer, False)
        while is_full and writing.write(bytes(4096)):
            pass
        os.set_blocking(writer, True)
        if not is_full:
            reading.close()
        output = subprocess.check_output([*launcher.words(), *launcher.program("qps rts init")],
                                         env={**os.environ, **launcher.env}, stderr=writing)
    assert output.split()[2:] == [b"rts", b"-22", b"init", b"0"]


def failures(client):
    return client.call("event.list", types=["program_failure"])["items"]


def test_each_is_an_event_even_if_the_daemon_reads_it_after_the_exit(daemon, client, launcher):
    with daemon.suspended(), launcher.waiting(f"{CONNECT} rtr send") as process:
        lines = process.finish().lines
    wait_for(lambda: len(failures(client)) == 2, "both events")
    events = {event["step"]: event for event in failures(client)}
    for step, line in zip(["transition", "completion"], lines):
        event = events[step]
        assert event["message"].endswith(f"(like-nccl) reports: {line}")
        assert (event["pid"], event["command"], event["device"], event["qp_num"]) == (
            process.pid, "like-nccl", launcher.device, process.results["qps"])


@pytest.mark.root
def test_a_report_is_for_its_user_and_the_admins(daemon, client):
    people = [users.OBSERVER, users.FIRST_USER]
    for user in people:
        daemon.connect(user).call("event.report", step="option", command="x", message=user.name)
    for user in people:
        assert [event["user"] for event in failures(daemon.connect(user))] == [user.name]
    assert failures(daemon.connect(users.SECOND_USER)) == []
    assert len(failures(client)) == 2


def test_a_report_stays_text_and_within_bounds(daemon, client):
    report = {"step": "option", "command": "a\x1b[2J", "device": "absent", "port": 1}
    client.call("event.report", **report, message="b\nport_down")
    [event] = failures(client)
    assert event["message"].endswith(r"(a\x1b[2J) reports: b\x0aport_down")
    assert "device" not in event and "\x1b" not in daemon.log
    client.fails("EINVAL", "event.report", **report, message="x" * 1025)

    steps = [{"method": "event.report", "params": {**report, "message": "x"}}] * 400
    client.send([{"jsonrpc": "2.0", "id": n, **step} for n, step in enumerate(steps)])
    refusals = [reply["error"] for reply in client.receive() if "error" in reply]
    assert 0 < len(refusals) <= 145 and "one a second" in refusals[0]["message"]
