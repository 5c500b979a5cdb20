# SPDX-License-Identifier: MIT
"""--tos and --sl, with no daemon."""

import contextlib
import socket

import pytest

from harness.like_nccl import CONNECT, explanations
from harness.programs import program, run, wait_for
from harness.stock import cm_pair, isolated, packets_sent, pair, perftest_cm_pair, running

ETH_P_ALL = 3

# Soft-RoCE lives in the first namespace, so these rules keep two of its own addresses apart, and
# send what goes between them through a router.
TWO_HOSTS = """
ip netns add router
ip netns exec router sysctl -qw net.ipv4.ip_forward=1
for end in a:1 b:2; do
    name=${end%:*} net=10.99.${end#*:}
    ip link add h$name type veth peer name r$name netns router
    ip address add $net.1/24 dev h$name
    ip link set h$name up
    ip -n router address add $net.254/24 dev r$name
    ip -n router link set r$name up
    sysctl -qw net.ipv4.conf.h$name.accept_local=1 net.ipv4.conf.h$name.rp_filter=0
    rdma link add rxe_$name type rxe netdev h$name
    ip route add default via $net.254 table 9${end#*:}
    ip rule add pref 5 iif h$name table local
done
ip rule add pref 10 from 10.99.1.1 to 10.99.2.1 table 91
ip rule add pref 10 from 10.99.2.1 to 10.99.1.1 table 92
ip rule add pref 100 table local
ip rule delete pref 0
"""
ONE_HOST = """
ip rule add pref 0 table local
for pref in 5 5 10 10 100; do ip rule delete pref $pref; done
ip link delete ha
ip link delete hb
ip netns delete router
"""


@pytest.fixture
def two_hosts(backend):
    try:
        run("sh", "-ec", TWO_HOSTS)
        yield
    finally:
        run("sh", "-c", ONE_HOST)


def marks(emulator, kind):
    addresses = [item.get("ah_attr", item) for item in emulator.objects(kind)
                 if item.get("dest_qp_num", True)]
    return {(address["traffic_class"], address["sl"]) for address in addresses}


@pytest.mark.parametrize("options, wanted", [
    ("", 0), ("--tos 104", 0x680),
    pytest.param("--sl 5 --tos 2", 0x25, marks=pytest.mark.emulator)])
def test_a_program_that_loads_verbs_as_nccl_does(launcher, options, wanted):
    results, lines = launcher.run(f"{CONNECT} marks write arrived", options)
    assert (results["marks"], results["arrived"], lines) == (wanted, 1, [])


@pytest.mark.emulator
def test_children_and_an_inner_run_keep_the_marks(launcher):
    prefix = [*launcher.words("--tos 8 --sl 1"), "sh", "-c", '"$@"; true', "sh"]
    assert launcher.run("qps init rtr marks", "--sl 2", prefix).results["marks"] == 0x82


@pytest.mark.parametrize("command, kind", [
    ("ib_write_bw -F -D 1000", "qp"), ("ib_send_bw -F -D 1000 -c UD", "ah"),
    ("ucx_perftest -t tag_lat -n 1000000000", "qp"),
    ("fi_pingpong -p verbs -e msg -S 64 -I 1000000000", "qp")])
def test_stock_programs(emulator, launcher, command, kind):
    with running(pair(*launcher.words("--tos 40 --sl 3"), *command.split()),
                 {**launcher.env, "UCX_TLS": "rc"}):
        assert wait_for(lambda: marks(emulator, kind), "a connection") == {(40, 3)}


@pytest.mark.parametrize("options, wanted", [("", (104, 0)), ("--tos 40 --sl 3", (40, 3))])
def test_marks_win_over_the_type_of_service_of_rdma_cm(emulator, launcher, options, wanted):
    command = perftest_cm_pair(program("rdmad-emu"), *launcher.words(options),
                               *"ib_write_bw -F -D 1000 -R -T 104".split(), address="192.0.2.1")
    with running(isolated(*command), launcher.env):
        wait_for(lambda: packets_sent(emulator) > 100, "traffic")
        # Its first connection carries only its own parameters, and gets no type of service.
        assert marks(emulator, "qp") - {(0, 0)} == {wanted}


def test_both_ends_of_rping_are_marked(emulator, launcher):
    with running(cm_pair(*launcher.words("--tos 40"), "rping", "-a", "192.0.2.2", server="-s",
                         client="-c -I 192.0.2.1"), launcher.env):
        wait_for(lambda: packets_sent(emulator), "traffic")
        assert {(qp["device"], qp["ah_attr"]["traffic_class"])
                for qp in emulator.objects("qp")} == {("mlx5_0", 40), ("mlx5_1", 40)}


@pytest.mark.emulator(profile="ib")
def test_infiniband_without_a_route_header_has_no_traffic_class(launcher):
    launcher.gid_index = 0
    results, [line] = launcher.run(f"is_global=0 dlid=1 {CONNECT} marks write", "--tos 8 --sl 2")
    assert (results["marks"] & 15, results["write"]) == (2, 0) and "Use --sl." in line


@pytest.mark.emulator
def test_a_program_that_goes_round_the_library_is_told_once(launcher):
    results, [line] = launcher.run(f"{CONNECT} register write", "--tos 8",
                                   env={"LOAD_WITH_DLSYM": "1"})
    assert results["write"] == 0 and "such as through dlsym()" in line


@pytest.mark.emulator
def test_qps_from_devx_are_reported(launcher):
    result = run(*pair(*launcher.words("--tos 8"), "env", "UCX_IB_MLX5_DEVX=y", "ucx_perftest",
                       "-t", "tag_bw", "-n", 5, "-w", 1), env=launcher.env)
    assert ["through DevX" in line for line in explanations(result.stderr)] == [True, True]


@pytest.mark.soft_roce
def test_a_capture_shows_the_dscp_of_rping(two_hosts, launcher):
    def rping(options, *words):
        return [*launcher.words(options), "rping", "-C", 3, "-V", "-a", "10.99.2.1", *words]

    with socket.socket(socket.AF_PACKET, socket.SOCK_DGRAM, socket.htons(ETH_P_ALL)) as capture, \
            running(rping("--tos 40", "-s"), launcher.env):
        capture.bind(("ha", ETH_P_ALL))
        wait_for(lambda: "LISTEN" in run("rdma", "resource", "show", "cm_id").stdout, "the server")
        result = run(*rping("--tos 104", "-c", "-I", "10.99.1.1"), env=launcher.env)
        seen = set()
        with contextlib.suppress(BlockingIOError):
            while packet := capture.recv(9000, socket.MSG_DONTWAIT):
                is_roce = packet[0] == 0x45 and packet[22:24] == (4791).to_bytes(2, "big")
                # The connection manager's own messages are the kernel's, and go to QP 1.
                if is_roce and int.from_bytes(packet[33:36], "big") != 1:
                    seen.add((socket.inet_ntoa(packet[12:16]), packet[1] >> 2))
    assert seen == {("10.99.1.1", 26), ("10.99.2.1", 10)}
    assert explanations(result.stderr) == []


def test_libfabric_runs_and_its_probes_are_not_reported(launcher):
    result = run(*pair(*launcher.words("--tos 104"), "fi_pingpong", "-p", "verbs", "-e", "msg",
                       "-S", 64, "-I", 5), env=launcher.env)
    assert result.stdout.count("=5 ") == 2 and explanations(result.stderr) == [], result
