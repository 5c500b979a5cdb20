# SPDX-License-Identifier: MIT
"""Publishing, labels, drafts, and attaching that waits."""

import base64
import concurrent.futures
import fcntl
import os
import socket
from pathlib import Path

import pytest

from harness import users
from harness.client import RpcError
from harness.programs import TIMEOUT, wait_for
from harness.readers import fill

PUBLISHED = 4


def is_read_only(fd):
    return fcntl.fcntl(fd, fcntl.F_GETFL) & os.O_ACCMODE == os.O_RDONLY


def assert_keys_only_read(client, device, worker, data):
    peer = worker.connect(client, device)
    remote = {"rkey": worker.rkey, "remote_addr": worker.addresses()[0]}
    assert worker.push(peer, len(data)) == data
    peer.write(bytes(len(data)))
    peer.perform(peer.span(len(data)), opcode="rdma_read", **remote)
    assert peer.read(len(data)) == data
    peer.write(b"spoilt")
    peer.post_send(peer.span(6), opcode="rdma_write", **remote)
    peer.completion("rem_access_err")
    assert worker.read(len(data)) == data


def waiting(daemon):
    """How many requests wait: each has its socket in an epoll set that asks only for hang-ups."""
    count = 0
    for path in Path(f"/proc/{daemon.process.pid}/fdinfo").iterdir():
        try:
            count += sum(line.split()[3] == "18" for line in path.read_text().splitlines()
                         if line.startswith("tfd:"))
        except OSError:
            continue
    return count


def start_waiting(daemon, region, user=None):
    before, client = waiting(daemon), daemon.connect(user)
    client.start("region.attach", id=region, wait=True, memory_only=True)
    wait_for(lambda: waiting(daemon) > before, "the request to wait")
    return client


def refusal(client):
    with pytest.raises(RpcError) as caught:
        client.finish()
    return caught.value.errno


def test_mappings_and_keys_of_a_published_region_only_read(
        backend, device, client, env, start_worker):
    client.call("region.create", name="r", size=4096, labels={"version": "7"})
    fill(client, "r", b"final")
    before = backend.resources()["mr"]
    shown = client.call("region.publish", id="r")
    assert (shown["published"], shown["access"]) == (True, ["remote_read"])
    assert backend.resources()["mr"] == before
    assert client.call("region.publish", id="r") == shown
    worker = start_worker(env, "r", PUBLISHED)
    assert worker.do("publication", "version") == ["1", "1", "7"]
    assert worker.do("publication", "other") == ["1", "1", "-"]
    mapping = f"{worker.addresses()[1]:x}-"
    (line,) = [line for line in Path(f"/proc/{worker.pid}/maps").read_text().splitlines()
               if "rdmad-region" in line]
    assert line.startswith(mapping) and " r--s " in line
    assert_keys_only_read(client, device, worker, b"final")


def test_the_key_from_before_no_longer_writes(emulator, client, env, start_worker):
    old = client.call("region.create", name="r", size=4096)["devices"][0]["rkey"]
    new = client.call("region.publish", id="r")["devices"][0]["rkey"]
    worker = start_worker(env)
    assert worker.rkey == new != old
    peer = worker.connect(client, "mlx5_0")
    peer.post_send(peer.span(6), opcode="rdma_write", rkey=old, remote_addr=worker.addresses()[0])
    peer.completion("rem_access_err")


def test_it_needs_the_writers_gone(device, client, env, start_worker):
    client.call("region.create", name="r", size=4096)
    worker = start_worker(env)
    assert worker.do("publication", "") == ["0", "0", "-"]
    assert f"process {worker.pid}" in client.fails("EBUSY", "region.publish", id="r").message
    worker.kill()
    mr = client.call("mr.create", pd=client.call("pd.create", device=device)["id"], region="r")
    assert mr["id"] in client.fails("EBUSY", "region.publish", id="r").message
    assert not client.call("region.get", id="r")["published"]
    client.call("mr.destroy", id=mr["id"])
    client.call("region.publish", id="r")


def test_an_mr_on_it_only_reads_even_for_an_admin(device, client):
    client.call("region.create", name="r", size=4096)
    fill(client, "r", b"final")
    client.call("region.publish", id="r")
    pd = client.call("pd.create", device=device)["id"]
    for flag in ("local_write", "mw_bind"):
        client.fails("EACCES", "mr.create", pd=pd, region="r", access=[flag])
    mr = client.call("mr.create", pd=pd, region="r", access=["remote_read"])["id"]
    client.fails("EACCES", "mr.modify", id=mr, access=["local_write"])
    client.fails("EACCES", "mr.write", id=mr, data="AAAA")
    reply = client.call("mr.fd", id=mr)
    assert is_read_only(client.fds[reply["fd"]])
    assert base64.b64decode(client.call("mr.read", id=mr, length=5)["data"]) == b"final"


def test_it_takes_no_umem(emulator, client):
    client.call("region.create", name="r", size=4096, devices=["mlx5_0"])
    client.call("region.publish", id="r")
    client.fails("EACCES", "umem.create", region="r")


def test_a_failed_publish_leaves_it_writable_with_its_keys(emulator, client, env, start_worker):
    before = client.call("region.create", name="r", size=4096)
    mrs = emulator.resources()["mr"]
    emulator.inject("fail", "mlx5_1", "reg_mr")
    client.fails("ENOMEM", "region.publish", id="r")
    assert (client.call("region.get", id="r"), emulator.resources()["mr"]) == (before, mrs)
    worker = start_worker(env)
    worker.take_write(worker.connect(client, "mlx5_0"), b"still")
    assert worker.read(5) == b"still"


