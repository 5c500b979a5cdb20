# SPDX-License-Identifier: MIT
"""The object graph: ids, names, lists, lifetimes, dependencies and default contexts."""

import subprocess
import sys

from harness.client import request
from harness.programs import wait_for
from harness.verbs import Peer, ids


def test_create_get_and_list_show_the_same_object(client, device):
    pd = client.call("pd.create", device=device, name="p")
    assert pd["id"].startswith("pd:")
    assert (pd["kind"], pd["name"], pd["device"]) == ("pd", "p", device)
    assert not pd["persist"] and not pd["lost"]
    for reference in (pd["id"], "p", f"{pd['owner']}/p"):
        assert client.call("pd.get", id=reference) == pd
    assert client.list("pd") == [pd]


def test_a_name_is_free_again_after_a_destroy_but_an_id_is_not(client, device):
    first = client.call("pd.create", device=device, name="p")
    error = client.fails("EEXIST", "cq.create", device=device, cqe=1, name="p")
    assert first["id"] in error.message
    client.call("pd.destroy", id="p")
    assert client.call("pd.create", device=device, name="p")["id"] != first["id"]
    client.fails("ENOENT", "pd.get", id=first["id"])


def test_a_name_cannot_look_like_another_sort_of_reference(client, device):
    for name in ("", "pd:1", "root/p", "a b", "-x", "a\nb", "x" * 1000):
        assert client.fails("EINVAL", "pd.create", device=device, name=name).data["field"] == "name"


def test_a_wrong_reference_names_its_field(client, device):
    client.call("cq.create", device=device, cqe=1, name="c")
    assert client.fails("ENOENT", "mr.create", pd="p", length=1).data["field"] == "pd"
    error = client.fails("EINVAL", "mr.create", pd="c", length=1)
    assert (error.code, error.data["field"]) == (-32602, "pd")
    client.fails("EINVAL", "pd.destroy", id="c")


def test_paging_misses_nothing_when_objects_go_between_pages(client, device):
    made = ids(client.call("pd.create", device=device) for _ in range(5))
    first = client.call("pd.list", limit=2)
    assert ids(first["items"]) == made[:2]
    client.call("pd.destroy", id=made[1])
    client.call("pd.destroy", id=made[2])
    second = client.call("pd.list", limit=2, cursor=first["next"])
    assert (ids(second["items"]), second["next"]) == (made[3:], None)


def test_an_object_in_use_is_busy_and_names_its_users(client, device):
    peer = Peer(client, device)
    error = client.fails("EBUSY", "pd.destroy", id=peer.pd)
    assert error.code == -32000
    assert sorted(error.data["users"]) == sorted([peer.mr, peer.qp])
    assert peer.mr in error.message and peer.qp in error.message


def test_a_cascade_takes_the_users_first_and_nothing_else(client, backend):
    before = backend.resources()
    peer = Peer(client, backend.device)
    destroyed = client.call("pd.destroy", id=peer.pd, cascade=True)["destroyed"]
    assert sorted(destroyed[:-1]) == sorted([peer.mr, peer.qp]) and destroyed[-1] == peer.pd
    assert ids(client.list("cq")) == [peer.cq]
    assert backend.resources() - before == {"cq": 1}


def test_only_persistent_objects_outlive_their_connection(daemon, client, device):
    other = daemon.connect()
    kept = other.call("pd.create", device=device, persist=True)
    other.call("mr.create", pd=kept["id"], length=4096)
    other.call("pd.create", device=device)
    other.close()
    wait_for(lambda: client.list("pd") == [kept] and not client.list("mr"), "the sweep")


def test_an_object_may_not_refer_to_a_shorter_lived_one(daemon, client, device):
    client.call("pd.create", device=device, name="p")
    assert "persist" in client.fails("EINVAL", "mr.create", pd="p", length=1,
                                     persist=True).data["hint"]
    daemon.connect().fails("EINVAL", "mr.create", pd="p", length=1)


def test_a_killed_client_leaves_nothing_on_the_device(daemon, client, backend):
    before = backend.resources()
    victim = daemon.connect()
    Peer(victim, backend.device).connect(Peer(victim, backend.device))
    assert backend.resources() - before == {"pd": 2, "mr": 2, "cq": 2, "qp": 2}

    # A process of its own takes over the connection, in the middle of a request.
    victim.send(b'{"jsonrpc": "2.0", "method": "pd.cre')
    with subprocess.Popen([sys.executable, "-Ic", "import signal; signal.pause()"],
                          stdin=victim.socket) as process:
        victim.close()
        process.kill()
    wait_for(lambda: not client.list("context"), "the sweep")
    assert backend.resources() == before


def test_a_client_that_leaves_with_requests_under_way_leaves_nothing(daemon, client, backend):
    before = backend.resources()
    other = daemon.connect()
    other.call("pd.create", device=backend.device, name="p")
    other.send([request("mr.create", number, pd="p", length="4MiB") for number in range(10)])
    other.close()
    wait_for(lambda: not client.list("context"), "the sweep")
    assert backend.resources() == before


def test_the_default_context_is_shared_and_closes_when_nobody_uses_it(daemon, client, device):
    first, second = daemon.connect(), daemon.connect()
    context = first.call("pd.create", device=device)["context"]
    assert second.call("cq.create", device=device, cqe=1)["context"] == context
    assert client.call("context.get", id=context)["default"]
    first.close()
    wait_for(lambda: not client.list("pd"), "the first sweep")
    assert ids(client.list("context")) == [context]
    second.close()
    wait_for(lambda: not client.list("context"), "the second sweep")


def test_objects_of_two_contexts_do_not_mix(client, device):
    context = client.call("context.create", device=device)
    assert not context["default"]
    assert client.call("pd.create", context=context["id"], name="p")["context"] == context["id"]
    client.call("cq.create", device=device, cqe=1, name="c")
    error = client.fails("EINVAL", "qp.create", pd="p", send_cq="c", recv_cq="c", qp_type="rc")
    assert context["id"] in error.message


def test_an_object_needs_a_device_or_a_context(client):
    assert client.fails("EINVAL", "pd.create").data["field"] == "device"


def test_stopping_the_daemon_tears_everything_down(daemon, client, backend):
    before = backend.resources()
    Peer(client, backend.device).connect(Peer(client, backend.device, persist=True))
    daemon.stop()
    wait_for(lambda: backend.resources() == before, "the device to be as before")
    if backend.name == "emulator":  # an exit alone would free them too, with no command
        commands = backend.dump()["devices"][0]["commands"]
        assert [commands[name] for name in ("destroy_qp", "dereg_mr", "dealloc_pd")] == [2] * 3
