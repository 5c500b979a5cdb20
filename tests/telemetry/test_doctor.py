# SPDX-License-Identifier: MIT
"""rdmactl doctor. Where the emulator has no such fault, a test writes what sysfs would show."""

import os
import re
import signal
import socket
import subprocess
from pathlib import Path

import pytest

from harness.doctor import SEVERITIES, Doctor, Report, emulated, sysfs
from harness.ports import device_folder, flap, health, health_when, put, stalled_counter
from harness.programs import SOURCE_DIR, program, run, wait_for
from harness.sshd import Sshd
from harness.users import OBSERVER

SECOND_PORT_DOWN = pytest.mark.emulator(arguments=["--set", "mlx5_1:port_up=0"])


def test_the_manual_lists_every_finding_and_a_test_expects_it():
    source = (SOURCE_DIR / "client/rdmactl/doctor/findings.h").read_text()
    assert {name: level.lower() for name, level in re.findall(r"X\((\w+), (\w+)\)", source)} == (
        SEVERITIES)
    tests = "".join(path.read_text() for path in Path(__file__).parent.glob("test_doctor*.py"))
    assert [name for name in SEVERITIES if not re.search(f'"{name}[ "]', tests)] == []


def test_a_sound_device_passes_with_the_gid_that_the_daemon_would_choose(doctor, client, device):
    report = doctor(device)
    assert report.json["findings"] == []
    chosen, port = client.call("gid.select", device=device), client.call("port.get", device=device)
    (seen,) = report.ports
    assert (seen["gid_index"], seen["gid_reason"]) == (chosen["index"], chosen["reason"])
    for field in ("state", "rate_mbps", "active_mtu", "netdev"):
        assert seen[field] == port[field]
    assert report.environment == {"NCCL_IB_HCA": f"={device}:1", "UCX_NET_DEVICES": f"{device}:1"}


def test_without_a_daemon_it_says_so_and_knows_a_port_that_has_been_up(doctor, backend):
    assert "no_daemon" in [finding["id"] for finding in doctor().json["findings"]]
    backend.port_down()
    wait_for(lambda: f"port_down {backend.device}/1" in doctor().found, "the down")
    backend.port_up()
    wait_for(lambda: list(doctor().found) == [f"port_was_down {backend.device}/1"], "the up")


def test_no_device_names_a_card_that_has_no_driver(new_folder):
    root = new_folder()
    doctor = Doctor({"SYSFS_PATH": str(root)}, root / "nothing.sock")
    assert "card at" not in doctor().has_only("no_device")
    for address, vendor in (("0000:3b:00.0", "0x15b3"), ("0000:01:00.0", "0x8086")):
        (function := root / "bus/pci/devices" / address).mkdir(parents=True)
        (function / "vendor").write_text(vendor)
        (function / "class").write_text("0x020000")
    report = doctor()
    assert re.findall(r"card at (\S+) has no driver", report.has_only("no_device")) == [
        "0000:3b:00.0"]
    assert (report.ports, report.environment) == ([], {})


def test_a_missing_node_or_module(emulator, doctor):
    (emulator.folder / "rdmad-emu.uverbs0").unlink()
    sysfs(emulator, "class/infiniband_verbs/uverbs1").unlink()
    report = doctor()
    assert "--device /dev/infiniband/uverbs0" in report.has_only("no_device_node mlx5_0",
                                                                 "no_device_node mlx5_1")
    assert "ib_uverbs" in report.found["no_device_node mlx5_1"]
    assert [port["gid_index"] for port in report.ports] == [3, 3] and report.environment == {}


def test_a_pod_that_has_only_some_devices_gets_only_those(emulator, doctor):
    (emulator.folder / "rdmad-emu.uverbs0").unlink()
    report = doctor("--ignore", "no_device_node", "--expect-ports", 1)
    report.has_only()
    assert report.environment["UCX_NET_DEVICES"] == "mlx5_1:1"
    doctor("--ignore", "no_device_node", "--expect-ports", 2).has_only("too_few_ports")


