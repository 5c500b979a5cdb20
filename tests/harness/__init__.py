# SPDX-License-Identifier: MIT
"""What the pytest suites share; docs/testing.md is the manual."""
