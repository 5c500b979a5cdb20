# SPDX-License-Identifier: MIT
"""Runs each libFuzzer target on its corpus, and then on a fixed number of inputs of its own."""

from pathlib import Path

import pytest

from fuzz.knobs import SCALE, SEED
from harness.programs import TIMEOUT, program, run

HERE = Path(__file__).parent
RUNS = 40000 * SCALE


@pytest.mark.parametrize("target", ["reader", "document", "reply"])
def test_no_input_breaks_it(target, tmp_path):
    """New inputs go to the first folder, so the corpus stays as it is."""
    fuzzer = program(f"fuzz/{target}")
    outcome = run(fuzzer, f"-seed={SEED}", f"-runs={RUNS}", "-max_len=1024", "-len_control=20",
                  f"-timeout={TIMEOUT:.0f}", f"-dict={HERE}/json.dict",
                  f"-artifact_prefix={fuzzer}-", tmp_path, HERE / "corpus" / target,
                  timeout=None, errors="replace")
    assert f"Done {RUNS} runs" in outcome.stderr
