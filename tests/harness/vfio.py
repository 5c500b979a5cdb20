# SPDX-License-Identifier: MIT
"""What the tests of VFIO devices share."""

import pytest

from harness.devx import field, mailbox

ADDRESS = "0000:3b:00.0"
ON_VFIO = {"device": ADDRESS}
OPTION = ("--vfio", ADDRESS)

QUERY_HCA_CAP = 0x100
GENERAL_PAGE, QOS_PAGE = 0x00, 0x0c


def with_vfio(*arguments, **options):
    """The marker for an emulator that has mlx5_0 and the VFIO device."""
    return pytest.mark.emulator(arguments=[*OPTION, *arguments], **{"devices": 1, **options})


def seen(emulator):
    """The VFIO device in the emulator's dump."""
    return next(item for item in emulator.dump()["devices"] if item["pci_address"] == ADDRESS)


def capabilities(page):
    """The parameters of devx.command for a page of capabilities."""
    return {"in": mailbox(QUERY_HCA_CAP, 16, (0x30, 16, page << 1 | 1)), "outlen": 16 + 4096}


def log_max_pd(reply):
    return field(reply["out"], 0x80 + 0x32b, 5)
