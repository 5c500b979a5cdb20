# SPDX-License-Identifier: MIT
"""How the doctor reads a host: on the emulator with what sysfs would show, and on a real kernel."""

import contextlib
import json
import os
import shutil
import struct
from pathlib import Path

import pytest

from harness.doctor import emulated, sysfs
from harness.ports import device_folder, put
from harness.programs import program, run, wait_for
from harness.users import OBSERVER


def write(folder, **files):
    folder.mkdir(parents=True, exist_ok=True)
    for name, text in files.items():
        (folder / name).write_text(f"{text}\n")
    return folder


def function_of(emulator, device):
    return (device_folder(emulator, device) / "device").resolve()


def make_virtual(emulator, *devices):
    for device in devices:
        (function_of(emulator, device) / "physfn").symlink_to(function_of(emulator, "mlx5_0"))


def add_function(emulator, path, driver=None, **files):
    function = write(sysfs(emulator, f"devices/{path}"), **files)
    sysfs(emulator, f"bus/pci/devices/{function.name}").symlink_to(function)
    if driver:
        (function / "driver").symlink_to(f"../drivers/{driver}")
    return function


def block(folder, *names):
    """Whoever opens one of these files waits for ever."""
    for name in names:
        (folder / name).unlink(missing_ok=True)
        os.mkfifo(folder / name)


def roles(report):
    return {item["device"]: "ignored" if item["ignored"] else item["role"]
            for item in report.json["other_devices"]}


def captured(doctor):
    return json.loads(run(*doctor.command("--capture", "-"), env=doctor.env).stdout)


@pytest.fixture
def settings(new_folder):
    def options(content):
        path = new_folder() / "rdmad.json"
        path.write_text(content if isinstance(content, str) else json.dumps(content))
        return "--config", path

    return options


@emulated(profile="ib", devices=4)
def test_management_devices_are_neither_counted_nor_read(emulator, doctor):
    (device_folder(emulator, "mlx5_2") / "board_id").write_text("MT_0000001121\n")
    (function_of(emulator, "mlx5_3") / "vpd").write_bytes(b"\x82\x04\0CX-7VA\x0bSMDL=SW_MNG\x78")
    smi = function_of(emulator, "mlx5_0") / "infiniband/smi0"
    write(smi, node_type="1: CA", node_guid="0002:c903:0000:0001")
    write(smi / "ports/1", link_layer="InfiniBand", state="4: ACTIVE", rate="100 Gb/sec (4X EDR)")
    (smi / "device").symlink_to(smi.parent.parent)
    sysfs(emulator, "class/infiniband/smi0").symlink_to(smi)
    block(device_folder(emulator, "mlx5_2") / "ports/1/counters", "symbol_error")
    report = doctor()
    report.has_only()
    assert roles(report) == dict.fromkeys(["mlx5_2", "mlx5_3", "smi0"], "management")
    assert report.environment["UCX_NET_DEVICES"] == "mlx5_0:1,mlx5_1:1"
    doctor("--expect-ports", 3).has_only("too_few_ports")
    report = doctor("mlx5_2")
    report.has_only("not_for_jobs mlx5_2")
    assert report.environment == {}


@emulated("mlx5_0:gids=none", "mlx5_0:gid_tbl_len=0")
def test_a_subfunction_does_the_rdma_beside_a_representor_with_many_ports(emulator, doctor):
    ports = device_folder(emulator) / "ports"
    for number in range(2, 301):
        (ports / str(number)).mkdir()
    write(ports / "300", state="4: ACTIVE", rate="25 Gb/sec (1X EDR)")
    block(ports / "2", "state", "link_layer")
    write(function_of(emulator, "mlx5_1"), sfnum=88)
    report = doctor("--expect-ports", 1)
    report.has_only()
    assert roles(report) == {"mlx5_0": "representor"}
    assert [port["role"] for port in report.ports] == ["virtual_function"]
    report = doctor("mlx5_0/300")
    report.has_only("not_for_jobs mlx5_0")
    assert [(port["port"], port["rate_mbps"]) for port in report.ports] == [(300, 25000)]


@emulated("mlx5_1:gids=none", "mlx5_2:port_up=0", devices=4)
def test_virtual_functions_are_read_only_where_they_stand_in_for_cards(emulator, doctor):
    make_virtual(emulator, "mlx5_1", "mlx5_2", "mlx5_3")
    report = doctor()
    report.has_only()
    assert report.environment["UCX_NET_DEVICES"] == "mlx5_0:1"
    assert [device["depth"] for device in captured(doctor)["host"]["devices"]] == [
        "all", "role", "role", "role"]
    doctor("--expect-ports", 2).has_only("too_few_ports")
    assert doctor("emu3", "--expect-ports", 1).environment["UCX_NET_DEVICES"] == "mlx5_3:1"

    (emulator.folder / "rdmad-emu.uverbs0").unlink()  # as in a pod
    report = doctor("--expect-ports", 1)
    report.has_only()
    assert report.environment["UCX_NET_DEVICES"] == "mlx5_3:1"


