# SPDX-License-Identifier: MIT
"""Which inputs a run makes up, and how many times the usual number."""

import os

SEED = int(os.environ.get("RDMAD_FUZZ_SEED", 1))
SCALE = int(os.environ.get("RDMAD_FUZZ_SCALE", 1))
