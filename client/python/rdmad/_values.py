# SPDX-License-Identifier: MIT
"""What results are made of."""

from __future__ import annotations

import difflib
import errno
import keyword
import os
from collections.abc import Iterable
from typing import Any


def python_name(name: str) -> str:
    return f"{name}_" if keyword.iskeyword(name) else name


def protocol_name(name: str) -> str:
    return name[:-1] if name.endswith("_") and keyword.iskeyword(name[:-1]) else name


def no_such(complaint: str, name: str, known: Iterable[str]) -> AttributeError:
    close = difflib.get_close_matches(name, list(known), n=1)
    suggestion = f" Did you mean {close[0]!r}?" if close else ""
    return AttributeError(f"{complaint} {name!r}.{suggestion}")


class Record(dict[str, Any]):
    """A result: a dict whose fields are also attributes, unless dict has a method of that name."""

    def __getattr__(self, name: str) -> Any:
        if protocol_name(name) not in self:
            raise no_such("The result has no field", name, self)
        return self[protocol_name(name)]

    def __dir__(self) -> list[str]:
        return [*super().__dir__(), *map(python_name, self)]


class Descriptor:
    """A received file descriptor, which is closed with this object.

    It can stand wherever a descriptor's number does, as in mmap.mmap() and os.fstat()."""

    def __init__(self, number: int) -> None:
        self._number: int | None = number

    def fileno(self) -> int:
        if self._number is None:
            raise OSError(errno.EBADF, "The descriptor is closed.")
        return self._number

    def detach(self) -> int:
        """Gives up the number, which the caller must close."""
        number, self._number = self.fileno(), None
        return number

    def close(self) -> None:
        if self._number is not None:
            os.close(self.detach())

    def __index__(self) -> int:
        return self.fileno()

    def __enter__(self) -> Descriptor:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __del__(self) -> None:
        self.close()

    def __reduce__(self) -> tuple[Any, ...]:
        raise TypeError("A Descriptor cannot be copied or pickled: both would close it.")

    def __repr__(self) -> str:
        return f"<rdmad.Descriptor {'closed' if self._number is None else self._number}>"
