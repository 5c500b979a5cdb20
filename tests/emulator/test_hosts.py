# SPDX-License-Identifier: MIT
"""The profiles of whole hosts, as lspci, ibv_devinfo and a reader of sysfs see them."""

import os
import re
import shlex
from pathlib import Path

import pytest

from harness.programs import SOURCE_DIR, program, run


def host(profile, *arguments):
    return pytest.mark.emulator(arguments=["--profile", profile, *map(str, arguments)])


class View:
    def __init__(self, emulator):
        self.env, self.inject = emulator.env, emulator.inject
        self.root = Path(self.env["SYSFS_PATH"])

    def names(self, folder):
        return sorted(os.listdir(self.root / folder))

    def read(self, path):
        return (self.root / path).read_text().strip()

    def device(self, name, file):
        return self.read(f"class/infiniband/{name}/{file}")

    def link(self, name, port=1):
        return self.device(name, f"ports/{port}/state"), self.device(name, f"ports/{port}/rate")

    def addresses(self, name):
        """The interface of each GID in use, by index."""
        folder = f"class/infiniband/{name}/ports/1/gid_attrs/ndevs"
        return {int(index): self.read(f"{folder}/{index}") for index in self.names(folder)}

    def lspci(self, *words):
        return run("lspci", "-O", f"sysfs.path={self.root}/bus/pci", *words).stdout

    def pci(self, address, line):
        return re.search(rf"{line}:\s*(.*)", self.lspci("-vv", "-s", address))[1]

    def verbs(self, name):
        """Of a field that each port has, the last port's value."""
        text = run("ibv_devinfo", "-v", "-d", name, env=self.env).stdout
        return dict(re.findall(r"^\s*(\w+):\s+(.*)$", text, re.MULTILINE))

    def listed(self):
        text = run("ibv_devices", env=self.env).stdout
        return sorted(re.findall(r"^\s+(\w+)\s+[0-9a-f]{16}", text, re.MULTILINE))

    def refusal(self, path):
        """The shim is what makes such a file fail."""
        return run("cat", self.root / path, env=self.env, status=1).stderr

    def dangling_links(self):
        return run("find", self.root, "-xtype", "l").stdout.split()


@pytest.fixture
def view(emulator):
    yield (view := View(emulator))
    assert view.dangling_links() == [] and emulator.log == ""


@pytest.mark.parametrize("count", [
    pytest.param(count, marks=host(name), id=name) for name, count in [
        ("rails", 12), ("b200", 14), ("bonded", 4), ("socket-direct", 2), ("sriov", 10),
        ("sriov-ib", 10)]])
def test_verbs_and_sysfs_agree(view, count):
    assert view.listed() == view.names("class/infiniband")
    # libibverbs lists an SMI sub-device with its card's node, so verbs describe the card.
    names = [name for name in view.listed() if "smi" not in name]
    assert len(names) == count
    for name in names:
        verbs = view.verbs(name)
        for field in ("fw_ver", "node_guid", "sys_image_guid", "board_id"):
            assert verbs[field] == view.device(name, field)
        assert int(verbs["vendor_part_id"]) == int(view.device(name, "device/device"), 16)
        code, state = view.link(name)[0].split(": ")
        assert verbs["state"] == f"PORT_{state} ({code})"
        assert f"({verbs['active_width'].split()[0]} " in view.link(name)[1]
        assert int(verbs["gid_tbl_len"]) == len(view.names(f"class/infiniband/{name}/ports/1/gids"))