@emulated("mlx5_1:node_guid=0", "mlx5_1:port_up=0", profile="ib")
def test_a_virtual_function_without_guids(emulator, doctor):
    make_virtual(emulator, "mlx5_1")
    doctor().has_only()
    assert "node_guid" in doctor("mlx5_1").has_only("no_guid mlx5_1/1")


def test_cards_on_the_bus_that_have_no_device(emulator, doctor, settings):
    ids = {"vendor": "0x15b3", "device": "0x101d", "class": "0x020000"}
    add_function(emulator, "pci0000:00/0000:a1:00.0", **ids)
    add_function(emulator, "pci0000:00/0000:a2:00.0", "mlx5_core", **ids)
    add_function(emulator, "pci0000:00/0000:a3:00.0", "vfio-pci", **ids)
    add_function(emulator, "pci0000:00/0000:a4:00.0", **{**ids, "vendor": "0x8086"})
    write(add_function(emulator, "pci0000:00/0000:a5:00.1", "mlx5_core", **ids)
          / "net/second/bonding_slave")
    assert "no driver" in doctor().has_only("card_without_device 0000:a1:00.0",
                                            "card_without_device 0000:a2:00.0")
    doctor(*settings({"ignore": [{"pci_address": "a[12]:*"}]})).has_only()


@emulated("gids=none", "gid.3=10.40.0.5,roce_v2,bond0", devices=1)
def test_a_bond_and_its_members(emulator, doctor):
    net = sysfs(emulator, "class/net")
    write(net / "bond0", mtu=4200)
    write(net / "bond0/bonding", mode="802.3ad 4", ad_aggregator=1)
    for name in "emu0", "second":
        write(net / name, speed=100000)
        write(net / name / "bonding_slave", mii_status="up", ad_aggregator_id=1)
        (net / name / "master").symlink_to(net / "bond0")
        (net / "bond0" / f"lower_{name}").symlink_to(net / name)
    for name in "mlx5_0", "bond0", "emu0", "second":
        report = doctor(name)
        report.has_only()
        assert (report.ports[0]["rate_mbps"], report.ports[0]["netdev"]) == (200000, "bond0")
    write(net / "second/bonding_slave", ad_aggregator_id=2)
    assert "lost second" in doctor().has_only("bond_member_down mlx5_0/1")
    write(net / "second/bonding_slave", ad_aggregator_id=1, mii_status="down")
    write(net / "second", speed=-1)
    report = doctor()
    report.has_only("bond_member_down mlx5_0/1")
    assert report.json["unknowns"] == []


@emulated(profile="ib", devices=1)
def test_partition_keys(emulator, doctor):
    for index, key in enumerate(["0x7fff", "0x0000", "0x8a31"]):
        put(emulator, f"pkeys/{index}", key)
    assert doctor().environment["NCCL_IB_PKEY"] == "2"


@emulated(profile="ib", devices=1)
def test_a_port_goes_by_its_child_interfaces_but_not_by_its_representors(emulator, doctor):
    net = function_of(emulator, "mlx5_0") / "net"
    shutil.rmtree(net, ignore_errors=True)
    write(net / "ib0", ifindex=4, iflink=4)
    write(net / "a.8001", ifindex=5, iflink=4)
    write(net / "vport", ifindex=6, iflink=6, phys_port_name="pf0vf3")
    for name in "ib0", "a.8001":
        assert [port["netdev"] for port in doctor(name).ports] == ["ib0"]
    doctor("vport").has_only("device_missing vport")


def configuration(acs_control):
    """A bridge's, whose second extended capability is ACS."""
    space = bytearray(4096)
    struct.pack_into("<I", space, 0x100, 0x140 << 20 | 0x1)
    struct.pack_into("<IHH", space, 0x140, 0xd, 0x5f, acs_control)
    return bytes(space)


