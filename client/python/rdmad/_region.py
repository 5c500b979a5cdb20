# SPDX-License-Identifier: MIT
"""Attaching to a region: its bytes as a buffer, and its context, PD and MR for pyverbs."""

from __future__ import annotations

import atexit
import contextlib
import ctypes
import errno
import functools
import importlib
import operator
import os
import weakref
from typing import TYPE_CHECKING, Any, NamedTuple

from . import _library
from ._library import error_of, library
from ._values import Record
from ._wire import Wire

if TYPE_CHECKING:
    from ._client import Client

_READ_ACCESS = {"remote_read", "relaxed_ordering"}
_ACCESS_FLAGS = {"local_write": 1, "remote_write": 2, "remote_read": 4, "remote_atomic": 8,
                 "mw_bind": 16, "relaxed_ordering": 1 << 20}


class _Verbs(NamedTuple):
    context: Any
    pd: Any
    mr: Any


# Until a context is closed it keeps its attachment's pages, even if the Region is dropped: the
# daemon must not free a handle that pyverbs will destroy later.
_open_contexts: dict[Any, Any] = {}


def _close_context(context: Any) -> None:
    context.close()
    _open_contexts.pop(context, None)


@atexit.register
def _close_contexts(pid: int = os.getpid()) -> None:
    """Closes them at exit, since the interpreter would free pyverbs' objects in any order."""
    if os.getpid() == pid:
        for context in list(_open_contexts):
            _close_context(context)


def _withdraw(pages: weakref.ref[Any], handle: ctypes.c_void_p, qp_num: int) -> None:
    still_attached = pages()
    if still_attached is not None:
        library().rdmad_region_withdraw_qp(handle, qp_num)


def _pyverbs(module: str, name: str) -> Any:
    return getattr(importlib.import_module(f"pyverbs.{module}"), name)


def _detach(handle: ctypes.c_void_p, pid: int) -> None:
    # In a forked child this would free the doorbell pages that the parent still uses.
    if os.getpid() == pid:
        library().rdmad_region_detach(handle)


def _await_publication(client: Client, name: str, timeout: float | None) -> None:
    """Here and not in the library, where no KeyboardInterrupt could end the wait."""
    with contextlib.closing(Wire(client.path, client.timeout)) as wire:
        params = {"id": name, "wait": True, "memory_only": True}
        for descriptor in wire.call("region.attach", params, (), timeout)[1]:
            descriptor.close()


def attach(client: Client, name: str, device: str | None, memory_only: bool, published: bool,
           timeout: float | None) -> Region:
    if device and memory_only:
        raise ValueError("A device does not go with memory_only.")
    if published:
        _await_publication(client, name, timeout)
    memory_only = memory_only or not (device or client.call("region.get", id=name).devices)
    flags = _library.MEMORY_ONLY if memory_only else _library.CALLER_REGISTERS
    flags |= _library.PUBLISHED if published else 0
    region = Region(_library.attach(client.path, client.timeout, name, device, flags))
    region.info = client.call("region.get", id=region.id)
    if device:
        region.device = client.call("device.get", device=device).name
    elif not memory_only:
        region.device = next((item.device for item in region.info.devices if not item.lost), None)
    return region


