# SPDX-License-Identifier: MIT
"""rdma-core's and perftest's own programs, as an unprivileged user."""

import os
from pathlib import Path

import pytest

from harness.programs import program, run
from harness.stock import LAST_RPING, isolated, perftest_cm_pair, rping_pair
from harness.users import OBSERVER

SERVER_AND_CLIENT = """
$AS_USER "$EMULATOR" run --profile "$PROFILE" -- sh -ec '
    "$@" -d mlx5_0 &
    until ss -Hltn | grep -q .; do kill -0 $!; sleep 0.05; done
    "$@" -d mlx5_1 127.0.0.1
    wait $!' sh "$@"
"""


@pytest.fixture
def unprivileged(new_folder):
    """The words that drop root, if need be, and a copy of rdmad-emu that any user can reach."""
    emulator = Path(program("rdmad-emu"))
    shim = emulator.parent / "emulator/.libs/rdmad-emu-shim.so"
    if os.geteuid() != 0:
        return [], emulator
    words = ["setpriv", f"--reuid={OBSERVER.uid}", f"--regid={OBSERVER.gid}", "--clear-groups"]
    if not shim.exists():
        return words, emulator
    prefix = new_folder()
    for file, folder in (emulator, "bin"), (shim, "lib/rdmad"):
        run("install", "-D", file, "-t", prefix / folder)
    return words, prefix / "bin/rdmad-emu"


@pytest.mark.parametrize("profile, present, absent", [
    ("roce", ["Ethernet", "::ffff:192.0.2.1, RoCE v2", "ODP_SUPPORT", "max_tso:\t\t\t262144"], []),
    ("ib", ["InfiniBand\n", "50.0 Gbps", "port_lid:\t\t2", "atomic_cap"],
     ["RoCE", "ATOMIC_NONE"]),
    ("minimal", ["Ethernet", "ATOMIC_NONE"], ["ODP_SUPPORT", "XRC", "device memory"]),
])
def test_devinfo(unprivileged, profile, present, absent):
    as_user, emulator = unprivileged
    text = run(*as_user, emulator, "run", "--profile", profile, "--", "ibv_devinfo", "-v").stdout
    assert text.count("PORT_ACTIVE (4)") == 2
    assert [words for words in present + absent if words in text] == present


@pytest.mark.parametrize("profile, command, success", [
    ("roce", "ibv_rc_pingpong -c -g 3 -n 100 -s 16384", "100 iters in"),
    ("roce", "ibv_rc_pingpong -c -g 0 -n 100 --events", "100 iters in"),
    ("roce", "ibv_rc_pingpong -c -g 1 -n 100 --ts", "100 iters in"),
    ("roce", "ibv_rc_pingpong -c -g 3 -n 100 --dm", "100 iters in"),
    ("ib", "ibv_rc_pingpong -c -n 100 --odp --prefetch --new_send", "100 iters in"),
    ("minimal", "ibv_rc_pingpong -c -g 3 -n 100", "100 iters in"),
    ("roce", "ibv_ud_pingpong -c -g 3 -n 100", "100 iters in"),
    ("ib", "ibv_ud_pingpong -c -n 100", "100 iters in"),
    ("roce", "ibv_uc_pingpong -c -g 3 -n 100", "100 iters in"),
    ("roce", "ibv_srq_pingpong -c -g 3 -n 100", "100 iters in"),
    ("roce", "ib_write_bw -F -n 200", " 65536      200 "),
    ("ib", "ib_write_bw -F -n 200 -c DC", " 65536      200 "),
    ("roce", "ib_read_bw -F -n 200", " 65536      200 "),
    ("roce", "ib_atomic_bw -F -n 200", " 8          200 "),
])
def test_traffic(unprivileged, profile, command, success):
    as_user, emulator = unprivileged
    result = run(*isolated("sh", "-ec", SERVER_AND_CLIENT, "sh", *command.split()), cwd="/",
                 env={"AS_USER": " ".join(as_user), "EMULATOR": str(emulator), "PROFILE": profile})
    assert result.stdout.count(success) == 2, result.stdout
    assert "invalid data" not in result.stdout


