#!/usr/bin/python3
# SPDX-License-Identifier: MIT
"""Times how long a new process takes until it has read every page of its registered memory.

A cold start allocates, touches and registers the memory. The others attach to a region, and then
read it as it is, or after rdmad_region_populate() in one thread, or in one for each processor.

It starts a daemon of its own and uses the first RDMA device. For an emulated one:

    BUILD/rdmad-emu run -- tests/bench/regions.py BUILD
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

MIB = 1 << 20
THREADS = len(os.sched_getaffinity(0))
COLUMNS = ("size", "cold start", "attach alone", "unpopulated", "populated", f"{THREADS} threads",
           "cold/populated", "region.create")


class Bench:
    def __init__(self, build: Path, socket: Path, runs: int, huge_pages: bool) -> None:
        self.build = build
        self.env = {**os.environ, "RDMAD_SOCKET": str(socket)}
        self.runs = runs
        self.huge_pages = huge_pages

    def output(self, program: str, *arguments: object) -> str:
        return subprocess.run([self.build / program, *map(str, arguments)], env=self.env,
                              stdout=subprocess.PIPE, text=True, check=True).stdout

    def ctl(self, *arguments: object) -> Any:
        return json.loads(self.output("rdmactl", "--json", *arguments))

    def seconds(self, *arguments: object) -> list[float]:
        return [float(word) for word in self.output("bench/attach", *arguments).split()]

    def sample(self, region: str, size: int) -> list[float]:
        """The seconds for each column from "cold start" to "threads"."""
        return [self.seconds("own-huge" if self.huge_pages else "own", size)[1],
                *self.seconds("region", region, 0), self.seconds("region", region, 1)[1],
                self.seconds("region", region, THREADS)[1]]

    def measure(self, device: str, mebibytes: int) -> tuple[float, bool]:
        """Prints a row. Returns the time to attach, and whether the registration was shared."""
        start = time.monotonic()
        region = self.ctl("region", "create", "--size", mebibytes * MIB, "--devices", device,
                          *(["--huge-pages"] if self.huge_pages else []))
        create = time.monotonic() - start
        # By turns, so that a change in the machine's load hits both alike.
        samples = [self.sample(region["id"], mebibytes * MIB) for _ in range(self.runs)]
        self.ctl("region", "destroy", region["id"])
        medians = [statistics.median(column) for column in zip(*samples)]
        cold, attach, _, populated, _ = medians
        print_row(f"{mebibytes} MiB", *map(milliseconds, medians), f"{cold / populated:.1f}",
                  milliseconds(create))
        return attach, region["devices"][0]["shared"]


def milliseconds(seconds: float) -> str:
    return f"{seconds * 1000:.1f} ms"


def print_row(*cells: str) -> None:
    print("".join(f"{cell:>15}" for cell in cells), flush=True)


def compare(bench: Bench, sizes: list[int]) -> None:
    devices = bench.ctl("device", "list")["items"]
    if not devices:
        sys.exit("There is no RDMA device. Run this under 'rdmad-emu run --'.")
    device = devices[0]["name"]
    print(f"Medians of {bench.runs} runs on {device}, each in a new process.")
    print_row(*COLUMNS)
    results = [bench.measure(device, size) for size in sizes]
    how = "importing the MR" if results[0][1] else "registering in the attacher"
    print(f"{sizes[-1] / sizes[0]:g} times the size takes {results[-1][0] / results[0][0]:.2f} "
          f"times as long to attach, by {how}.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__,
                                     formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("build", type=Path, help="a build directory, best without sanitizers")
    parser.add_argument("--sizes", type=int, nargs="+", default=[64, 1024, 4096], metavar="MIB")
    parser.add_argument("--runs", type=int, default=5)
    parser.add_argument("--huge-pages", action="store_true",
                        help="on both sides; the pool must have twice the largest size")
    options = parser.parse_args()
    if min(options.runs, *options.sizes) < 1:
        parser.error("sizes and runs must be at least 1")
    build = options.build.resolve()

    with tempfile.TemporaryDirectory() as folder:
        socket, settings = Path(folder, "socket"), Path(folder, "rdmad.json")
        settings.write_text('{"log_level": "warning"}')
        command = [build / "rdmad", "--socket", socket, "--config", settings]
        with subprocess.Popen(command) as daemon:
            try:
                while not socket.exists():
                    if daemon.poll() is not None:
                        sys.exit("The daemon did not start.")
                    time.sleep(0.05)
                compare(Bench(build, socket, options.runs, options.huge_pages),
                        sorted(options.sizes))
            finally:
                daemon.terminate()


if __name__ == "__main__":
    main()
