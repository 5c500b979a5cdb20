# SPDX-License-Identifier: MIT
"""Attached processes and restarts, for the tests of regions."""

import contextlib
import resource

import pytest

from harness.attacher import Worker
from harness.manager import Manager


@pytest.fixture
def start_worker():
    """start_worker(env, region, flags) gives a Worker, which is killed at the end."""
    with contextlib.ExitStack() as stack:
        yield lambda *arguments, **options: stack.enter_context(Worker(*arguments, **options))


@pytest.fixture
def env(backend, daemon):
    """What a program needs to see the back end's devices and `daemon`."""
    return {**backend.env, "RDMAD_SOCKET": str(daemon.socket)}


@pytest.fixture
def manager(emulator, start_daemon, new_folder):
    manager = Manager(start_daemon, new_folder(), emulator.env)
    try:
        manager.start()
        yield manager
    finally:
        manager.close()


@pytest.fixture
def many_files():
    """Lets the test hold thousands of descriptors."""
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (limits[1], limits[1]))
    yield
    resource.setrlimit(resource.RLIMIT_NOFILE, limits)
