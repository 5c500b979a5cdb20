# SPDX-License-Identifier: MIT
"""The doctor's judging, on captures of hosts that the tests make up."""

import copy
import json
import random

import pytest

from harness.doctor import Doctor
from harness.programs import program, run

GEN5 = {"speed_mts": 32000, "lanes": 16}
RAILS = {"match": {"rate": "400Gbit"}, "count": 8}
LOSSLESS = {"pfc": 1 << 3, "dscp_map": [{"dscp": 26, "priority": 3}]}


def path_to(bus, port, address):
    """Through a root port, and the upstream port and a downstream port of a switch."""
    hops = (f"0000:{bus:02x}:01.0", f"0000:{bus + 1:02x}:00.0",
            f"0000:{bus + 2:02x}:{port:02x}.0", address)
    return {"address": address, "root": f"pci0000:{bus:02x}", "numa_node": bus // 0x50,
            "path": [{"address": hop, "link": dict(GEN5), "best_link": dict(GEN5),
                      "redirects": "no"} for hop in hops]}


def gid(index, address, netdev, **more):
    return {"index": index, "gid": address, "is_v2": True, "netdev": netdev, **more}


class Host:
    """Starts with eight good RoCE rails at 400 Gbit/s."""

    def __init__(self, folder, rails=8):
        self.file, self.doctor = folder / "capture.json", Doctor({}, folder / "nothing.sock")
        self.devices, self.readings, self.system = [], [], {}
        self.model = {"devices": self.devices, "gpus": [], "idle_cards": []}
        self.settings = {}
        for _ in range(rails):
            self.add()

    def add(self, rate=400, board="RAIL", function=0, **more):
        n = len(self.devices)
        address = f"0000:{n * 16 + 3:02x}:00.{function}"
        self.devices.append({
            "name": f"mlx5_{n}", "depth": "all", "opened": "ok", "board_id": board,
            "firmware": "28.39.1002", "system_guid": f"0002:c903:0000:{n + 1:04x}",
            "pci": {"driver": "mlx5_core", **path_to(n * 16, 0, address)},
            "ports": [{"number": 1, "protocol": "roce", "link_layer": "Ethernet", "state": "active",
                       "rate_mbps": rate * 1000, "lanes": 4, "netdev": f"eth{n}",
                       "active_mtu": 4096, "max_mtu": 4096,
                       "interfaces": [{"name": f"eth{n}", "mtu": 4200, "is_enabled": "yes"}],
                       "gids": [gid(1, f"fe80::{n + 1}", f"eth{n}"),
                                gid(3, f"10.{n}.0.1", f"eth{n}", prefix_length=120)]}], **more})
        self.readings.append({"name": f"mlx5_{n}", "takes_dmabuf": "yes", "ports": [{"number": 1}]})
        return self.devices[-1]

    def port(self, n):
        return self.devices[n]["ports"][0]

    def reading(self, n):
        return self.readings[n]["ports"][0]

    def take_down(self, *numbers):
        for n in numbers:
            self.port(n).update(state="down", rate_mbps=0, lanes=0)

    def make_infiniband(self):
        for n in range(len(self.devices)):
            self.port(n).update(protocol="infiniband", link_layer="InfiniBand", pkeys=[0xffff],
                                sm_lid=1, gids=[{"index": 0, "gid": f"fe80::{n + 1}"}])

    def add_gpus(self):
        self.system["has_peermem"] = True
        self.model["gpus"] += [{"driver": "nvidia", **path_to(n * 16, 1, f"0000:{n:x}4:00.0")}
                               for n in range(8)]

    def set_qos(self, **link):
        for n in range(len(self.devices)):
            self.reading(n)["links"] = [{"netdev": f"eth{n}", **copy.deepcopy(link)}]

    def capture(self):
        return {"rdmad_capture": 1, "host": self.model, "readings": self.readings,
                "system": self.system, "daemon": {}, "settings": self.settings}

    def __call__(self, *words):
        self.file.write_text(json.dumps(self.capture()))
        return self.doctor("--from", self.file, *words)

    def run(self, command, *words, status=0):
        self.file.write_text(json.dumps(self.capture()))
        return run(program("rdmactl"), command, "--from", self.file, *words, status=status).stdout


@pytest.fixture
def host(tmp_path):
    return Host(tmp_path)


