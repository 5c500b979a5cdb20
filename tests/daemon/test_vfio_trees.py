# SPDX-License-Identifier: MIT
"""Scheduling trees on a VFIO device."""

import json

import pytest

from harness.emulator import Emulator
from harness.raw_queues import RawQueues
from harness.sets import leaves, qos, reload, shaping, write_set
from harness.vfio import ADDRESS, ON_VFIO, OPTION, with_vfio


@pytest.fixture
def daemon(start_daemon, emulator):
    return start_daemon(arguments=OPTION)


@with_vfio()
def test_a_declared_tree_holds_a_raw_qp_and_follows_its_file(daemon, client, emulator):
    write_set(daemon.folder, "qos", qos(ADDRESS))
    reload(daemon, client)
    held = {item["number"]: item["bw_share"] for item in emulator.objects("sched_element")}
    shown = {leaf["name"]: leaf["element_id"] for leaf in client.list("sched_leaf")}
    assert (held[shown["storage"]], held[shown["backup"]]) == (7, 3)

    pd = client.call("pd.create", **ON_VFIO)["id"]
    eq = client.call("eq.create", msi_vector=client.call("msi_vector.create", **ON_VFIO)["id"])
    queues = RawQueues(client, ADDRESS, pd, 0, eq["eqn"])
    queues.join(shown["backup"])
    assert shaping(emulator) == [(3, [queues.qp["number"]]), (7, [])]

    write_set(daemon.folder, "qos", qos(ADDRESS, backup={"bw_share": 5, "max_avg_bw": 0}))
    reload(daemon, client)
    assert leaves(emulator) == [(5, 0), (7, 0)]
    assert "sched_leaf" in daemon.ctl("qos", ADDRESS).stdout

    client.call("devx_obj.destroy", id="qp")
    (daemon.folder / "objects.d" / "qos.json").unlink()
    reload(daemon, client)
    assert emulator.objects("sched_element") == []


def test_the_commands_are_those_that_libmlx5_sends_to_a_kernel_device(new_folder, start_daemon):
    """Each device has a new emulator, which hands out the same ids, so even those must be equal."""
    def grow(client, device):
        client.call("config.apply", objects=qos(device), name="qos")
        client.call("sched_node.create", device=device, name="top")
        client.call("sched_node.create", parent="top", name="inner", max_avg_bw=900)
        client.call("sched_leaf.create", parent="inner", name="leaf")
        client.call("sched_node.modify", id="inner", bw_share=2, max_avg_bw=0)
        client.call("sched_leaf.modify", id="leaf", max_avg_bw=5)

    def commands(device, count, option):
        folder = new_folder()
        emulator = Emulator(folder, devices=count, arguments=[*option, "--trace", folder / "trace"])
        try:
            emulator.wait_until_ready()
            daemon = start_daemon(env=emulator.env, arguments=option)
            grow(daemon.connect(), device)
            daemon.stop()
        finally:
            emulator.stop()
        lines = map(json.loads, (folder / "trace").read_text().splitlines())
        return [(line["command"], line["in"]) for line in lines
                if line["command"] in ("create_sched_element", "modify_sched_element")]

    expected = commands("mlx5_0", 1, ())
    assert len(expected) == 8 and commands(ADDRESS, 0, OPTION) == expected


@pytest.mark.parametrize("word", [
    pytest.param(word, marks=with_vfio("--set", f"{capability}=0"))
    for word, capability in [("transmit scheduling", "sched"), ("bw_share", "sched_bw_share"),
                             ("max_avg_bw", "sched_rate_limit")]])
def test_a_missing_capability_is_named_and_the_whole_set_undone(emulator, client, word):
    assert word in client.fails("EOPNOTSUPP", "config.apply", objects=qos(ADDRESS)).message
    assert client.list("sched_node") == emulator.objects("sched_element") == []
