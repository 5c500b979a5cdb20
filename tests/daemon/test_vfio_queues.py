# SPDX-License-Identifier: MIT
"""MSI vectors and event queues, and queues made by firmware commands on a VFIO device."""

import pytest

from harness.devx import refused
from harness.raw_queues import RawQueues
from harness.vfio import ADDRESS, ON_VFIO, OPTION, seen, with_vfio

pytestmark = with_vfio("--set", "num_comp_vectors=4")


@pytest.fixture
def client(start_daemon, emulator):
    client = start_daemon(arguments=OPTION).connect()
    client.call("event.subscribe")
    client.call("msi_vector.create", **ON_VFIO, name="v")
    return client


def test_vectors_run_out_and_come_back(client, emulator):
    assert client.call("msi_vector.create", **ON_VFIO, name="last")["vector"] == 3
    assert seen(emulator)["vfio"]["vectors"] == [0, 1, 2, 3]
    assert "All 4 vectors" in client.fails("ENOSPC", "msi_vector.create", **ON_VFIO).message
    client.call("msi_vector.destroy", id="v")
    assert seen(emulator)["vfio"]["vectors"] == [0, 1, 3]
    assert client.call("msi_vector.create", **ON_VFIO)["vector"] == 2
    assert "VFIO" in client.fails("EOPNOTSUPP", "msi_vector.create", device="mlx5_0").data["hint"]


def test_each_eq_on_a_vector_relays_its_own_entries_lap_after_lap(client, emulator):
    named = client.call("eq.create", msi_vector="v", events=["port_change"], entries=64)
    numbered = client.call("eq.create", msi_vector="v", event_nums=[9], entries=100)
    deaf = client.call("eq.create", msi_vector="v", events=["cq_error"])
    held = {item["eqn"]: (item["vector"], item["entries"], item["events"])
            for item in emulator.objects("eq")}
    assert [held[eq["eqn"]] for eq in (named, numbered, deaf)] == [
        (2, 64, [9]), (2, 128, [9]), (2, 256, [4])]

    for event, change in [("port_err", "down"), ("port_active", "active")] * 2:
        emulator.inject("event", ADDRESS, f"{event},count=40")
        for eq in [named, numbered] * 40:
            entry = client.event("eq_entry", object=eq["id"])
            assert (entry["event"], entry["change"], entry["port"]) == ("port_change", change, 1)
    assert client.call("msi_vector.get", id="v")["interrupts"] > 0
    assert not any(item["params"]["type"] == "eq_entry" for item in client.notifications)
    client.fails("EBUSY", "msi_vector.destroy", id="v")


def test_the_librarys_events_and_odd_sizes_are_refused(client):
    for number in (0x0a, 0x0b):
        refused(client, "event_nums", "eq.create", msi_vector="v", event_nums=[number])
    for entries in (0, 1 << 20):
        refused(client, "entries", "eq.create", msi_vector="v", entries=entries)


@pytest.mark.parametrize("length", [4096, 5000], ids=["plain-mr", "mr-on-umem"])
def test_raw_queues_move_bytes_and_their_completion_is_relayed(client, length):
    eq = client.call("eq.create", msi_vector="v")
    assert client.call("devx.query_eqn", id=eq["context"], vector=0)["eqn"] != eq["eqn"]
    pd = client.call("pd.create", **ON_VFIO)["id"]
    mr = client.call("mr.create", pd=pd, length=length, access=["local_write", "remote_write"])
    queues = RawQueues(client, ADDRESS, pd, mr["rkey"], eq["eqn"])
    client.call("mr.write", id=mr["id"], data="aGVsbG8=")
    queues.arm()
    queues.copy(5, to=length - 5)
    entry = client.event("eq_entry", object=eq["id"])
    assert (entry["event"], entry["number"]) == ("completion", queues.cq["number"])
    assert client.call("mr.read", id=mr["id"], offset=length - 5, length=5)["data"] == "aGVsbG8="
    client.fails("EBUSY", "eq.destroy", id=eq["id"])
    client.call("umem.destroy", id="rings", cascade=True)
    client.call("eq.destroy", id=eq["id"])