def chosen(report):
    return [int(name[5:-2]) for name in report.environment["UCX_NET_DEVICES"].split(",")]


@pytest.mark.parametrize("rate, board", [(100, "RAIL"), (200, "STORAGE")])
def test_a_good_node_with_storage_ports_has_no_finding(host, rate, board):
    host.add(rate, board)
    host.add(rate, board)
    report = host()
    report.has_only()
    assert chosen(report) == list(range(8))
    assert set(report.environment) == {"NCCL_IB_HCA", "UCX_NET_DEVICES"}
    assert report.left_out == dict.fromkeys(["mlx5_8", "mlx5_9"],
                                            "It is slower than the chosen ports.")


def test_cards_that_fall_behind_their_like(host):
    host.port(1).update(rate_mbps=200000, lanes=2)
    host.port(2).update(rate_mbps=200000)
    host.take_down(3)
    host.devices[4]["firmware"] = "28.40.1000"
    host.devices[5]["pci"]["path"][1]["link"]["lanes"] = 8
    report = host()
    assert "200 Gbit/s (2X)" in report.has_only(
        "peer_slower mlx5_1/1", "peer_slower mlx5_2/1", "peer_down mlx5_3/1",
        "firmware_differs mlx5_4", "peer_pcie_slower mlx5_5", "pcie_too_slow mlx5_5/1")
    assert "0000:51:00.0" in report.found["peer_pcie_slower mlx5_5"]
    assert "above the card" in report.found["pcie_too_slow mlx5_5/1"]
    assert set(report.left_out) == {"mlx5_1", "mlx5_2", "mlx5_3"}


def test_most_rails_at_fault_do_not_become_the_standard(host):
    for n in range(5):
        host.port(n).update(rate_mbps=200000, lanes=2)
    host().has_only(*[f"peer_slower mlx5_{n}/1" for n in range(5)])
    host.take_down(*range(5))
    host().has_only(*[f"peer_down mlx5_{n}/1" for n in range(5)])


def test_one_faster_card_does_not_make_the_rest_slow(host):
    host.add(800)["pci"]["path"] = []
    report = host()
    report.has_only()
    assert chosen(report) == list(range(8))


def test_second_ports_that_nobody_cabled_are_not_blamed_for_a_dead_rail(host):
    for n in range(8, 12):
        host.add(function=1)
        host.take_down(n)
    host.take_down(2)
    unused = [f"port_unused mlx5_{n}/1" for n in range(8, 12)]
    host().has_only("peer_down mlx5_2/1", *unused)
    host("--expect-ports", 8).has_only("too_few_ports", "port_down mlx5_2/1", *unused)


@pytest.mark.parametrize("words", [(), ("--expect-ports", 8, "--expect-rate", "400Gbit")])
@pytest.mark.parametrize("fault, finding", [
    (lambda host: host.take_down(4), "port_down mlx5_4/1"),
    (lambda host: host.port(4).update(rate_mbps=200000), "rate_too_low mlx5_4/1"),
    (lambda host: host.devices[4].update(opened="stalled", depth="role"), "device_stalled mlx5_4"),
    (lambda host: host.model["idle_cards"].append(host.devices.pop(4)["pci"] | {"driver": None}),
     "card_without_device 0000:43:00.0"),
    (lambda host: host.devices.pop(4), "too_few_ports")])
def test_the_rail_at_fault_is_blamed_and_never_the_storage_ports(host, words, fault, finding):
    host.add(100)
    host.add(100)
    host.settings = {} if words else {"expect": [RAILS]}
    host(*words).has_only()
    fault(host)
    assert "Expected 8 working ports at 400 Gbit/s, and found 7" in host(*words).has_only(
        "too_few_ports", finding)


def test_each_expectation_has_its_own_ports(host):
    host.add(200)
    host.add(200)
    host.settings = {"expect": [RAILS, {"match": {"rate": "200Gbit"}, "count": 2}]}
    host().has_only()
    del host.devices[:2]
    host().has_only("too_few_ports")


def test_a_rail_without_its_address_or_mtu_does_not_count(host):
    host.settings = {"expect": [{**RAILS, "mtu": 4096, "routable": True}]}
    host().has_only()
    host.port(1)["gids"].pop()
    host.port(2).update(active_mtu=1024, interfaces=[{"name": "eth2", "mtu": 1500}])
    assert "found 6" in host().has_only("too_few_ports", "address_missing mlx5_1/1",
                                        "no_routable_gid mlx5_1/1", "mtu_too_low mlx5_2/1")


