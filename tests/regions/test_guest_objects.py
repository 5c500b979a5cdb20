# SPDX-License-Identifier: MIT
"""The MRs that guests make on another user's region."""

import pytest

from harness import users
from harness.programs import wait_for

pytestmark = pytest.mark.root

GUEST, OTHER = users.SECOND_USER, users.User("sys", users.USER_GROUP)


@pytest.fixture
def owner(backend, daemon):
    client = daemon.connect(users.FIRST_USER)
    client.call("region.create", name="r", size=4096, allow=[GUEST.name, OTHER.name])
    return client


@pytest.fixture
def serve(daemon, device, owner):
    """serve(user, region) gives that user's connection, and the id of its new MR on the region."""
    def make(user, region="r"):
        client = daemon.connect(user)
        pd = client.call("pd.create", device=device, persist=True)["id"]
        return client, client.call("mr.create", pd=pd, region=f"{users.FIRST_USER.name}/{region}",
                                   access=["local_write", "mw_bind"], persist=True)["id"]

    return make


def guest_objects(owner, region="r"):
    shown = owner.call("region.get", id=region)
    return {item["id"]: item["user"] for item in shown["guest_objects"]}


def test_the_owner_sees_guests_objects_for_as_long_as_they_last(owner, serve):
    serve(users.FIRST_USER)
    guest, mr = serve(GUEST)
    assert guest_objects(owner) == {mr: GUEST.name}
    assert owner.list("region") == [owner.call("region.get", id="r")]
    guest.call("mr.destroy", id=mr)
    assert guest_objects(owner) == {}


def test_force_ends_them_with_the_region(backend, owner, serve):
    guest, mr = serve(GUEST)
    for params in ({}, {"cascade": True}):
        assert "force" in owner.fails("EBUSY", "region.destroy", id="r", **params).data["hint"]
    assert mr in owner.call("region.destroy", id="r", force=True)["destroyed"]
    guest.fails("ENOENT", "mr.read", id=mr, length=1)
    assert backend.resources()["mr"] == 0


def test_the_owner_and_no_guest_ends_one_of_them(owner, serve):
    (_, own), (guest, mr), (other, kept) = map(serve, (users.FIRST_USER, GUEST, OTHER))
    region = owner.call("region.get", id="r")["id"]
    other.fails("EPERM", "region.evict", id=region, object=mr)
    for stranger in (own, guest.call("mr.get", id=mr)["pd"], "mr:0"):
        owner.fails("ENOENT", "region.evict", id="r", object=stranger)
    assert owner.call("region.evict", id="r", object=mr) == {"evicted": mr}
    guest.fails("ENOENT", "mr.read", id=mr, length=1)
    assert guest_objects(owner) == {kept: OTHER.name}


@pytest.mark.parametrize("allow", [[OTHER.name], [str(OTHER.uid)]])
def test_a_guest_who_is_taken_out_of_allow_reads_no_more(owner, serve, allow):
    owner.call("region.create", name="c", size=4096, share_with="r")
    (guest, mr), (_, beside) = serve(GUEST), serve(GUEST, "c")
    staying = [serve(user) for user in (OTHER, users.ADMIN, users.FIRST_USER)]
    shown = owner.call("region.modify", id="r", allow=allow)
    assert [item["user"] for item in shown["guest_objects"]] == [OTHER.name, users.ADMIN.name]
    for gone in (mr, beside):
        guest.fails("ENOENT", "mr.read", id=gone, length=1)
    for client, kept in staying:
        client.call("mr.read", id=kept, length=1)


def test_a_new_name_in_allow_keeps_those_whom_it_stands_for(owner, serve):
    (guest, mr), (_, kept) = serve(GUEST), serve(OTHER)
    owner.call("region.modify", id="r", allow=[f"@{users.USER_GROUP}"])
    owner.call("region.attach", id="r", memory_only=True)  # waits for the region's upkeep
    guest.call("mr.read", id=mr, length=1)
    owner.call("region.modify", id="r", allow=[OTHER.name])
    wait_for(lambda: guest_objects(owner) == {kept: OTHER.name}, "the eviction")
    guest.fails("ENOENT", "mr.read", id=mr, length=1)


def test_a_change_of_allow_that_does_not_stand_evicts_nobody(owner, serve):
    guest, mr = serve(GUEST)
    owner.fails("EINVAL", "txn.run", steps=[
        {"method": "region.modify", "params": {"id": "r", "allow": []}},
        {"method": "region.create", "params": {"size": 1, "allow": ["no such user"]}}])
    owner.call("region.attach", id="r", memory_only=True)
    guest.call("mr.read", id=mr, length=1)


def test_a_guests_attaching_pushes_no_event_of_another_out_of_the_log(backend, start_daemon):
    daemon = start_daemon({"event_log_size": 16})
    owner, guest = daemon.connect(users.FIRST_USER), daemon.connect(GUEST)
    region = owner.call("region.create", size=1, devices=[], allow=[GUEST.name])["id"]
    owner.call("region.attach", id=region)
    for _ in range(20):
        guest.call("region.attach", id=region)
        guest.call("region.detach", id=region)
    events = owner.call("event.list", types=["region_attached"])["items"]
    assert users.FIRST_USER.name in [event.get("user") for event in events]
