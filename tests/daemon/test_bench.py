# SPDX-License-Identifier: MIT
"""The benchmark's rows still run. What they measure here means nothing, and is not looked at."""

import os

import pytest

from harness.programs import SOURCE_DIR, program, run

# How many of a row's lines only explain another.
WITHOUT_GOAL = {"region-pull": 2}


@pytest.mark.parametrize("row, lines", [
    ("ping", 1), ("pipelined", 1), ("qps", 2), ("rules", 2), ("pd-cycle", 1), ("latency", 4),
    ("events", 3), ("scale", 4), ("million-objects", 6), ("spread-set", 1),
    ("command-line", 1), ("idle", 2), ("soak", 2),
    ("region-load", 1), ("many-vfs", 2), ("run", 4), ("processes", 2),
    ("rail-ping", 2), ("mesh", 2), ("region-pull", 4),
    pytest.param("floods", 27, marks=pytest.mark.root)])
def test_a_row_runs(emulator, row, lines):
    result = run(SOURCE_DIR / "tests/bench/rows.py", "--build", os.path.dirname(program("rdmad")),
                 "--rounds", 1, "--scale", 0.001, row,
                 env={**emulator.env, "PATH": os.environ["PATH"] + ":/usr/sbin"})
    verdicts = [line.split()[-1] for line in result.stdout.splitlines()[2:]
                if not line.startswith("    (")]
    assert len(verdicts) == lines
    assert sum(word not in ("holds", "MISSED") for word in verdicts) == WITHOUT_GOAL.get(row, 0)
