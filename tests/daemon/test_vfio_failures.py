# SPDX-License-Identifier: MIT
"""Signals, stalls and dead firmware on a VFIO device."""

import ctypes
import os
import signal

import pytest

from harness.daemon import SHORT_DEADLINE
from harness.programs import wait_for
from harness.sets import write_set
from harness.vfio import ADDRESS, GENERAL_PAGE, ON_VFIO, OPTION, QOS_PAGE, capabilities, with_vfio

pytestmark = with_vfio()

ALONE = [*OPTION, "--vfio-only"]
ENDING = f"Ending, so that the kernel resets the VFIO device {ADDRESS}, because "


def signal_every_thread(daemon, number):
    for thread in os.listdir(f"/proc/{daemon.pid}/task"):
        ctypes.CDLL(None).tgkill(daemon.pid, int(thread), number)


def stall_next_query(emulator, client, context):
    emulator.inject("stall", ADDRESS, "query_hca_cap")
    client.start("devx.command", id=context, **capabilities(QOS_PAGE))
    emulator.wait_for_stall(ADDRESS)


def test_signals_during_commands_never_mix_up_replies(start_daemon, emulator):
    daemon = start_daemon(arguments=ALONE)
    clients = [daemon.connect() for _ in range(3)]
    contexts = [client.call("context.create", **ON_VFIO)["id"] for client in clients]
    pages = (GENERAL_PAGE, QOS_PAGE)
    right = [clients[0].call("devx.command", id=contexts[0], **capabilities(page))
             for page in pages]
    assert right[0] != right[1]

    stall_next_query(emulator, clients[0], contexts[0])
    for number in (signal.SIGHUP, signal.SIGPIPE, signal.SIGCHLD, signal.SIGSTOP, signal.SIGCONT):
        signal_every_thread(daemon, number)
    wait_for(lambda: "Reloaded." in daemon.log, "the signals to arrive")
    emulator.inject("release", ADDRESS)
    assert clients[0].finish() == right[1]

    for turn in range(60):
        for index, client in enumerate(clients):
            query = capabilities(pages[(turn + index) % 2])
            client.start("devx.command", id=contexts[index], **query)
        signal_every_thread(daemon, signal.SIGHUP)
        for index, client in enumerate(clients):
            assert client.finish() == right[(turn + index) % 2]


def test_a_command_that_is_interrupted_after_all_ends_the_daemon(start_daemon, emulator):
    """glibc has a handler for its own signal 33, which no program can block."""
    daemon = start_daemon(arguments=ALONE)
    client = daemon.connect()
    stall_next_query(emulator, client, client.call("context.create", **ON_VFIO)["id"])
    wait_for(lambda: signal_every_thread(daemon, 33) or ENDING in daemon.log, "the interruption")
    assert daemon.wait_for_exit() == 1 and ENDING + "a signal has interrupted" in daemon.log
    assert client.receive() is None


@pytest.mark.parametrize("action", ["fatal", "unplug"])
def test_dead_firmware_ends_that_instance_while_the_main_daemon_serves_on(
        start_daemon, new_folder, emulator, action):
    main = start_daemon().connect()
    kept = main.call("pd.create", device="mlx5_0")
    folder = new_folder()
    write_set(folder, "mine", [{"kind": "pd", "name": "p", **ON_VFIO}])
    instance = start_daemon(folder=folder, arguments=ALONE)
    client = instance.connect()
    client.call("event.subscribe")

    emulator.inject(action, ADDRESS)
    assert instance.wait_for_exit() == 1 and ENDING + "its firmware has died" in instance.log
    client.event("device_fatal", **ON_VFIO)
    main.call("mr.create", pd=kept["id"], length=4096)

    again = start_daemon(folder=folder, arguments=ALONE).connect()
    if action == "unplug":
        assert again.list("device") == []
        emulator.inject("plug", ADDRESS)
    wait_for(lambda: [item["name"] for item in again.list("pd")] == ["p"], "the declared state")


def test_a_stalled_command_is_answered_and_ends_the_daemon(start_daemon, emulator):
    daemon = start_daemon(arguments=ALONE)
    client = daemon.connect()
    context = client.call("context.create", **ON_VFIO)["id"]
    daemon.write_settings(SHORT_DEADLINE)
    daemon.reload()
    emulator.inject("stall", ADDRESS, "alloc_pd")
    client.fails("ETIMEDOUT", "pd.create", context=context)
    assert daemon.wait_for_exit() == 1 and ENDING + "its firmware does not answer" in daemon.log
    start_daemon(arguments=ALONE).connect().call("pd.create", **ON_VFIO)


def test_a_failed_request_for_pages_ends_the_daemon(start_daemon, emulator):
    daemon = start_daemon(arguments=ALONE)
    emulator.inject("fail", ADDRESS, "manage_pages")
    emulator.inject("pages", ADDRESS, 1)
    assert daemon.wait_for_exit() == 1 and ENDING + "its firmware's requests" in daemon.log
