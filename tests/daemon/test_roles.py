# SPDX-License-Identifier: MIT
"""Roles, privacy between users, and quotas."""

import pytest

from harness.client import RpcError
from harness.programs import wait_for
from harness.users import ADMIN, FIRST_USER, OBSERVER, SECOND_USER
from harness.verbs import Peer, connected_pair, ids

pytestmark = pytest.mark.root


def usage(client):
    (row,) = client.call("daemon.status")["usage"]
    return row


def assert_names_quota(error, quota):
    assert error.errno == "EDQUOT" and error.data["limit"] == quota and quota in error.message


@pytest.mark.parametrize("capped, roles", [
    (False, ["observer", "user", "admin", "admin"]),
    (True, ["observer", "user", "user", "user"])], ids=["main socket", "capped socket"])
def test_credentials_and_socket_decide_the_role(daemon, capped, roles):
    assert [daemon.connect(user, capped).call("daemon.status")["role"]
            for user in (OBSERVER, FIRST_USER, ADMIN, None)] == roles


def test_an_observer_reads_the_inventory_and_creates_nothing(daemon, device):
    observer = daemon.connect(OBSERVER)
    assert observer.call("device.get", device=device)["name"] == device
    assert observer.call("port.get", device=device, port=1)["state"] == "active"
    error = observer.fails("EPERM", "pd.create", device=device)
    assert FIRST_USER.group in error.message + error.data.get("hint", "")
    observer.fails("EPERM", "txn.run", steps=[{"method": "pd.create",
                                               "params": {"device": device}}])


def test_a_second_user_can_neither_see_nor_touch_the_objects_of_the_first(daemon, device):
    first, second = daemon.connect(FIRST_USER), daemon.connect(SECOND_USER)
    peer = Peer(first, device, persist=True)
    named = first.call("pd.create", device=device, name="p", persist=True)
    assert named["owner"] == FIRST_USER.name

    for kind, reference in (("context", named["context"]), ("pd", peer.pd), ("mr", peer.mr),
                            ("cq", peer.cq), ("qp", peer.qp), ("pd", "p"),
                            ("pd", f"{FIRST_USER.name}/p")):
        assert second.list(kind) == []
        second.fails("ENOENT", f"{kind}.get", id=reference)
        second.fails("ENOENT", f"{kind}.destroy", id=reference, cascade=True)
    second.fails("ENOENT", "mr.read", id=peer.mr, offset=0, length=1)
    second.fails("ENOENT", "mr.create", pd=peer.pd, length=1)
    second.fails("ENOENT", "qp.modify", id=peer.qp, qp_state="err")
    second.fails("ENOENT", "pd.create", context=named["context"])
    assert [row["user"] for row in second.call("daemon.status")["usage"]] == [SECOND_USER.name]

    own = second.call("pd.create", device=device, name="p")
    assert own["context"] != named["context"]
    assert ids(first.list("pd")) == [peer.pd, named["id"]]


def test_an_admin_sees_and_destroys_the_objects_of_others(daemon, device):
    user, admin = daemon.connect(FIRST_USER), daemon.connect(ADMIN)
    pd = user.call("pd.create", device=device, name="p")
    assert admin.list("pd") == [pd]
    admin.fails("ENOENT", "pd.get", id="p")
    admin.call("pd.destroy", id=f"{FIRST_USER.name}/p")
    assert user.list("pd") == []


def test_root_on_the_capped_socket_does_not_reach_the_objects_of_root(daemon, client, device):
    pd = client.call("pd.create", device=device, name="p", persist=True)
    capped = daemon.connect(capped=True)
    assert capped.list("pd") == []
    for reference in (pd["id"], "p", "root/p", "0/p"):
        capped.fails("ENOENT", "pd.destroy", id=reference)
    assert capped.call("pd.create", device=device)["context"] != pd["context"]


@pytest.mark.parametrize("quota, limit, params", [
    ("objects", 6, {"length": 4096}),
    ("descriptors", 6, {"length": 4096}),
    ("pinned_bytes", "4MiB", {"length": "1MiB"})])