@host("rails")
def test_each_rail_shares_a_switch_with_a_gpu(view):
    rails = [name for name in view.listed() if view.link(name)[1] == "400 Gb/sec (4X NDR)"]
    gpus = [(view.root / "bus/pci/devices" / line.split()[0]).resolve()
            for line in view.lspci("-Dn", "-d", "10de::0302").splitlines()]
    cards = [(view.root / "class/infiniband" / name / "device").resolve() for name in rails]
    assert len(gpus) == 8
    assert sorted(gpu.parents[1] for gpu in gpus) == sorted(card.parents[1] for card in cards)
    assert sorted(view.device(name, "device/numa_node") for name in rails) == list("00001111")
    assert "[10]---01.0-[11-15]----00.0-[12-15]--+-00.0-[13-14]----00.0" in view.lspci(
        "-t").replace("0000:", "")
    assert os.readlink(view.root / "class/infiniband/mlx5_0/device") == "../../../0000:13:00.0"
    assert view.device("mlx5_1", "sys_image_guid") == view.device("mlx5_2", "sys_image_guid")


@host("rails")
def test_both_ends_of_a_pcie_link_show_how_it_trained(view):
    def links():
        return [view.pci(address, "LnkSta").replace(" (downgraded)", "")
                for address in ("10:01.0", "11:00.0", "12:00.0", "13:00.0")]

    view.inject("pcie", "mlx5_0", "32", "8")
    assert links() == ["Speed 32GT/s, Width x16"] * 2 + ["Speed 32GT/s, Width x8"] * 2
    assert view.device("mlx5_0", "device/current_link_width") == "8"
    assert view.device("mlx5_0", "device/max_link_width") == "16"
    view.inject("pcie", "mlx5_0", "2.5", "4", "above-switch")
    assert links() == ["Speed 2.5GT/s, Width x4"] * 2 + ["Speed 32GT/s, Width x8"] * 2
    assert view.read("bus/pci/devices/0000:11:00.0/current_link_speed") == "2.5 GT/s PCIe"


@host("rails")
def test_acs_the_iommu_and_a_missing_driver(view):
    assert "ReqRedir+" not in re.sub("ACSCap.*", "", view.lspci("-vv"))
    view.inject("acs", "mlx5_0", "on")
    assert re.sub("ACSCap.*", "", view.lspci("-vv")).count("ReqRedir+") == 2
    assert "ReqRedir+ CmpltRedir+" in view.pci("12:00.0", "ACSCtl")
    view.inject("iommu", "mlx5_0", "DMA-FQ")
    assert [view.device(name, "device/iommu_group/type") for name in ("mlx5_0", "mlx5_3")] == [
        "DMA-FQ", "identity"]
    view.inject("unbind", "mlx5_0")
    assert "mlx5_0" not in view.listed() and "enp19s0np0" not in view.names("class/net")
    assert {"driver", "net", "infiniband"}.isdisjoint(view.names("bus/pci/devices/0000:13:00.0"))
    view.inject("plug", "0000:13:00.0")
    assert view.pci("13:00.0", "Kernel driver in use") == "mlx5_core"
    view.inject("unplug", "mlx5_0")
    assert view.lspci("-s", "13:00.0") == ""


@host("rails")
def test_a_link_its_addresses_and_firmware(view):
    net = "class/net/enp19s0np0"
    view.inject("rate", "mlx5_0", "NDR", "2")
    assert view.link("mlx5_0") == ("4: ACTIVE", "200 Gb/sec (2X NDR)")
    assert (view.read(f"{net}/speed"), view.read(f"{net}/carrier_up_count")) == ("200000", "2")
    view.inject("port-down", "mlx5_0")
    assert view.link("mlx5_0") == ("1: DOWN", "40 Gb/sec (4X QDR)")
    assert [view.read(f"{net}/{file}") for file in ("flags", "carrier", "speed")] == [
        "0x1003", "0", "-1"]
    view.inject("interface-down", "mlx5_0")
    assert view.read(f"{net}/flags") == "0x1002"
    assert "Invalid argument" in view.refusal(f"{net}/carrier")
    view.inject("port-up", "mlx5_0")
    assert view.read(f"{net}/carrier") == "1"
    view.inject("address", "mlx5_0", "none")
    assert set(view.addresses("mlx5_0")) == {0, 1}
    view.inject("address", "mlx5_0", "2001:db8::1")
    assert view.device("mlx5_0", "ports/1/gids/3").startswith("2001:0db8:")
    view.inject("firmware", "mlx5_1", "28.36.1010")
    assert [view.verbs(f"mlx5_{n}")["fw_ver"] for n in (1, 2, 7)] == [
        "28.36.1010", "28.36.1010", "28.39.3004"]


