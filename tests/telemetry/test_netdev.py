# SPDX-License-Identifier: MIT
"""What a port's network interface adds to its health: the physical link's downs, and bonds."""

from pathlib import Path

import pytest

from harness import hosts
from harness.ports import NO_POLL, flap, health, health_when, put
from harness.programs import run

NETDEV = "../../device/net/emu0"


class Card:
    """A daemon on a card whose driver counts the physical link's downs, as mlx5 does."""

    def __init__(self, emulator, start_daemon, folder, packets=1000):
        self.emulator, self.packets, self.carrier_downs = emulator, packets, 0
        self.statistics = folder / "statistics"
        self.set_physical_downs(7)
        library = folder / "ethtool-statistics.so"
        run("cc", "-shared", "-fPIC", "-o", library,
            Path(__file__).with_name("ethtool-statistics.c"))
        self.client = start_daemon(
            {"health": NO_POLL}, env={"STATISTICS": str(self.statistics)},
            prefix=["sh", "-c", 'LD_PRELOAD="$LD_PRELOAD:$0" exec "$@"', library]).connect()
        self.client.call("event.subscribe")

    def set_physical_downs(self, count):
        draft = self.statistics.with_name("draft")
        draft.write_text("".join(f"rx{ring}_packets 5\n" for ring in range(500))
                         + f"rx_packets_phy {self.packets}\nlink_down_events_phy {count}\n")
        draft.rename(self.statistics)

    def drop_carrier(self, times=1):
        self.carrier_downs += times
        put(self.emulator, f"{NETDEV}/carrier_down_count", self.carrier_downs)

    def blink(self):
        """The port's events for a short down, and the carrier's count of it."""
        self.drop_carrier()
        self.emulator.inject("event", "mlx5_0", "port_err", "port_active")
        self.client.event("port_active")
        return health(self.client)


def test_tuning_is_no_down(emulator, start_daemon, tmp_path):
    card = Card(emulator, start_daemon, tmp_path)
    card.drop_carrier(4)
    for _ in range(4):
        port = card.blink()
        assert (port["status"], port["down_count"], port["downs"]) == ("healthy", 0, [])
    assert card.client.call("event.list", types=["port_flapping"])["items"] == []


def test_the_physical_links_downs_count_once_each(emulator, start_daemon, tmp_path):
    card = Card(emulator, start_daemon, tmp_path)
    card.set_physical_downs(8)
    assert card.blink()["down_count"] == 1
    card.set_physical_downs(10)
    card.drop_carrier(5)
    port = health(card.client)
    assert [(down["source"], down["count"]) for down in port["downs"]] == [
        ("event", 1), ("counter", 2)]
    assert card.client.event("port_flapping")["count"] == 3


def test_a_long_down_counts_although_the_physical_link_stayed_up(emulator, start_daemon, tmp_path):
    card = Card(emulator, start_daemon, tmp_path)
    put(emulator, "state", "1: DOWN")
    card.drop_carrier()
    assert health(card.client)["status"] == "down"
    (down,) = health_when(card.client, down_count=1)["downs"]
    assert down["count"] == 1 and down["duration_ms"] >= 3000


def test_a_function_that_cannot_see_the_physical_port_goes_by_its_carrier(emulator, start_daemon,
                                                                          tmp_path):
    card = Card(emulator, start_daemon, tmp_path, packets=0)
    card.drop_carrier(3)
    assert health(card.client)["status"] == "flapping"


def set_rates(emulator, port_rate, speed):
    put(emulator, "rate", port_rate)
    put(emulator, f"{NETDEV}/speed", speed)


def make_bond(emulator):
    hosts.make_bond(emulator, 25000)
    put(emulator, "rate", "25 Gb/sec (1X EDR)")


@pytest.mark.emulator(devices=1)
@pytest.mark.parametrize("rate_meanwhile", ["40 Gb/sec (4X QDR)", "25 Gb/sec (1X EDR)"])
def test_a_bond_is_degraded_while_a_member_is_down_and_no_longer(emulator, start_daemon,
                                                                 rate_meanwhile):
    """mlx5 reports 40 Gbit/s while the first member is down, and no change for the second."""
    make_bond(emulator)
    client = start_daemon({"health": NO_POLL}).connect()
    for speed, rate, status in ((25000, rate_meanwhile, "degraded"),
                                (50000, "25 Gb/sec (1X EDR)", "healthy")):
        put(emulator, "rate", rate)
        hosts.set_member(emulator, "emu0", 25000 if status == "healthy" else -1)
        port = health(client)
        assert (port["status"], port["rate_mbps"], port["best_rate_mbps"], port["lanes"]) == (
            status, speed, 50000, None)
    (event,) = client.call("event.list", types=["port_degraded"])["items"]
    assert "runs at 25 Gbit/s, but has run at 50 Gbit/s" in event["message"]


@pytest.mark.emulator(devices=1)
def test_a_bond_is_not_compared_with_what_its_port_once_reported(emulator, start_daemon):
    client = start_daemon({"health": NO_POLL}).connect()
    flap(emulator, client)
    assert health(client)["best_rate_mbps"] == 100000
    make_bond(emulator)
    port = health(client)
    assert (port["status"], port["best_rate_mbps"]) == ("healthy", 50000)


@pytest.mark.emulator(devices=1)
@pytest.mark.parametrize("speed, status", [(-1, "healthy"), (25000, "healthy"),
                                           (40000, "degraded")])
def test_40_gbit_is_believed_only_if_the_interface_agrees(emulator, start_daemon, speed, status):
    set_rates(emulator, "40 Gb/sec (4X QDR)", speed)
    client = start_daemon({"health": NO_POLL}).connect()
    set_rates(emulator, "25 Gb/sec (1X EDR)", 25000)
    assert health(client)["status"] == status