def test_a_quota_stops_one_user_until_it_frees_some(start_daemon, device, quota, limit, params):
    daemon = start_daemon({"limits": {quota: limit}})
    first, second, admin = (daemon.connect(user) for user in (FIRST_USER, SECOND_USER, ADMIN))
    for client in (first, second, admin):
        client.call("pd.create", device=device, name="p")

    def fill(client):
        for _ in range(8):
            client.call("mr.create", pd="p", **params)

    for client in (first, second):
        with pytest.raises(RpcError) as caught:
            fill(client)
        assert_names_quota(caught.value, quota)
    made = first.list("mr")
    assert len(made) == len(second.list("mr")) > 0

    first.call("mr.destroy", id=made[0]["id"])
    first.call("mr.create", pd="p", **params)
    first.fails("EDQUOT", "mr.create", pd="p", **params)
    fill(admin)


def test_a_failed_transaction_gives_its_charges_back(start_daemon, device):
    user = start_daemon({"limits": {"pinned_bytes": "4MiB"}}).connect(FIRST_USER)
    user.call("pd.create", device=device, name="p")
    register = {"method": "mr.create", "params": {"pd": "p", "length": "1MiB"}}
    assert user.fails("EDQUOT", "txn.run", steps=[register] * 5).data["step"] == 4
    user.call("txn.run", steps=[register] * 4)


def test_the_connections_quota_is_named_to_the_one_too_many(start_daemon, backend):
    daemon = start_daemon({"limits": {"connections": 2}})
    allowed = [daemon.connect(user) for user in (FIRST_USER, FIRST_USER, SECOND_USER, *[ADMIN] * 3)]
    for client in allowed:
        client.call("daemon.ping")
    refused = daemon.connect(FIRST_USER)
    assert_names_quota(RpcError(refused.receive()["error"]), "connections")
    assert refused.receive() is None

    allowed[0].close()
    wait_for(lambda: usage(allowed[1])["connections"] == 1, "the connection to be given back")
    daemon.connect(FIRST_USER).call("daemon.ping")


def test_the_input_quota_counts_unfinished_messages_over_all_connections(start_daemon, backend):
    daemon = start_daemon({"limits": {"input_bytes": "100KiB"}})
    first, second, other = (daemon.connect(user) for user in (FIRST_USER, FIRST_USER, SECOND_USER))
    unfinished = b'{"jsonrpc":"2.0","id":1,"method":"daemon.ping"' + b" " * 70_000
    first.send(unfinished)
    wait_for(lambda: usage(second)["input_bytes"] >= len(unfinished), "the first to be charged")
    other.send(unfinished)
    second.send(unfinished)
    assert_names_quota(RpcError(second.receive()["error"]), "input_bytes")
    for client in (first, other):
        client.send(b"}")
        assert "result" in client.receive()


def test_a_user_and_an_admin_take_turns_sending_on_one_qp(daemon, device):
    user, admin = daemon.connect(FIRST_USER), daemon.connect(ADMIN)
    local, remote = connected_pair(user, device)
    for client in (user, admin) * 3:
        local.client = client
        assert local.send_to(remote, b"turn") == b"turn"


def test_only_the_context_of_an_admin_is_opened_with_capabilities(daemon, emulator):
    for user in (ADMIN, FIRST_USER, ADMIN, SECOND_USER):
        daemon.connect(user).call("context.create", device=emulator.device)
    contexts = sorted(emulator.dump()["contexts"], key=lambda context: context["id"])
    *monitors, first, second, third, fourth = (context["capabilities"] for context in contexts)
    assert first == third != second == fourth and all(each == second for each in monitors)


def test_a_privileged_qkey_is_for_admins(daemon, device):
    user = daemon.connect(FIRST_USER)
    user.fails("EPERM", "qp.connect", id=Peer(user, device, qp_type="ud").qp, qkey="0x80010000")