@pytest.mark.root
def test_a_node_that_the_user_may_not_open(emulator, doctor):
    (emulator.folder / "rdmad-emu.uverbs0").chmod(0o600)
    report = doctor(user=OBSERVER)
    assert "udev" in report.has_only("permission_denied mlx5_0")
    assert report.environment["UCX_NET_DEVICES"] == "mlx5_1:1"
    doctor().has_only()


def test_a_device_that_no_provider_knows(emulator, doctor):
    (device_folder(emulator) / "device/modalias").write_text("pci:v0000FFFFd0000FFFFsv0sd0\n")
    assert "mlx5_core" in doctor().has_only("no_provider mlx5_0")


def test_a_device_that_does_not_open(emulator, doctor):
    emulator.inject("fail", "mlx5_0", "open", "--count", 0, "--errno", "EIO")
    assert "Input/output error" in doctor().has_only("device_unusable mlx5_0")


def test_a_stalled_device_or_daemon_does_not_hide_the_rest(emulator, doctor):
    def only_the_stalled():
        report = doctor(timeout=1)
        assert {"device_stalled mlx5_0", "daemon_stalled"} <= set(report.found)
        return len(report.found) == 2 and report  # on a busy machine, the other may be late too

    with socket.socket(socket.AF_UNIX) as silent, stalled_counter(emulator):
        silent.bind(str(doctor.socket))
        silent.listen()
        report = wait_for(only_the_stalled, "the sound device to answer")
    assert report.environment["UCX_NET_DEVICES"] == "mlx5_1:1"


def test_a_probe_that_dies_is_a_finding(emulator, doctor):
    emulator.inject("stall", "mlx5_0", "query_port")
    with subprocess.Popen(doctor.command("--json"), env={**os.environ, **doctor.env},
                          stdout=subprocess.PIPE) as process:
        emulator.wait_for_stall()
        (pid,) = [context["pid"] for context in emulator.dump()["contexts"]
                  if context["device"] == "mlx5_0"]
        os.kill(pid, signal.SIGKILL)
        report = Report(process.stdout.read(), process.wait())
    assert "died" in report.has_only("device_unusable mlx5_0")


@pytest.mark.root
def test_the_memlock_limit(emulator, doctor):
    low = ["prlimit", "--memlock=65536:65536"]
    text = doctor(prefix=low, memlock=None, user=OBSERVER).has_only("memlock_limited")
    assert "64 KiB" in text and "LimitMEMLOCK" in text
    doctor(prefix=low, memlock="64KiB", user=OBSERVER).has_only()
    assert "unlimited is expected" in doctor(prefix=low, memlock="unlimited").has_only(
        "memlock_too_low")
    assert "ulimit -l hard" in doctor(prefix=["prlimit", "--memlock=0:65536"],
                                      memlock="64KiB").has_only("memlock_too_low")


@pytest.mark.soft_roce
def test_the_capability_exempts_only_in_the_first_user_namespace(doctor):
    low = ["prlimit", "--memlock=65536"]
    assert "memlock_exempt" in doctor(prefix=low, memlock=None).found
    assert "memlock_limited" in doctor(prefix=[*low, "unshare", "--map-root-user"],
                                       memlock=None).found


@SECOND_PORT_DOWN
@pytest.mark.parametrize("has_daemon", [False, True])
def test_a_port_that_was_never_up_is_no_alarm_unless_it_is_expected(emulator, doctor, start_daemon,
                                                                    has_daemon):
    if has_daemon:
        doctor.socket = start_daemon().socket
    report = doctor()
    report.has_only("port_unused mlx5_1/1")
    assert report.json["status"] == "ok" and report.environment["NCCL_IB_HCA"] == "=mlx5_0:1"
    assert "Expected 2 working ports, and found 1" in doctor("--expect-ports", 2).has_only(
        "too_few_ports", "port_down mlx5_1/1")
    doctor("mlx5_1").has_only("port_down mlx5_1/1")
    doctor("mlx5_0").has_only()


