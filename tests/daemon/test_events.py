# SPDX-License-Identifier: MIT
"""Events: what raises them, who sees them, the log, and subscribers that fall behind."""

import select

import pytest

from harness.programs import TIMEOUT, run, wait_for
from harness.users import FIRST_USER, OBSERVER, SECOND_USER
from harness.verbs import Peer, connected_pair


@pytest.fixture
def subscriber(daemon):
    client = daemon.connect()
    client.call("event.subscribe")
    return client


def logged(client, **params):
    return client.call("event.list", limit=10_000, **params)["items"]


def events_until(client, last_type):
    events = [client.notification("event")]
    while events[-1]["type"] != last_type:
        events.append(client.notification("event"))
    return events


def flap(backend, subscriber):
    backend.port_down()
    down = subscriber.event("port_err")
    backend.port_up()
    return down, subscriber.event("port_active")


def overflow_cq(client, device):
    """Returns the peer whose CQ has overflowed."""
    local, remote = Peer(client, device, cq={"cqe": 1}), Peer(client, device)
    local.connect(remote)
    room = client.call("cq.get", id=local.cq)["cqe"]
    write = {"opcode": "rdma_write", "rkey": remote.rkey, "sg_list": [local.span(1)]}
    client.call("qp.post_send", id=local.qp, wrs=[write] * (room + 4))
    return local


def test_link_down_and_up_reach_a_subscriber(client, subscriber, backend):
    def state():
        return client.call("port.get", device=backend.device, port=1)["state"]

    backend.port_down()
    down = subscriber.event("port_err", device=backend.device, port=1)
    assert state() == "down"
    backend.port_up()
    up = subscriber.event("port_active", device=backend.device, port=1)
    assert state() == "active"
    assert up["seq"] > down["seq"] and up["time"] >= down["time"]


def test_a_port_event_comes_once_however_many_contexts_are_open(client, subscriber, backend):
    for _ in range(3):
        client.call("context.create", device=backend.device)
    events = flap(backend, subscriber)
    assert logged(client, types=["port_err", "port_active"]) == list(events)


@pytest.mark.soft_roce
def test_an_address_change_reaches_a_subscriber(client, subscriber, backend):
    netdev = backend.add_device("rxe1")
    subscriber.event("device_added", device="rxe1")
    gid = "0000:0000:0000:0000:0000:ffff:cb00:7109"
    run("ip", "address", "add", "203.0.113.9/32", "dev", netdev)
    index = subscriber.event("gid_change", device="rxe1", gid=gid, old_index=None)["new_index"]
    assert {entry["index"]: entry["gid"]
            for entry in client.list("gid", device="rxe1", port=1)}[index] == gid
    run("ip", "address", "delete", "203.0.113.9/32", "dev", netdev)
    subscriber.event("gid_change", device="rxe1", gid=gid, old_index=index, new_index=None)


def test_a_gid_that_moves_gives_both_indices_and_the_qps_on_the_old(client, subscriber, emulator):
    local, remote = connected_pair(client, emulator.device)
    emulator.port_down()
    emulator.inject("gid", emulator.device, 3, "none")
    subscriber.event("gid_change", old_index=3, new_index=None)
    emulator.port_up()
    emulator.inject("gid", emulator.device, 4, "192.0.2.1")
    moved = subscriber.event("gid_change", old_index=3, new_index=4)
    assert sorted(moved["objects"]) == sorted([local.qp, remote.qp])


def test_a_cq_overflow_reaches_a_subscriber(client, subscriber, device):
    subscriber.event("cq_err", device=device, object=overflow_cq(client, device).cq)


def test_an_srq_limit_reaches_a_subscriber(client, subscriber, device):
    pd = client.call("pd.create", device=device)["id"]
    srq = client.call("srq.create", pd=pd, max_wr=8)["id"]
    local, remote = Peer(client, device), Peer(client, device, pd=pd, srq=srq)
    local.connect(remote)
    client.call("srq.post_recv", id=srq, wrs=[{"sg_list": [remote.span(1)]}] * 3)
    assert client.call("srq.modify", id=srq, srq_limit=2)["srq_limit"] == 2
    for _ in range(3):
        local.perform(local.span(1))
    subscriber.event("srq_limit_reached", object=srq)
    assert client.call("srq.get", id=srq)["srq_limit"] == 0


