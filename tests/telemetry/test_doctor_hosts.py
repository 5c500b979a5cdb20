# SPDX-License-Identifier: MIT
"""rdmactl doctor on the emulator's whole hosts: silent on each, and right about each fault."""

import json
import shlex

import pytest

from harness.doctor import SEVERITIES, sysfs
from harness.programs import program, run

RAILS = [f"mlx5_{number}" for number in (0, 3, 4, 5, 6, 9, 10, 11)]
UPLINK = "mlx5_0/290"
B200_RAILS = [f"mlx5_{number}" for number in range(4, 12)]


def host(options):
    return pytest.mark.emulator(arguments=["--profile", *options.split()])


def case(options, *values):
    return pytest.param(*values, marks=host(options), id=f"{options}: {values[0]}"[:70])


def inject_all(emulator, actions):
    for action in filter(None, actions.split(";")):
        emulator.inject(*shlex.split(action))


def faults(report):
    return {name for name in report.found if SEVERITIES[name.split()[0]] != "note"}


def offered(report):
    return [name.split(":")[0] for name in report.environment["NCCL_IB_HCA"][1:].split(",")]


def slow_pcie(device):
    return {f"pcie_too_slow {device}/1", f"peer_pcie_slower {device}"}


@pytest.mark.parametrize("devices", [
    case("rails", RAILS),
    case("b200", B200_RAILS),
    case("bonded", [f"mlx5_bond_{number}" for number in range(4)]),
    case("socket-direct", ["mlx5_0", "mlx5_1"]),
    case("sriov", ["mlx5_0", "mlx5_1"]),
    case("sriov-ib", ["mlx5_0", "mlx5_1"]),
    case("switchdev", ["mlx5_5", "mlx5_6"]),
])
def test_a_sound_host_has_no_finding_and_jobs_get_its_rails(doctor, devices):
    report = doctor()
    assert report.found == {}
    assert offered(report) == devices


@pytest.mark.parametrize("actions, findings", [
    case("rails --set mlx5_4:port_up=0", "", {"peer_down mlx5_4/1"}),
    case("rails", "port-down mlx5_4", {"port_down mlx5_4/1"}),
    case("rails", "interface-down mlx5_0", {"port_down mlx5_0/1"}),
    case("rails", "port-down mlx5_7", {"port_down mlx5_7/1"}),
    case("rails --set mlx5_9:active_width=16", "", {"peer_slower mlx5_9/1"}),
    case("rails", "rate mlx5_0 HDR 4", {"peer_slower mlx5_0/1"}),
    case("rails", "pcie mlx5_5 32 8", slow_pcie("mlx5_5")),
    case("rails", "pcie mlx5_5 16 16 above-switch", slow_pcie("mlx5_5")),
    case("rails", "firmware mlx5_10 28.39.3004", {"firmware_differs mlx5_10"}),
    case("rails", "unbind mlx5_3", {"card_without_device 0000:23:00.0"}),
    case("rails", "address mlx5_6 none", {"no_routable_gid mlx5_6/1"}),
    case("rails", "acs mlx5_11 on", {"acs_redirects mlx5_11/1"}),
    case("rails", "acs mlx5_1 on; iommu mlx5_1 DMA", set()),
    case("rails", "iommu mlx5_3 DMA-FQ", {"iommu_translates mlx5_3/1"}),
    case("b200", "port-down mlx5_4", {"port_down mlx5_4/1"}),
    case("b200", "port-down mlx5_0", set()),
    case("b200", "rate mlx5_7 XDR 2", {"peer_slower mlx5_7/1"}),
    case("b200", "pcie mlx5_8 32 16", {"pcie_too_slow mlx5_8/1"}),
    case("b200", "pcie mlx5_8 32 8 above-switch", slow_pcie("mlx5_8")),
    case("b200", "pkey mlx5_9 0 0x7fff", {"limited_pkey mlx5_9/1"}),
    case("b200", "subnet mlx5_4 fe80:0:0:2::", {"subnets_differ mlx5_4/1"}),
    case("b200", "subnet mlx5_6 none", {"no_subnet_manager mlx5_6/1"}),
    case("b200", "unbind mlx5_11", {"card_without_device 0000:53:00.0"}),
    case("bonded", "member-down mlx5_bond_1 enp27s0f0np0", {"bond_member_down mlx5_bond_1/1"}),
    case("bonded", "member-down mlx5_bond_3 enp43s0f1np1", {"bond_member_down mlx5_bond_3/1"}),
    case("bonded", "port-down mlx5_bond_2", {"port_down mlx5_bond_2/1"}),
    case("bonded", "address mlx5_bond_3 none", {"no_routable_gid mlx5_bond_3/1"}),
    case("bonded", "pcie mlx5_bond_0 32 8", slow_pcie("mlx5_bond_0")),
    case("socket-direct", "pcie mlx5_1 16 8", slow_pcie("mlx5_1")),
    case("sriov", "to-pod mlx5_2 shared; to-pod mlx5_3 exclusive; unbind mlx5_4", set()),
    case("sriov", "port-down mlx5_1", {"port_down mlx5_1/1"}),
    case("sriov", "unbind mlx5_1", {"card_without_device 0000:19:00.0"}),
    case("switchdev", "to-pod mlx5_1 shared; to-pod mlx5_2 exclusive", set()),
    case("switchdev", "port-down mlx5_0", {f"port_down {UPLINK}", "no_active_port"}),
    case("switchdev", "interface-down mlx5_0", {f"port_down {UPLINK}", "no_active_port"}),
    case("switchdev --devices 2", "port-down mlx5_0", {f"port_down {UPLINK}"}),
    case("switchdev --subfunctions 0", "", {"not_for_jobs"}),
    case("switchdev --subfunctions 0", "to-pod mlx5_1 shared", {"not_for_jobs"}),
    case("switchdev --subfunctions 0", "port-down mlx5_0",
         {f"port_down {UPLINK}", "no_active_port"}),
])
def test_a_fault_is_found_on_its_port_and_on_no_other(emulator, doctor, actions, findings):
    inject_all(emulator, actions)
    assert faults(doctor()) == findings


