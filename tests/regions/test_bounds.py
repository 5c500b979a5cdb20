# SPDX-License-Identifier: MIT
"""What members and guests can make the daemon write, read and keep for a region."""

import array
import fcntl
import os
import struct
import termios

import pytest

from harness.programs import wait_for

TABLE_SLOTS = 65536
TAKEN = 1


def fill_table(client, region="r"):
    """Attaches until the client closes, and reports a full table of QPs that do not exist."""
    reply = client.call("region.attach", id=region)
    slot = struct.pack("8I", TAKEN, 1 << 23, 1 << 30, 1 << 30, 1 << 30, 0, 0, 0)
    os.pwrite(client.fds[reply["qp_table_fd"]], slot * TABLE_SLOTS, 0)


@pytest.mark.parametrize("allow, complaint", [
    (["0" * 4000 + "7"], "at most 10 digits"),
    (["@" + "0" * 11], "at most 10 digits"),
    (["x" * 40] * 1000, "bytes in all"),
])
def test_allow_cannot_make_a_large_record(manager, allow, complaint):
    client = manager.connect()
    error = client.fails("EINVAL", "region.create", size=1, devices=[], allow=allow)
    assert complaint in error.message and error.data["field"] == "allow"
    client.call("region.create", name="r", size=1, devices=[], allow=["4294967294"] * 1024)
    assert complaint in client.fails("EINVAL", "region.modify", id="r", allow=allow).message
    record, = manager.records()
    assert record.stat().st_size < 32 << 10


def test_the_daemon_does_not_read_what_an_attacher_writes_to_its_pipe(emulator, daemon, client):
    client.call("region.create", name="r", size=1, devices=[])
    attacher = daemon.connect()
    reply = attacher.call("region.attach", id="r")
    pipe = attacher.fds[reply["liveness_fd"]]
    os.write(pipe, b"noise")
    for _ in range(3):
        assert len(client.call("region.get", id="r")["attachers"]) == 1
    unread = array.array("i", [0])
    fcntl.ioctl(pipe, termios.FIONREAD, unread)
    assert unread[0] == len(b"noise")
    attacher.close()
    wait_for(lambda: client.call("region.get", id="r")["attachers"] == [], "its end")


def test_the_loop_reads_only_so_much_of_the_attachers_tables(emulator, client):
    client.call("region.create", name="r", size=1, devices=["mlx5_0"])
    client.call("sched_node.create", name="root", region="r")
    for name in "ab":
        client.call("sched_leaf.create", name=name, parent="root")
    for _ in range(2):
        fill_table(client)
    client.call("sched_leaf.destroy", id="a")
    fill_table(client)
    assert "too many to check" in client.fails("EBUSY", "sched_leaf.destroy", id="b").message
    client.fails("ENOENT", "region.set_sched", id="r", qp_num=1, requestor="b")
    client.call("sched_leaf.destroy", id="b", force=True)


def test_a_qp_joins_a_leaf_that_the_same_transaction_creates(emulator, client, env, start_worker):
    client.call("region.create", name="r", size=1, devices=["mlx5_0"])
    worker = start_worker(env)
    qpn = worker.new_qp()
    worker.do("state", 1)
    client.call("txn.run", steps=[
        {"method": "sched_node.create", "params": {"name": "root", "region": "r"}},
        {"method": "sched_leaf.create", "params": {"name": "a", "parent": "root"}},
        {"method": "region.set_sched", "params": {"id": "r", "qp_num": qpn, "requestor": "a"}}])
    qp, = client.call("region.qps", id="r")["items"]
    assert qp["requestor"] == client.call("sched_leaf.get", id="a")["id"]


@pytest.mark.emulator
def test_a_transaction_takes_as_many_attaches_as_their_descriptors_fit_one_reply(client):
    client.call("region.create", name="r", size=1)
    step = {"method": "region.attach", "params": {"id": "r"}}
    assert client.fails("E2BIG", "txn.run", steps=[step] * 64).data["step"] == 63
    client.call("txn.run", steps=[step] * 63)
    assert len(client.fds) == 252
