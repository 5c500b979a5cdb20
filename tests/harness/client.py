# SPDX-License-Identifier: MIT
"""A JSON-RPC client on a raw socket. It shares no code with the product."""

import contextlib
import itertools
import json
import os
import socket

from harness import schema
from harness.programs import TIMEOUT
from harness.users import acting_as

MAX_FDS = 253


class RpcError(Exception):
    def __init__(self, error):
        super().__init__(json.dumps(error))
        self.code = error["code"]
        self.message = error["message"]
        self.data = error.get("data", {})
        self.errno = self.data.get("errno")


def request(method, request_id=None, /, **params):
    """A request or, without an id, a notification."""
    message = {"jsonrpc": "2.0", "method": method, "params": params}
    return message if request_id is None else {**message, "id": request_id}


def with_unique_keys(pairs):
    members = dict(pairs)
    assert len(members) == len(pairs), f"a key stands twice in {pairs}"
    return members


class Client:
    """One connection. `fds` holds the latest message's descriptors, and close() closes them."""

    def __init__(self, path, user=None):
        self.socket = socket.socket(socket.AF_UNIX)
        self.fds = []
        self.notifications = []
        self._ids = itertools.count(1)
        self._methods = {}
        self._input = bytearray()
        self._unclaimed_fds = []
        self._cleanup = contextlib.ExitStack()
        self._cleanup.callback(self.socket.close)
        with acting_as(user) if user else contextlib.nullcontext():
            self.socket.connect(str(path))
        self.socket.settimeout(TIMEOUT)

    def close(self):
        self._cleanup.close()

    def send(self, message, fds=()):
        """Sends bytes as they are, and anything else as a line of JSON."""
        data = message if isinstance(message, bytes) else json.dumps(message).encode() + b"\n"
        sent = socket.send_fds(self.socket, [data], fds) if fds else 0
        if sent < len(data):
            self.socket.sendall(data[sent:])

    def receive(self):
        """The next message of any sort, or None once the daemon has closed the connection."""
        while (end := self._input.find(b"\n")) < 0:
            try:
                data, fds, _, _ = socket.recv_fds(self.socket, 1 << 16, MAX_FDS)
            except ConnectionResetError:
                return None
            if not data:
                assert not self._input, "the connection ended inside a message"
                return None
            self._input += data
            self._unclaimed_fds += fds
            for fd in fds:
                self._cleanup.callback(os.close, fd)
        message = json.loads(self._input[:end].decode(), object_pairs_hook=with_unique_keys)
        del self._input[:end + 1]
        self._claim_fds(message if isinstance(message, list) else [message])
        return message

    def _claim_fds(self, messages):
        count = sum(message.get("fds", 0) for message in messages)
        assert count <= len(self._unclaimed_fds), "a message came without its descriptors"
        self.fds, self._unclaimed_fds = self._unclaimed_fds[:count], self._unclaimed_fds[count:]

    def start(self, method, /, fds=(), **params):
        """Sends a call without waiting; finish() reads the replies in order."""
        request_id = next(self._ids)
        self._methods[request_id] = method
        message = request(method, request_id, **params)
        self.send({**message, "fds": len(fds)} if fds else message, fds)

    def finish(self):
        """The result of the oldest open call, checked against its schema. Raises RpcError."""
        while (reply := self.receive()) and "method" in reply:
            self.notifications.append(reply)
        assert reply, "the daemon closed the connection"
        request_id = next(iter(self._methods))
        method = self._methods.pop(request_id)
        assert reply["jsonrpc"] == "2.0" and ("error" in reply) != ("result" in reply), reply
        assert reply["id"] == request_id or (reply["id"] is None and "error" in reply), reply
        if "error" in reply:
            raise RpcError(reply["error"])
        schema.check_result(method, reply["result"])
        return reply["result"]

    def call(self, method, /, fds=(), **params):
        self.start(method, fds, **params)
        return self.finish()

    def fails(self, errno, method, /, fds=(), **params):
        """Requires a call to fail with the named errno, and returns the RpcError."""
        try:
            result = self.call(method, fds, **params)
        except RpcError as error:
            assert error.errno == errno, error
            return error
        raise AssertionError(f"{method} should fail with {errno}, but gave {result}")

    def list(self, kind, **params):
        """Every item of KIND.list, over all its pages."""
        page = self.call(f"{kind}.list", **params)
        items = page["items"]
        while page.get("next") is not None:
            page = self.call(f"{kind}.list", **params, cursor=page["next"])
            items += page["items"]
        return items

    def notification(self, method, /, **fields):
        """Waits for a notification with these fields and returns its parameters.

        The others stay in `notifications`."""
        for index in itertools.count():
            if index == len(self.notifications):
                message = self.receive()
                assert message and "method" in message, f"waiting for {method}, got {message}"
                self.notifications.append(message)
            candidate = self.notifications[index]
            if candidate["method"] == method and fields.items() <= candidate["params"].items():
                return self.notifications.pop(index)["params"]

    def event(self, event_type, /, **fields):
        return self.notification("event", type=event_type, **fields)
