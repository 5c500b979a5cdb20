# SPDX-License-Identifier: MIT
"""Programs that use a device without the daemon, and iproute2's view of them."""

import collections
import contextlib
import json
import os
import select
import subprocess

from harness.programs import TIMEOUT, program, run

# A busy machine must not make an event give up on its processes.
PATIENT = {"event_delay_ms": int(1000 * TIMEOUT)}


class Holder(contextlib.AbstractContextManager):
    """Runs bench/holder, which dies when the `with` block ends."""

    def __init__(self, backend, qps=1, user=None, device=None):
        # By descriptor, since another user may be unable to reach the build tree.
        with open(program("bench/holder"), "rb") as file:
            self.process = subprocess.Popen(
                [f"/proc/self/fd/{file.fileno()}", device or backend.device, str(qps)],
                pass_fds=[file.fileno()], env={**os.environ, **backend.env}, stdin=subprocess.PIPE,
                stdout=subprocess.PIPE, **(user.popen_options if user else {}))
        self.pid = self.process.pid
        self._wait()
        self.do("name holder")

    def __exit__(self, *exception):
        if self.process.returncode is None:
            self.process.kill()
            self.process.communicate()

    def _wait(self):
        assert select.select([self.process.stdout], [], [], TIMEOUT)[0], "the holder is stuck"
        assert self.process.stdout.readline() == b"ok\n"

    def do(self, *commands):
        for command in commands:
            self.process.stdin.write(os.fsencode(command) + b"\n")
            self.process.stdin.flush()
            self._wait()


def rdma(backend, *words):
    return json.loads(run("rdma", "-j", *words, env=backend.env).stdout)


def amounts_by_iproute2(backend):
    """Each process's amounts, by "rdma resource", for programs that have only one thread."""
    amounts = collections.defaultdict(lambda: dict(qps=0, cqs=0, mrs=0, registered_bytes=0))
    for kind in ("qp", "cq", "mr"):
        for entry in rdma(backend, "resource", "show", kind):
            if "pid" in entry:
                amounts[entry["pid"]][f"{kind}s"] += 1
                amounts[entry["pid"]]["registered_bytes"] += entry.get("mrlen", 0)
    return amounts


def amounts_of(item):
    return {key: item[key] for key in ("qps", "cqs", "mrs", "registered_bytes")}


def item_of(client, pid):
    (item,) = client.call("process.list", pid=pid)["items"]
    return item


def pids_in(fault):
    return sorted(process["pid"] for process in fault["processes"])