class Region:
    """An attachment, from Client.attach(). It needs no connection, and outlasts daemon restarts.

    `memory` is a memoryview of the bytes. `info` is what region.get gave at the time."""

    info: Record
    device: str | None = None

    def __init__(self, handle: ctypes.c_void_p) -> None:
        self.id: str = library().rdmad_region_id(handle).decode()
        self.address: int = library().rdmad_region_address(handle)
        self.size: int = library().rdmad_region_size(handle)
        self.iova: int = library().rdmad_region_iova(handle)
        self.read_only: bool = library().rdmad_region_is_read_only(handle)
        self._handle = handle
        self._verbs: _Verbs | None = None

        # Every view refers to this array, so the mapping lasts for as long as any of them does.
        self._pages: Any = (ctypes.c_ubyte * self.size).from_address(self.address)
        weakref.finalize(self._pages, _detach, handle, os.getpid()).atexit = False
        view = memoryview(self._pages).cast("B")
        self.memory = view.toreadonly() if self.read_only else view

    @property
    def labels(self) -> dict[str, str]:
        return dict(self.info.get("labels") or {})

    @property
    def context(self) -> Any:
        """A pyverbs Context. What you make in it is destroyed by close(), or if you die."""
        return self._open_verbs().context

    @property
    def pd(self) -> Any:
        """A pyverbs PD."""
        return self._open_verbs().pd

    @property
    def mr(self) -> Any:
        """A pyverbs MR. Work requests give `address` for the first byte."""
        return self._open_verbs().mr

    def create_qp(self, init_attr: Any, qp_attr: Any = None) -> Any:
        """A pyverbs QP on `pd`, which region.qps lists and region.set_sched takes."""
        qp = _pyverbs("qp", "QP")(self.pd, init_attr, qp_attr)
        number = -library().rdmad_region_report_last_qp(self._handle, qp.qp_num)
        # A read-only attachment has no table in which to report QPs.
        if number and number != errno.ENODEV:
            qp.close()
            raise error_of(number, f"Reporting the QP failed: {os.strerror(number)}.")
        if not library().rdmad_region_mr(self._handle):
            weakref.finalize(qp, _withdraw, weakref.ref(self._pages), self._handle, qp.qp_num)
        return qp

    def populate(self, offset: int = 0, length: int | None = None) -> None:
        """Maps the pages ahead of their first use, which is faster than faulting each in."""
        self._check_open()
        length = self.size if length is None else length
        if offset < 0 or length < 0:
            raise ValueError("The offset and the length must not be negative.")
        if number := -library().rdmad_region_populate(self._handle, offset, length):
            raise error_of(number, f"Populating the region failed: {os.strerror(number)}.")

    def close(self) -> None:
        """Destroys what pyverbs has made in the context, and detaches.

        An array or a slice that was made from `memory` keeps the attachment until it has gone."""
        verbs, self._verbs = self._verbs, None
        if verbs:
            _close_context(verbs.context)
        with contextlib.suppress(BufferError):
            self.memory.release()
        self.memory = memoryview(b"")
        self.memory.release()
        self._pages = None

    def _check_open(self) -> None:
        if self._pages is None:
            raise ValueError("The region has been closed.")

    def _open_verbs(self) -> _Verbs:
        self._check_open()
        if self._verbs is None:
            if self.iova != self.address:
                raise error_of(errno.EOPNOTSUPP,
                               f"{self.id} is addressed by offsets, and pyverbs needs pointers.")
            context = self._open_context()
            try:
                self._verbs = self._make_verbs(context)
            except BaseException:
                _close_context(context)
                raise
        return self._verbs

    def _open_context(self) -> Any:
        if shared := library().rdmad_region_mr(self._handle):
            # pyverbs cannot wrap a context that exists, so it imports the same one again.
            context = _pyverbs("device", "Context")(cmd_fd=os.dup(shared[0].context[0].cmd_fd))
        elif self.device:
            context = _pyverbs("device", "Context")(name=self.device)
        else:
            raise error_of(errno.ENODEV, f"The attachment to {self.id} has only the memory.")
        _open_contexts[context] = self._pages
        return context

    def _make_verbs(self, context: Any) -> _Verbs:
        pd_class, mr_class = _pyverbs("pd", "PD"), _pyverbs("mr", "MR")
        if shared := library().rdmad_region_mr(self._handle):
            pd = pd_class(context, handle=shared[0].pd[0].handle)
            return _Verbs(context, pd, mr_class(pd, address=self.address, handle=shared[0].handle))
        names = set(self.info.access) & (_READ_ACCESS if self.read_only else set(_ACCESS_FLAGS))
        access = functools.reduce(operator.or_, (_ACCESS_FLAGS[name] for name in names), 0)
        pd = pd_class(context)
        return _Verbs(context, pd, mr_class(pd, self.size, access, address=self.address))

    def __enter__(self) -> Region:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __reduce__(self) -> tuple[Any, ...]:
        raise TypeError("A Region cannot be copied or pickled: attach in the other process.")

    def __repr__(self) -> str:
        return f"<rdmad.Region {self.id}{', closed' if self._pages is None else ''}>"
