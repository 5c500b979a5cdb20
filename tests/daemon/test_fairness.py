# SPDX-License-Identifier: MIT
"""One user's load holds up no other. Nothing here is timed: the order of events tells."""

import base64
import contextlib
import json
import select
import threading

import pytest

from harness.client import RpcError, request
from harness.programs import wait_for
from harness.users import FIRST_USER, OBSERVER, SECOND_USER
from harness.verbs import Peer

DEVICE, OTHER = "mlx5_0", "mlx5_1"

pytestmark = [pytest.mark.emulator, pytest.mark.root]


def steps(method, count, **params):
    return [{"method": method, "params": params}] * count


def has_reply(client):
    return bool(select.select([client.socket], [], [], 0)[0])


def number(result):
    return int(result["id"].split(":")[1])


@pytest.fixture
def member(daemon):
    return daemon.connect(FIRST_USER)


def test_many_connections_get_a_user_no_more_of_the_loop(daemon):
    """Object numbers show the order. Shared by connections, the lone one would end last."""
    def ask(client, count):
        requests = [request("daemon.ping")] * count + [request("context.create", 1, device=DEVICE)]
        client.send(b"".join(json.dumps(message).encode() for message in requests))

    crowd = [daemon.connect(FIRST_USER) for _ in range(100)]
    lone = daemon.connect(SECOND_USER)
    for client in (*crowd, lone):
        client.call("daemon.ping")
    with daemon.suspended():
        for client in crowd:
            ask(client, 400)
        ask(lone, 600)
    last = number(lone.receive()["result"])
    assert sum(number(client.receive()["result"]) < last for client in crowd) < 25


def test_others_are_served_in_the_middle_of_a_long_list_and_a_long_cascade(daemon, member):
    context = member.call("context.create", device=DEVICE)["id"]
    made = member.call("txn.run", steps=steps("pd.create", 10000, context=context))["results"]
    ids = [pd["id"] for pd in made]
    other = daemon.connect(SECOND_USER)
    other.call("daemon.ping")

    def beside(method, **params):
        """The pings take several slices, and the member's call takes many more."""
        with daemon.suspended():
            member.start(method, **params)
            other.send([request("daemon.ping", 1)] * 100)
        assert len(other.receive()) == 100
        result = member.finish()
        assert [line.split()[1] for line in daemon.log.splitlines() if " by " in line][-1] == method
        return result

    daemon.write_settings({"log_level": "debug"})
    daemon.reload()
    assert [pd["id"] for pd in beside("pd.list", limit=10000)["items"]] == ids
    plan = beside("txn.run", dry_run=True,
                  steps=steps("context.destroy", 1, id=context, cascade=True))
    assert plan["results"][0]["destroyed"] == [*reversed(ids), context]
    assert "and at least 995 more" in member.fails("EBUSY", "context.destroy", id=context).message


def test_a_list_has_own_objects_and_regions_that_admit_the_user(daemon, client, member):
    expected = []
    for _ in range(3):
        client.call("pd.create", device=DEVICE)
        client.call("region.create", size=1, devices=[])
        expected += [client.call("region.create", size=1, devices=[], allow=[FIRST_USER.name]),
                     member.call("context.create", device=DEVICE)]
    ids = [item["id"] for item in expected]
    assert [item["id"] for item in member.list("object", limit=1)] == ids
    assert [item["id"] for item in member.list("region", limit=2)] == ids[::2]
    assert daemon.connect(OBSERVER).list("object") == []


def test_a_transaction_over_two_busy_devices_is_not_overtaken(daemon, client):
    stop = threading.Event()
    counts = []

    def keep_busy(connection, device, index):
        while not stop.is_set():
            for _ in range(4):
                connection.start("txn.run", steps=steps("cq.create", 5, device=device))
            for _ in range(4):
                connection.finish()
            counts[index] += 4

    threads = []
    for device in (DEVICE, OTHER) * 3:
        counts.append(0)
        threads.append(threading.Thread(target=keep_busy,
                                        args=(daemon.connect(), device, len(threads))))
        threads[-1].start()
    try:
        wait_for(lambda: all(counts), "the load")
        for name in "abc":
            client.start("cq.create", device=DEVICE)
            client.start("config.apply", name=name, objects=[
                {"kind": "pd", "name": name + device, "device": device}
                for device in (DEVICE, OTHER)])
            before, changes = number(client.finish()), client.finish()["changes"]
            assert max(map(number, changes)) - before < 2000
    finally:
        stop.set()
        for thread in threads:
            thread.join()


def test_transactions_that_take_two_contexts_in_opposite_orders_all_end(daemon):
    clients = [daemon.connect() for _ in range(6)]
    for index, client in enumerate(clients):
        order = (DEVICE, OTHER) if index % 2 else (OTHER, DEVICE)
        for _ in range(20):
            client.start("txn.run", steps=[step for device in order
                                           for step in steps("pd.create", 10, device=device)])
    assert all(len(client.finish()["results"]) == 20 for client in clients for _ in range(20))