@emulated(devices=1)
def test_the_pcie_path_and_the_gpu_on_it(emulator, doctor):
    switch = "pci0000:40/0000:40:01.0/0000:41:00.0"
    card = write(sysfs(emulator, f"devices/{switch}/0000:42:00.0")) / "0000:03:00.0"
    shutil.copytree(function_of(emulator, "mlx5_0"), card, symlinks=True)
    (device_folder(emulator) / "device").unlink()
    (device_folder(emulator) / "device").symlink_to(card)
    write(card, numa_node=1, current_link_speed="16.0 GT/s PCIe", current_link_width=16)
    gpu = add_function(emulator, f"{switch}/0000:42:01.0/0000:44:00.0", "nvidia", numa_node=1,
                       vendor="0x10de", **{"class": "0x030200"})
    write(gpu / "iommu_group", type="identity")
    write(sysfs(emulator, "module/nvidia"), taint="POE")
    doctor().has_only("no_gpudirect")
    write(sysfs(emulator, "module/nvidia_peermem"))

    (card.parent / "config").write_bytes(configuration(0x1d)[:64])  # as all but root see it
    report = doctor()
    report.has_only()
    assert "0000:42:00.0/config" in report.json["unknowns"][0]["file"]
    (card.parent / "config").write_bytes(configuration(0x1))
    assert doctor().json["unknowns"] == []
    (card.parent / "config").write_bytes(configuration(0x1d))
    write(gpu / "iommu_group", type="DMA-FQ")
    write(card.parent.parent, current_link_speed="8.0 GT/s PCIe", current_link_width=4)
    assert "0000:41:00.0, 8 GT/s x4" in doctor().has_only(
        "pcie_too_slow mlx5_0/1", "acs_redirects mlx5_0/1", "iommu_translates mlx5_0/1")
    assert run(program("rdmactl"), "topology", env=emulator.env).stdout.splitlines() == [
        "NUMA node 1",
        "`- host bridge pci0000:40",
        "   `- PCIe switch  0000:41:00.0  8 GT/s x4",
        "      |- GPU  0000:44:00.0",
        "      `- card mlx5_0  0000:03:00.0  16 GT/s x16  emu0  active at 100 Gbit/s"]


@emulated(devices=1)
def test_types_of_service_in_configfs_and_of_the_vendors_driver(emulator, doctor):
    folder = write(sysfs(emulator, "kernel/config/rdma_cm/mlx5_0/ports/1"), default_roce_tos=106,
                   default_roce_mode="RoCE v2")
    assert doctor().environment["NCCL_IB_TC"] == "106"
    write(device_folder(emulator) / "tc/1", traffic_class="Global tclass=106")
    write(folder, default_roce_mode="IB/RoCE v1")
    report = doctor()
    report.has_only("qos_mismatch mlx5_0/1")
    assert "NCCL_IB_TC" not in report.environment


@pytest.mark.parametrize("spoil", [
    Path.unlink, lambda path: path.write_bytes(b"\xff\x1b[2J\0" * 1000),
    lambda path: path.write_text(""), lambda path: path.write_text("9" * 30),
    lambda path: path.unlink() or path.mkdir()])
@emulated(devices=1)
def test_a_file_that_is_missing_or_odd_is_an_unknown_and_no_failure(emulator, doctor, settings,
                                                                    spoil):
    expect = settings({"expect": [{"match": {"rate": "100Gbit", "link_layer": "ethernet"},
                                   "count": 1, "routable": True}]})
    for name in ("ports/1/state", "ports/1/rate", "ports/1/link_layer", "ports/1/gids/3",
                 "ports/1/gid_attrs/types/3", "node_guid"):
        path = device_folder(emulator) / name
        original = path.read_bytes()
        spoil(path)
        report = doctor(*expect)
        assert report.json["status"] != "failure", (name, report.found)
        assert [unknown["file"] for unknown in report.json["unknowns"]] == [str(path)]
        with contextlib.suppress(OSError):
            path.rmdir()
        path.write_bytes(original)


@pytest.mark.parametrize("match, files", [
    ({"name": "*_1"}, ["board_id", "ports/1/link_layer"]), ({"netdev": "emu1"}, ["fw_ver"]),
    ({"pci_address": "0000:04:00.*"}, ["board_id"]), ({"rate": "400Gbit"}, [])])
@emulated("mlx5_1:active_speed=128")
def test_an_ignored_device_is_never_opened_or_read(emulator, doctor, settings, match, files):
    emulator.inject("stall", "mlx5_1", "open")
    block(device_folder(emulator, "mlx5_1"), "ports/1/counters/symbol_error", *files)
    options = settings({"ignore": [match]})
    report = doctor(*options)
    report.has_only()
    assert roles(report) == {"mlx5_1": "ignored"}
    assert "ignore" in doctor("mlx5_1", *options).has_only("device_missing mlx5_1")
    drawn = run(program("rdmactl"), "topology", *options, env=emulator.env).stdout
    assert "ignored mlx5_1" in drawn