@SECOND_PORT_DOWN
def test_only_an_interface_that_is_not_set_up_is_to_be_set_up(emulator, doctor):
    flags = sysfs(emulator, "class/net/emu1/flags")
    flags.write_text("0x1002\n")
    assert "ip link set emu1 up" in doctor("mlx5_1").has_only("port_down mlx5_1/1")
    flags.write_text("0x1003\n")
    text = doctor("mlx5_1").has_only("port_down mlx5_1/1")
    assert "no carrier" in text and "ip link set" not in text


@emulated("port_up=0", devices=1)
def test_a_host_with_no_active_port(doctor):
    doctor().has_only("no_active_port", "port_unused mlx5_0/1")


def test_a_port_that_is_down_until_an_admin_accepts_it(emulator, doctor, client):
    emulator.port_down()
    health_when(client, up=False)
    doctor().has_only("port_down mlx5_0/1")
    client.call("port.reset_health", device="mlx5_0")
    doctor().has_only("port_unused mlx5_0/1")


@emulated(profile="ib")
def test_infiniband_without_a_subnet_manager(emulator, doctor):
    report = doctor()
    report.has_only()
    assert (report.ports[0]["protocol"], report.ports[0]["gid_index"]) == ("infiniband", 0)
    put(emulator, "state", "2: INIT")
    assert "opensm" in doctor().has_only("no_subnet_manager mlx5_0/1")


def test_devices_go_by_any_of_their_names_and_must_be_there(emulator, doctor):
    guid = (device_folder(emulator, "mlx5_1") / "node_guid").read_text().strip()
    for name in ("mlx5_1/1", "emu1", "0000:04:00.0", "04:00.0/1", guid):
        report = doctor(name)
        report.has_only()
        assert [port["device"] for port in report.ports] == ["mlx5_1"]
    doctor("mlx5_0,mlx5_7,mlx5_1/2").has_only("device_missing mlx5_7", "device_missing mlx5_1/2")


def test_a_device_that_has_gone_or_never_came(emulator, doctor, start_daemon):
    daemon = start_daemon({"rescan_interval_ms": 20,
                           "health": {"expected_up": [{"device": "mlx5_0", "port": 2}]}})
    emulator.inject("unplug", "mlx5_1")
    doctor("--expect-ports", 2).has_only("too_few_ports")
    health_when(daemon.connect(), "mlx5_1", status="missing")
    doctor.socket = daemon.socket
    assert "has gone" in doctor().has_only("device_missing mlx5_1/1", "device_missing mlx5_0/2")


@emulated("mlx5_1:active_speed=128", "mlx5_2:active_speed=128", devices=3)
def test_expected_rates_and_a_slower_management_port(doctor):
    report = doctor("--expect-ports", 2, "--expect-rate", "400Gbit")
    report.has_only()
    assert report.environment["NCCL_IB_HCA"] == "=mlx5_1:1,mlx5_2:1"
    assert doctor("mlx5_0,mlx5_1").environment["NCCL_IB_HCA"] == "=mlx5_0:1,mlx5_1:1"
    assert "100 Gbit/s, and 400 Gbit/s" in doctor("--expect-rate", "400Gbit").has_only(
        "rate_too_low mlx5_0/1")
    doctor().has_only("peer_slower mlx5_0/1")
    doctor("--expect-ports", 3, "--expect-rate", "400Gbit").has_only("too_few_ports",
                                                                     "rate_too_low mlx5_0/1")


def test_gids_that_move_or_do_not_route(emulator, doctor):
    emulator.inject("set", "mlx5_0", "gid.3=none", "gid.11=10.0.0.7")
    report = doctor()
    report.has_only()
    assert [port["gid_index"] for port in report.ports] == [11, 3]
    assert set(report.environment) == {"NCCL_IB_HCA", "UCX_NET_DEVICES"}

    emulator.inject("set", "mlx5_0", "gid.11=none")
    assert "Enable RoCE v2" in doctor().has_only("no_routable_gid mlx5_0/1")
    emulator.inject("set", "mlx5_0", "gid.2=none")
    report = doctor()
    assert "dev emu0" in report.has_only("no_routable_gid mlx5_0/1")
    assert report.environment["UCX_NET_DEVICES"] == "mlx5_1:1"
    emulator.inject("set", "mlx5_0", "gids=none")
    assert "dev emu0" in doctor().has_only("no_gid mlx5_0/1")
    (device_folder(emulator) / "node_type").write_text("4: RNIC\n")
    report = doctor()
    report.has_only()  # iWARP has no use for one
    assert "iWARP" in report.left_out["mlx5_0"]


