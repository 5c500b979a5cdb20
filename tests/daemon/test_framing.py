# SPDX-License-Identifier: MIT
"""JSON-RPC on the wire: framing, ids, batches, order, half-close and bad input."""

import json
import random
import socket

import pytest

from harness.client import request

PARSE_ERROR = -32700
INVALID_REQUEST = -32600
METHOD_NOT_FOUND = -32601
INVALID_PARAMS = -32602


def ping(request_id=None):
    return request("daemon.ping", request_id)


def encode(*messages, **options):
    return b"".join(json.dumps(message, **options).encode() for message in messages)


def assert_next_reply_is_to_a_new_ping(client):
    """Shows that the connection is usable, and that nothing else was sent before."""
    client.send(ping("sentinel"))
    reply = client.receive()
    assert reply["id"] == "sentinel" and "result" in reply


@pytest.mark.parametrize("request_id", [0, -7, 2**53 + 1, 1.5, "", "seven", 'é"}\n\U0001f600'])
def test_the_id_comes_back_as_it_was_sent(client, request_id):
    client.send(ping(request_id))
    assert client.receive()["id"] == request_id


def test_a_null_id_is_a_call_and_not_a_notification(client):
    client.send({**ping(), "id": None})
    reply = client.receive()
    assert reply["id"] is None and "result" in reply


@pytest.mark.parametrize("indent", [None, 2])
def test_requests_need_no_newline_between_them(client, indent):
    client.send(encode(ping(1), ping(2), ping(3), indent=indent))
    assert [client.receive()["id"] for _ in range(3)] == [1, 2, 3]


def test_requests_may_be_split_anywhere(client):
    ids = [f'{number} é€\U0001f600 \\" ]}}' for number in range(50)]
    data = encode(*map(ping, ids), ensure_ascii=False)
    generator = random.Random(1)
    while data:
        size = generator.randint(1, 40)
        client.send(data[:size])
        data = data[size:]
    assert [client.receive()["id"] for _ in ids] == ids


def test_parameters_may_be_absent_or_an_empty_array(client):
    client.send({"jsonrpc": "2.0", "id": 1, "method": "daemon.ping"})
    client.send({**ping(2), "params": []})
    assert "result" in client.receive() and "result" in client.receive()


def test_a_notification_gets_no_reply_even_when_it_fails(client):
    client.send(encode(ping(), request("no.such"), request("pd.get", id="nothing")))
    assert_next_reply_is_to_a_new_ping(client)


def test_a_batch_is_answered_in_one_array_in_order(client):
    client.send([ping(1), request("no.such", 2), 7, ping(), ping(3)])
    replies = client.receive()
    assert [reply["id"] for reply in replies] == [1, 2, None, 3]
    assert [reply.get("error", {}).get("code") for reply in replies] == [
        None, METHOD_NOT_FOUND, INVALID_REQUEST, None]


def test_batches_with_notifications_sent_a_byte_at_a_time(client):
    for byte in encode([ping(1), ping()], [ping(), ping()]):
        client.send(bytes([byte]))
    assert [reply["id"] for reply in client.receive()] == [1]
    assert_next_reply_is_to_a_new_ping(client)


def test_an_empty_batch_is_one_error(client):
    client.send([])
    reply = client.receive()
    assert reply["id"] is None and reply["error"]["code"] == INVALID_REQUEST


@pytest.mark.parametrize("message, code", [
    (12, INVALID_REQUEST),
    ("ping", INVALID_REQUEST),
    (None, INVALID_REQUEST),
    ({}, INVALID_REQUEST),
    ({"id": 1, "method": "daemon.ping"}, INVALID_REQUEST),
    ({**ping(1), "jsonrpc": "1.0"}, INVALID_REQUEST),
    ({**ping(1), "method": 5}, INVALID_REQUEST),
    (ping([1]), INVALID_REQUEST),
    (ping(True), INVALID_REQUEST),
    ({**ping(1), "params": "none"}, INVALID_REQUEST),
    ({**ping(1), "fds": -1}, INVALID_REQUEST),
    (request("daemon.pong", 1), METHOD_NOT_FOUND),
    (request("daemon.ping\0", 1), (INVALID_REQUEST, METHOD_NOT_FOUND)),
    ({**ping(1), "params": [1]}, INVALID_PARAMS),
    (request("daemon.ping", 1, colour="red"), INVALID_PARAMS),
], ids=repr)
def test_a_faulty_request_gets_its_standard_code(client, message, code):
    client.send(message)
    error = client.receive()["error"]
    assert error["code"] in (code if isinstance(code, tuple) else (code,))
    assert error["message"]
    assert_next_reply_is_to_a_new_ping(client)


