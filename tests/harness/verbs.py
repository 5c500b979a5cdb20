# SPDX-License-Identifier: MIT
"""Short cuts for tests of the data path."""

import base64
import subprocess

from harness.programs import TIMEOUT, assert_no_report, program, wait_for

FULL_ACCESS = ["local_write", "remote_write", "remote_read", "remote_atomic", "mw_bind"]


def ids(objects):
    return [item["id"] for item in objects]


class Peer:
    """One end of a connection: the ids of a PD, a 64 KiB MR, a CQ and a QP.

    `cq` holds parameters for cq.create, and the other keywords go to qp.create."""

    def __init__(self, client, device, persist=False, cq=None, **qp):
        def create(kind, **params):
            return client.call(f"{kind}.create", persist=persist, **params)

        self.client = client
        self.pd = qp.pop("pd", None) or create("pd", device=device)["id"]
        mr = create("mr", pd=self.pd, length="64KiB", access=FULL_ACCESS)
        self.mr, self.rkey = mr["id"], mr["rkey"]
        self.cq = create("cq", device=device, **(cq or {}))["id"]
        made = create("qp", pd=self.pd, send_cq=self.cq, **qp)
        self.qp, self.endpoint = made["id"], made["endpoint"]

    def connect(self, other):
        """Connects both ends, with a time-out that a loaded machine does not reach."""
        for near, far in ((self, other), (other, self)):
            near.client.call("qp.connect", id=near.qp, remote=far.endpoint, timeout=20)

    def write(self, data, offset=0):
        self.client.call("mr.write", id=self.mr, offset=offset,
                         data=base64.b64encode(data).decode())

    def read(self, length, offset=0):
        return base64.b64decode(
            self.client.call("mr.read", id=self.mr, offset=offset, length=length)["data"])

    def span(self, length, offset=0):
        return {"mr": self.mr, "offset": offset, "length": length}

    def post_recv(self, *sg_list, **wr):
        self.client.call("qp.post_recv", id=self.qp, wrs=[{"sg_list": sg_list, **wr}])

    def post_send(self, *sg_list, **wr):
        self.client.call("qp.post_send", id=self.qp, wrs=[{"sg_list": sg_list, **wr}])

    def completion(self, status="success"):
        """Waits for the next completion, which must have this status."""
        (found,) = wait_for(lambda: self.client.call("cq.poll", id=self.cq, max=1)["completions"],
                            "a completion")
        assert found["status"] == status, found
        return found

    def perform(self, *sg_list, **wr):
        self.post_send(*sg_list, **wr)
        return self.completion()

    def send_to(self, other, data):
        """Returns what arrived."""
        self.write(data)
        other.post_recv(other.span(len(data)))
        self.perform(self.span(len(data)))
        return other.read(other.completion()["byte_len"])


def connected_pair(client, device, **options):
    pair = Peer(client, device, **options), Peer(client, device, **options)
    pair[0].connect(pair[1])
    return pair


def read_with_plain_verbs(client, backend, qp, rkey, length):
    """Has a program that knows only libibverbs read memory through the unconnected QP `qp`."""
    near = client.call("qp.get", id=qp)
    endpoint = near["endpoint"]
    command = ["env", *(f"{name}={value}" for name, value in backend.env.items()),
               program("tests/daemon/verbs-reader"), backend.device, near["gid_index"],
               endpoint["qpn"], endpoint["psn"], rkey, 0, length]
    with subprocess.Popen([str(word) for word in command], bufsize=0, stdin=subprocess.PIPE,
                          stdout=subprocess.PIPE, stderr=subprocess.PIPE) as reader:
        try:
            qpn = reader.stdout.readline()
            assert qpn, reader.stderr.read()
            client.call("qp.connect", id=qp,
                        remote={"qpn": int(qpn), "psn": 0, "gid": endpoint["gid"], "mtu": 1024})
            data, errors = reader.communicate(b"\n", TIMEOUT)
        finally:
            reader.kill()
    assert_no_report(errors.decode())
    assert reader.returncode == 0, errors
    return data