def test_one_that_waits_for_a_stalled_device_lets_go_of_the_other(daemon, emulator):
    stalled, both, onlooker = daemon.connect(), daemon.connect(), daemon.connect()
    onlooker.call("pd.create", device=OTHER)
    emulator.inject("stall", DEVICE, "create_cq")
    stalled.start("cq.create", device=DEVICE)
    emulator.wait_for_stall()
    both.start("txn.run", steps=steps("pd.create", 1, device=OTHER)
               + steps("pd.create", 1, device=DEVICE))
    for _ in range(5):
        onlooker.call("pd.create", device=OTHER)
    assert not has_reply(both)
    emulator.inject("release", DEVICE)
    assert [pd["device"] for pd in both.finish()["results"]] == [OTHER, DEVICE]


def test_users_take_turns_at_a_context_that_they_share(daemon, client, emulator):
    daemon.write_settings({"log_level": "debug"})
    daemon.reload()
    crowd = [daemon.connect(OBSERVER) for _ in range(30)]
    lone = daemon.connect(FIRST_USER)
    emulator.inject("stall", DEVICE, "query_port")
    client.start("port.get", device=DEVICE)
    emulator.wait_for_stall()
    for asker in (*crowd, lone):
        asker.call("daemon.ping")
        asker.start("port.get", device=DEVICE)
    daemon.connect(FIRST_USER).call("daemon.ping")
    emulator.inject("clear", DEVICE)
    for asker in (client, *crowd, lone):
        asker.finish()
    order = [line.split()[3] for line in daemon.log.splitlines() if "port.get by" in line]
    assert order.index(FIRST_USER.name + ":") <= 2


def test_a_long_transaction_may_not_hold_what_others_need(client, member):
    region = client.call("region.create", size=1, allow=[FIRST_USER.name])["id"]
    filler = steps("daemon.ping", 1023)
    for step in (*steps("port.get", 1, device=DEVICE), *steps("region.get", 1, id=region)):
        assert len(member.call("txn.run", steps=[step, *filler])["results"]) == 1024
        error = member.fails("E2BIG", "txn.run", steps=[*filler, filler[0], step])
        assert error.data["step"] == 1024
        assert len(client.call("txn.run", steps=[step, step, *filler])["results"]) == 1025


def test_large_parameters_and_results_arrive_whole(member):
    data = base64.b64encode(bytes(range(256)) * 4096).decode()
    mr = member.call("mr.create", pd=member.call("pd.create", device=DEVICE)["id"], length="1MiB")
    read = {"method": "mr.read", "params": {"id": mr["id"]}}
    results = member.call("txn.run", steps=[
        *steps("mr.write", 1, id=mr["id"], data=data), read, *steps("mr.fd", 1, id=mr["id"]), read])
    assert [result.get("data") for result in results["results"]] == [None, data, None, data]
    assert len(member.fds) == 1
    assert member.fails("EINVAL", "mr.write", id=mr["id"], data=data + "!").data["field"] == "data"
    member.fails("ENOENT", "mr.read", id=data)


def test_a_request_with_many_references_is_checked_to_its_last(member):
    peer = Peer(member, DEVICE)
    wrs = [{"sg_list": [{"mr": peer.mr, "length": 1}]}] * 5000
    error = member.fails("ENOENT", "qp.post_recv", id=peer.qp,
                         wrs=[*wrs, {"sg_list": [{"mr": "none"}]}])
    assert error.data["field"] == "wrs[5000].sg_list[0].mr"


def test_a_stopping_daemon_says_so_and_ends_the_call_that_is_under_way(daemon, emulator):
    running, waiting, longer = daemon.connect(), daemon.connect(), daemon.connect()
    onlooker = daemon.connect()
    emulator.inject("stall", DEVICE, "reg_mr")
    emulator.inject("stall", OTHER, "alloc_pd")
    running.start("region.create", size=4096, devices=[DEVICE])
    running.start("daemon.status")
    longer.start("txn.run", steps=steps("pd.create", 2, device=OTHER, persist=True))
    emulator.wait_for_stall()
    emulator.wait_for_stall(OTHER)
    waiting.start("cq.create", device=OTHER)
    onlooker.call("daemon.ping")
    daemon.process.terminate()
    assert onlooker.receive() is None
    emulator.inject("clear", DEVICE)
    emulator.inject("clear", OTHER)
    assert running.finish()["devices"][0]["rkey"] is not None
    for client in (running, waiting, longer):
        with pytest.raises(RpcError, match="The daemon is stopping") as caught:
            client.finish()
        assert caught.value.errno == "ESHUTDOWN" and not caught.value.data.get("completed")
        assert client.receive() is None
    assert daemon.wait_for_exit() == 0
    assert not emulator.resources()


def test_a_client_that_does_not_read_does_not_hold_up_a_stop(daemon):
    client = daemon.connect(OBSERVER)
    with contextlib.suppress(BrokenPipeError):
        for _ in range(50):
            client.start("rpc.discover")
    wait_for(lambda: has_reply(client), "the first reply")
    daemon.stop()
    assert "does not answer" not in daemon.log
