# SPDX-License-Identifier: MIT
"""Short cuts for tests of counters and health."""

import contextlib
import ctypes
import os
from pathlib import Path

from harness.programs import wait_for

# With these settings only an event or a request makes the daemon read a port.
NO_POLL = {"poll_interval_ms": 3600000, "read_timeout_ms": 3600000}


def device_folder(emulator, device="mlx5_0"):
    return Path(emulator.env["SYSFS_PATH"], "class/infiniband", device)


def put(emulator, name, text, device="mlx5_0"):
    """Replaces a file of the emulated port in one step, as the emulator does."""
    path = device_folder(emulator, device) / "ports/1" / name
    draft = emulator.folder / "draft"
    draft.write_text(f"{text}\n")
    path.parent.mkdir(exist_ok=True)
    draft.rename(path)


@contextlib.contextmanager
def stalled_counter(emulator, device="mlx5_0"):
    """Reading one counter blocks, as when the firmware does not answer."""
    draft = emulator.folder / "fifo"
    os.mkfifo(draft)
    with open(draft, "r+b", buffering=0):
        draft.rename(device_folder(emulator, device) / "ports/1/counters/symbol_error")
        try:
            yield
        finally:
            put(emulator, "counters/symbol_error", 0, device)


@contextlib.contextmanager
def counting_opens(emulator, name, device="mlx5_0"):
    """Gives a function that tells how often a file of the port has been opened since."""
    def count():
        with contextlib.suppress(BlockingIOError):
            events.extend(os.read(fd, 2**20))
        return len(events) // (2 * event_size)

    # inotify merges equal events that follow each other, so closes are watched too.
    opens_and_closes, event_size = 0x30, 16
    libc, events = ctypes.CDLL(None), bytearray()
    fd = libc.inotify_init1(os.O_NONBLOCK | os.O_CLOEXEC)
    try:
        path = device_folder(emulator, device) / "ports/1" / name
        assert libc.inotify_add_watch(fd, bytes(path), opens_and_closes) >= 0
        yield count
    finally:
        os.close(fd)


def health(client, device="mlx5_0", **params):
    (port,) = client.call("port.health", device=device, **params)["items"]
    return port


def health_when(client, device="mlx5_0", **fields):
    def matching():
        port = health(client, device)
        return fields.items() <= port.items() and port

    return wait_for(matching, f"the port's health to have {fields}")


def flap(backend, client, times=1):
    """Takes the port down and up, each time waiting until the daemon knows."""
    for _ in range(times):
        backend.port_down()
        # Without a reading: a counter that is read long before its event would count twice.
        wait_for(lambda: not health(client, backend.device, cached=True)["up"], "the down")
        backend.port_up()
        health_when(client, backend.device, up=True)