@host("b200")
def test_management_functions_and_smi_sub_devices(view):
    vpd = view.lspci("-vv", "-s", "11:00")
    assert (vpd.count("checksum good"), vpd.count("SMDL=SW_MNG")) == (4, 2)
    refused = "class/infiniband/mlx5_3/ports/1/counters/link_downed"
    assert "Invalid argument" in view.refusal(refused)
    assert view.device("mlx5_4", "ports/1/counters/link_downed") == "0"
    assert view.names("class/infiniband/mlx5_4/device/infiniband") == ["mlx5_4", "smi0"]
    assert view.names("class/infiniband/smi0/device/infiniband_verbs") == ["uverbs4"]
    assert view.names("class/infiniband/smi0/ports") == list("1234")
    view.inject("subnet", "mlx5_4", "none")
    assert view.link("mlx5_4")[0] == view.link("smi0", 4)[0] == "2: INIT"
    assert view.verbs("mlx5_4")["sm_lid"] == "0"
    view.inject("subnet", "mlx5_4", "fe80:0:0:7::")
    assert view.link("smi0", 4)[0] == "4: ACTIVE"
    assert view.device("mlx5_4", "ports/1/gids/0").startswith("fe80:0000:0000:0007:")
    view.inject("unbind", "mlx5_4")
    assert "smi0" not in view.names("class/infiniband")
    view.inject("plug", "mlx5_4")
    assert view.link("smi0")[0] == "4: ACTIVE"


@host("bonded")
def test_a_bond_has_its_own_state_and_its_first_members_rate(view):
    first, second = view.read("class/net/bond0/bonding/slaves").split()
    assert (view.root / f"class/net/{second}/upper_bond0/lower_{first}/master/bonding").is_dir()
    assert "infiniband" not in view.names(f"class/net/{second}/device")
    assert view.addresses("mlx5_bond_3") == {0: "bond3", 1: "bond3", 2: "bond3.100", 3: "bond3.100"}
    assert "lower_bond3" in view.names("class/net/bond3/upper_bond3.100")
    for action, member, state, rate, speed in [
            ("member-down", second, "ACTIVE", "200", "200000"),
            ("member-down", first, "DOWN", "40", "-1"),
            ("member-up", second, "ACTIVE", "40", "200000"),
            ("member-up", first, "ACTIVE", "200", "400000")]:
        view.inject(action, "mlx5_bond_0", member)
        assert re.findall(r"\w+", " ".join(view.link("mlx5_bond_0")))[1:3] == [state, rate]
        assert view.read("class/net/bond0/speed") == speed
        assert view.read(f"class/net/{member}/bonding_slave/mii_status") == action[7:]
    view.inject("unbind", "mlx5_bond_0")
    assert view.read("class/net/bond0/bonding/slaves") == "" and view.dangling_links() == []
    view.inject("plug", "mlx5_bond_0")
    assert view.read("class/net/bond0/bonding/ad_num_ports") == "2"


@host("socket-direct")
def test_the_halves_of_a_socket_direct_card_share_one_cable(view):
    assert view.device("mlx5_0", "sys_image_guid") == view.device("mlx5_1", "sys_image_guid")
    assert [view.device(name, "device/numa_node") for name in view.listed()] == ["0", "1"]
    view.inject("port-down", "mlx5_1")
    assert view.link("mlx5_0")[0] == "1: DOWN"
    view.inject("rate", "mlx5_0", "HDR", "4")
    assert view.link("mlx5_1") == ("4: ACTIVE", "200 Gb/sec (4X HDR)")


