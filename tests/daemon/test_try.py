# SPDX-License-Identifier: MIT
"""What scripts/try does once it has built: the tour, and running a command."""

import json
import os
import re

from harness.programs import SOURCE_DIR, TIMEOUT, program, run

SESSION = SOURCE_DIR / "scripts/try-session"


def session(backend, *command, **options):
    return run(SESSION, os.path.dirname(program("rdmactl")), *command, env=backend.env, **options)


def typed(text):
    return re.findall(r"(?m)^\$ (.*)", text)


def test_the_tour_of_a_hosts_own_devices_only_looks_and_delivers_a_message(backend):
    output = session(backend).stdout
    assert typed(output) == ["rdmactl device list", "rdmactl doctor",
                             "rdmactl selftest --only send"]
    assert re.search(r"(?m)^[1-9]\d* passed, 0 failed", output)


def test_the_tour_of_the_emulator_plays_the_whole_tutorial():
    result = run(SESSION, "--emulator", os.path.dirname(program("rdmactl")), timeout=3 * TIMEOUT)
    output = result.stdout
    assert "scripts/tour" not in result.stderr
    assert typed(output) == typed((SOURCE_DIR / "docs/tutorial.md").read_text())
    for outcome in ("failure port_down mlx5_1/1", "\nsame\n", "The checksums match."):
        assert outcome in output


def test_a_command_gets_the_daemon_and_gives_its_output_and_status(backend):
    result = session(backend, "sh", "-c", 'rdmactl --json daemon status; exit 7', status=7)
    status = json.loads(result.stdout)
    assert status["devices"] > 0
    assert not os.path.exists(f"/proc/{status['pid']}")