NOT_JSON = [
    b"NaN", b"Infinity", b"-Infinity", b"00", b"-01", b"01.5", b"1.", b"-.5", b"2.e3", b"+1",
    b"0x10", b"TRUE", b"nul", b"'a'", b"{'a':1}", b"{a:1}", b"[1,]", b'{"a":1,}', b"[1 2]", b"[}",
    b"/* c */ 1", b'"\t"', b'"\x00"', b'"\\x41"', b'"\\u12"', b'"\xff"',
    b'"\xc0\xaf"', b'"\xed\xa0\x80"', b'"\xf4\x90\x80\x80"', b"1\x00",
]


def test_what_json_forbids_is_one_parse_error_and_reading_resumes_at_the_next_line(client):
    for value in NOT_JSON:
        client.send(b'{"jsonrpc":"2.0","method":"daemon.ping","id":%s} %s\n'
                    % (value, encode(ping("on the same line"))))
        reply = client.receive()
        assert reply["id"] is None and reply["error"]["code"] == PARSE_ERROR, value
        client.send(ping("next line"))
        assert client.receive()["id"] == "next line", value


@pytest.mark.parametrize("members", [
    b'"id":1,"id":2', b'"id":1,"\\u0069d":2', b'"id":1,"id\\u0000":2',
    b'"id":1,"params":{"a":1,"a":1}'])
def test_a_duplicate_key_is_refused(client, members):
    client.send(b'{"jsonrpc":"2.0","method":"daemon.ping",%s}\n' % members)
    assert client.receive()["error"]["code"] == INVALID_REQUEST
    assert_next_reply_is_to_a_new_ping(client)


def test_a_request_before_a_parse_error_is_answered_first(client):
    client.send(encode(ping(1)) + b"}\n" + encode(ping(2)))
    assert [client.receive()["id"] for _ in range(3)] == [1, None, 2]


def test_random_bytes_only_ever_give_errors(daemon):
    generator = random.Random(2)
    for _ in range(20):
        client = daemon.connect()
        client.send(bytes(generator.choices(b'{}[]",:\\\n 01-.eEtrunl\x00\xc3\xff', k=2000)))
        client.socket.shutdown(socket.SHUT_WR)
        replies = list(iter(client.receive, None))
        assert replies
        for reply in replies:
            assert all("error" in part for part in (reply if isinstance(reply, list) else [reply]))


def test_pipelined_requests_take_effect_in_order(client, device):
    for _ in range(20):
        client.start("pd.create", device=device, name="p")
        client.start("daemon.ping")
        client.start("pd.destroy", id="p")
    results = [client.finish() for _ in range(60)]
    assert len({pd["id"] for pd in results[::3]}) == 20


def test_every_request_is_answered_after_the_client_shuts_down_its_side(daemon, client, device):
    client.send(encode(*(request("pd.create", number, device=device, persist=True)
                         for number in range(20))))
    client.socket.shutdown(socket.SHUT_WR)
    assert [reply["id"] for reply in iter(client.receive, None)] == list(range(20))
    assert len(daemon.connect().list("pd")) == 20


def test_a_request_cut_short_by_the_end_of_input_is_a_parse_error(client):
    client.send(encode(ping(1)) + encode(ping(2))[:-1])
    client.socket.shutdown(socket.SHUT_WR)
    first, second = iter(client.receive, None)
    assert first["id"] == 1 and second["error"]["code"] == PARSE_ERROR


def test_a_client_that_leaves_without_reading_does_no_harm(daemon, client):
    for _ in range(10):
        other = daemon.connect()
        other.send(encode(*(request("rpc.discover", number) for number in range(5))))
        other.close()
    assert_next_reply_is_to_a_new_ping(client)


def test_half_a_request_does_not_hold_up_other_connections(daemon, client):
    daemon.connect().send(b'{"jsonrpc": "2.0", "meth')
    assert_next_reply_is_to_a_new_ping(client)
