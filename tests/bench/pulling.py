#!/usr/bin/python3
# SPDX-License-Identifier: MIT
"""Times rdmactl region pull beside ib_read_bw, on one rail between the same two devices.

rows.py runs it on the emulator. As a program it is for the guest, on Soft-RoCE:
tests/vm/run --steady-clock tests/bench/pulling.py BUILD
"""

import argparse
import contextlib
import importlib
import json
import os
import shlex
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from rig import DEVICE, Rig, Row, Server, status_field
from stock import perftest_pair

MIB = 1 << 20
LEAST_RATIO = 0.9
MOST_GROWTH = 1.1
# So many MiB on each side do not stay in a processor's cache.
UNCACHED_BUFFERS = 64


@dataclass
class Side:
    prefix: list[str]  # runs a command on its host
    device: str
    gid_index: int


@dataclass
class Pull:
    reads: float  # seconds
    whole: float
    anonymous_bytes: int  # the puller's most. The region's own pages are shared, and do not count.


def anonymous_kibibytes(process: Path) -> int:
    """0 until it is rdmactl, since it starts with this program's memory, and 0 after its end."""
    with contextlib.suppress(StopIteration, OSError):
        if os.readlink(process / "exe").endswith("/rdmactl"):
            return status_field(process, "RssAnon")
    return 0


@dataclass
class Pair:
    rig: Rig
    near: Side
    far: Side
    here: Server
    there: Server

    def load(self, mebibytes: int) -> None:
        """Makes the region that has its size as a name."""
        with self.there.connect() as client:
            client.call("region.create", name=f"m{mebibytes}", size=mebibytes * MIB,
                        devices=[self.far.device], access=["remote_read"], persist=True)
            client.call("region.publish", id=f"m{mebibytes}")

    def pull(self, mebibytes: int, watch_memory: bool = False) -> Pull:
        login = shlex.join([*self.far.prefix, "env", f"PATH={self.rig.build}", "HOST={}"])
        command = [*self.near.prefix, self.rig.build / "rdmactl", "--json", "--rsh", login,
                   "--socket", self.here.path, "region", "pull", f"m{mebibytes}", "--from", "far",
                   "--from-socket", self.there.path, "--devices", self.near.device,
                   "--rails", self.near.device, "--from-rails", self.far.device,
                   "--reply-timeout=300"]
        start, most = time.monotonic(), 0
        with subprocess.Popen(list(map(str, command)), stdout=subprocess.PIPE) as puller:
            while watch_memory and puller.poll() is None:
                most = max(most, anonymous_kibibytes(Path(f"/proc/{puller.pid}")))
                time.sleep(0.002)
            output = puller.communicate()[0]
        whole = time.monotonic() - start
        if puller.returncode != 0:
            sys.exit("The pull failed.")
        with self.here.connect() as client:
            client.call("region.destroy", id=f"m{mebibytes}")
        return Pull(json.loads(output)["pull"]["seconds"], whole, most * 1024)

    def perftest(self, mebibytes: int, buffers: int) -> float:
        """The seconds that it needs for so many, in reads as large as the pull's.

        It has a buffer for each QP, so with one read in flight on each it goes round them all.
        Like a region, they get transparent huge pages.
        """
        options = ["-s", str(MIB), "-n", str(max(5, mebibytes // buffers))]
        if buffers > 1:
            options += ["--qp", str(buffers), "--tx-depth", "1"]
        # On a single core, polling would take the time that Soft-RoCE needs for the reads.
        if os.cpu_count() == 1:
            options.append("--events")
        server, client = (
            [*side.prefix, "env", "GLIBC_TUNABLES=glibc.malloc.hugetlb=1", "ib_read_bw", "-F", "-N",
             "-d", side.device, "-x", str(side.gid_index), *options]
            for side in (self.far, self.near))
        # Soft-RoCE works only in the first network namespace, but the guest has no network.
        rate = perftest_pair(server, client, isolate=bool(self.far.prefix))[3]
        if not rate:
            sys.exit("ib_read_bw could not calibrate its clock. Try again on a quieter machine.")
        return mebibytes / rate


@contextlib.contextmanager
def pair_of(rig: Rig, near: Side, far: Side) -> Iterator[Pair]:
    config = rig.folder / "empty.json"
    config.write_text("{}")

    def daemon(side: Side, name: str) -> contextlib.AbstractContextManager[Server]:
        path = rig.folder / name
        return rig.server(path, *side.prefix, rig.build / "rdmad", "--socket", path, "--config",
                          config)

    with daemon(near, "here") as here, daemon(far, "there") as there:
        yield Pair(rig, near, far, here, there)


def rates(name: str, mebibytes: int, mine: float, theirs: float, ratio: float) -> Row:
    return Row(name, f"{mebibytes / mine:.0f} MiB/s", f"{mebibytes / theirs:.0f} MiB/s",
               f"{1 / ratio:.2f}")


def measure(rig: Rig, near: Side, far: Side, large: int, buffers: int) -> Iterator[Row]:
    """The goal is for the reads, since ib_read_bw too leaves its setup out of its rate.

    The whole command also logs in, and creates and registers the region.
    """
    small = max(1, large // 16)
    with pair_of(rig, near, far) as pair:
        pulls: list[Pull] = []

        def reads() -> float:
            pulls.append(pair.pull(large))
            return pulls[-1].reads

        pair.load(small)
        pair.load(large)
        mine, theirs, ratio = rig.by_turns(reads, lambda: pair.perftest(large, buffers))
        whole = statistics.median(pull.whole for pull in pulls)
        yield rates("region pull's reads, against ib_read_bw", large, mine, theirs, ratio)._replace(
            goal=f"rate at least {LEAST_RATIO}", holds=1 / ratio >= LEAST_RATIO)
        yield rates(f"  the whole command, for {large} MiB", large, whole, theirs, whole / theirs)
        if buffers > 1:
            yield rates("  the reads, against one cached buffer", large,
                        *rig.by_turns(reads, lambda: pair.perftest(large, 1)))
        least, most = (pair.pull(size, True).anonymous_bytes for size in (small, large))
    yield Row(f"  its memory, at {large} MiB against {small}", f"{most // 1024} KiB",
              f"{least // 1024} KiB", f"{most / least:.2f}", f"at most {MOST_GROWTH}",
              most <= MOST_GROWTH * least)


def on_emulator(rig: Rig, env: dict[str, str]) -> Iterator[Row]:
    """`env` is that of an emulator with two hosts.

    The emulator copies with the CPU, so it is faster on bytes in the cache, as a region's are not.
    """
    near, far = (Side([str(rig.build / "rdmad-emu"), "rsh", "--dir", env["RDMAD_EMU_DIR"], host],
                      DEVICE, 3) for host in ("host1", "host2"))
    return measure(rig, near, far, 1 + rig.count(1023), 1 + rig.count(UNCACHED_BUFFERS - 1))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--mebibytes", type=int, default=256)
    options = parser.parse_args()
    sys.path.append(str(Path(__file__).resolve().parents[1]))
    if not importlib.import_module("harness.programs").in_guest():
        sys.exit("This changes links and routes, so run it with tests/vm/run.")
    router = importlib.import_module("harness.router").Router()
    near, far = (Side([], side.device, 1) for side in (router.near, router.far))
    with tempfile.TemporaryDirectory() as folder, contextlib.ExitStack() as stack:
        stack.callback(router.stop)
        rig = Rig(options.build.resolve(), Path(folder), options.rounds, 1)
        for row in measure(rig, near, far, options.mebibytes, 1):
            print(row, flush=True)


if __name__ == "__main__":
    main()
