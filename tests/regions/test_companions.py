# SPDX-License-Identifier: MIT
"""Regions that share a context by "share_with": "r" is the primary, and "c" its companion."""

import collections
import json

import pytest

from harness import users
from harness.attacher import MEMORY_ONLY
from harness.programs import wait_for

PRIMARY = {"name": "r", "size": "1MiB"}
COMPANION = {"name": "c", "size": "64KiB", "share_with": "r"}


def create_both(client, **params):
    return [client.call("region.create", **PRIMARY, **params),
            client.call("region.create", **COMPANION)]


def attach_beside(worker, name):
    rkey, is_on_same_pd = worker.do("beside", name)
    assert is_on_same_pd == "1"
    return int(rkey)


def write_to_both(worker, peer, other_rkey, word):
    worker.take_write(peer, b"1" + word)
    worker.do("swap")
    worker.take_write(peer, b"2" + word, rkey=other_rkey)
    worker.do("swap")
    for expected in b"1" + word, b"2" + word:
        assert worker.read(len(expected)) == expected
        worker.do("swap")


def numbers(emulator, object_type):
    return {item["number"] for item in emulator.objects(object_type)}


def types(objects):
    return collections.Counter(item["type"] for item in objects)


def attachers(client, name):
    return [item["pid"] for item in client.call("region.get", id=name)["attachers"]]


def keys(client):
    return [(region["id"], region["devices"]) for region in client.list("region")]


@pytest.mark.parametrize("first, second", ["rc", "cr"])
def test_one_qp_reaches_both_regions_on_any_device(
        backend, client, env, start_worker, first, second):
    primary, companion = create_both(client, devices=[backend.device])
    assert companion["share_with"] == primary["id"]
    worker = start_worker(env, first)
    rkey = attach_beside(worker, second)
    if worker.is_shared:
        assert {worker.rkey, rkey} == {each["devices"][0]["rkey"] for each in (primary, companion)}
    peer = worker.connect(client, backend.device)
    write_to_both(worker, peer, rkey, b"both")
    worker.do("swap")
    assert worker.push(peer, 5) == b"2both"

    # The context and the PD outlast the attachment that brought them.
    worker.do("detach-other")
    worker.rkey = rkey
    worker.take_write(worker.connect(client, backend.device), b"alone")
    assert worker.read(5) == b"alone"
    worker.detach()
    client.call("region.destroy", id="r", cascade=True)
    assert client.list("region") == []


def test_a_companion_adds_only_an_mr_on_each_of_its_devices(emulator, client):
    client.call("region.create", **PRIMARY)
    before = emulator.dump()["objects"]
    for devices, count in ({}, 2), ({"devices": ["mlx5_1"]}, 1):
        client.call("region.create", **COMPANION, **devices)
        assert types(emulator.dump()["objects"]) - types(before) == {"mr": count}
        client.call("region.destroy", id="c")
        assert emulator.dump()["objects"] == before


def test_a_failed_create_leaves_the_primary_as_it_was(emulator, client, env, start_worker):
    client.call("region.create", **PRIMARY)
    before = emulator.dump()["objects"]
    emulator.inject("fail", "mlx5_1", "reg_mr", "--errno", "ENOMEM")
    assert "mlx5_1" in client.fails("ENOMEM", "region.create", **COMPANION).message
    assert emulator.dump()["objects"] == before
    assert start_worker(env).is_shared


@pytest.mark.parametrize("stays, dies", ["rc", "cr"])
def test_the_sweep_spares_both_and_the_attachers_of_both(
        emulator, client, env, start_worker, stays, dies):
    create_both(client)
    before = emulator.dump()["objects"]
    stayer, doomed = start_worker(env, stays), start_worker(env, dies)
    kept = {stayer.new_qp("unreported-qp")}
    doomed.new_qp("unreported-qp")
    reported = doomed.new_qp()
    assert [qp["qp_num"] for qp in client.call("region.qps", id=stays)["items"]] == [reported]
    doomed.kill()
    wait_for(lambda: not attachers(client, dies), "the end of the attachment")
    assert numbers(emulator, "qp") == kept
    stayer.kill()
    wait_for(lambda: not attachers(client, stays), "the end of the attachment")
    assert emulator.dump()["objects"] == before


