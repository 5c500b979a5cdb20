# SPDX-License-Identifier: MIT
"""A device command that does not return, before and after its deadline."""

import contextlib

import pytest

from harness.client import RpcError
from harness.programs import wait_for
from harness.verbs import Peer, connected_pair, ids

DEVICE, OTHER = "mlx5_0", "mlx5_1"


class Stall:
    """Holds one command of `client`'s, whose `peer` was made beforehand."""

    def __init__(self, daemon, emulator):
        self.daemon, self.emulator = daemon, emulator
        self.client, self.onlooker = daemon.connect(), daemon.connect()
        self.onlooker.call("event.subscribe")
        self.peer = Peer(self.client, DEVICE)

    def begin(self, command, method, /, **params):
        self.emulator.inject("stall", DEVICE, command)
        self.client.start(method, **params)
        self.emulator.wait_for_stall()

    def time_out(self, command, method, /, **params):
        with self.daemon.short_deadline():
            self.begin(command, method, **params)
        with pytest.raises(RpcError) as caught:
            self.client.finish()
        assert caught.value.errno == "ETIMEDOUT" and DEVICE in caught.value.message
        self.onlooker.event("device_hung", device=DEVICE)
        return caught.value

    def release(self):
        self.emulator.inject("release", DEVICE)

    def recover(self):
        """Releases the command, and waits until the context takes requests again."""
        def answers():
            with contextlib.suppress(RpcError):
                return self.client.call("mr.read", id=self.peer.mr, length=1)

        self.release()
        wait_for(answers, "the context")


@pytest.fixture
def daemon(emulator, start_daemon):
    return start_daemon({"rescan_interval_ms": 50})


@pytest.fixture
def stall(emulator, daemon):
    yield Stall(daemon, emulator)
    emulator.inject("clear", DEVICE)


def test_only_the_stalled_context_is_held_up(stall, emulator):
    stall.time_out("reg_mr", "mr.create", pd=stall.peer.pd, length=1)
    client = stall.client
    client.fails("ETIMEDOUT", "cq.create", device=DEVICE)
    assert client.call("qp.get", id=stall.peer.qp)["qp_state"] == "reset"
    assert ids(client.list("mr")) == [stall.peer.mr]
    assert client.call("port.get", device=DEVICE)["state"] == "active"
    client.call("pd.create", context=client.call("context.create", device=DEVICE)["id"])
    near, far = connected_pair(client, OTHER)
    assert near.send_to(far, b"meanwhile") == b"meanwhile"
    emulator.port_down()
    stall.onlooker.event("port_err", device=DEVICE)


def test_those_queued_behind_a_stall_time_out_with_it(daemon, stall):
    queued = daemon.connect()
    with daemon.short_deadline():
        stall.begin("alloc_pd", "pd.create", device=DEVICE)
    for waiter in (queued, stall.client):
        waiter.start("cq.create", device=DEVICE)
    for waiter in (queued, stall.client, stall.client):
        with pytest.raises(RpcError, match="ETIMEDOUT"):
            waiter.finish()


@pytest.mark.parametrize("command, kind, params", [
    ("reg_mr", "mr", {"pd": "pd", "length": "1MiB"}),
    ("create_qp", "qp", {"pd": "pd", "send_cq": "cq"}),
    ("open", "context", {"device": DEVICE})])
def test_what_is_created_too_late_is_destroyed_and_frees_its_name(stall, emulator, command, kind,
                                                                  params):
    def holdings():
        return (emulator.resources(), len(emulator.dump()["contexts"]), client.list("object"),
                client.call("daemon.status")["usage"])

    client = stall.client
    client.call("pd.create", device=DEVICE, name="pd")
    client.call("cq.create", device=DEVICE, name="cq")
    before = holdings()
    error = stall.time_out(command, f"{kind}.create", name="late", **params)
    assert "undone" in error.data["hint"]
    client.fails("ENOENT", f"{kind}.get", id="late")
    stall.release()
    wait_for(lambda: holdings() == before, "the clean-up")
    assert client.call(f"{kind}.create", name="late", **params)["name"] == "late"


def test_a_late_object_that_cannot_be_destroyed_is_kept_and_listed(stall, emulator):
    stall.time_out("alloc_pd", "pd.create", device=DEVICE, name="late")
    emulator.inject("fail", DEVICE, "dealloc_pd", "--errno", "EBUSY")
    stall.recover()
    assert stall.client.call("pd.get", id="late")["persist"]
    stall.client.call("pd.destroy", id="late")
    assert emulator.resources()["pd"] == 1


def test_a_transaction_that_times_out_holds_its_contexts_and_is_undone_in_all(stall, emulator):
    before = emulator.resources(), stall.client.call("mr.get", id=stall.peer.mr)
    stall.client.call("dm.create", device=OTHER, length=4)
    error = stall.time_out("alloc_pd", "txn.run", steps=[
        {"method": "pd.create", "params": {"device": OTHER}},
        {"method": "mr.modify", "params": {"id": stall.peer.mr, "access": []}},
        {"method": "pd.create", "params": {"device": DEVICE}},
        {"method": "srq.create", "params": {"pd": stall.peer.pd}}])
    assert error.data["step"] == 2 and not error.data.get("completed")
    stall.client.fails("ETIMEDOUT", "pd.create", device=OTHER)
    assert stall.client.call("context.create", device=OTHER)["device"] == OTHER
    stall.recover()
    assert (emulator.resources(), stall.client.call("mr.get", id=stall.peer.mr)) == before
    assert "create_srq" not in emulator.dump()["devices"][0]["commands"]