@pytest.mark.soft_roce
def test_a_real_port_that_loses_its_address(backend, doctor):
    netdev = backend.add_device("rxe1")
    doctor("rxe1").has_only()
    run("ip", "-4", "address", "flush", "dev", netdev)
    wait_for(lambda: "no_routable_gid rxe1/1" in doctor("rxe1").found, "the GID to go")


def test_mtus_at_odds(emulator, doctor):
    mtu = sysfs(emulator, "class/net/emu0/mtu")
    mtu.write_text("4192\n")
    doctor().has_only()
    mtu.write_text("4191\n")
    assert "ip link set emu0 mtu 4192" in doctor().has_only("netdev_mtu_too_small mlx5_0/1")
    emulator.inject("set", "mlx5_0", "active_mtu=1024")
    assert "1024 on mlx5_0/1, 4096 on mlx5_1/1" in doctor().has_only("mtus_differ")
    mtu.write_text("9000\n")
    doctor("mlx5_0").has_only("rdma_mtu_too_small mlx5_0/1")
    emulator.inject("set", "mlx5_0", "max_mtu=1024")
    mtu.write_text("9000\n")
    doctor("mlx5_0").has_only()


def test_a_pcie_link_below_the_ports_rate(emulator, doctor):
    def set_link(function, which, speed, width):
        (function / f"{which}_link_speed").write_text(f"{speed}\n")
        (function / f"{which}_link_width").write_text(f"{width}\n")

    function = device_folder(emulator) / "device"
    set_link(function, "max", "16.0 GT/s PCIe", 16)
    for link in (("8.0 GT/s PCIe", 16), ("Unknown", 0)):
        set_link(function, "current", *link)
        doctor().has_only()
    set_link(function, "current", "8.0 GT/s PCIe", 8)
    text = doctor().has_only("pcie_too_slow mlx5_0/1")
    assert "63.02 Gbit/s of the port's 100 Gbit/s" in text and "can do 16 GT/s x16" in text

    set_link(function, "current", "5.0 GT/s PCIe", 16)
    (device_folder(emulator, "mlx5_1") / "device/physfn").symlink_to(function)
    assert "64 Gbit/s" in doctor("mlx5_1").has_only("pcie_too_slow mlx5_1/1")


def test_errors_that_rise_while_it_watches(emulator, doctor):
    def watched():
        with subprocess.Popen(doctor.command("--json", watch=0.2), stdout=subprocess.PIPE,
                              env={**os.environ, **doctor.env}) as process:
            wait_for(lambda: put(emulator, "counters/symbol_error", next(counts))
                     or process.poll() is not None, "the doctor")
            report = Report(process.stdout.read(), process.returncode)
        return report.found and report

    counts = iter(range(100, 65535))
    put(emulator, "counters/symbol_error", 99)
    doctor(watch=0.05).has_only()
    assert "symbol_error by" in wait_for(watched, "a rise").has_only("errors_rising mlx5_0/1")


def test_errors_that_the_daemon_saw_and_counters_that_are_full(emulator, doctor, client):
    put(emulator, "counters/port_rcv_errors", 7)
    put(emulator, "counters/link_error_recovery", 255, "mlx5_1")
    put(emulator, "counters/symbol_error", "N/A (no PMA)")
    health(client)
    assert "port_rcv_errors by 7" in doctor("mlx5_0").has_only("errors_rising mlx5_0/1")
    assert "link_error_recovery" in doctor().found["counter_saturated mlx5_1/1"]