def test_the_companion_goes_first(emulator, client, env, start_worker):
    _, companion = create_both(client)
    assert client.fails("EBUSY", "region.destroy", id="r").data["users"] == [companion["id"]]
    worker = start_worker(env, "c")
    assert "through region c" in client.fails(
        "EBUSY", "region.destroy", id="r", cascade=True).message
    client.call("region.destroy", id="r", cascade=True, force=True)
    assert client.list("region") == emulator.objects("mr") == []
    worker.kill()
    wait_for(lambda: not emulator.resources(), "the device's objects to go")


def test_attachers_of_a_companion_that_is_forced_out_become_the_primarys(
        emulator, manager, start_worker):
    client = manager.connect()
    create_both(client, devices=["mlx5_0"])
    worker = start_worker(manager.env, "c")
    qpn = worker.new_qp()
    client.fails("EBUSY", "region.destroy", id="c")
    client.call("region.destroy", id="c", force=True)
    assert len(emulator.objects("mr")) == 1
    wait_for(lambda: attachers(client, "r") == [worker.pid], "the handover")
    manager.crash()
    assert (attachers(manager.connect(), "r"), numbers(emulator, "qp")) == ([worker.pid], {qpn})
    worker.kill()
    wait_for(lambda: not emulator.objects("qp"), "its QP to go")


@pytest.mark.parametrize("how", ["crash", "restart"])
def test_both_come_back_with_their_keys(emulator, manager, start_daemon, start_worker, how):
    client = manager.connect()
    client.call("region.create", **PRIMARY, devices=["mlx5_1", "mlx5_0"])
    client.call("region.create", **COMPANION, devices=["mlx5_0"])
    client.call("dm.create", name="flags", region="c", length=64)
    worker = start_worker(manager.env, "c")
    rkey = attach_beside(worker, "r")
    peer = worker.connect(start_daemon().connect(), "mlx5_1")
    before = client.list("region"), client.list("dm")
    for word in b"once", b"twice":
        getattr(manager.daemon, "kill" if how == "crash" else "stop")()
        write_to_both(worker, peer, rkey, word)
        manager.start()
        client = manager.connect()
        assert (client.list("region"), client.list("dm")) == before

    manager.crash(meanwhile=worker.kill)
    assert worker.qpn not in numbers(emulator, "qp")
    successor = start_worker(manager.env, "c")
    assert (successor.rkey, successor.read(6)) == (worker.rkey, b"1twice")
    assert attach_beside(successor, "r") == rkey
    successor.detach()
    client = manager.connect()
    client.fails("EBUSY", "region.destroy", id="r")
    client.call("region.destroy", id="r", cascade=True)
    assert manager.stored() == manager.records() == []


@pytest.mark.parametrize("damaged, left", [("r", []), ("c", ["r"])])
def test_a_damaged_record_costs_neither_keys_nor_qps(
        emulator, manager, start_worker, damaged, left):
    create_both(manager.connect())
    before = keys(manager.connect())
    qpn = start_worker(manager.env, "c").new_qp()
    record, = [path for path in manager.records()
               if json.loads(path.read_text())["body"]["name"] == damaged]
    good = record.read_text()
    manager.crash(meanwhile=lambda: record.write_text(good[:40]))
    assert [region["name"] for region in manager.connect().list("region")] == left
    manager.crash(meanwhile=lambda: record.write_text(good))
    assert (keys(manager.connect()), numbers(emulator, "qp")) == (before, {qpn})


def test_stopping_the_service_ends_both(manager):
    create_both(manager.connect())
    manager.stop()
    manager.start()
    assert manager.connect().list("region") == manager.records() == []


def test_a_companion_whose_mr_was_replaced_is_registered_anew(manager, start_worker):
    create_both(manager.connect(), devices=["mlx5_0"])
    before = keys(manager.connect())
    start_worker(manager.env, "c").do("replace-mr")
    manager.crash()
    after = keys(manager.connect())
    assert after[0] == before[0] and after[1] != before[1]
    assert attach_beside(start_worker(manager.env), "c") == after[1][1][0]["rkey"]


def test_all_return_with_their_device(emulator, manager, start_worker):
    def lost():
        return [region["devices"][0]["lost"] for region in client.list("region")]

    client = manager.connect()
    create_both(client, devices=["mlx5_0"])
    old = start_worker(manager.env)
    emulator.inject("unplug", "mlx5_0")
    wait_for(lambda: lost() == [True, True], "the loss")
    client.call("region.create", name="late", size=1, share_with="r")
    emulator.inject("plug", "mlx5_0")
    manager.daemon.reload()
    wait_for(lambda: lost() == [False] * 3, "the new registrations")
    old.do("beside", "c", outcome="ESTALE")
    before = keys(client)
    manager.crash()
    assert keys(manager.connect()) == before
    worker = start_worker(manager.env, "late")
    assert attach_beside(worker, "c") == before[1][1][0]["rkey"]


