# SPDX-License-Identifier: MIT
"""The exceptions."""

from __future__ import annotations

import errno
from typing import Any

INVALID_PARAMS = -32602


class Error(OSError):
    """Any failure of a call. `errno` is a number, as in every OSError."""

    def __str__(self) -> str:
        return str(self.strerror)


class Unreachable(Error, ConnectionError):
    """There is no daemon, or the connection is lost, with the objects that did not persist."""


class Timeout(Error, TimeoutError):
    """No answer came in time. The request may still take effect; the connection stays usable."""


class Refused(Error):
    """The daemon's error. `data` has its details; an absent one is None or empty."""

    def __init__(self, code: int, message: str, data: dict[str, Any]) -> None:
        self.code = code
        self.message = message
        self.data = data
        self.errno_name: str = data.get("errno", "EPROTO")
        self.field: str | None = data.get("field")
        self.hint: str | None = data.get("hint")
        self.limit: str | None = data.get("limit")
        self.users: list[str] = data.get("users", [])
        self.step: int | None = data.get("step")
        self.completed: list[int] = data.get("completed", [])
        self.results: list[Any] = data.get("results", [])
        self.status: int | None = data.get("status")
        self.status_name: str | None = data.get("status_name")
        self.syndrome: int | None = data.get("syndrome")
        super().__init__(getattr(errno, self.errno_name, errno.EREMOTEIO),
                         f"{message} {self.hint}" if self.hint else message)

    def __reduce__(self) -> tuple[Any, ...]:
        """Makes it picklable, so that a worker process can raise it."""
        return type(self), (self.code, self.message, self.data)


class InvalidParams(Refused, ValueError):
    """A parameter is wrong; `field` is its path."""


class NotFound(Refused):
    """ENOENT: no such device, or no such object that you may see."""


class Exists(Refused):
    """EEXIST: the name is taken, or the device has such an object already."""


class Busy(Refused):
    """EBUSY: the object is in use; see `users`."""


class Denied(Refused, PermissionError):
    """EPERM or EACCES: your role does not allow it."""


class OverLimit(Refused):
    """A quota or another limit is reached; `limit` names it."""


class Unsupported(Refused):
    """EOPNOTSUPP: the device lacks the feature that the message names."""


class FirmwareError(Refused):
    """EREMOTEIO: the firmware refused a command; see `status_name` and `syndrome`."""


class DeviceGone(Refused):
    """ENODEV: the device has gone, or cannot be opened."""


_BY_ERRNO = {"ENOENT": NotFound, "EEXIST": Exists, "EBUSY": Busy, "EPERM": Denied, "EACCES": Denied,
             "EOPNOTSUPP": Unsupported, "EREMOTEIO": FirmwareError, "ENODEV": DeviceGone}


def refusal(error: dict[str, Any]) -> Refused:
    """The exception for a JSON-RPC error object."""
    data = error.get("data") or {}
    if error["code"] == INVALID_PARAMS:
        chosen: type[Refused] = InvalidParams
    else:
        chosen = OverLimit if "limit" in data else _BY_ERRNO.get(data.get("errno", ""), Refused)
    return chosen(error["code"], error["message"], data)