@pytest.mark.parametrize("match, count", [
    ({"name": "mlx5_[0-3]"}, 4), ({"pci_address": "0000:13:00.*"}, 1), ({"netdev": "eth?"}, 8),
    ({"pci_address": "?3:00.0"}, 8), ({"driver": "mlx5*", "link_layer": "ETHERNET"}, 8),
    ({"role": "virtual_function"}, 1), ({"netdev": "vlan7"}, 1)])
def test_what_a_match_takes_in(host, match, count):
    host.add(role="virtual_function", parent="0000:03:00.0")
    host.port(0)["uppers"] = ["vlan7"]
    host.settings = {"expect": [{"match": match, "count": 20}]}
    assert f"found {count}." in host().found["too_few_ports"]


def test_without_a_count_every_port_that_matches_must_work(host):
    host.settings = {"expect": [{"match": {"name": "mlx5_[01]"}}]}
    host.take_down(1)
    host().has_only("port_down mlx5_1/1")
    host.settings = {"expect": [{"match": {"name": "bnxt*"}}]}
    assert "(bnxt*), and found 0" in host().found["too_few_ports"]


def test_what_is_unknown_is_no_failure(host):
    host.settings = {"expect": [RAILS]}
    host.port(1)["rate_mbps"] = 0
    host.port(2)["state"] = "unknown"
    report = host()
    report.has_only("port_unknown mlx5_1/1", "port_unknown mlx5_2/1")
    assert list(report.left_out) == ["mlx5_2"]


def test_fail_on_makes_a_warning_a_failure(host):
    host.devices[4]["firmware"] = "28.38.1002"
    assert host().json["status"] == "warning"
    report = host("--fail-on", "firmware_differs,peer_down", "--expect-ports", 8)
    report.has_only("firmware_differs mlx5_4")
    assert report.json["status"] == "failure" and 4 not in chosen(report)


def test_print_expect_describes_the_node_so_that_it_passes_and_a_worse_one_fails(host, tmp_path):
    host.add(200, "STORAGE")
    host.port(8)["gids"].pop()
    host.settings = {"ignore": [{"role": "management"}]}
    text = host.run("doctor", "--print-expect", "--ignore", "no_routable_gid")
    match = {"driver": "mlx5_core", "link_layer": "ethernet"}
    assert json.loads(text) == {"ignore": [{"role": "management"}], "expect": [
        {"match": {**match, "rate": "400Gbit"}, "count": 8, "mtu": 4096, "routable": True},
        {"match": {**match, "rate": "200Gbit"}, "count": 1, "mtu": 4096}]}
    (tmp_path / "rdmad.json").write_text(text)
    words = ("--config", tmp_path / "rdmad.json", "--ignore", "no_routable_gid")
    host(*words).has_only()
    host.take_down(8)
    host(*words).has_only("too_few_ports", "port_down mlx5_8/1")


def test_a_bond_carries_what_its_members_do(host):
    for n in range(8):
        host.port(n).update(rate_mbps=200000, bond={
            "name": f"bond{n}", "mode": "802.3ad",
            "members": [{"name": f"eth{n}{side}", "is_up": "yes", "rate_mbps": 200000}
                        for side in "ab"]})
    host.settings = {"expect": [RAILS]}
    report = host()
    report.has_only()
    assert report.ports[0]["rate_mbps"] == 400000
    host.port(3)["rate_mbps"] = 40000  # as mlx5 has it while the first member is down
    host.port(3)["bond"]["members"][0].update(is_up="no", rate_mbps=0)
    host().has_only("too_few_ports", "rate_too_low mlx5_3/1", "bond_member_down mlx5_3/1")
    host.settings = {}
    report = host()
    assert "lost eth3a, and carries 200 Gbit/s" in report.has_only("bond_member_down mlx5_3/1")
    assert chosen(report) == list(range(8))
    host.port(0)["bond"]["mode"] = "active-backup"
    assert host().ports[0]["rate_mbps"] == 200000


