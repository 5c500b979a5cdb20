# SPDX-License-Identifier: MIT
"""Other programs, for the tests of processes."""

import contextlib

import pytest

from harness.processes import PATIENT, Holder


@pytest.fixture
def hold(backend):
    """hold(qps, user=, device=) gives a Holder, which is killed at the end."""
    with contextlib.ExitStack() as stack:
        yield lambda *arguments, **options: stack.enter_context(
            Holder(backend, *arguments, **options))


@pytest.fixture
def daemon(start_daemon):
    return start_daemon({"processes": PATIENT})
