# SPDX-License-Identifier: MIT
"""Stock programs, plain and under "rdmactl run"."""

import os
import shlex
import subprocess

from rig import DEVICE, Rig

SERVER_AND_CLIENT = """
ip link set lo up
{server} >/dev/null &
until ss -Hltn | grep -q :18515; do kill -0 $!; sleep 0.02; done
{client} 127.0.0.1
wait $!
"""


def prefix(rig: Rig, under_run: bool) -> list[str]:
    return [str(rig.build / "rdmactl"), "run", "--"] if under_run else []


def perftest_pair(server: list[str], client: list[str], isolate: bool = True) -> list[float]:
    """The figures of the client's result line.

    The server binds every address, so the two get a network namespace of their own.
    """
    as_user = ["--map-current-user", "--keep-caps"] if os.geteuid() else []
    script = SERVER_AND_CLIENT.format(server=shlex.join(server), client=shlex.join(client))
    namespace = ["unshare", "--net", *as_user] if isolate else []
    output = subprocess.run([*namespace, "sh", "-ec", script], text=True, stdout=subprocess.PIPE,
                            check=True).stdout
    line = next(words for words in map(str.split, output.splitlines())
                if words and words[0].isdigit())
    return [float(word) for word in line]


def perftest(rig: Rig, under_run: bool, program: str, count: int) -> list[float]:
    command = [*prefix(rig, under_run), program, "-F", "-d", DEVICE, "-n",
               str(max(5, rig.count(count)))]
    return perftest_pair(command, command)


def write_seconds(rig: Rig, under_run: bool) -> float:
    """For one write, by the average bandwidth."""
    size, _, _, mebibytes_a_second, _ = perftest(rig, under_run, "ib_write_bw", 10000)
    return size / (mebibytes_a_second * (1 << 20))


def send_seconds(rig: Rig, under_run: bool) -> float:
    """The typical latency, which is the median."""
    return perftest(rig, under_run, "ib_send_lat", 500)[4] / 1e6


def poll_seconds(rig: Rig, under_run: bool, is_extended: bool) -> float:
    output = subprocess.run([*prefix(rig, under_run), rig.build / "bench/poll",
                             str(rig.count(200000))], text=True, stdout=subprocess.PIPE, check=True)
    return float(output.stdout.split()[is_extended])