def test_each_half_of_a_socket_direct_card_carries_half(tmp_path):
    host = Host(tmp_path, rails=2)
    for device in host.devices:
        device["pci"]["path"][-1]["link"]["lanes"] = 8
    host().has_only("pcie_too_slow mlx5_0/1", "pcie_too_slow mlx5_1/1")
    host.devices[1]["system_guid"] = host.devices[0]["system_guid"]
    host().has_only()
    assert "one port with mlx5_1" in host.run("topology")
    host.devices[1]["pci"]["path"][-1]["link"]["lanes"] = 4
    host().has_only("pcie_too_slow mlx5_1/1", "peer_pcie_slower mlx5_1")


def test_a_hypervisors_bridge_limits_nothing(host):
    least = {"speed_mts": 2500, "lanes": 1}
    host.devices[0]["pci"]["path"][0].update(link=least, best_link=least)
    host().has_only()


def test_ipv6_rails_beside_a_port_with_ipv4(host):
    for n in range(8):
        host.port(n)["gids"][1]["gid"] = f"2001:db8:{n}::1"
    host.add()
    report = host()
    assert chosen(report) == list(range(8)) and "family" in report.left_out["mlx5_8"]
    assert report.environment["NCCL_IB_ADDR_FAMILY"] == "AF_INET6"
    assert "NCCL_IB_GID_INDEX" not in report.environment


def test_a_gid_index_is_given_only_where_the_libraries_would_take_another(tmp_path):
    host = Host(tmp_path, rails=2)
    for n in range(2):
        host.port(n)["gids"].append(gid(7, f"10.{n}.30.1", f"vlan{n}"))
        host.port(n)["uppers"] = [f"vlan{n}"]
    report = host()
    assert "2 routable" in report.has_only("several_addresses mlx5_0/1",
                                           "several_addresses mlx5_1/1")
    assert "NCCL_IB_GID_INDEX" not in report.environment
    report = host("vlan1")
    report.has_only()
    assert report.environment == {"NCCL_IB_HCA": "=mlx5_1:1", "UCX_NET_DEVICES": "mlx5_1:1",
                                  "NCCL_IB_GID_INDEX": "7", "UCX_IB_GID_INDEX": "7"}

    for n in range(2):
        host.port(n)["gids"][1]["is_foreign"] = True
    assert host().environment["NCCL_IB_GID_INDEX"] == "7"
    host.port(1)["gids"][2]["index"] = 9
    assert "7 on mlx5_0/1, 9 on mlx5_1/1" in host().has_only("gid_indices_differ")
    for entry in host.port(1)["gids"]:
        entry["is_foreign"] = True
    report = host()
    report.has_only("gid_not_local mlx5_1/1")
    assert chosen(report) == [0]


def test_partitions(host):
    host.make_infiniband()
    assert set(host().environment) == {"NCCL_IB_HCA", "UCX_NET_DEVICES"}
    for n in range(8):
        host.port(n)["pkeys"] = [0x7fff, 0x8000, 0x8a31]
    report = host()
    report.has_only()
    assert report.environment["NCCL_IB_PKEY"] == "2"
    host.port(5)["pkeys"] = [0x7fff, 0x0a31]
    report = host()
    report.has_only("limited_pkey mlx5_5/1", "pkey_indices_differ")
    assert "NCCL_IB_PKEY" not in report.environment


def test_subnets(host):
    host.make_infiniband()
    host.port(6)["sm_lid"] = 9
    host.port(7)["gids"][0]["gid"] = "fec0::8"
    report = host()
    report.has_only()
    assert chosen(report) == list(range(6)) and "subnet" in report.left_out["mlx5_7"]
    report = host("mlx5_0,mlx5_1,mlx5_7")
    report.has_only("subnets_differ")
    assert chosen(report) == [0, 1, 7] and report.environment["NCCL_CROSS_NIC"] == "0"


@pytest.mark.parametrize("link, reading, tos", [
    (LOSSLESS, {}, "106"), (LOSSLESS, {"cm_tos": 104}, "104"),
    (LOSSLESS, {"forced_tos": 106}, None),
    ({"pfc": 1 << 5, "dscp_map": [{"dscp": 46, "priority": 5}]}, {}, "186"),
    ({"pfc": 1, "dscp_map": [{"dscp": 26, "priority": 3}]}, {}, None), ({"pfc": 0}, {}, None),
    ({}, {"cm_tos": 106}, "106")])
