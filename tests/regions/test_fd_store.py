# SPDX-License-Identifier: MIT
"""The descriptor store's room, what it confirms, and who may fill it."""

import os
import stat

import pytest

from harness import users
from harness.client import RpcError
from harness.programs import wait_for

MAX_VARIABLE_BYTES = 128 << 10


def create(client, **params):
    return client.call("region.create", **{"name": "r", "size": 1, "devices": ["mlx5_0"], **params})


def get(manager, name="r"):
    return manager.connect().call("region.get", id=name)


def qp_numbers(emulator):
    return sorted(qp["number"] for qp in emulator.objects("qp"))


def is_pipe_reader(fd):
    return stat.S_ISFIFO(os.fstat(fd).st_mode) and not os.stat(
        f"/proc/self/fd/{fd}", follow_symlinks=False).st_mode & stat.S_IWUSR


def is_memfd(fd):
    return os.readlink(f"/proc/self/fd/{fd}").startswith("/memfd:")


def is_memory(fd):
    return is_memfd(fd) and os.fstat(fd).st_size == 1


@pytest.fixture
def pipes(many_files):
    """A list for attachments' pipes, which outlast the connection and are closed at the end."""
    held = []
    yield held
    for fd in held:
        os.close(fd)


def attach_until_refused(client, pipes, region="r"):
    while True:
        try:
            reply = client.call("region.attach", id=region, memory_only=True)
        except RpcError as error:
            return error
        pipes.append(os.dup(client.fds[reply["liveness_fd"]]))


def restart_with_room(manager, room):
    manager.daemon.stop()
    manager.start(FDSTORE=str(room))


def variable_bytes(manager):
    return len("LISTEN_FDNAMES=rdmad:capped:" + ":".join(manager.labels())) + 1


def test_labels_are_short_whatever_the_numbers(manager, pipes):
    restart_with_room(manager, 130)
    client = manager.connect()
    create(client)
    assert attach_until_refused(client, pipes).errno == "ENOSPC"
    assert len(manager.stored()) == 128
    assert max(len(label) for label in manager.labels() if label != "#index-1") == len("#127")
    before = get(manager)
    manager.crash()
    assert get(manager) == before and len(before["attachers"]) == 126


def test_the_labels_of_an_earlier_release_count_however_large_the_store_is(manager, pipes):
    client = manager.connect()
    create(client, devices=[])
    manager.daemon.stop()
    manager.relabel(lambda name: f"kept-{name}")
    for number in range(500):
        manager.lay(f"kept-{number:0250}", os.memfd_create("filler"))
    manager.start(FDSTORE="1000000")
    error = attach_until_refused(manager.connect(), pipes)
    assert error.errno == "ENOSPC" and "No setting" in error.data["hint"]
    assert len(pipes) > 100 and variable_bytes(manager) <= MAX_VARIABLE_BYTES
    manager.crash()
    assert len(get(manager)["attachers"]) == len(pipes)


@pytest.mark.parametrize("denies", [is_memory, is_memfd, lambda fd: not (
    is_memfd(fd) or stat.S_ISFIFO(os.fstat(fd).st_mode))], ids=["memory", "index", "context"])
def test_a_region_whose_descriptors_are_dropped_does_not_claim_to_survive(manager, denies):
    client = manager.connect()
    manager.denies = denies
    assert create(client)["survives_restart"] is False
    assert "has not confirmed" in manager.daemon.log
    manager.denies = lambda fd: False
    later = create(client, name="later")
    assert later["survives_restart"]
    manager.crash()
    assert get(manager, "later") == later


def test_a_store_that_is_smaller_than_the_daemon_was_told_confirms_only_what_it_has(manager):
    manager.room = 6
    client = manager.connect()
    regions = [create(client, name=f"r{number}") for number in range(4)]
    assert [region["survives_restart"] for region in regions] == [True, True, False, False]
    manager.crash()
    assert manager.connect().list("region")[:2] == regions[:2]


def test_the_qps_of_an_attacher_that_the_store_dropped_are_left_alone(
        emulator, manager, start_worker):
    create(manager.connect())
    manager.denies = is_pipe_reader
    worker = start_worker(manager.env)
    qpn = worker.new_qp()
    assert get(manager)["survives_restart"] is False
    manager.denies = lambda fd: False

    for _ in range(2):
        manager.crash()
        start_worker(manager.env).detach()
        wait_for(lambda: len(get(manager)["attachers"]) == 1, "the other attacher's end")
        assert qp_numbers(emulator) == [qpn]
    attacher, = get(manager)["attachers"]
    assert (attacher["pid"], attacher["unwatched"]) == (worker.pid, True)
    client = manager.connect()
    client.fails("EBUSY", "region.destroy", id="r")

    worker.kill()
    client.call("region.detach", id="r", attachment=attacher["attachment"])
    assert qp_numbers(emulator) == [] and get(manager)["survives_restart"]


def test_an_attacher_that_the_store_dropped_is_forgotten_with_its_context(manager, start_worker):
    create(manager.connect())
    manager.denies = is_pipe_reader
    start_worker(manager.env)
    manager.crash(meanwhile=lambda: manager.lose(lambda name: "context" in name))
    assert get(manager)["attachers"] == [] and get(manager)["survives_restart"]


def test_the_attachers_of_a_companion_that_does_not_come_back_keep_their_qps(
        emulator, manager, start_worker):
    client = manager.connect()
    create(client)
    manager.denies = is_memory
    assert create(client, name="c", share_with="r")["survives_restart"] is False
    worker = start_worker(manager.env, "c")
    qpn = worker.new_qp()
    manager.crash()
    assert [item["pid"] for item in get(manager)["attachers"]] == [worker.pid]
    assert qp_numbers(emulator) == [qpn]
    worker.kill()
    wait_for(lambda: qp_numbers(emulator) == [], "its QP to go")


@pytest.mark.root
def test_users_get_a_share_of_the_store_and_admins_keep_a_reserve(manager, pipes):
    restart_with_room(manager, 66)
    admin = manager.connect()
    crowd = [users.User(name, users.USER_GROUP) for name in ("daemon", "bin", "sys", "mail", "lp")]
    region = create(admin, devices=[], allow=[f"@{users.USER_GROUP}"])["id"]
    clients = [manager.connect(user) for user in crowd]

    error = attach_until_refused(clients[0], pipes, region)
    assert (error.errno, error.data["limit"]) == ("EDQUOT", "FileDescriptorStoreMax")
    assert len(pipes) == 16
    clients[0].fails("EDQUOT", "region.create", size=1, devices=[])
    for client in clients[1:]:
        held = len(pipes)
        assert attach_until_refused(client, pipes, region).errno == "EDQUOT" and len(pipes) > held
    assert len(manager.stored()) <= 48
    create(admin, name="late")
    admin.call("region.attach", id="late")

    restart_with_room(manager, 66)
    client = manager.connect(crowd[0])
    client.fails("EDQUOT", "region.attach", id=region)
    while pipes:
        os.close(pipes.pop())
    wait_for(lambda: get(manager)["attachers"] == [], "the attachments to end")
    create(client)