def test_an_undo_that_stalls_times_out_and_still_happens(stall, emulator):
    before = emulator.resources()
    emulator.inject("fail", DEVICE, "create_srq")
    stall.time_out("dealloc_pd", "txn.run", steps=[
        {"method": "pd.create", "params": {"device": DEVICE, "name": "new"}},
        {"method": "srq.create", "params": {"pd": "new"}}])
    stall.recover()
    assert emulator.resources() == before and ids(stall.client.list("pd")) == [stall.peer.pd]


def test_a_time_out_after_a_step_that_stands_promises_no_undo(stall):
    error = stall.time_out("query_qp", "txn.run", steps=[
        {"method": "event.unsubscribe"}, {"method": "qp.get", "params": {"id": stall.peer.qp}}])
    assert error.data["completed"] == [0] and "hint" not in error.data
    stall.recover()


def test_a_destroy_that_times_out_takes_effect_later_and_holds_up_no_port_event(stall, emulator):
    error = stall.time_out("destroy_qp", "qp.destroy", id=stall.peer.qp)
    assert "may still take effect" in error.data["hint"]
    emulator.port_down()
    stall.onlooker.event("port_err", device=DEVICE)
    stall.recover()
    assert stall.client.list("qp") == [] and emulator.objects("qp") == []


@pytest.mark.parametrize("how", ["begin", "time_out"])
def test_a_client_that_leaves_meanwhile_leaves_nothing(stall, emulator, how):
    getattr(stall, how)("reg_mr", "mr.create", pd=stall.peer.pd, length=1)
    stall.client.close()
    stall.onlooker.call("daemon.ping")
    stall.release()
    wait_for(lambda: not stall.onlooker.list("object"), "the teardown")
    assert not emulator.resources() and len(emulator.dump()["contexts"]) == 2


def test_a_teardown_that_stalls_is_reported_and_completed(daemon, stall, emulator):
    Peer(stall.client, OTHER)
    emulator.inject("stall", DEVICE, "destroy_cq")
    with daemon.short_deadline():
        stall.client.close()
        emulator.wait_for_stall()
    stall.onlooker.event("device_hung", device=DEVICE)
    wait_for(lambda: not stall.onlooker.list("object", device=OTHER), "the other device's teardown")
    stall.release()
    wait_for(lambda: not stall.onlooker.list("object"), "the teardown")
    assert not emulator.resources()


@pytest.mark.parametrize("how", ["begin", "time_out"])
def test_sigterm_waits_for_the_stalled_call_and_then_ends_cleanly(daemon, stall, emulator, how):
    getattr(stall, how)("reg_mr", "mr.create", pd=stall.peer.pd, length=1)
    daemon.process.terminate()
    while stall.onlooker.receive():
        pass
    assert daemon.process.poll() is None
    stall.release()
    if how == "begin":
        assert not stall.client.finish()["lost"]
    assert stall.client.receive() is None
    daemon.stop()
    assert emulator.dump()["devices"][0]["commands"]["dereg_mr"] == 2


@pytest.mark.parametrize("how", ["begin", "time_out"])
@pytest.mark.parametrize("fault", ["fatal", "unplug"])
def test_a_device_that_dies_meanwhile_is_served_again_when_it_is_back(stall, emulator, fault, how):
    getattr(stall, how)("reg_mr", "mr.create", pd=stall.peer.pd, length=1)
    emulator.inject(fault, DEVICE)
    stall.onlooker.event("device_fatal" if fault == "fatal" else "device_removed", device=DEVICE)
    emulator.inject("plug", DEVICE)
    stall.release()
    stall.onlooker.event("device_added", device=DEVICE)
    if how == "begin":
        with pytest.raises(RpcError, match="EIO|ENODEV"):
            stall.client.finish()
    wait_for(lambda: stall.client.call("daemon.status")["usage"][0]["pinned_bytes"] == 0,
             "the release")
    assert [(mr["id"], mr["lost"]) for mr in stall.client.list("mr")] == [(stall.peer.mr, True)]
    near, far = connected_pair(stall.client, DEVICE)
    assert near.send_to(far, b"back") == b"back"


def test_a_stalled_port_query_holds_up_neither_events_nor_the_inventory(daemon, stall, emulator):
    emulator.inject("stall", DEVICE, "query_port")
    with daemon.short_deadline():
        emulator.port_down()
        emulator.wait_for_stall()
    stall.onlooker.event("device_hung", device=DEVICE)
    stall.client.fails("ETIMEDOUT", "port.get", device=DEVICE)
    emulator.inject("gid", DEVICE, 4, "10.0.0.4")
    emulator.port_up()
    stall.onlooker.event("port_active", device=DEVICE)
    assert [item["name"] for item in stall.client.list("device")] == [DEVICE, OTHER]
    stall.release()
    stall.onlooker.event("gid_change", new_index=4)