@pytest.mark.parametrize("actions, findings", [
    case("rails", "rate mlx5_4 NDR 2", {"too_few_ports", "rate_too_low mlx5_4/1"}),
    case("rails", "address mlx5_9 none",
         {"too_few_ports", "address_missing mlx5_9/1", "no_routable_gid mlx5_9/1"}),
    case("rails", "unplug mlx5_5", {"too_few_ports"}),
    case("b200", "port-down mlx5_5", {"too_few_ports", "port_down mlx5_5/1"}),
    case("sriov", "to-pod mlx5_2 exclusive", set()),
])
def test_what_a_good_node_printed_is_expected_of_it(emulator, doctor, tmp_path, actions, findings):
    settings = tmp_path / "rdmad.json"
    settings.write_text(run(*doctor.command("--print-expect"), env=emulator.env).stdout)
    assert json.loads(settings.read_text())["expect"]
    assert doctor("--config", settings).found == {}
    inject_all(emulator, actions)
    assert faults(doctor("--config", settings)) == findings


@host("sriov-ib")
def test_a_virtual_function_that_is_asked_about_lacks_its_guid(emulator, doctor):
    assert faults(doctor("mlx5_2")) == {"no_guid mlx5_2/1"}
    emulator.inject("guid", "mlx5_2", "0x1122334455667788")
    assert doctor("mlx5_2").found == {}


@host("bonded")
@pytest.mark.parametrize("interface", ["bond3", "bond3.100", "enp43s0f1np1"])
def test_any_interface_of_a_bond_names_its_device(doctor, interface):
    assert offered(doctor(interface)) == ["mlx5_bond_3"]


def uplink_interface(emulator):
    return next(name.parent for name in sysfs(emulator, "class/net").glob("*/phys_port_name")
                if name.read_text().strip() == "p0")


@host("switchdev")
def test_functions_behind_a_dead_uplink_are_neither_offered_nor_counted(emulator, doctor, tmp_path):
    emulator.inject("port-down", "mlx5_0")
    report = doctor("--expect-ports", 1, "--capture", tmp_path / "facts")
    assert faults(report) == {f"port_down {UPLINK}", "no_active_port", "too_few_ports"}
    assert uplink_interface(emulator).name in report.found[f"port_down {UPLINK}"]
    assert report.left_out == dict.fromkeys(["mlx5_5", "mlx5_6"], "Its uplink is down.")
    assert [port["rate_mbps"] for port in report.ports] == [None, None]
    assert report.environment == {}
    assert doctor("--expect-ports", 1, "--from", tmp_path / "facts").found == report.found
    assert faults(doctor("mlx5_5")) == {f"port_down {UPLINK}"}


@host("switchdev")
def test_the_uplinks_interface_tells_its_link_whichever_port_is_last(emulator, doctor):
    sysfs(emulator, "class/infiniband/mlx5_0/ports/290/state").write_text("1: DOWN\n")
    (uplink_interface(emulator) / "speed").write_text("25000\n")
    report = doctor()
    assert report.found == {}
    assert [port["rate_mbps"] for port in report.ports] == [25000, 25000]


@host("switchdev")
def test_the_uplinks_interface_and_its_device_name_the_uplink(emulator, doctor):
    names = uplink_interface(emulator).name, "mlx5_0"
    for name in names:
        assert faults(doctor(name)) == {"not_for_jobs mlx5_0"}
    emulator.inject("port-down", "mlx5_0")
    for name in names:
        assert faults(doctor(name)) == {"not_for_jobs mlx5_0", f"port_down {UPLINK}"}


@host("switchdev")
def test_subfunctions_are_drawn_in_the_numa_node_of_their_card(emulator):
    drawing = run(program("rdmactl"), "topology", env=emulator.env).stdout
    assert "mlx5_5" in drawing
    assert [line for line in drawing.splitlines() if line[0].isalpha()] == ["NUMA node 0"]


@host("sriov")
def test_the_carrier_counts_downs_only_where_tuning_leaves_it_alone(emulator, doctor):
    function = sysfs(emulator, "class/infiniband/mlx5_0/device")
    next(function.glob("net/*/carrier_up_count")).write_text("4\n")
    assert doctor().found == {}
    (function / "driver").unlink()
    (function / "driver").symlink_to("bnxt_en")
    assert "3 times" in doctor().has_only("port_was_down mlx5_0/1")


@host("rails")
def test_libibverbs_complains_once_for_all_cards_and_as_plain_text(emulator, doctor):
    sysfs(emulator, "class/infiniband/mlx5_0/device/modalias").write_text("pci:v0000FFFFd0\n")
    env = {**emulator.env, "RDMAV_DRIVERS": "absent\x1b[2J"}
    complaints = run(*doctor.command(), env=env, status=1).stderr
    assert complaints.count("couldn't load driver") == 1
    assert "[2J" in complaints and "\x1b" not in complaints
