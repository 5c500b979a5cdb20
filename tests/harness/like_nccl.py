# SPDX-License-Identifier: MIT
"""Runs tests/run/like-nccl.c, or any other program, under "rdmactl run"."""

import contextlib
import os
import re
import subprocess
from typing import NamedTuple

from harness.programs import program, run

CONNECT = "allocate register qps init rtr rts"


class Outcome(NamedTuple):
    results: dict  # the last of each step
    lines: list  # what the library has said


def explanations(stderr):
    return re.findall(r"^rdmactl run: [\w.-]+\[\d+\]: (.*)$", stderr, re.M)


def results_in(lines):
    return {step: int(result) for step, result in map(str.split, lines)}


class Launcher:
    def __init__(self, backend, socket):
        self.device = backend.device
        self.gid_index = 3 if backend.name == "emulator" else 1  # RoCE v2, for 192.0.2.1
        self.env = {**backend.env, "RDMAD_SOCKET": str(socket)}

    def words(self, options=""):
        return [program("rdmactl"), "run", *options.split(), "--"]

    def program(self, steps, device=None):
        return [program("tests/run/like-nccl"), device or self.device, str(self.gid_index),
                *steps.split()]

    def run(self, steps, options="", prefix=(), device=None, env=None):
        result = run(*prefix, *self.words(options), *self.program(steps, device),
                     env={**self.env, **(env or {})})
        return Outcome(results_in(result.stdout.splitlines()), explanations(result.stderr))

    @contextlib.contextmanager
    def waiting(self, steps, options="", then=""):
        """Yields the process, with its `results`, after the steps. finish() lets it go on."""
        with subprocess.Popen([*self.words(options), *self.program(f"{steps} wait {then}")],
                              env={**os.environ, **self.env}, text=True, stdin=subprocess.PIPE,
                              stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
            def finish():
                out, err = process.communicate("\n")
                return Outcome(results_in(out.splitlines()), explanations(err))

            try:
                process.results = results_in(process.stdout.readline() for step in steps.split()
                                             if "=" not in step)
                process.finish = finish
                yield process
            finally:
                process.kill()
