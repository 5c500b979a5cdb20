# SPDX-License-Identifier: MIT
"""Times rdmactl region load beside cp to tmpfs, with a file that is in the page cache."""

import contextlib
import os
import subprocess
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from rig import DEVICE, Rig, Sample

MIB = 1 << 20
FILE_MEBIBYTES = 2048
TMPFS = "/dev/shm"


def seconds(*command: object) -> float:
    start = time.monotonic()
    subprocess.run(list(map(str, command)), stdout=subprocess.DEVNULL, check=True)
    return time.monotonic() - start


def write_cached(path: Path, mebibytes: int) -> None:
    """It is written out too, so that no write-back runs during a sample."""
    block = os.urandom(MIB)
    with path.open("wb") as file:
        for _ in range(mebibytes):
            file.write(block)
        file.flush()
        os.fsync(file.fileno())


@contextlib.contextmanager
def load_and_copy(rig: Rig) -> Iterator[tuple[Sample, Sample]]:
    """Neither sample counts the freeing of its pages."""
    source = rig.folder / "model"
    write_cached(source, rig.count(FILE_MEBIBYTES))
    with rig.daemon() as daemon, daemon.connect() as client, \
            tempfile.TemporaryDirectory(dir=TMPFS) as folder:
        def load() -> float:
            taken = seconds(rig.build / "rdmactl", "--socket", daemon.path, "region", "load", "r",
                            source, "--devices", DEVICE)
            client.call("region.destroy", id="r")
            return taken

        def copy() -> float:
            target = Path(folder, source.name)
            taken = seconds("cp", source, target)
            target.unlink()
            return taken

        yield load, copy
    source.unlink()
