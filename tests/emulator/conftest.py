# SPDX-License-Identifier: MIT
"""Tests that call verbs. The shim must be there when a process starts, so each has its own."""

import os
import sys

import pytest

from harness.programs import program, run

INSIDE = "RDMAD_TEST_INSIDE"


@pytest.fixture
def lab():
    """Has the test run under `rdmad-emu run`, with the `arguments` of its `emulator` marker."""
    if INSIDE not in os.environ:
        return None
    from emulator.rig import Lab
    return Lab()


@pytest.hookimpl(tryfirst=True)
def pytest_pyfunc_call(pyfuncitem):
    if "lab" not in pyfuncitem.fixturenames or INSIDE in os.environ:
        return None
    marker = pyfuncitem.get_closest_marker("emulator")
    result = run(program("rdmad-emu"), "run", *(marker.kwargs["arguments"] if marker else ()), "--",
                 sys.executable, "-m", "pytest", "-q", f"{pyfuncitem.path}::{pyfuncitem.name}",
                 env={INSIDE: "1", "RDMAV_ALLOW_DISASSOC_DESTROY": "1",
                      "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"})
    assert "1 passed" in result.stdout, result.stdout
    return True