def test_a_drained_send_queue_reaches_a_subscriber(client, subscriber, device):
    local, _ = connected_pair(client, device)
    client.call("qp.modify", id=local.qp, qp_state="sqd", en_sqd_async_notify=True)
    subscriber.event("sq_drained", object=local.qp)


def test_an_armed_cq_notifies_and_leaves_the_completion_to_be_polled(client, subscriber, device):
    channel = client.call("comp_channel.create", device=device)["id"]
    local, remote = connected_pair(client, device, cq={"channel": channel})
    client.call("cq.arm", id=remote.cq)
    assert local.send_to(remote, b"ring") == b"ring"
    subscriber.event("cq_notify", object=remote.cq)
    client.fails("EBUSY", "comp_channel.destroy", id=channel)


def test_a_relaying_cq_sends_every_completion_in_order(client, subscriber, device):
    channel = client.call("comp_channel.create", device=device)["id"]
    local = Peer(client, device, cq={"channel": channel, "relay": True}, cap={"max_send_wr": 200})
    remote = Peer(client, device)
    local.connect(remote)
    client.call("qp.post_send", id=local.qp, wrs=[
        {"opcode": "rdma_write", "rkey": remote.rkey, "sg_list": [local.span(1)], "wr_id": number}
        for number in range(150)])
    relayed = []
    while len(relayed) < 150:
        relayed += subscriber.event("completion", object=local.cq)["completions"]
    assert [int(completion["wr_id"]) for completion in relayed] == list(range(150))


def test_cqs_with_events_are_destroyed_although_a_subscriber_never_reads(client, subscriber,
                                                                         device):
    peers = [overflow_cq(client, device) for _ in range(2)]
    cqs = {peer.cq for peer in peers}
    wait_for(lambda: {event["object"] for event in logged(client, types=["cq_err"])} == cqs,
             "both overflows")
    for peer in peers:
        assert client.call("cq.destroy", id=peer.cq, cascade=True)["destroyed"][-1] == peer.cq


def test_an_event_never_names_the_successor_of_its_object(client, device):
    old = set()
    for _ in range(5):
        local, _ = connected_pair(client, device)
        old.add(local.qp)
        client.start("qp.modify", id=local.qp, qp_state="sqd", en_sqd_async_notify=True)
        client.start("qp.destroy", id=local.qp)
        client.start("qp.create", pd=local.pd, send_cq=local.cq)
        for _ in range(3):
            client.finish()

    last, _ = connected_pair(client, device)
    client.call("event.subscribe", types=["sq_drained"], since=0)
    client.call("qp.modify", id=last.qp, qp_state="sqd", en_sqd_async_notify=True)
    client.event("sq_drained", object=last.qp)
    assert {message["params"]["object"] for message in client.notifications} <= old


def test_a_page_of_events_ends_early_and_loses_none(start_daemon, emulator):
    client = start_daemon({"limits": {"message_memory": "64KiB"}}).connect()
    since = client.call("event.subscribe")["seq"]
    emulator.inject("event", emulator.device, "lid_change,count=600", "sm_change")
    sent = events_until(client, "sm_change")
    first = client.call("event.list", since=since)
    second = client.call("event.list", since=first["next"])
    assert len(first["items"]) < 600 and first["items"] + second["items"] == sent


def test_a_burst_arrives_whole_and_in_order(client, subscriber, emulator):
    qpn = Peer(client, emulator.device).endpoint["qpn"]
    emulator.inject("event", emulator.device, f"comm_est,qp={qpn},count=100", "port_err")
    assert [event["type"] for event in events_until(subscriber, "port_err")] == [
        *["comm_est"] * 100, "port_err"]


