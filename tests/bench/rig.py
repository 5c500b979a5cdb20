# SPDX-License-Identifier: MIT
"""The servers and clients that the benchmark's rows are made of."""

import contextlib
import json
import socket
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

DEVICE = "mlx5_0"
START_SECONDS = 30
ROOMY = {"limits": {"connections": 2000, "objects": 200000}}

Sample = Callable[[], float]


class Row(NamedTuple):
    """A line of results. One that only explains another has no goal."""
    name: str
    ours: str
    reference: str
    figure: str
    goal: str = ""
    holds: bool = False

    def __str__(self) -> str:
        verdict = "" if not self.goal else "holds" if self.holds else "MISSED"
        return (f"{self.name:<40}{self.ours:>12}{self.reference:>12}{self.figure:>10}  "
                f"{self.goal:<20}{verdict}").rstrip()


def message(method: str, **params: object) -> str:
    request = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}
    return json.dumps({key: value for key, value in request.items() if value},
                      separators=(",", ":")) + "\n"


class Client:
    def __init__(self, path: Path) -> None:
        self.socket = socket.socket(socket.AF_UNIX)
        self.socket.connect(str(path))
        self.lines = self.socket.makefile("rb", buffering=1 << 20)

    def close(self) -> None:
        self.lines.close()
        self.socket.close()

    def exchange(self, request: bytes) -> bytes:
        self.socket.sendall(request)
        return self.lines.readline()

    def timed(self, text: str) -> tuple[float, Any]:
        """The seconds until the whole reply had come, and its result."""
        request = text.encode()
        start = time.monotonic()
        line = self.exchange(request)
        seconds = time.monotonic() - start
        reply = json.loads(line)
        if "error" in reply:
            sys.exit(f"{text[:200]} was refused: {reply['error']}")
        return seconds, reply["result"]

    def call(self, method: str, **params: object) -> Any:
        return self.timed(message(method, **params))[1]


@dataclass
class Server:
    path: Path
    pid: int

    def connect(self) -> contextlib.closing[Client]:
        return contextlib.closing(Client(self.path))

    def resident_bytes(self) -> int:
        return status_field(Path(f"/proc/{self.pid}"), "VmRSS") * 1024

    def peak_resident_bytes(self) -> int:
        """Since the last call."""
        peak = status_field(Path(f"/proc/{self.pid}"), "VmHWM") * 1024
        Path(f"/proc/{self.pid}/clear_refs").write_text("5")
        return peak

    def cpu_seconds(self) -> float:
        """Of all its threads, by the clock that clock_getcpuclockid() would name."""
        return time.clock_gettime(~self.pid << 3 | 2)

    def descriptors(self) -> int:
        return len(list(Path(f"/proc/{self.pid}/fd").iterdir()))

    def wake_ups(self) -> int:
        return sum(status_field(task, "voluntary_ctxt_switches")
                   for task in Path(f"/proc/{self.pid}/task").iterdir())


def status_field(task: Path, name: str) -> int:
    lines = (task / "status").read_text(errors="replace").splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith(f"{name}:"))


def answers(path: Path) -> bool:
    with socket.socket(socket.AF_UNIX) as probe:
        return probe.connect_ex(str(path)) == 0


@dataclass
class Rig:
    build: Path
    folder: Path
    rounds: int
    scale: float  # of every count and size; below 1 only to see that the rows run
    cpu_seconds: list[float] = field(default_factory=list)  # a server's, for each operation timed

    def count(self, full: int) -> int:
        return max(1, round(full * self.scale))

    @contextlib.contextmanager
    def server(self, path: Path, *command: object) -> Iterator[Server]:
        path.unlink(missing_ok=True)
        with (self.folder / "log").open("a") as log, \
                subprocess.Popen(list(map(str, command)), stderr=log) as process:
            try:
                deadline = time.monotonic() + START_SECONDS
                while not answers(path):
                    if process.poll() is not None or time.monotonic() > deadline:
                        sys.exit(f"{command[0]} did not start:\n{Path(log.name).read_text()}")
                    time.sleep(0.01)
                yield Server(path, process.pid)
            finally:
                process.kill()

    @contextlib.contextmanager
    def daemon(self, name: str = "rdmad", settings: object = None,
               prefix: Sequence[str] = ()) -> Iterator[Server]:
        path, file = self.folder / name, self.folder / "rdmad.json"
        file.write_text(json.dumps(settings or ROOMY))
        with self.server(path, *prefix, self.build / "rdmad", "--socket", path, "--config",
                         file) as server:
            with server.connect() as client:
                client.call("device.get", device=DEVICE)
            yield server

    def echo(self, *options: str) -> contextlib.AbstractContextManager[Server]:
        path = self.folder / "echo"
        return self.server(path, self.build / "bench/echo", path, *options)

    def figures(self, program: str, *arguments: object) -> list[float]:
        output = subprocess.run([self.build / program, *map(str, arguments)], text=True,
                                stdout=subprocess.PIPE, check=True).stdout
        return [float(word) for word in output.split()]

    def direct(self, mode: str, count: int) -> float:
        return statistics.median(self.figures("bench/direct", mode, count))

    @contextlib.contextmanager
    def metering(self, server: Server, operations: int) -> Iterator[None]:
        before = server.cpu_seconds()
        yield
        self.cpu_seconds.append((server.cpu_seconds() - before) / operations)

    def calls(self, server: Server, count: int, *messages: str, depth: int = 1) -> float:
        """Seconds for each, over `count` times all the messages."""
        total = self.count(count) * len(messages)
        with self.metering(server, total):
            return self.figures("bench/load", server.path, "calls", total, depth, *messages)[0]

    def inject(self, *words: str) -> None:
        subprocess.run([self.build / "rdmad-emu", "inject", *words], check=True)

    def by_turns(self, ours: Sample, reference: Sample) -> tuple[float, float, float]:
        """The medians of both, and of their ratios. Each side goes first in every other round."""
        pairs = []
        for number in range(self.rounds):
            if number % 2:
                theirs = reference()
                pairs.append((ours(), theirs))
            else:
                pairs.append((ours(), reference()))
        return (statistics.median(mine for mine, _ in pairs),
                statistics.median(theirs for _, theirs in pairs),
                statistics.median(mine / theirs for mine, theirs in pairs))