@emulated("mlx5_1:port_up=0")
def test_the_daemons_settings_as_people_type_them(emulator, doctor, settings):
    doctor(*settings("""// every rail
        {log_level: 'debug', expect: [{match: {role: "Card", rate: "100 Gbit/s"}, count: "2"},],
         health: {flap_count: 5}}""")).has_only("too_few_ports", "port_down mlx5_1/1")
    doctor(*settings({"health": {"expected_up": [{"device": "emu1"}, {"device": "mlx5_7"}]}})
           ).has_only("port_down mlx5_1/1", "device_missing mlx5_7/1")


@pytest.mark.parametrize("content, complaint", [
    ({"expcet": []}, 'Did you mean "expect"'), ({"ignore": [{}]}, "every device"),
    ({"expect": [{"match": {"rate": 400}}]}, "400Gbit"), ({"expect": [{"count": 0}]}, "from 1"),
    ({"expect": [{"match": {"link_layer": "roce"}}]}, "ethernet"), ({"expect": {}}, "a list"),
    ({"ignore": [{"role": "vf"}]}, "virtual_function"), ({"expect": [{"mtu": 9000}]}, "4096")])
def test_settings_that_cannot_be_meant(settings, tmp_path, content, complaint):
    result = run(program("rdmactl"), "doctor", *settings(content),
                 env={"SYSFS_PATH": str(tmp_path)}, status=2)
    assert "rdmad.json:1: " in result.stderr and complaint in result.stderr


@emulated("mlx5_1:port_up=0", "mlx5_2:active_width=16", devices=4)
def test_a_capture_gives_the_same_report_elsewhere(emulator, doctor, client, settings, tmp_path):
    file = tmp_path / "capture.json"
    put(emulator, "rate", "fast")
    make_virtual(emulator, "mlx5_3")
    here = doctor("--capture", file, *settings({"expect": [{"count": 3}]}))
    assert "too_few_ports" in here.found and here.json["unknowns"]
    drawn = run(program("rdmactl"), "topology", env=emulator.env).stdout
    doctor.env, doctor.socket = {"SYSFS_PATH": str(tmp_path)}, tmp_path / "nothing.sock"
    assert doctor("--from", file).json == here.json
    assert run(program("rdmactl"), "topology", "--from", file, env=doctor.env).stdout == drawn
    assert "too_few_ports" not in doctor("--from", file, "--config", "/dev/null").found
    assert "not examined" in run(*doctor.command("--from", file, "mlx5_3"), status=2).stderr


@pytest.fixture
def undo():
    """Takes commands, and runs them when the test ends."""
    with contextlib.ExitStack() as stack:
        yield lambda *command: stack.callback(run, *command)


def ip(*lines, namespace=None):
    run("ip", *["-n", namespace] * bool(namespace), "-batch", "-", input="\n".join(lines))


@pytest.mark.soft_roce
def test_settings_that_the_user_may_not_read(doctor, undo):
    usual = Path(captured(doctor)["settings"]["file"])
    usual.parent.mkdir(parents=True, exist_ok=True)
    run("mount", "-t", "tmpfs", "none", usual.parent)
    undo("umount", usual.parent)
    write(usual.parent, **{usual.name: '{"expect": [{"count": 9}]}'})
    assert "too_few_ports" in doctor().found
    usual.chmod(0o600)
    found = doctor(user=OBSERVER).found
    assert "settings_unreadable" in found and "too_few_ports" not in found


@pytest.mark.soft_roce
def test_a_real_kernel_without_dcb_and_with_rdma_cm(backend, doctor, undo):
    report = doctor(watch=0.1)
    assert report.json["unknowns"] == []
    (link,) = captured(doctor)["readings"][0]["ports"][0]["links"]
    assert (link["netdev"], link["pfc"]) == ("net0", None)

    if not Path("/sys/kernel/config/rdma_cm").exists():
        run("mount", "-t", "configfs", "none", "/sys/kernel/config")
    backend.add_device("rxe1")
    folder = write(Path("/sys/kernel/config/rdma_cm/rxe1"))
    undo("rmdir", folder)
    write(folder / "ports/1", default_roce_tos=106)
    assert doctor("rxe1").environment["NCCL_IB_TC"] == "106"

    run("mv", "/dev/infiniband/rdma_cm", "/dev/rdma_cm.away")
    undo("mv", "/dev/rdma_cm.away", "/dev/infiniband/rdma_cm")
    assert "--device /dev/infiniband/rdma_cm" in doctor("rxe1").has_only("no_rdma_cm")


