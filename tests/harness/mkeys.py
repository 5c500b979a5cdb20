# SPDX-License-Identifier: MIT
"""Short cuts for tests of indirect memory keys."""

import base64

from harness.verbs import Peer

READ_WRITE = ["local_write", "remote_write", "remote_read"]


def b64(data):
    return base64.b64encode(data).decode()


class KeyPeer(Peer):
    """A Peer with mlx5 builders, connected to a plain one, `far`."""

    def __init__(self, client, builders=("mkey_configure",), **qp):
        super().__init__(client, "mlx5_0", mlx5_send_ops_flags=builders, **qp)
        self.far = Peer(client, "mlx5_0")
        self.connect(self.far)

    def new_key(self, *flags, **params):
        return self.client.call("mkey.create", pd=self.pd, create_flags=flags, **params)["id"]

    def first(self, length):
        """A layout of the MR's first bytes."""
        return {"entries": [self.span(length)]}

    def configure(self, key, **settings):
        shown = self.client.call("mkey.configure", id=key, qp=self.qp, **settings)
        assert self.completion()["opcode"] == "driver1"
        return shown

    def refuses(self, errno, key, **settings):
        return self.client.fails(errno, "mkey.configure", id=key, qp=self.qp, **settings)

    def transmit(self, key):
        """Sends all of the key, and returns what arrived."""
        self.far.post_recv({"mr": self.far.mr})
        self.perform({"mkey": key})
        return self.far.read(self.far.completion()["byte_len"])

    def take_in(self, key, data):
        self.far.write(data)
        self.post_recv({"mkey": key})
        self.far.perform(self.far.span(len(data)))
        self.completion()


def assert_bad_param(error, field):
    assert (error.code, error.data.get("field")) == (-32602, field), error.message
