# SPDX-License-Identifier: MIT
"""Firmware mailboxes as the protocol carries them."""

import base64


def mailbox(opcode, length=16, *fields):
    """Each field is (offset in bits, width, value)."""
    bits = 0
    for offset, width, value in [(0, 16, opcode), *fields]:
        bits |= value << (8 * length - offset - width)
    return base64.b64encode(bits.to_bytes(length, "big")).decode()


def field(text, offset, width):
    data = base64.b64decode(text)
    return int.from_bytes(data, "big") >> (8 * len(data) - offset - width) & (1 << width) - 1


def refused(client, parameter, method, /, **params):
    """Requires -32602 for that parameter, and returns the message."""
    error = client.fails("EINVAL", method, **params)
    assert (error.code, error.data.get("field")) == (-32602, parameter), error
    return error.message


def read(client, umem, offset, length):
    return base64.b64decode(client.call("umem.read", id=umem, offset=offset, length=length)["data"])


def write(client, umem, offset, data):
    client.call("umem.write", id=umem, offset=offset, data=base64.b64encode(data).decode())