@pytest.mark.soft_roce
def test_real_ports_in_one_subnet(backend, doctor, undo):
    def faulty():
        return {name for name in doctor("rxe1,rxe2").found if name.startswith("ports_share")}

    netdevs = [backend.add_device(name) for name in ("rxe1", "rxe2")]
    assert faulty() == set()
    for number, netdev in enumerate(netdevs, 1):
        ip(f"address flush dev {netdev}", f"address add 203.0.113.{number}/24 dev {netdev}")
    wait_for(lambda: faulty() == {"ports_share_subnet rxe1/1", "ports_share_subnet rxe2/1"}, "both")
    write(Path("/proc/sys/net/ipv4/conf", netdevs[0]), arp_ignore=1, rp_filter=0)
    write(Path("/proc/sys/net/ipv4/conf", netdevs[1]), arp_ignore=1, rp_filter=1)
    assert faulty() == {"ports_share_subnet rxe2/1"}
    for address, left in ("203.0.113.9", {"ports_share_subnet rxe2/1"}), ("203.0.113.2", set()):
        ip(f"rule add from {address} table 102")
        undo("ip", "rule", "delete", "from", address, "table", "102")
        assert faulty() == left


@pytest.mark.soft_roce
def test_a_real_pod_has_its_own_gid_and_an_interface_with_the_hosts_name(backend, doctor, undo):
    netdev = backend.add_device("rxe1")
    inside = ["ip", "netns", "exec", "pod"]
    ip(f"link set {netdev} mtu 9000", "netns add pod")
    undo("ip", "netns", "delete", "pod")
    ip(f"link add {netdev} mtu 1450 type dummy", f"link set {netdev} up", namespace="pod")
    for prefix in inside, ["nsenter", "--net=/run/netns/pod"]:
        doctor("rxe1", prefix=prefix).has_only("gid_not_local rxe1/1")

    ip(f"link add link {netdev} name macvlan0 type macvlan", "link set macvlan0 netns pod")
    ip("link set macvlan0 up", "address add 203.0.113.7/24 dev macvlan0", namespace="pod")
    report = wait_for(lambda: (seen := doctor("rxe1", prefix=inside)).ports[0]["gid"].endswith(
        "cb00:7107") and seen, "the pod's GID")
    report.has_only()
    assert report.environment["NCCL_IB_GID_INDEX"] == str(report.ports[0]["gid_index"])
    assert doctor("rxe1").ports[0]["netdev"] == netdev


@pytest.mark.soft_roce
def test_a_real_deprecated_address_is_avoided(backend, doctor):
    netdev = backend.add_device("rxe1")
    ip(f"address flush dev {netdev}", f"address add 2001:db8::1/64 dev {netdev} preferred_lft 0")
    wait_for(lambda: (doctor("rxe1").ports[0]["gid"] or "").startswith("2001"), "the first GID")
    ip(f"address add 2001:db8::2/64 dev {netdev}")
    report = wait_for(lambda: (seen := doctor("rxe1")).ports[0]["gid"].endswith("0002") and seen,
                      "the second GID")
    assert report.environment["NCCL_IB_GID_INDEX"] == str(report.ports[0]["gid_index"])


@pytest.mark.soft_roce
def test_a_real_bond_with_a_vlan_above_it(backend, doctor, undo):
    ip("link add trunk type bond mode balance-xor miimon 10")
    undo("ip", "link", "delete", "trunk")
    for name in "left", "right":
        ip(f"link add {name} type veth peer name {name}-peer", f"link set {name} master trunk",
           f"link set {name}-peer up")
        undo("ip", "link", "delete", name)
    ip("link set trunk up", "address add 203.0.113.1/25 dev trunk")
    run("rdma", "link", "add", "rxe9", "type", "rxe", "netdev", "trunk")
    undo("rdma", "link", "delete", "rxe9")
    ip("link add link trunk name trunk.30 type vlan id 30", "link set trunk.30 up",
       "address add 203.0.113.130/25 dev trunk.30")
    report = wait_for(lambda: (seen := doctor("trunk.30", "--ignore", "port_was_down")).ports[0][
        "gid"].endswith("cb00:7182") and seen, "the VLAN's GID")
    report.has_only()
    assert report.ports[0]["rate_mbps"] == 20000 and report.json["unknowns"] == []
    ip("link set right-peer down")
    assert "lost right" in wait_for(lambda: doctor("left").found.get("bond_member_down rxe9/1"),
                                    "the member to go")