def test_jobs_get_the_class_that_is_lossless(host, link, reading, tos):
    host.set_qos(**link)
    for n in range(8):
        host.reading(n).update(reading)
    report = host()
    report.has_only()
    assert [report.environment.get(name) for name in ("NCCL_IB_TC", "UCX_IB_TRAFFIC_CLASS")] == [
        tos, tos]


@pytest.mark.parametrize("link, reading, text", [
    ({"pfc": 8}, {}, "dscp-prio 26:3"), (LOSSLESS, {"cm_tos": 0}, "Write 106 to default_roce_tos"),
    (LOSSLESS, {"forced_tos": 160}, "DSCP 40. eth0 gives that priority 5"),
    (LOSSLESS, {"cm_uses_v1": True}, "RoCE v1"),
    ({"pfc": 8, "dscp_map": [{"dscp": n, "priority": 0} for n in range(24, 32)]}, {}, "no DSCP")])
def test_priorities_that_do_not_work_together(tmp_path, link, reading, text):
    host = Host(tmp_path, rails=1)
    host.set_qos(**link)
    host.reading(0).update(reading)
    assert text in host().has_only("qos_mismatch mlx5_0/1")


def test_the_rail_that_is_set_unlike_the_rest(host):
    host.set_qos(**LOSSLESS)
    host.reading(2)["links"][0].update(pfc=0, dscp_map=[])
    assert "trust PCP, no PFC, while mlx5_0/1 has trust DSCP, PFC on 3" in host().has_only(
        "qos_differs mlx5_2/1")
    host.set_qos(**LOSSLESS)
    for n in range(8):
        host.reading(n)["cm_tos"] = 104 if n == 5 else 106
    host().has_only("qos_differs mlx5_5/1", "qos_differs")


def test_pause_storms(host):
    host.set_qos(**LOSSLESS, paused_percent=5)
    host.reading(1)["links"][0].update(storms=3, new_storms=1)
    host.reading(2)["links"][0].update(paused_percent=90)
    host.reading(3)["links"][0].update(storms=3)
    host().has_only("pause_storm mlx5_1/1", "pause_storm mlx5_2/1", "pause_storm_past mlx5_3/1")


@pytest.mark.parametrize("arp, is_fault", [
    ({}, True), ({"arp_ignore": 1}, False), ({"arp_ignore": 1, "rp_filter": 1}, True),
    ({"arp_ignore": 2, "rp_filter": 1, "has_own_routes": True}, False), ({"arp_filter": 1}, True),
    ({"arp_filter": 1, "has_own_routes": True}, False), ({"has_own_routes": True}, True)])
def test_ports_in_one_subnet(host, arp, is_fault):
    for n in range(8):
        host.reading(n)["arp"] = arp
    for n in 0, 1, 2:
        host.port(n)["gids"][1]["prefix_length"] = 96 + 15  # has 10.0 and 10.1, but not 10.2
    host.port(3)["gids"][1]["gid"] = "10.30.0.1"
    host().has_only(*["ports_share_subnet mlx5_0/1", "ports_share_subnet mlx5_1/1"] * is_fault)


def test_the_way_from_a_card_to_its_gpu(host):
    host.add_gpus()
    host.add()["pci"]["iommu"] = "DMA-FQ"
    host.devices[0]["pci"]["path"][0]["redirects"] = "yes"  # above the switch
    report = host()
    report.has_only()
    assert "no PCIe switch with a GPU" in report.left_out["mlx5_8"]
    host.devices[1]["pci"]["path"][2]["redirects"] = "yes"
    host.model["gpus"][2]["path"][2]["redirects"] = "yes"
    host.model["gpus"][3]["iommu"] = "DMA-FQ"
    host.devices[4]["pci"]["path"][2]["redirects"] = "unknown"
    report = host()
    assert "bridge 0000:22:01.0" in report.has_only(
        "acs_redirects mlx5_2/1", "acs_redirects mlx5_1/1", "iommu_translates mlx5_3/1")
    assert ["ACS" in unknown["reason"] for unknown in report.json["unknowns"]] == [True]


