# SPDX-License-Identifier: MIT
"""A process that is attached to a region through librdmad-verbs."""

import contextlib
import os
import select
import subprocess

from harness.programs import TIMEOUT, assert_no_report, program
from harness.verbs import Peer

MEMORY_ONLY, MUST_SHARE = 1, 2
RESET, INIT, ERR = 0, 1, 6
UC, UD, RAW_PACKET = 3, 4, 8


class Worker(contextlib.AbstractContextManager):
    """Runs tests/regions/worker, which dies when the `with` block ends."""

    def __init__(self, env, region="r", flags=0, user=None):
        # By descriptor, since another user may be unable to reach the build tree.
        with open(program("tests/regions/worker"), "rb") as file:
            self.process = subprocess.Popen(
                [f"/proc/self/fd/{file.fileno()}", region, str(flags)], pass_fds=[file.fileno()],
                env={**os.environ, **env}, stdin=subprocess.PIPE, stdout=subprocess.PIPE,
                stderr=subprocess.PIPE, text=True, **(user.popen_options if user else {}))
        self.pid = self.process.pid
        rkey, is_shared = self._answer("ok")
        self.rkey, self.is_shared = int(rkey), is_shared == "1"

    def __exit__(self, *exception):
        self.kill()

    def _answer(self, outcome):
        assert select.select([self.process.stdout], [], [], TIMEOUT)[0], "the worker is stuck"
        words = self.process.stdout.readline().split()
        assert words, self.process.stderr.read()
        assert words[-1] == outcome, words
        return words[:-1]

    def do(self, *words, outcome="ok"):
        print(*words, file=self.process.stdin, flush=True)
        return self._answer(outcome)

    def addresses(self):
        """The iova of the region that commands mean, and where that is mapped."""
        return tuple(int(word) for word in self.do("addresses"))

    def new_qp(self, command="qp", qp_type=""):
        return int(self.do(command, qp_type)[0])

    def join(self, leaf):
        """Makes a QP in state INIT, and puts it in the leaf."""
        qpn = self.new_qp()
        self.do("state", INIT)
        self.do("leaf", leaf)
        return qpn

    def push(self, peer, length, offset=0):
        """Writes bytes of the region to the peer, and returns what arrived."""
        self.do("push", offset, length, peer.rkey)
        return peer.read(length)

    def read(self, length, offset=0):
        return self.do("read", offset, length)[0].encode()

    def connect(self, client, device):
        """Makes a QP, and returns the Peer at its other end, which `client` owns."""
        peer = Peer(client, device)
        qpn, gid = self.do("qp")
        self.qpn = int(qpn)
        self.do("connect", *(peer.endpoint[key] for key in ("qpn", "psn", "gid")))
        client.call("qp.connect", id=peer.qp, timeout=20,
                    remote={"qpn": self.qpn, "psn": 0, "gid": gid, "mtu": 1024})
        return peer

    def take_write(self, peer, data, offset=0, rkey=None):
        peer.write(data)
        peer.perform(peer.span(len(data)), opcode="rdma_write", rkey=rkey or self.rkey,
                     remote_addr=self.addresses()[0] + offset)

    def kill(self):
        if self.process.returncode is None:
            self.process.kill()
            assert_no_report(self.process.communicate()[1])

    def detach(self):
        errors = self.process.communicate(timeout=TIMEOUT)[1]
        assert (self.process.returncode, errors) == (0, ""), errors
