# SPDX-License-Identifier: MIT
"""A program under "rdmactl run"."""

import pytest

from harness.like_nccl import Launcher


@pytest.fixture
def launcher(request, backend, new_folder):
    """It leads to the test's `daemon` if there is one, and else to no daemon."""
    has_daemon = "daemon" in request.fixturenames
    socket = request.getfixturevalue("daemon").socket if has_daemon else new_folder() / "none"
    return Launcher(backend, socket)
