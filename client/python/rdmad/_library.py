# SPDX-License-Identifier: MIT
"""librdmad-verbs, through ctypes."""

from __future__ import annotations

import ctypes
import errno
import functools
import os
from ctypes import (POINTER, c_bool, c_char, c_char_p, c_int, c_size_t, c_uint, c_uint32, c_uint64,
                    c_void_p)
from typing import Any

from ._errors import Error, Timeout, Unreachable, refusal

NAME = "librdmad-verbs.so.1"
MEMORY_ONLY, PUBLISHED, CALLER_REGISTERS = 1, 4, 8
MESSAGE_BYTES = 512
FAILED = -32000
MAX_TIMEOUT_MS = 2 ** 31 - 1


# These three start as in <infiniband/verbs.h>, where they are part of libibverbs' ABI.
class Context(ctypes.Structure):
    _fields_ = [("device", c_void_p), ("ops", c_void_p * 32), ("cmd_fd", c_int)]


class Pd(ctypes.Structure):
    _fields_ = [("context", c_void_p), ("handle", c_uint32)]


class Mr(ctypes.Structure):
    _fields_ = [("context", POINTER(Context)), ("pd", POINTER(Pd)), ("addr", c_void_p),
                ("length", c_size_t), ("handle", c_uint32), ("lkey", c_uint32), ("rkey", c_uint32)]


# Each function's result, and then its arguments.
_FUNCTIONS: dict[str, tuple[Any, ...]] = {
    "rdmad_connect": (c_int, c_char_p, POINTER(c_void_p)),
    "rdmad_set_timeout": (None, c_void_p, c_int),
    "rdmad_close": (None, c_void_p),
    "rdmad_region_attach": (c_int, c_void_p, c_char_p, c_char_p, c_uint, POINTER(c_void_p),
                            POINTER(c_char)),
    "rdmad_region_detach": (None, c_void_p),
    "rdmad_region_id": (c_char_p, c_void_p),
    "rdmad_region_address": (c_void_p, c_void_p),
    "rdmad_region_size": (c_size_t, c_void_p),
    "rdmad_region_iova": (c_uint64, c_void_p),
    "rdmad_region_mr": (POINTER(Mr), c_void_p),
    "rdmad_region_is_read_only": (c_bool, c_void_p),
    "rdmad_region_populate": (c_int, c_void_p, c_size_t, c_size_t),
    "rdmad_region_report_last_qp": (c_int, c_void_p, c_uint32),
    "rdmad_region_withdraw_qp": (c_int, c_void_p, c_uint32),
}


@functools.cache
def library() -> ctypes.CDLL:
    try:
        loaded = ctypes.CDLL(NAME)
        for name, (result, *arguments) in _FUNCTIONS.items():
            function = getattr(loaded, name)
            function.restype, function.argtypes = result, arguments
    except (OSError, AttributeError) as error:
        raise Error(errno.ELIBACC, f"Attaching needs {NAME}, of this release: {error}") from None
    return loaded


def attach(path: str, timeout: float | None, region: str, device: str | None,
           flags: int) -> c_void_p:
    client, attached = c_void_p(), c_void_p()
    message = ctypes.create_string_buffer(MESSAGE_BYTES)
    if number := -library().rdmad_connect(os.fsencode(path), client):
        raise Unreachable(number, f"Cannot reach rdmad at {path}: {os.strerror(number)}.")
    try:
        library().rdmad_set_timeout(
            client, -1 if timeout is None else int(min(1000 * timeout, MAX_TIMEOUT_MS)))
        number = -library().rdmad_region_attach(
            client, region.encode(), device.encode() if device else None, flags, attached, message)
    finally:
        library().rdmad_close(client)
    if number:
        raise error_of(number, message.value.decode(errors="replace"))
    return attached


def error_of(number: int, message: str) -> Error:
    if number == errno.ETIMEDOUT:
        return Timeout(number, message)
    if number in (errno.ECONNRESET, errno.EPIPE):
        return Unreachable(number, message)
    # errorcode has this number under its other name, ENOTSUP.
    name = "EOPNOTSUPP" if number == errno.EOPNOTSUPP else errno.errorcode.get(number, "EPROTO")
    return refusal({"code": FAILED, "message": message, "data": {"errno": name}})