def test_gpudirect_needs_peermem_or_dma_buf(host):
    host.add_gpus()
    host.system.update(has_closed_gpu_driver=True)
    host().has_only()
    host.system.update(has_peermem=False)
    assert "closed" in host().has_only("no_gpudirect")
    host.system.update(has_closed_gpu_driver=False)
    host().has_only()
    for reading in host.readings:
        reading["takes_dmabuf"] = "no"
    assert "cannot register" in host().has_only("no_gpudirect")


def test_rdma_cm_without_its_module(host):
    host.system["has_cm_module"] = "no"
    assert "modprobe rdma_ucm" in host().has_only("no_rdma_cm")


def test_topology(tmp_path):
    host = Host(tmp_path, rails=1)
    host.add_gpus()
    del host.model["gpus"][1:]
    host.add(100)
    host.add(role="virtual_function", parent="0000:03:00.0", depth="role")
    host.devices.append({"name": "rxe\x1b0", "depth": "name", "is_ignored": True})
    assert host.run("topology").splitlines() == [
        "NUMA node 0",
        "|- host bridge pci0000:00",
        "|  `- PCIe switch  0000:01:00.0  32 GT/s x16",
        "|     |- GPU  0000:04:00.0  32 GT/s x16",
        "|     `- card mlx5_0  0000:03:00.0  32 GT/s x16  eth0  active at 400 Gbit/s  VFs: 1",
        "`- host bridge pci0000:10",
        "   `- PCIe switch  0000:11:00.0  32 GT/s x16",
        "      `- card mlx5_1  0000:13:00.0  32 GT/s x16  eth1  active at 100 Gbit/s"
        "  nearest GPU 0000:04:00.0",
        "ignored rxe\\x1b0"]
    assert [item.get("shared_with_gpu") for item in json.loads(host.run("topology", "--json"))[
        "items"]] == ["switch", "numa_node", None, None]


@pytest.mark.parametrize("old, new, complaint", [
    ('"rdmad_capture": 1', '"rdmad_capture": 2', "version 2"),
    ('"rdmad_capture": 1', '"status": 1', "not a capture"),
    ('"state": "active"', '"state": "actve"', r'"host.devices[0].ports[0].state" must be'),
    ('"lanes": 4', '"lnaes": 4', 'Did you mean "lanes"'),
    ('"name": "mlx5_1"', '"name": "mlx5_0"', "mlx5_0 twice"),
    ('"name": "mlx5_1",', "", "is required"), ('"daemon": {},', "", "is required"),
    ('"prefix_length": 120', '"prefix_length": 129', "from 0 to 128"), ("\n}", "", "")])
def test_a_damaged_capture_is_refused_with_its_place(host, old, new, complaint):
    text = json.dumps(host.capture(), indent=1)
    host.file.write_text(text.replace(old, new, 1))
    for command in "doctor", "topology":
        result = run(program("rdmactl"), command, "--from", host.file, status=2)
        assert f"{host.file}:" in result.stderr and complaint in result.stderr
        assert result.stdout == ""


def test_a_capture_with_too_many_ports_is_refused(host):
    host.devices[0]["ports"] = [{"number": n + 1} for n in range(1025)]
    host.file.write_text(json.dumps(host.capture()))
    assert "1024 ports" in run(*host.doctor.command("--from", host.file), status=2).stderr


def test_no_capture_that_lacks_some_facts_crashes_it(host):
    def thin(value, chance):
        if isinstance(value, list):
            return [thin(item, chance) for item in value if chance.random() > 0.15]
        if not isinstance(value, dict):
            return value
        return {key: thin(item, chance) for key, item in value.items()
                if key in needed or (key == "address" and "redirects" in value)
                or (key == "netdev" and "pfc" in value) or chance.random() > 0.15}

    needed = {"rdmad_capture", "host", "devices", "system", "daemon", "name", "depth", "number",
              "index", "gid", "pfc"}
    host.add_gpus()
    host.set_qos(**LOSSLESS)
    host.settings = {"expect": [{**RAILS, "mtu": 4096, "routable": True}]}
    host.port(1)["bond"] = {"name": "bond0", "members": [{"name": "eth1", "is_up": "no"}]}
    for n in range(8):
        host.reading(n).update(arp={}, cm_tos=n)
    for seed in range(20):
        host.file.write_text(json.dumps(thin(host.capture(), random.Random(seed))))
        assert host.doctor("--from", host.file).json["status"]
        assert run(program("rdmactl"), "topology", "--from", host.file).stdout
