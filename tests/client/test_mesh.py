# SPDX-License-Identifier: MIT
"""rdmactl mesh on the emulator's hosts."""

import collections
import os
import pty
import shlex
import subprocess

from harness.doctor import emulated
from harness.paths import command, environment, meddling_rsh, survey
from harness.programs import TIMEOUT, run


def mesh(emulator, hosts, *words, **options):
    return survey(environment(emulator), "mesh", hosts, "--flows", 1, *words, **options)


def partners(report):
    """How many hosts each host was tried against."""
    pairs = [(path["from"]["host"], path["to"]["host"]) for path in report.paths]
    assert len(set(report.pairs)) == len(pairs)
    return collections.Counter(host for host, _ in set(pairs))


@emulated(hosts=16, devices=4)
def test_the_one_bad_port_among_64_is_named(emulator):
    emulator.inject("path", "host11/mlx5_2", "all", "drop")
    report = mesh(emulator, "host[1-16]")
    assert report.culprits == [("port", "host11", "mlx5_2", "no_path")]
    assert report.json["culprits"][0]["explains"] == 15
    assert (len(report.paths), len(report.faulty)) == (16 * 15 * 4, 30)
    assert set(partners(report).values()) == {15} and not report.json["sampled"]
    assert all(path["rtt_us"] and path["send_rtt_us"] for path in report.paths
               if path["status"] == "ok")


@emulated(hosts=5, devices=2)
def test_a_bad_host_a_bad_rail_and_a_path_that_nothing_explains(emulator, tmp_path):
    emulator.inject("path", "host4", "all", "mtu", 1500)
    assert mesh(emulator, "host[2-5]").culprits == [("host", "host4", None, "mtu_too_small")]
    assert mesh(emulator, "host[3-4]").culprits == []

    emulator.inject("path", "all", "all", "clear")
    for host in range(1, 5):
        emulator.inject("path", f"host{host}/mlx5_1", "all", "drop")
    assert mesh(emulator, "host[1-4]").culprits == [("rail", None, "mlx5_1", "no_path")]

    emulator.inject("path", "all", "all", "clear")
    emulator.inject("path", "host1/mlx5_0", "host2/mlx5_0", "one-way")
    emulator.inject("port-down", "host3/mlx5_1")
    emulator.inject("unplug", "host5/mlx5_0")
    (tmp_path / "hosts").write_text("host[1-3]\nhost4\nhost5\n")
    lines = run(*command("mesh", tmp_path / "hosts", "--flows", 1), env=environment(emulator),
                status=1).stdout.splitlines()
    assert lines[0] == "9 of 20 paths have a fault."
    assert sorted(line.split(":")[0] for line in lines[1:7:2]) == [
        "failure one_way host1 mlx5_0/1 and host2 mlx5_0/1", "failure port_down host3 mlx5_1/1",
        "warning no_counterpart host5 mlx5_0/1"]
    assert lines[8:14] == ["          1 2 3 4 5", " 1 host1  - 1 1 . 1", " 2 host2  1 - 1 . 1",
                           " 3 host3  1 1 - 1 X", " 4 host4  . . 1 - 1", " 5 host5  1 1 X 1 -"]


@emulated(hosts=6, devices=1)
def test_hosts_that_are_dead_slow_or_without_rdmactl_are_rows(emulator, tmp_path):
    rsh = meddling_rsh(emulator, "if host == 'host5' and any('sent' in o for o in outcomes): "
                                 "far.kill(); sys.exit()")
    (tmp_path / "rsh").write_text(f"""
        echo "$1" >>{tmp_path}/logins
        case $1 in
        slow) exec cat >/dev/null 3>&1 ;;
        bare) shift; PATH=/nowhere; exec "$@" ;;
        *) exec {rsh} "$@" ;;
        esac""")
    emulator.inject("unplug", "host4/mlx5_0")
    report = mesh(emulator, "host[1-5],dead,slow,bare", "--rsh",
                  shlex.join(["sh", str(tmp_path / "rsh")]), timeout=TIMEOUT / 12)
    assert report.hosts == {"host1": "ok", "host2": "ok", "host3": "ok", "host4": "no_rail",
                            "host5": "lost", "dead": "unreachable", "slow": "timeout",
                            "bare": "no_rdmactl"}
    assert report.statuses == ["ok"] * 6
    assert sorted((tmp_path / "logins").read_text().split()) == sorted(report.hosts)


@emulated(hosts=33, devices=1)
def test_past_32_hosts_pairs_are_sampled_unless_all_are_asked_for(emulator):
    emulator.inject("port-down", "host20/mlx5_0")
    report = mesh(emulator, "host[1-33]")
    assert report.json["sampled"] and len(partners(report)) == 33
    assert set(partners(report).values()) == {15, 16}
    assert report.culprits == [("port", "host20", "mlx5_0", "port_down")]

    # Ports that are down cost no traffic.
    for host in range(4, 34):
        emulator.inject("port-down", f"host{host}/mlx5_0")
    report = mesh(emulator, "host[1-33]", "--full")
    assert not report.json["sampled"] and set(partners(report).values()) == {32}


@emulated(hosts=3, devices=1)
def test_progress_is_shown_on_a_terminal_and_erased(emulator):
    ours, theirs = pty.openpty()
    with open(ours, "rb", buffering=0) as terminal, open(theirs, "wb") as errors:
        output = subprocess.run(command("mesh", "host[1-3]"), stderr=errors, text=True,
                                stdout=subprocess.PIPE, timeout=TIMEOUT, check=True,
                                env={**os.environ, **environment(emulator), "TERM": "xterm"}).stdout
        shown = b""
        while not shown.endswith(b"fault\r\x1b[K"):
            shown += terminal.read(4096)
    assert b"Round 3 of 3: 2 paths tried, 0 with a fault" in shown
    assert output.startswith("No problem found on 3 paths.\n")