def test_an_attacher_of_the_companion_joins_the_primarys_leaves(
        emulator, client, env, start_worker):
    create_both(client, devices=["mlx5_0"])
    client.call("sched_node.create", name="root", region="r")
    leaf = client.call("sched_leaf.create", name="leaf", parent="root")
    start_worker(env, "c").join("leaf")
    assert [qp["requestor"] for qp in client.call("region.qps", id="c")["items"]] == [leaf["id"]]
    client.fails("EBUSY", "sched_leaf.destroy", id="leaf")


def test_both_can_be_declared(manager):
    objects = [{"kind": "region", **COMPANION}, {"kind": "region", **PRIMARY}]
    manager.connect().call("config.apply", objects=objects)
    before = keys(manager.connect())
    manager.crash()
    client = manager.connect()
    assert client.call("config.apply", **client.call("config.export"))["changes"] == []
    assert client.call("config.apply", objects=objects)["changes"] == []
    assert keys(client) == before

    objects[1]["size"] = "2MiB"
    client.fails("EBUSY", "config.apply", objects=objects)
    changes = client.call("config.apply", objects=objects, force=True)["changes"]
    assert [change["action"] for change in changes] == ["replace"] * 2
    primary, companion = client.list("region")
    assert (primary["size"], companion["share_with"]) == (2 << 20, primary["id"])
    client.call("config.apply", objects=[], force=True)
    assert client.list("region") == manager.stored() == []


def test_both_can_be_made_and_used_in_one_transaction(emulator, client):
    steps = [{"method": "region.create", "params": params} for params in (PRIMARY, COMPANION)]
    client.call("txn.run", steps=steps, dry_run=True)
    assert client.list("region") == emulator.objects("mr") == []
    client.call("txn.run", steps=[*steps, {"method": "region.attach", "params": {"id": "c"}}])
    assert len(attachers(client, "c")) == 1


@pytest.mark.parametrize("params, field, complaint", [
    ({"allow": ["nobody"]}, "allow", "of its own"),
    ({"devices": ["mlx5_1"]}, "devices", "not on mlx5_1"),
    ({"devices": ["mlx5_0", "mlx5_0"]}, "devices", "twice"),
    ({"devices": []}, "devices", "empty"),
    ({"share_with": "c"}, "share_with", "no context of its own"),
    ({"share_with": "plain"}, "share_with", "no device"),
])
def test_what_cannot_share_is_refused(emulator, client, params, field, complaint):
    create_both(client, devices=["mlx5_0"])
    client.call("region.create", name="plain", size=1, devices=[])
    error = client.fails("EINVAL", "region.create", **{"size": 1, "share_with": "r", **params})
    assert error.data["field"] == field and complaint in error.message
    assert len(client.list("region")) == 3


def test_the_library_refuses_what_is_not_on_the_same_context(emulator, client, env, start_worker):
    create_both(client)
    client.call("region.create", name="apart", size=1)
    worker = start_worker(env)
    assert "share no context;" in " ".join(worker.do("beside", "apart", outcome="EINVAL"))
    wait_for(lambda: not attachers(client, "apart"), "the end of the refused attachment")
    attach_beside(worker, "c")
    start_worker(env, flags=MEMORY_ONLY).do("beside", "c", outcome="EINVAL")


@pytest.mark.root
def test_a_companion_has_the_owner_and_the_allow_of_its_primary(manager):
    owner, visitor = manager.connect(users.FIRST_USER), manager.connect(users.SECOND_USER)
    primary, companion = create_both(owner)
    visitor.fails("ENOENT", "region.attach", id=companion["id"])
    owner.fails("EINVAL", "region.modify", id="c", allow=[users.SECOND_USER.name])
    owner.call("region.modify", id="r", allow=[users.SECOND_USER.name])
    visitor.call("region.attach", id=companion["id"])
    for client in visitor, manager.connect():
        client.fails("EPERM", "region.create", size=1, share_with=primary["id"])
    owner.call("region.modify", id="r", allow=[])
    visitor.fails("ENOENT", "region.attach", id=companion["id"])
