# SPDX-License-Identifier: MIT
"""Limits on messages, and what bad input leaves behind: nothing."""

import json
import select

import pytest

from harness.client import request

MIB = 1 << 20


def with_payload(payload):
    return b'{"jsonrpc":"2.0","id":1,"method":"daemon.ping","params":{"x":%s}}\n' % payload


def nested(levels):
    """A request with this many levels, of which its envelope has two."""
    return with_payload(b"[" * (levels - 2) + b"]" * (levels - 2))


def error_of(client, data):
    client.send(data)
    return client.receive()["error"]


@pytest.mark.parametrize("make_input, limit", [
    (lambda: b'{"jsonrpc":"2.0","id":1,"method":"pd.destroy","params":{"id":"p",}}\n', None),
    (lambda: with_payload(b'"' + b"a" * (16 * MIB) + b'"'), "message_bytes"),
    (lambda: nested(33), "message_depth"),
    (lambda: nested(100_000), "message_depth"),
    (lambda: with_payload(b"[" + b"{}," * MIB + b"{}]"), "message_memory"),
], ids=["malformed", "oversized", "one level too deep", "far too deep", "too costly to parse"])
def test_bad_input_gets_a_clear_error_and_changes_nothing(client, backend, make_input, limit):
    client.call("pd.create", device=backend.device, name="p")
    client.call("mr.create", pd="p", length=4096)
    before = client.list("pd"), client.list("mr"), backend.resources()

    error = error_of(client, make_input())
    assert error["data"].get("limit") == limit
    assert (limit or "not JSON") in error["message"]
    assert (client.list("pd"), client.list("mr"), backend.resources()) == before


def test_the_deepest_allowed_message_reaches_its_method(client):
    assert error_of(client, nested(32))["data"]["field"] == "x"


def test_a_message_may_be_exactly_as_long_as_the_limit(start_daemon):
    client = start_daemon({"limits": {"message_bytes": 2000}}).connect()
    ping = json.dumps(request("daemon.ping", 1)).encode()
    client.send(b"{" + ping[1:].rjust(1999) + b"\n")
    assert "result" in client.receive()
    error = error_of(client, b"{" + ping[1:].rjust(2000) + b"\n")
    assert error["data"]["limit"] == "message_bytes"


def test_an_oversized_message_is_refused_before_it_ends(start_daemon):
    client = start_daemon({"limits": {"message_bytes": 2000}}).connect()
    assert error_of(client, b'["' + b"a" * 4000)["data"]["limit"] == "message_bytes"


def test_an_oversized_pretty_printed_message_is_one_error_and_none_of_it_runs(start_daemon):
    client = start_daemon({"limits": {"message_bytes": 2000}}).connect()
    batch = json.dumps([request("daemon.ping", number) for number in range(100)], indent=1)
    assert error_of(client, batch.encode() + b"\n")["data"]["limit"] == "message_bytes"
    client.call("daemon.ping")


def test_a_large_batch_is_answered_whole(client):
    client.send([request("daemon.ping", number) for number in range(20_000)])
    assert [reply["id"] for reply in client.receive()] == list(range(20_000))


def test_a_client_that_does_not_read_is_made_to_wait_and_loses_nothing(start_daemon):
    daemon = start_daemon({"limits": {"output_bytes": "64KiB"}})
    slow, other = daemon.connect(), daemon.connect()
    line = json.dumps(request("daemon.status", 1)).encode() + b"\n"
    sent = 0

    def can_send():
        """A daemon that still reads has had the chance to by the time it answers another."""
        for _ in range(20):
            if select.select([], [slow.socket], [], 0)[1]:
                return True
            other.call("daemon.ping")
        return False

    while can_send():
        slow.send(line * 100)
        sent += 100
        assert sent < 100_000, "the daemon buffers without bound"
    assert all("result" in slow.receive() for _ in range(sent))