def test_flaps_are_told_after_recovery(backend, doctor, client):
    flap(backend, client)
    assert "1 time in the last 10min" in doctor().has_only(f"port_was_down {backend.device}/1")
    flap(backend, client, 2)
    assert "3 times" in doctor().has_only(f"port_flapping {backend.device}/1")
    doctor("--ignore", "port-flapping,no_gid").has_only()


def test_a_link_that_is_narrower_than_it_was(emulator, doctor, client):
    emulator.inject("set", "mlx5_0", "active_width=16")
    health_when(client, degraded=True)
    assert "50 Gbit/s (2X), and has had 100 Gbit/s (4X)" in doctor().has_only(
        "port_degraded mlx5_0/1", "peer_slower mlx5_0/1")


def test_env_prints_only_variables_and_keeps_the_exit_status(emulator, doctor):
    result = run(*doctor.command("--env", "mlx5_1,mlx5_7"), env=doctor.env, status=1)
    assert result.stdout.split() == ["NCCL_IB_HCA==mlx5_1:1", "UCX_NET_DEVICES=mlx5_1:1"]
    assert "without --env" in result.stderr


@pytest.mark.parametrize("words, complaint", [
    ("--expect-ports 0", "at least 1"), ("--expect-rate 400", "400Gbit"),
    ("--expect-rate fast", "400Gbit"), ("--expect-memlock lots", "64GiB"),
    ("--timeout 0", "above 0"), ("--timeout 1 --watch 1", "below the --timeout"),
    ("--ignore port_dwn", "port_down"), ("--ignore 3", "ids of findings"),
    ("mlx5_0/0", "DEVICE/PORT"), ("/1", "DEVICE/PORT"), ("[]", "empty"),
    ("--fail-on port_dwn", "port_down"), ("--fail-on no_gid --ignore no_gid", "both"),
    ("--env --print-expect", "only one"), ("--config /nonexistent", "cannot be read"),
    ("--from /nonexistent", "cannot be read"), ("--capture /nonexistent/a", "cannot be written"),
    ("--capture /dev/full", "cannot be written"), ("-H there --from a", "-H"),
    ("-H there --capture a", "--capture -")])
def test_wrong_usage(tmp_path, words, complaint):
    result = run(program("rdmactl"), "--socket", tmp_path / "nothing.sock", "doctor",
                 *words.split(), env={"SYSFS_PATH": str(tmp_path)}, status=2)
    assert complaint in result.stderr and result.stdout == ""


def test_another_host_makes_its_own_checks(emulator, doctor, tmp_path, new_folder):
    (tmp_path / "rdmactl").symlink_to(program("rdmactl"))
    sshd = Sshd(tmp_path, {**emulator.env, "PATH": tmp_path})
    try:
        sshd.wait_until_ready()
        emulator.inject("set", "mlx5_0", "gid.3=none")
        doctor.env = {**sshd.env, "SYSFS_PATH": str(new_folder())}
        doctor("mlx5_0,emu1", "-H", sshd.host, "--expect-rate", "100Gbit", "--ignore",
               "gid_indices_differ").has_only("no_routable_gid mlx5_0/1")
    finally:
        sshd.kill()


def test_what_the_daemon_has_not_brought_back(start_daemon, emulator):
    daemon = start_daemon()
    state = daemon.folder / "state"
    daemon.connect().call("region.create", name="cache", size=1)
    daemon.stop()
    for path in state / "regions/999.json", state / "sets/qos.json":
        path.parent.mkdir()
        path.write_text("{")

    daemon = start_daemon(folder=daemon.folder)
    doctor = Doctor(emulator.env, daemon.socket)
    report = doctor()
    assert "(cache)" in report.has_only("object_gone", "object_held", "set_failed")
    assert "(region:999)" in report.found["object_held"] and "(qos)" in report.found["set_failed"]
    daemon.stop()
    for name in "regions/999.json", "sets/qos.json", "boot.json":
        (state / name).unlink()
    start_daemon(folder=daemon.folder)
    assert "reboot" in doctor().has_only("object_ended")