def test_every_async_event_is_relayed_under_its_verbs_name(client, subscriber, emulator):
    peer = Peer(client, emulator.device)
    subjects = {"qp": peer.qp, "cq": peer.cq, "srq": client.call("srq.create", pd=peer.pd)["id"]}
    types = {"qp": "qp_fatal qp_req_err qp_access_err comm_est sq_drained path_mig path_mig_err "
                   "qp_last_wqe_reached", "cq": "cq_err", "srq": "srq_err srq_limit_reached"}
    for kind, names in types.items():
        (subject,) = emulator.objects(kind)
        for name in names.split():
            emulator.inject("event", emulator.device, f"{name},{kind}={subject['number']}")
            subscriber.event(name, object=subjects[kind])
    for name in "lid_change pkey_change sm_change client_reregister gid_change".split():
        emulator.inject("event", emulator.device, name)
        subscriber.event(name, device=emulator.device, port=1)
    emulator.inject("fatal", emulator.device)
    subscriber.event("device_fatal", device=emulator.device)


def test_since_replays_the_log_and_goes_on_live(daemon, subscriber, backend):
    down, up = flap(backend, subscriber)
    late = daemon.connect()
    late.call("event.subscribe", types=["port_err", "port_active"], since=down["seq"])
    live = flap(backend, subscriber)
    assert [late.notification("event") for _ in range(3)] == [up, *live]


def test_filters_and_unsubscribing(daemon, client, subscriber, emulator):
    client.call("event.subscribe", types=["lid_change"], device="mlx5_1")
    emulator.inject("event", "mlx5_0", "lid_change")
    subscriber.event("lid_change")
    emulator.inject("event", "mlx5_1", "sm_change", "lid_change")
    assert client.notification("event") == subscriber.event("lid_change", device="mlx5_1")

    client.call("event.unsubscribe")
    emulator.inject("event", "mlx5_1", "lid_change")
    subscriber.event("lid_change")
    client.call("daemon.ping")
    assert client.notifications == []
    assert "port_err" in client.fails("EINVAL", "event.subscribe", types=["port_er"]).data["hint"]


def test_a_slow_subscriber_gets_one_gap_that_counts_what_it_missed(start_daemon, emulator):
    daemon = start_daemon({"event_log_size": 16, "limits": {"output_bytes": "4KiB"}})
    client, slow = daemon.connect(), daemon.connect()
    peer = Peer(client, emulator.device)
    qpn = peer.endpoint["qpn"]
    slow.call("event.subscribe")
    slow.start("mr.read", id=client.call("mr.create", pd=peer.pd, length="4MiB")["id"])
    select.select([slow.socket], [], [], TIMEOUT)  # that reply fills its socket
    total = 1000
    emulator.inject("event", emulator.device, f"comm_est,qp={qpn},count={total}", "sm_change")
    wait_for(lambda: logged(client, types=["sm_change"]), "the end of the burst")

    slow.finish()
    events = events_until(slow, "sm_change")
    (gap,) = (event for event in events if event["type"] == "gap")
    assert gap["missed"] + sum(event["type"] == "comm_est" for event in events) == total
    assert [event["seq"] for event in events] == sorted({event["seq"] for event in events})


def test_the_log_is_bounded_and_noisy_objects_do_not_push_out_port_events(start_daemon, emulator):
    client = start_daemon({"event_log_size": 16}).connect()
    client.call("event.subscribe", types=["sm_change"])
    qpn = Peer(client, emulator.device).endpoint["qpn"]
    emulator.inject("event", emulator.device, "lid_change", f"comm_est,qp={qpn},count=100",
                    "sm_change")
    client.event("sm_change")
    types = [event["type"] for event in logged(client)]
    assert types.count("comm_est") == 16 and "lid_change" in types


@pytest.mark.root
def test_everybody_sees_port_events_and_only_the_owner_those_of_objects(daemon, backend):
    owner, *others = (daemon.connect(user) for user in (FIRST_USER, SECOND_USER, OBSERVER))
    for client in (owner, *others):
        client.call("event.subscribe")
    cq = overflow_cq(owner, backend.device).cq
    owner.event("cq_err", object=cq)
    backend.port_down()
    for other in others:
        seen = events_until(other, "port_err") + logged(other)
        assert not any(event.get("object") or event.get("objects") for event in seen)
