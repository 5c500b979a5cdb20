# SPDX-License-Identifier: MIT
"""Regions in sets: their data goes only by force."""

import pytest

from harness.programs import wait_for
from harness.sets import actions, ids, reload, statuses, wait_for_state, write_set

QUICK = {"rescan_interval_ms": 20}


def cache(**region):
    return [
        {"kind": "mr", "name": "window", "pd": "p", "region": "cache", "access": ["local_write"]},
        {"kind": "pd", "name": "p", "device": "mlx5_0"},
        {"kind": "region", "name": "cache", "size": "1MiB", "devices": ["mlx5_0"], **region},
    ]


def apply(client, objects, **options):
    return client.call("config.apply", name="cache", objects=objects, **options)


def first_bytes(client):
    return client.call("mr.read", id="window", length=3)["data"]


def test_a_region_is_replaced_or_dropped_only_by_force(client, emulator):
    apply(client, cache())
    client.call("mr.write", id="window", data="YWJj")
    assert client.call("config.apply", **client.call("config.export"))["changes"] == []
    assert actions(apply(client, cache(allow=["daemon"]))) == {"cache": "modify"}
    assert actions(apply(client, cache())) == {"cache": "modify"}
    for objects in cache(size="2MiB"), []:
        error = client.fails("EBUSY", "config.apply", name="cache", objects=objects)
        assert "holds data" in error.message
    client.fails("EBUSY", "config.remove", name="cache")
    assert first_bytes(client) == "YWJj"

    client.call("region.attach", id="cache")
    plan = apply(client, cache(size="2MiB"), force=True)
    assert actions(plan) == {"cache": "replace", "window": "replace"}
    assert first_bytes(client) == "AAAA"
    assert [region["size"] for region in client.list("region")] == [2 << 20]


def test_a_forced_replacement_that_fails_keeps_the_bytes(client, emulator):
    apply(client, cache())
    client.call("mr.write", id="window", data="YWJj")
    before = ids(client)
    emulator.inject("fail", "mlx5_0", "reg_mr", "--nth", 2, "--errno", "EIO")
    client.fails("EIO", "config.apply", name="cache", objects=cache(size="2MiB"), force=True)
    assert ids(client) == before and first_bytes(client) == "YWJj"


def test_a_region_outlasts_its_file(start_daemon, new_folder, emulator):
    folder = new_folder()
    path = write_set(folder, "cache", cache())
    daemon = start_daemon(None, folder)
    client = daemon.connect()
    path.unlink()
    assert "holds data" in reload(daemon, client)["cache"]["error"]
    client.call("config.remove", name="cache", force=True)
    assert statuses(client) == {} and client.list("region") == []


@pytest.mark.emulator(devices=2)
def test_a_region_keeps_its_bytes_while_devices_come_and_go(start_daemon, emulator):
    client = start_daemon(QUICK).connect()
    objects = cache(devices=["mlx5_0", "mlx5_1"])
    apply(client, objects)
    client.call("mr.write", id="window", data="YWJj")
    region = ids(client)["cache"]
    for device in "mlx5_1", "mlx5_0":
        emulator.inject("unplug", device)
    wait_for(lambda: len(statuses(client)["cache"]["waiting_for"]) > 0
             and client.list("device") == [], "the devices to go")

    emulator.inject("plug", "mlx5_0")
    wait_for(lambda: statuses(client)["cache"]["missing"] == [], "the MR to return")
    assert wait_for_state(client, "cache", "waiting")["waiting_for"] == ["mlx5_1"]
    assert first_bytes(client) == "YWJj" and ids(client)["cache"] == region
    emulator.inject("plug", "mlx5_1")
    wait_for_state(client, "cache", "applied")


def test_a_region_on_all_devices_waits_for_one(client):
    plan = apply(client, [{"kind": "region", "name": "all", "size": 4096},
                          {"kind": "region", "name": "none", "size": 4096, "devices": []}])
    assert actions(plan) == {"none": "create"}
    assert plan["waiting"] == [{"kind": "region", "name": "all", "waiting_for": "any device"}]
    assert client.call("config.apply", **client.call("config.export"))["changes"] == []
