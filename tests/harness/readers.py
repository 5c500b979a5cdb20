# SPDX-License-Identifier: MIT
"""Filling a region, and checking that a reader can do no more than read it."""

import os
import sys

from harness import users
from harness.programs import run

READER = users.SECOND_USER

# Prints the ways in which the descriptor let it write.
TRY_WRITING = """
import ctypes, fcntl, mmap, os, sys
fd = int(sys.argv[1])
path = f"/proc/self/fd/{fd}"
size = os.fstat(fd).st_size
libc = ctypes.CDLL(None)
libc.mmap.restype = ctypes.c_void_p
page = ctypes.c_void_p(libc.mmap(None, size, mmap.PROT_READ, mmap.MAP_SHARED, fd, 0))
assert ctypes.string_at(page, 1) == os.pread(fd, 1, 0)
ways = {
    "write": lambda: os.pwrite(fd, b"x", 0),
    "mmap": lambda: mmap.mmap(fd, 0),
    "reopen": lambda: os.open(path, os.O_RDWR),
    "chmod": lambda: os.fchmod(fd, 0o666),
    "seal": lambda: fcntl.fcntl(fd, fcntl.F_ADD_SEALS, fcntl.F_SEAL_WRITE),
    "mprotect": lambda: libc.mprotect(page, size, mmap.PROT_READ | mmap.PROT_WRITE),
    "remove": lambda: libc.madvise(page, size, mmap.MADV_REMOVE),
    "punch": lambda: libc.fallocate(fd, 3, ctypes.c_long(0), ctypes.c_long(size)),
    "mem": lambda: os.pwrite(os.open("/proc/self/mem", os.O_RDWR), b"x", page.value),
}
for name, way in ways.items():
    try:
        if way() != -1:
            print(name)
    except OSError:
        pass
"""


def ways_to_write(fd):
    return run(sys.executable, "-I", "-c", TRY_WRITING, fd, pass_fds=[fd], cwd="/",
               **READER.popen_options).stdout.split()


def assert_gets_only_the_bytes(reader, region, data):
    reply = reader.call("region.attach", id=region)
    fd = reader.fds[reply["memory_fd"]]
    assert (len(reader.fds), reply["read_only"], reply["access"]) == (2, True, ["remote_read"])
    assert not reply.keys() & {"context_fd", "pin_fd", "qp_table_fd", "mr_handle"}
    assert ways_to_write(fd) == []
    assert os.pread(fd, len(data), 0) == data
    return reply


def fill(client, region, data):
    reply = client.call("region.attach", id=region, memory_only=True)
    os.pwrite(client.fds[reply["memory_fd"]], data, 0)
    client.call("region.detach", id=region)
