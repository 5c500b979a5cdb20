# SPDX-License-Identifier: MIT
"""rdma-core's own Python tests, from where the distribution has put them."""

import gzip
import re
import sys
from pathlib import Path

import pytest

from harness.programs import program, run

INSTALLED = Path("/usr/share/doc/rdma-core/tests")

MODULES = """device pd mr cq qp shared_pd mlx5_sched mlx5_pp mlx5_dc addr atomic cq_events cqex qpex
    odp flow rss_traffic parent_domain relaxed_ordering fork mlx5_cq mlx5_lag_affinity
    mlx5_udp_sport mlx5_query_port mlx5_timestamp mlx5_raw_wqe mlx5_uar mlx5_var
    mlx5_devx""".split()

# Any other skip means that the emulator has lost a feature.
EXPECTED_SKIPS = re.compile("dmabuf is not supported by /dev/dri|/dev/dri/.* is not present"
                            "|huge pages|by root|test_qp_ex_rc_atomic_write")


@pytest.fixture(scope="module")
def suite(tmp_path_factory):
    """Debian compresses most of the files, so they are unpacked for the run."""
    if not (INSTALLED / "run_tests.py").exists():
        pytest.skip(f"NOT TESTED: rdma-core's tests are not in {INSTALLED}")
    folder = tmp_path_factory.mktemp("rdma-core")
    for file in INSTALLED.glob("*.py*"):
        content = gzip.decompress(file.read_bytes()) if file.suffix == ".gz" else file.read_bytes()
        (folder / file.name.removesuffix(".gz")).write_bytes(content)
    return folder


@pytest.mark.parametrize("module", MODULES)
def test_module(suite, module):
    report = run(program("rdmad-emu"), "run", "--", sys.executable, suite / "run_tests.py", "-v",
                 f"test_{module}", cwd=suite).stderr
    skips = [line for line in report.splitlines() if "... skipped" in line]
    assert int(re.search(r"^Ran (\d+) test", report, re.MULTILINE)[1]) > 0
    assert [line for line in skips if not EXPECTED_SKIPS.search(line)] == []