# Some of them open a TCP port before they use rdma_cm.
ON_TWO_HOSTS = """
$AS_USER "$EMULATOR" run --hosts 2 --profile "$PROFILE" -- sh -ec '
    "$EMULATOR" rsh host2 $SERVER &
    until ss -Hltn | grep -q . || "$EMULATOR" rsh host2 rdma resource show cm_id | grep -q LISTEN
    do kill -0 $!; sleep 0.05; done
    $CLIENT
    wait $!'
"""
FAR = "198.18.1.2"


def on_two_hosts(unprivileged, script, profile, server, client):
    as_user, emulator = unprivileged
    return run(*isolated("sh", "-ec", script), cwd="/", env={
        "AS_USER": " ".join(as_user), "EMULATOR": str(emulator), "PROFILE": profile,
        "SERVER": server, "CLIENT": client})


@pytest.mark.parametrize("profile, command, server, client, success", [
    ("roce", "udaddy -C 3", "", f"-s {FAR}", "return status 0"),
    ("roce", "fi_pingpong -p verbs -e msg -S 64 -I 5 -c", "", "127.0.0.1", "=5 "),
    ("roce", "fi_pingpong -p verbs -e dgram -S 64 -I 5 -c", "", "127.0.0.1", "=5 "),
])
def test_rdma_cm_between_hosts(unprivileged, profile, command, server, client, success):
    result = on_two_hosts(unprivileged, ON_TWO_HOSTS, profile, f"{command} {server}",
                          f"{command} {client}")
    assert result.stdout.count(success) == 2, result


@pytest.mark.parametrize("profile", ["roce", "ib"])
def test_rping_between_hosts(unprivileged, profile):
    as_user, emulator = unprivileged
    result = run(*as_user, emulator, "run", "--hosts", 2, "--profile", profile, "--",
                 *rping_pair(FAR, at_server=f"{emulator} rsh host2"), cwd="/")
    assert result.stdout.count(LAST_RPING) == 2, result


def test_perftest_between_hosts_through_rdma_cm(unprivileged):
    as_user, emulator = unprivileged
    command = perftest_cm_pair(emulator, *"ib_write_bw -F -n 50 -R -d mlx5_1".split(), address=FAR,
                               device="host1/mlx5_1", at_server=f"{emulator} rsh host2")
    result = run(*isolated(*as_user, emulator, "run", "--hosts", 2, "--", *command), cwd="/")
    assert result.stdout.count(" 65536      50 ") == 2, result


# fi_pingpong has no last handshake. With RDM endpoints, the side that learns of the other's exit
# before it has read the last message fails or waits for ever. So both are ended at their results.
UNTIL_BOTH_RESULTS = """
$AS_USER "$EMULATOR" run --hosts 2 --profile "$PROFILE" -- sh -c '
    out=$(mktemp)
    "$EMULATOR" rsh host2 $SERVER >>"$out" & sides=$!
    while kill -0 $! && ! ss -Hltn | grep -q .; do sleep 0.05; done
    $CLIENT >>"$out" & sides="$sides $!"
    while [ "$(grep -c =5 "$out")" != 2 ] && ps -p "$sides" >/dev/null; do sleep 0.05; done
    kill -KILL $sides
    cat "$out" && rm "$out"'
"""


def test_libfabrics_reliable_datagrams_between_hosts(unprivileged):
    command = "stdbuf -oL fi_pingpong -p verbs -e rdm -S 64 -I 5 -c"
    result = on_two_hosts(unprivileged, UNTIL_BOTH_RESULTS, "ib", command, f"{command} 127.0.0.1")
    assert result.stdout.count("=5 ") == 2, result