def test_it_stays_published_through_restarts_and_hot_plugs(emulator, manager, start_worker):
    client = manager.connect()
    client.call("region.create", name="primary", size=4096, devices=["mlx5_0"])
    client.call("region.create", name="r", size=4096, share_with="primary", labels={"a": "b"})
    fill(client, "r", b"final")
    manager.crash()
    keys = [manager.connect().call("region.publish", id=name)["devices"]
            for name in ("primary", "r")]
    start_worker(manager.env).kill()
    manager.crash()
    client = manager.connect()
    assert [client.call("region.get", id=name)["devices"] for name in ("primary", "r")] == keys
    client.call("event.subscribe")
    emulator.inject("unplug", "mlx5_0")
    client.event("device_removed")
    emulator.inject("plug", "mlx5_0")
    client.event("region_registered", object=client.call("region.get", id="r")["id"])
    worker = start_worker(manager.env, "r", PUBLISHED)
    assert worker.do("publication", "a") == ["1", "1", "b"]
    assert_keys_only_read(client, "mlx5_0", worker, b"final")


def test_labels_are_replaced_as_a_whole_and_stay_text(daemon, client):
    made = daemon.ctl_json("region", "create", "r", "--size", 1, "--devices", "[]",
                           "--labels", "git-Rev=007,url=a=b", "--labels", '{"x": "1,\\u001b[2J"}')
    assert made["labels"] == {"git-Rev": "007", "url": "a=b", "x": "1,\x1b[2J"}
    shown = daemon.ctl("region", "get", "r").stdout
    assert "007" in shown and "\x1b" not in shown
    assert client.call("region.modify", id="r", labels={"v": ""})["labels"] == {"v": ""}
    for wrong in ([], {"": "a"}, {"a b": "c"}, {"n" * 65: ""}, {"a": 1}, {"a": None},
                  {"a": "x" * 257}, {f"n{number}": "" for number in range(65)}):
        assert client.fails("EINVAL", "region.modify", id="r",
                            labels=wrong).data["field"].startswith("labels")


def test_a_declared_region_takes_new_labels_in_place(client):
    def apply(**params):
        client.call("config.apply", name="s", objects=[
            {"kind": "region", "name": "r", "size": 1, "devices": [], **params}])
        return client.call("region.get", id="r")

    first = apply(labels={"b": "1", "a": "2"})
    assert apply(labels={"a": "3"}) == {**first, "labels": {"a": "3"}}
    assert apply() == {**first, "labels": {}}


def test_a_draft_is_its_connections_alone_until_it_is_published(daemon, client):
    maker = daemon.connect()
    for name in ("kept", "dropped"):
        maker.call("region.create", name=name, size=1, devices=[], persist=False)
    for method in ("region.attach", "region.publish"):
        client.fails("EAGAIN", method, id="kept")
    assert maker.call("region.publish", id="kept")["persist"]
    maker.close()
    wait_for(lambda: [item["name"] for item in client.list("region")] == ["kept"], "the teardown")


def test_attaching_waits_for_the_name_and_then_for_publication_and_holds_no_lock(daemon, client):
    waiter = start_waiting(daemon, "r")
    waiter.socket.shutdown(socket.SHUT_WR)
    client.call("region.create", name="r", size=1, devices=[])
    client.call("region.destroy", id="r")
    made = client.call("region.create", name="r", size=5, devices=[])
    fill(client, "r", b"final")
    client.call("region.publish", id="r")
    reply = waiter.finish()
    assert (reply["id"], reply["published"]) == (made["id"], True)
    assert os.pread(waiter.fds[reply["memory_fd"]], 5, 0) == b"final"


def test_the_library_waits(device, daemon, client, env, start_worker):
    with concurrent.futures.ThreadPoolExecutor() as pool:
        worker = pool.submit(start_worker, env, "root/r" if os.getuid() == 0 else "r", PUBLISHED)
        wait_for(lambda: waiting(daemon), "the worker to wait")
        client.call("region.create", name="r", size=5)
        fill(client, "r", b"final")
        client.call("region.publish", id="r")
        assert worker.result(TIMEOUT).read(5) == b"final"


def test_a_wait_ends_with_its_client_its_region_or_the_daemon(daemon, client):
    connections = client.call("daemon.status")["connections"]
    start_waiting(daemon, "r").close()
    wait_for(lambda: client.call("daemon.status")["connections"] == connections, "the hang-up")
    assert waiting(daemon) == 0

    region = client.call("region.create", size=1, devices=[])["id"]
    waiter = start_waiting(daemon, region)
    client.call("region.destroy", id=region)
    assert refusal(waiter) == "ENOENT"

    waiters = [start_waiting(daemon, name) for name in ("r", "r", "other")]
    daemon.process.terminate()
    assert [refusal(waiter) for waiter in waiters] == ["ESHUTDOWN"] * 3
    assert daemon.process.wait(TIMEOUT) == 0


def test_what_cannot_come_true_is_refused_at_once(client):
    for name in ("region:999", "", "no such name"):
        client.fails("ENOENT", "region.attach", id=name, wait=True)
    client.call("region.create", name="r", size=1, devices=[])
    client.fails("EAGAIN", "txn.run", steps=[
        {"method": "region.attach", "params": {"id": "r", "wait": True}}])
    client.call("region.publish", id="r")
    client.fails("ENOENT", "region.attach", id="r", wait=True, device="none")


@pytest.mark.root
def test_a_stranger_waits_until_it_is_let_in(daemon, client):
    client.call("region.create", name="r", size=1, devices=[])
    client.call("region.publish", id="r")
    waiter = start_waiting(daemon, "root/r", users.OBSERVER)
    client.call("region.modify", id="r", allow_read=[users.OBSERVER.name])
    assert waiter.finish()["read_only"]