@host("sriov", "--devices", 1, "--vfs", 256)
def test_the_most_virtual_functions_that_a_card_has(view):
    assert len(view.listed()) == 257
    assert "Number of VFs: 256" in view.pci("11:00.0", "Initial VFs")
    assert os.readlink(view.root / "bus/pci/devices/0000:11:00.0/virtfn255") == "../0000:12:00.1"
    assert os.readlink(view.root / "class/infiniband/mlx5_256/device/physfn") == "../0000:11:00.0"
    assert view.device("mlx5_256", "device/current_link_speed") == "Unknown"
    assert view.verbs("mlx5_256")["state"] == "PORT_ACTIVE (4)"


@host("sriov", "--devices", 2, "--vfs", 3)
def test_virtual_functions_follow_their_card(view):
    view.inject("port-down", "mlx5_0")
    assert [view.link(name)[0][3:] for name in view.listed()] == [
        "DOWN", "ACTIVE", "DOWN", "DOWN", "ACTIVE"]
    view.inject("port-up", "mlx5_0")
    view.inject("to-pod", "mlx5_3", "exclusive")
    view.inject("unbind", "mlx5_0")
    assert view.listed() == ["mlx5_1", "mlx5_4"] and view.dangling_links() == []
    assert view.read("bus/pci/devices/0000:11:00.0/sriov_numvfs") == "0"
    assert "plug that" in run(program("rdmad-emu"), "inject", "plug", "mlx5_2", env=view.env,
                              status=1).stderr
    view.inject("plug", "mlx5_0")
    assert [view.link(name)[0] for name in view.listed()] == ["4: ACTIVE"] * 5


@host("sriov", "--devices", 1, "--vfs", 2)
def test_virtual_functions_leave_for_pods_and_come_back(view):
    view.inject("to-pod", "mlx5_1", "shared")
    view.inject("to-pod", "mlx5_2", "exclusive")
    assert view.listed() == ["mlx5_0", "mlx5_1"] and view.names("class/net") == ["enp17s0np0"]
    assert view.addresses("mlx5_1") == dict.fromkeys(range(4), "net1")
    away = "bus/pci/devices/0000:11:00.3"
    assert view.names(f"{away}/net") == view.names(f"{away}/infiniband") == []
    assert "driver" in view.names(away)
    for number in (1, 2):
        view.inject("from-pod", f"mlx5_{number}")
        assert view.addresses(f"mlx5_{number}") == dict.fromkeys(range(2), f"enp17s0v{number - 1}")
    assert len(view.names("class/net")) == 3


@host("sriov-ib", "--devices", 1, "--vfs", 2)
def test_an_infiniband_virtual_function_waits_for_its_guid(view):
    assert view.device("mlx5_1", "node_guid") == "0000:0000:0000:0000"
    view.inject("guid", "mlx5_1", "0x1122334455667788")
    view.inject("rate", "mlx5_0", "HDR", "4")
    assert view.verbs("mlx5_1")["node_guid"] == "1122:3344:5566:7788"
    assert [view.link(name)[0] for name in ("mlx5_1", "mlx5_2")] == ["4: ACTIVE", "1: DOWN"]


@host("switchdev", "--vfs", 2, "--subfunctions", 1)
def test_representors_and_subfunctions(view):
    def active():
        return [port for port in range(1, 291) if view.link("mlx5_0", port)[0] == "4: ACTIVE"]

    assert len(view.names("class/infiniband/mlx5_0/ports")) == 290
    assert active() == [2, 3, 258, 290]
    verbs = view.verbs("mlx5_0")
    assert (verbs["phys_port_cnt"], verbs["gid_tbl_len"]) == ("255", "0")
    net = "class/infiniband/mlx5_0/device/net"
    assert sorted(view.read(f"{net}/{name}/phys_port_name") for name in view.names(net)) == [
        "p0", "pf0sf0", "pf0vf0", "pf0vf1"]
    assert os.readlink(view.root / "class/infiniband/mlx5_3/device") == "../../../mlx5_core.sf.2"
    assert view.device("mlx5_3", "device/sfnum") == "0"
    assert view.verbs("mlx5_3")["state"] == "PORT_ACTIVE (4)"
    view.inject("unplug", "mlx5_1")
    view.inject("port-down", "mlx5_0")
    assert active() == [3, 258] and len(view.names(net)) == 3


