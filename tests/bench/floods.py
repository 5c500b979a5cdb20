# SPDX-License-Identifier: MIT
"""What one user can send to stall or exhaust a daemon with default settings."""

import base64
import contextlib
import os
import selectors
import socket
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from rig import DEVICE, Client, Rig, Server, message

MIB = 1 << 20
CONNECTIONS = 250


@dataclass(frozen=True)
class User:
    uid: int
    gid: int


MEMBER, OUTSIDER = User(60001, 60001), User(60002, 60002)


@contextlib.contextmanager
def acting_as(user: User) -> Iterator[None]:
    """The kernel records the effective ids at connect()."""
    os.setegid(user.gid)
    os.seteuid(user.uid)
    try:
        yield
    finally:
        os.seteuid(0)
        os.setegid(0)


def transaction(method: str, count: int, **params: object) -> str:
    return message("txn.run", steps=[{"method": method, "params": params}] * count)


def furnish(rig: Rig, daemon: Server) -> None:
    """Gives the member 60,000 PDs in one context, and an MR of 8 MiB."""
    with acting_as(MEMBER):
        client = Client(daemon.path)
    with contextlib.closing(client):
        client.call("context.create", device=DEVICE, name="c", persist=True)
        for _ in range(60):
            client.timed(transaction("pd.create", rig.count(1000), context="c", persist=True))
        client.call("pd.create", context="c", name="p", persist=True)
        client.call("mr.create", pd="p", name="m", length=rig.count(8 * MIB), persist=True)


@dataclass
class Flood:
    name: str
    user: User
    text: Callable[[Rig], str]  # sent on each connection, again and again
    reads: bool = True
    connections: int = CONNECTIONS

    def run(self, rig: Rig, daemon: Server) -> None:
        """Connects anew a few times, so that what a disconnect frees is taken again."""
        text = self.text(rig)
        with acting_as(self.user):
            client = Client(daemon.path)
        with contextlib.closing(client):
            client.timed(text.splitlines()[0])  # a flood of refusals would prove nothing
        data = memoryview(text.encode())
        for _ in range(3):
            with contextlib.ExitStack() as stack:
                selector = stack.enter_context(selectors.DefaultSelector())
                events = selectors.EVENT_WRITE | (selectors.EVENT_READ if self.reads else 0)
                for _ in range(rig.count(self.connections)):
                    selector.register(stack.enter_context(self.connect(daemon)), events,
                                      Progress(data))
                pump(selector, data, time.monotonic() + 2 * rig.scale)
            await_quiet(daemon)

    def connect(self, daemon: Server) -> socket.socket:
        connection = socket.socket(socket.AF_UNIX)
        with acting_as(self.user):
            connection.connect(str(daemon.path))
        connection.setblocking(False)
        return connection


@dataclass
class Progress:
    unsent: memoryview
    replies: int = 0


def pump(selector: selectors.BaseSelector, data: memoryview, deadline: float) -> None:
    """A connection sends its requests again once they have all been answered."""
    requests = bytes(data).count(b"\n")
    wanted = {key.fd: key.events for key in selector.get_map().values()}
    while time.monotonic() < deadline:
        for key, events in selector.select(0.01):
            progress = key.data
            if events & selectors.EVENT_READ:
                progress.replies += os.read(key.fd, MIB).count(b"\n")
            if events & selectors.EVENT_WRITE:
                progress.unsent = progress.unsent[os.write(key.fd, progress.unsent):]
            if progress.replies == requests:
                progress.unsent, progress.replies = data, 0
            events = wanted[key.fd] & ~(0 if progress.unsent else selectors.EVENT_WRITE)
            if not events:
                selector.unregister(key.fileobj)
            elif events != key.events:
                selector.modify(key.fileobj, events, progress)


def await_quiet(daemon: Server) -> None:
    """A connection that has closed still has its requests served, which is part of the flood."""
    with daemon.connect() as client:
        while any(usage["connections"] for usage in client.call("daemon.status")["usage"]
                  if not usage["exempt"]):
            time.sleep(0.02)


def lists(_: Rig) -> str:
    return 32 * message("object.list")


def schemas(_: Rig) -> str:
    return 32 * message("rpc.discover")


def long_writes(rig: Rig) -> str:
    return message("mr.write", id="m", data=base64.b64encode(bytes(rig.count(8 * MIB))).decode())


FLOODS = [
    Flood("lists, outsider", OUTSIDER, lists),
    Flood("lists, member", MEMBER, lists),
    Flood("unread reads, member", MEMBER, lambda _: transaction("mr.read", 15, id="m"), False),
    Flood("unread schemas, outsider", OUTSIDER, schemas, False),
    Flood("unread schemas, member", MEMBER, schemas, False),
    Flood("metrics, outsider", OUTSIDER, lambda _: message("daemon.metrics")),
    Flood("long writes, member", MEMBER, long_writes, connections=8),
    Flood("long transactions, member", MEMBER,
          lambda rig: transaction("pd.get", rig.count(50000), id="p"), connections=4),
    Flood("cascades, member", MEMBER, lambda _: message(
        "txn.run", dry_run=True,
        steps=[{"method": "context.destroy", "params": {"id": "c", "cascade": True}}]),
        connections=8),
]
