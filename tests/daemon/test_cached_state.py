# SPDX-License-Identifier: MIT
"""Lists answer from memory, which must follow what ports and queues do by themselves."""

import pytest

from harness.programs import run, wait_for
from harness.queues import frame, send_frame
from harness.steering import raw_peer
from harness.verbs import Peer, connected_pair


def listed(client, object_id):
    (item,) = [item for item in client.list(object_id.split(":")[0]) if item["id"] == object_id]
    return item


def write_with_wrong_key(near, far):
    near.post_send(near.span(8), opcode="rdma_write", rkey=far.rkey ^ 0x100, remote_addr=0)


@pytest.fixture
def subscriber(daemon):
    subscriber = daemon.connect()
    subscriber.call("event.subscribe")
    return subscriber


@pytest.mark.soft_roce
def test_a_new_mtu_reaches_the_list_and_new_qps(backend, client):
    netdev = backend.add_device("rxe1")
    wait_for(lambda: len(client.list("device")) == 2, "the device")

    def listed_mtu():
        return client.list("device")[1]["ports"][0]["active_mtu"]

    for link_mtu, mtu in [(9000, 4096), (1500, 1024), (2200, 2048)] * 3:
        run("ip", "link", "set", netdev, "mtu", link_mtu)
        assert Peer(client, "rxe1").endpoint["mtu"] == mtu
        wait_for(lambda: listed_mtu() == mtu, "the new MTU")
        assert Peer(client, "rxe1").endpoint["mtu"] == mtu


@pytest.mark.emulator
def test_a_change_that_nothing_announces_is_kept_once_a_query_has_seen_it(emulator, client):
    emulator.inject("set", "mlx5_0", "active_mtu=1024")
    assert client.call("port.get", device="mlx5_0")["active_mtu"] == 1024
    assert Peer(client, "mlx5_0").endpoint["mtu"] == 1024
    wait_for(lambda: client.list("device")[0]["ports"][0]["active_mtu"] == 1024, "the new MTU")


def test_a_polled_error_shows_in_the_list(client, device):
    near, far = connected_pair(client, device)
    bystander = client.call("qp.create", pd=near.pd, send_cq=near.cq)["id"]
    write_with_wrong_key(near, far)
    near.completion("rem_access_err")
    assert listed(client, near.qp)["qp_state"] == "err"
    assert listed(client, bystander)["qp_state"] == "reset"


def test_a_relayed_error_shows_in_the_list(client, subscriber, device):
    channel = client.call("comp_channel.create", device=device)["id"]
    near, far = connected_pair(client, device, cq={"channel": channel, "relay": True})
    write_with_wrong_key(near, far)
    subscriber.event("completion", object=near.cq)
    assert listed(client, near.qp)["qp_state"] == "err"


@pytest.mark.emulator
def test_a_qp_is_listed_in_err_with_its_event_while_its_context_is_busy(emulator, daemon, client,
                                                                        subscriber):
    own = client.call("context.create", device="mlx5_0", persist=True)["id"]
    pd = client.call("pd.create", context=own)["id"]
    mr = client.call("mr.create", pd=pd, length="4KiB")
    far = client.call("qp.create", pd=pd, send_cq=client.call("cq.create", context=own)["id"])
    near = Peer(client, "mlx5_0")
    client.call("qp.connect", id=near.qp, remote=far["endpoint"])
    client.call("qp.connect", id=far["id"], remote=near.endpoint)
    emulator.inject("stall", "mlx5_0", "alloc_pd")
    busy = daemon.connect()
    busy.start("pd.create", context=own)
    emulator.wait_for_stall()

    near.post_send(near.span(8), opcode="rdma_write", rkey=mr["rkey"], remote_addr=0)
    subscriber.event("qp_access_err", object=far["id"])
    assert listed(client, far["id"])["qp_state"] == "err"

    emulator.inject("release", "mlx5_0")
    busy.finish()
    client.call("mr.read", id=mr["id"], length=1)
    assert listed(client, far["id"])["qp_state"] == "err"
    client.call("qp.modify", id=far["id"], qp_state="reset")
    assert listed(client, far["id"])["qp_state"] == "reset"