@pytest.mark.parametrize("words, complaint", [
    ("--profile rails --devices 4", "does not take --devices"),
    ("--profile rails --vfs 4", "does not take --vfs"),
    ("--vfs 4", "does not take --vfs"),
    ("--profile sriov --subfunctions 1", "does not take --subfunctions"),
    ("--profile sriov --vfs 257", "from 0 to 256"),
    ("--profile sriov --devices 13", "from 0 to 12"),
    ("--profile sriov --devices 0", "at least one card"),
    ("--profile bonded --vfio 0000:3b:00.0", "does not take --vfio"),
    ("--profile bonded --set profile=ib", "keeps its profile"),
])
def test_wrong_options(words, complaint):
    assert complaint in run(program("rdmad-emu"), "run", *words.split(), "true", status=2).stderr


@pytest.mark.parametrize("cases", [
    pytest.param([
        ("pcie mlx5_bond_0 64 16", 1, "cannot run at"),
        ("pcie mlx5_bond_0 fast 16", 1, "cannot run at"),
        ("pcie mlx5_bond_0 32 3", 1, "lanes"),
        ("pcie mlx5_bond_0 32 32", 1, "lanes"),
        ("pcie mlx5_bond_0 32 8 below", 2, "above-switch"),
        ("acs mlx5_bond_0 yes", 2, "on or off"),
        ("iommu mlx5_bond_0 pt", 2, "identity"),
        ("member-down mlx5_bond_0 eth0", 1, "enp19s0f0np0 and enp19s0f1np1"),
        ("rate mlx5_bond_0 NDR 3", 1, "SDR to XDR"),
        ("firmware mlx5_bond_0 28.1", 1, "such as"),
        ("address mlx5_bond_0 here", 1, "neither an IP address"),
        ("pkey mlx5_bond_0 0 0x7fff", 1, "Ethernet"),
        ("subnet mlx5_bond_0 none", 1, "no InfiniBand"),
        ("to-pod mlx5_bond_0 shared", 1, "no virtual function"),
    ], marks=host("bonded"), id="bonded"),
    pytest.param([
        ("pcie mlx5_0 16 8 above-switch", 1, "not behind"),
        ("subnet mlx5_0 fe80::1", 1, "neither a prefix"),
        ("pkey mlx5_0 128 1", 1, "from 0 to 127"),
        ("rate mlx5_2 NDR 2", 1, "name its card"),
        ("from-pod mlx5_2", 1, "in no pod"),
        ("member-up mlx5_0 eth0", 1, "no bond"),
    ], marks=host("sriov-ib"), id="sriov-ib"),
    pytest.param([("unbind mlx5_0", 1, "whole host")], id="no host"),
])
def test_wrong_injections_change_nothing(emulator, cases):
    before = emulator.dump()
    for words, status, complaint in cases:
        assert complaint in run(program("rdmad-emu"), "inject", *shlex.split(words),
                                env=emulator.env, status=status).stderr
    assert emulator.dump() == before


def test_the_page_names_every_host():
    hosts = run(program("rdmad-emu"), "--help").stdout.split("Whole hosts:")[1].split("\n\n")[0]
    names = re.findall(r"^  (\S+)", hosts, re.MULTILINE)
    page = (SOURCE_DIR / "docs/emulator.md").read_text()
    assert len(names) > 4 and [name for name in names if f"| `{name}` |" not in page] == []
