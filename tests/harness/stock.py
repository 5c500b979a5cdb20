# SPDX-License-Identifier: MIT
"""Command lines for stock programs. Their servers bind every address, so each gets a network
namespace of its own, with only loopback."""

import contextlib
import os
import signal
import subprocess
from pathlib import Path

from harness.programs import SOURCE_DIR, in_guest

SERVER_AND_CLIENT = """
"$@" $SERVER_WORDS &
until ss -Hltn | grep -q ":$PORT "; do kill -0 $!; sleep 0.05; done
"$@" $CLIENT_WORDS 127.0.0.1
wait $!
"""

START_CM_SERVER = """
await_listener() {
    until $AT_SERVER rdma resource show cm_id | grep -q LISTEN; do kill -0 $server; sleep 0.05; done
}
$AT_SERVER "$@" $SERVER_WORDS & server=$!
await_listener
"""

CM_PAIR = START_CM_SERVER + """
"$@" $CLIENT_WORDS
wait $server
"""

# perftest connects twice, and its client crashes if it is there before the server listens again.
# So each QP is created only while the server listens.
PERFTEST_CM_PAIR = START_CM_SERVER + """
"$EMULATOR" inject stall $DEVICE create_qp --count 100
"$@" $CLIENT_WORDS & client=$!
while kill -0 $client 2>/dev/null; do
    if "$EMULATOR" dump | jq -e '.devices[].stalled[]' >/dev/null; then
        await_listener
        "$EMULATOR" inject release $DEVICE
    fi
    sleep 0.1
done
wait $client
wait $server
"""

# Since rdma-core 59, rping's client can hang as it exits: one thread waits for an event that
# another has destroyed with its id. The server exits once the client has printed and disconnected.
RPING_PAIR = START_CM_SERVER + """
"$@" -c & client=$!
wait $server
kill $client 2>/dev/null || true
wait $client || [ $? = 143 ] # SIGTERM
"""
LAST_RPING = "ping data: rdma-ping-2"

# Debian's settings leave UCX out, and the tests may run as root on a single core.
MPI_PAIR = ["mpirun", "--allow-run-as-root", "--oversubscribe", "-n", "2", "--mca", "pml", "ucx",
            "--mca", "osc", "ucx", "/usr/bin/python3", SOURCE_DIR / "tests/harness/mpi_pair.py"]


def isolated(*command):
    """The guest has no network card, and Soft-RoCE works only in its first namespace."""
    if in_guest():
        return list(command)
    as_user = ["--map-current-user", "--keep-caps"] if os.geteuid() else []
    return ["unshare", "--net", *as_user, "sh", "-ec", 'ip link set lo up; exec "$@"', "sh",
            *command]


def pair(*command, server="", client=""):
    """Runs the command as a server, and then as its client. The two strings add words to each."""
    port = 13337 if "ucx_perftest" in command else 47592 if "fi_pingpong" in command else 18515
    return isolated("env", f"PORT={port}", f"SERVER_WORDS={server}", f"CLIENT_WORDS={client}",
                    "sh", "-ec", SERVER_AND_CLIENT, "sh", *command)


def cm_pair(*command, server="", client=""):
    """Like pair(), for a server that listens through rdma_cm. `client` names its address."""
    return isolated("env", f"SERVER_WORDS={server}", f"CLIENT_WORDS={client}",
                    "sh", "-ec", CM_PAIR, "sh", *command)


def perftest_cm_pair(emulator, *command, address, device="mlx5_0", at_server=""):
    """For perftest with -R. `device` is the client's."""
    return ["env", f"EMULATOR={emulator}", f"AT_SERVER={at_server}", f"CLIENT_WORDS={address}",
            f"DEVICE={device}", "sh", "-ec", PERFTEST_CM_PAIR, "sh", *command]


def rping_pair(address, launcher=(), at_server=""):
    """Three checked pings, for the last of which each side prints LAST_RPING."""
    return ["env", f"AT_SERVER={at_server}", "SERVER_WORDS=-s", "sh", "-ec", RPING_PAIR, "sh",
            *launcher, "stdbuf", "-oL", "rping", "-V", "-v", "-C", 3, "-a", address]


@contextlib.contextmanager
def running(command, env):
    """Kills all of its processes at the end."""
    with subprocess.Popen(list(map(str, command)), env={**os.environ, **env},
                          stdin=subprocess.DEVNULL, start_new_session=True) as process:
        try:
            yield process
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)


def packets_sent(emulator):
    emulator.dump()  # which brings the counters up to date
    counters = Path(emulator.env["SYSFS_PATH"]).glob(
        "class/infiniband/*/ports/1/counters/port_xmit_packets")
    return sum(int(counter.read_text()) for counter in counters)
