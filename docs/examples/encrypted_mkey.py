#!/usr/bin/env python3
# SPDX-License-Identifier: MIT
"""Stores standard input on a "disk" through a memory key that encrypts, and reads it back.

    usage: encrypted_mkey.py DEVICE KEY_FILE <TEXT

KEY_FILE holds an AES-XTS key of 32 or 64 bytes, as from "head -c 64 /dev/urandom". It goes to the
daemon as a descriptor, so this program never sees the key. The disk is a plain MR behind a QP that
is connected to itself, and only ever holds ciphertext. The device must take plaintext keys.
"""

import os
import sys

import rdmad

SECTOR_BYTES = 512
FIRST_SECTOR = 7


class Loopback:
    """A QP that is its own peer, and can configure memory keys."""

    def __init__(self, rd: rdmad.Client, pd: rdmad.Record, events: rdmad.Events) -> None:
        self.rd, self.events = rd, events
        self.cq = rd.cq.create(channel=rd.comp_channel.create(device=pd.device), relay=True)
        self.qp = rd.qp.create(pd=pd, send_cq=self.cq, mlx5_send_ops_flags=["mkey_configure"])
        rd.qp.connect(self.qp, remote=self.qp.endpoint)

    def wait(self) -> None:
        event = next(event for event in self.events if event.object == self.cq.id)
        status = event.completions[0].status
        if status != "success":
            raise OSError(f"A work request ended with {status}.")

    def transfer(self, opcode: str, mkey: rdmad.Record, disk: rdmad.Record) -> None:
        self.rd.qp.post_send(self.qp, wrs=[
            {"opcode": opcode, "sg_list": [{"mkey": mkey}], "rkey": disk.rkey}])
        self.wait()


def load_key(rd: rdmad.Client, pd: rdmad.Record, path: str) -> rdmad.Record:
    with open(path, "rb") as file:
        bits_per_half = os.fstat(file.fileno()).st_size * 8 // 2
        dek: rdmad.Record = rd.dek.create(pd=pd, key_size=bits_per_half, key_fd=file)
    return dek


def main(device: str, key_path: str) -> None:
    text = sys.stdin.buffer.read()
    sectors = len(text) // SECTOR_BYTES + 1
    length = sectors * SECTOR_BYTES

    with rdmad.connect() as rd, rd.events(types=["completion"], timeout=60) as events:
        pd = rd.pd.create(device=device)
        link = Loopback(rd, pd, events)
        memory = rd.mr.create(pd=pd, length=length, access=["local_write"])
        disk = rd.mr.create(pd=pd, length=length,
                            access=["local_write", "remote_write", "remote_read"])

        mkey = rd.mkey.create(pd=pd, create_flags=["crypto"])
        rd.mkey.configure(mkey, qp=link.qp, access=["local_write"],
                          layout={"entries": [{"mr": memory}]},
                          crypto={"dek": load_key(rd, pd, key_path), "sector": FIRST_SECTOR,
                                  "data_unit_size": SECTOR_BYTES})
        link.wait()

        rd.mr.write(memory, data=text.ljust(length, b"\0"))
        link.transfer("rdma_write", mkey, disk)
        print("On the disk:", rd.mr.read(disk, length=32).data.hex())

        rd.mr.write(memory, data=bytes(length))
        link.transfer("rdma_read", mkey, disk)
        print("Read back:", rd.mr.read(memory).data[:len(text)].decode(errors="replace"))


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    try:
        main(*sys.argv[1:])
    except OSError as error:
        sys.exit(f"encrypted_mkey.py: {error}")
