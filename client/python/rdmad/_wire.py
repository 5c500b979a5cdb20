# SPDX-License-Identifier: MIT
"""Lines of JSON, with their descriptors, on a Unix socket."""

from __future__ import annotations

import array
import contextlib
import errno
import json
import math
import os
import select
import socket
import struct
import threading
import time
from collections.abc import Sequence
from typing import Any

from ._errors import Timeout, Unreachable, refusal
from ._values import Descriptor, Record

MAX_FDS = 253
READ_BYTES = 1 << 16
MAX_WAIT = 86400  # seconds; the longest timeout that one system call is given

_HINTS = {errno.ENOENT: " Is rdmad running?", errno.ECONNREFUSED: " Is rdmad running?"}


def deadline_after(seconds: float | None) -> float:
    return math.inf if seconds is None else time.monotonic() + seconds


def _open(path: str, timeout: float | None) -> socket.socket:
    opened = socket.socket(socket.AF_UNIX)
    try:
        if timeout is not None:
            # A socket with Python's own time-out would not wait for room in the daemon's backlog.
            microseconds = max(1, int(min(timeout, MAX_WAIT) * 1e6))
            opened.setsockopt(socket.SOL_SOCKET, socket.SO_SNDTIMEO,
                              struct.pack("ll", *divmod(microseconds, 10**6)))
        opened.setblocking(True)
        opened.connect(path)
    except OSError as error:
        opened.close()
        number = error.errno or errno.ENAMETOOLONG
        raise Unreachable(number, f"Cannot connect to {path}: {error.strerror or error}."
                                  + _HINTS.get(number, "")) from None
    opened.setblocking(False)
    return opened


class Wire:
    """One connection. It stays usable after a call is abandoned by a time-out or a signal."""

    def __init__(self, path: str, timeout: float | None) -> None:
        self.socket = _open(path, timeout)
        self._process = os.getpid()
        self._turn = threading.Lock()
        self._last_id = 0
        self._unanswered = 0
        self._unsent = memoryview(b"")
        self._input = bytearray()
        self._scanned = 0
        self._descriptors: list[Descriptor] = []
        self._end: tuple[int, str] | None = None

    def close(self, number: int = errno.EBADF, why: str = "The connection is closed.") -> None:
        if self._end:
            return
        self._end = number, why
        self._descriptors.clear()
        # This wakes a thread that waits. In a forked child it would cut off the parent.
        if os.getpid() == self._process:
            with contextlib.suppress(OSError):
                self.socket.shutdown(socket.SHUT_RDWR)
        self.socket.close()

    def call(self, method: str, params: object, fds: Sequence[int],
             timeout: float | None) -> tuple[Any, list[Descriptor]]:
        """The result, and the descriptors that it names by index."""
        deadline = deadline_after(timeout)
        if len(fds) > MAX_FDS:
            raise ValueError(f"A call can carry {MAX_FDS} descriptors, not {len(fds)}.")
        if not self._turn.acquire(timeout=-1 if timeout is None else
                                  min(max(timeout, 0), threading.TIMEOUT_MAX)):
            raise Timeout(errno.ETIMEDOUT, "Another thread's call did not end in time.")
        try:
            self._last_id += 1
            request = {"jsonrpc": "2.0", "id": self._last_id, "method": method, "params": params,
                       **({"fds": len(fds)} if fds else {})}
            line = json.dumps(request, separators=(",", ":"), allow_nan=False).encode() + b"\n"
            self._start_request(line, fds, deadline)
            reply, descriptors = self._await_reply(deadline)
        finally:
            self._turn.release()
        if "error" in reply:
            raise refusal(reply["error"])
        return reply.get("result"), descriptors

    def receive(self, deadline: float) -> tuple[Record, list[Descriptor]]:
        """The next message of any sort."""
        self._check_open()
        while (end := self._input.find(b"\n", self._scanned)) < 0:
            self._scanned = len(self._input)
            self._exchange(deadline, bool(self._unsent))
        line, self._scanned = self._input[:end], 0
        del self._input[:end + 1]
        try:
            message = json.loads(line, object_hook=Record)
            count = message.get("fds", 0)
            is_sound = message["jsonrpc"] == "2.0" and 0 <= count <= len(self._descriptors)
        except (ValueError, LookupError, TypeError, AttributeError):
            is_sound = False
        if not is_sound:
            raise self._disconnect(errno.EPROTO, "What came is not a message of rdmad's.")
        descriptors, self._descriptors = self._descriptors[:count], self._descriptors[count:]
        return message, descriptors

    def _check_open(self) -> None:
        if self._end:
            raise Unreachable(*self._end)

    def _disconnect(self, number: int, why: str) -> Unreachable:
        self.close(number, why)
        return Unreachable(*(self._end or ()))

    def _start_request(self, line: bytes, fds: Sequence[int], deadline: float) -> None:
        """Sends the first bytes and the descriptors. From then on the rest has to follow."""
        self._check_open()
        while self._unsent or (sent := self._send(memoryview(line), fds)) == 0:
            self._exchange(deadline, True)
        self._unsent = memoryview(line)[sent:]
        self._unanswered += 1

    def _await_reply(self, deadline: float) -> tuple[Record, list[Descriptor]]:
        """Replies are told apart by their order: the refusal of a large message has no id."""
        while True:
            message, descriptors = self.receive(deadline)
            self._unanswered -= "method" not in message
            if self._unanswered == 0:
                return message, descriptors

    def _exchange(self, deadline: float, wants_room: bool) -> None:
        watch, fd = select.poll(), self.socket.fileno()
        self._check_open()
        watch.register(fd, select.POLLIN | (select.POLLOUT if wants_room else 0))
        ready = watch.poll(1000 * min(max(deadline - time.monotonic(), 0), MAX_WAIT))
        self._check_open()
        if not ready and time.monotonic() >= deadline:
            raise Timeout(errno.ETIMEDOUT, "Nothing came from rdmad in time.")
        for _, events in ready:
            if events & select.POLLOUT and self._unsent:
                self._unsent = self._unsent[self._send(self._unsent, ()):]
            if events & ~select.POLLOUT:
                self._read()

    def _send(self, data: memoryview, fds: Sequence[int]) -> int:
        rights = [(socket.SOL_SOCKET, socket.SCM_RIGHTS, array.array("i", fds))] if fds else []
        try:
            return self.socket.sendmsg([data], rights, socket.MSG_NOSIGNAL)
        except BlockingIOError:
            return 0
        except ConnectionError:
            return len(data)  # the next read finds the daemon's error, if any, and then the end

    def _read(self) -> None:
        numbers = array.array("i")
        try:
            data, ancillary, flags, _ = self.socket.recvmsg(
                READ_BYTES, socket.CMSG_SPACE(MAX_FDS * numbers.itemsize), socket.MSG_CMSG_CLOEXEC)
        except BlockingIOError:
            return
        except OSError:
            data, ancillary, flags = b"", [], 0
        for level, sort, content in ancillary:
            if (level, sort) == (socket.SOL_SOCKET, socket.SCM_RIGHTS):
                numbers.frombytes(content)
        self._descriptors += map(Descriptor, numbers)
        if flags & socket.MSG_CTRUNC:
            raise self._disconnect(errno.EMFILE, "There is no room for the descriptors that came.")
        if not data:
            raise self._disconnect(errno.ECONNRESET, "rdmad closed the connection.")
        self._input += data