@pytest.mark.emulator
def test_the_device_has_the_last_word_on_a_qp(emulator, client, subscriber):
    near, _ = connected_pair(client, "mlx5_0")
    emulator.inject("event", "mlx5_0", f"qp_fatal,qp={near.endpoint['qpn']},count=50")
    for _ in range(50):
        subscriber.event("qp_fatal", object=near.qp)
    wait_for(lambda: listed(client, near.qp)["qp_state"] == "rts", "the device's answer")


def test_an_srq_is_listed_as_disarmed_after_its_event(client, subscriber, device):
    pd = client.call("pd.create", device=device)["id"]
    srq = client.call("srq.create", pd=pd)["id"]
    sender, receiver = Peer(client, device), Peer(client, device, pd=pd, srq=srq)
    sender.connect(receiver)
    client.call("srq.post_recv", id=srq, wrs=[{"sg_list": [receiver.span(8)]}] * 4)
    assert client.call("srq.modify", id=srq, srq_limit=4)["srq_limit"] == 4
    sender.perform(sender.span(8))
    subscriber.event("srq_limit_reached", object=srq)
    assert listed(client, srq)["srq_limit"] == 0


@pytest.mark.emulator
@pytest.mark.parametrize("kind, event, field, value", [
    ("cq", "cq_err", "failed", True), ("srq", "srq_err", "failed", True),
    ("wq", "wq_fatal", "wq_state", "err")])
def test_a_failed_queue_says_so(emulator, client, subscriber, kind, event, field, value):
    pd = client.call("pd.create", device="mlx5_0")["id"]
    queues = {"cq": client.call("cq.create", device="mlx5_0"),
              "srq": client.call("srq.create", pd=pd)}
    queues["wq"] = client.call("wq.create", pd=pd, cq=queues["cq"]["id"], wq_state="rdy")
    queue = queues[kind]
    assert queue.get(field) != value
    emulator.inject("event", "mlx5_0", f"{event},{kind}={emulator.objects(kind)[0]['number']}")
    subscriber.event(event, object=queue["id"])
    assert listed(client, queue["id"])[field] == value
    assert client.call(f"{kind}.get", id=queue["id"])[field] == value
    assert listed(client, queue["id"])[field] == value


@pytest.mark.emulator
def test_a_wq_that_a_frame_overran_is_in_err_and_can_start_again(emulator, client):
    sender, end = raw_peer(client, "mlx5_0"), Peer(client, "mlx5_1")
    wq = client.call("wq.create", pd=end.pd, cq=end.cq, wq_state="rdy")["id"]
    table = client.call("rwq_ind_table.create", ind_tbl=[wq])["id"]
    rss = client.call("qp.create", qp_type="rss", pd=end.pd, rwq_ind_tbl=table)["id"]
    client.call("flow.create", qp=rss, type="all_default")

    def receive(room, status):
        client.call("wq.post_recv", id=wq, wrs=[{"sg_list": [end.span(room)]}])
        send_frame(sender, frame())
        end.completion(status)

    receive(8, "loc_len_err")
    assert listed(client, wq)["wq_state"] == emulator.objects("wq")[0]["wq_state"] == "err"
    assert "from err to rdy" in client.fails("EINVAL", "wq.modify", id=wq, wq_state="rdy").message
    for state in ("reset", "rdy"):
        assert client.call("wq.modify", id=wq, wq_state=state)["wq_state"] == state
    receive(200, "success")


@pytest.mark.emulator
def test_a_raw_qp_that_a_frame_overran_is_in_err(client):
    sender, taker = raw_peer(client, "mlx5_0"), raw_peer(client, "mlx5_1")
    client.call("flow.create", qp=taker.qp, type="all_default")
    taker.post_recv(taker.span(8))
    send_frame(sender, frame())
    taker.completion("loc_len_err")
    assert listed(client, taker.qp)["qp_state"] == "err"
