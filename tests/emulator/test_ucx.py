# SPDX-License-Identifier: MIT
"""Stock UCX, and Open MPI over it. UCX_TLS only keeps two processes off shared memory."""

import collections
import re

import pytest

from harness.programs import run
from harness.stock import MPI_PAIR, isolated, packets_sent, pair

TRANSPORTS = ["dc_mlx5", "rc_mlx5", "rc_verbs", "ud_mlx5", "ud_verbs"]
ON_IB = pytest.mark.emulator(profile="ib")


def run_cleanly(command, env):
    result = run(*command, env=env)
    assert not re.search("UCX +(ERROR|WARN)", result.stdout + result.stderr), result
    return result.stdout


@pytest.mark.parametrize("_", ["roce", pytest.param("ib", marks=ON_IB)])
def test_ucx_info_opens_every_transport_of_each_device(emulator, _):
    text = run_cleanly(isolated("ucx_info", "-d"), emulator.env)
    found = re.findall(r"Transport: (\w+)\n# +Device: (mlx5_\d):1", text)
    assert sorted(found) == [(name, f"mlx5_{n}") for name in TRANSPORTS for n in (0, 1)]
    assert "failed to open interface" not in text


@pytest.mark.parametrize("test", ["tag_bw", "ucp_put_bw", "ucp_get"])
def test_ucx_perftest_with_no_variable(emulator, test):
    assert "Final:" in run_cleanly(pair("ucx_perftest", "-t", test, "-n", 20, "-w", 2),
                                   emulator.env)


@pytest.mark.parametrize("transport, test, size", [
    ("rc_x", "tag_bw", 100000), ("rc_x", "ucp_put_lat", 8), ("rc_x", "ucp_fadd", 8),
    ("rc_v", "ucp_put_bw", 65536), ("dc_x", "ucp_get", 65536), ("ud_x", "tag_bw", 100000),
    pytest.param("dc_x", "ucp_put_bw", 65536, marks=ON_IB),
    pytest.param("rc_x", "tag_bw", 100000, marks=ON_IB)])
def test_ucx_perftest_through_the_device(emulator, transport, test, size):
    text = run_cleanly(pair("ucx_perftest", "-t", test, "-s", size, "-n", 20, "-w", 2),
                       {**emulator.env, "UCX_TLS": transport})
    assert "Final:" in text
    assert packets_sent(emulator) >= 20 * max(1, size // 4096)
    used = sum((collections.Counter(item["commands"]) for item in emulator.dump()["devices"]),
               collections.Counter())
    assert bool(used["create_rmp"]) == (transport in ("rc_x", "dc_x"))


def test_open_mpi_moves_the_right_bytes_with_no_variable(emulator):
    assert run_cleanly(isolated(*MPI_PAIR), emulator.env).count("is done") == 2
    assert packets_sent(emulator) >= 256
