# SPDX-License-Identifier: MIT
"""What scripts/try does once it has built: the tour, and running a command."""

import json
import os

from harness.programs import SOURCE_DIR, program, run


def session(backend, *command, **options):
    return run(SOURCE_DIR / "scripts/try-session", os.path.dirname(program("rdmactl")), *command,
               env=backend.env, **options)


def test_the_tour_delivers_its_message(backend):
    output = session(backend).stdout
    assert "Hello over RDMA" in output.split("$ rdmactl mr read")[1]


def test_a_command_gets_the_daemon_and_gives_its_output_and_status(backend):
    result = session(backend, "sh", "-c", 'rdmactl --json daemon status; exit 7', status=7)
    status = json.loads(result.stdout)
    assert status["devices"] > 0
    assert not os.path.exists(f"/proc/{status['pid']}")
