# SPDX-License-Identifier: MIT
"""scripted_attacher.py LIBRARY: loads librdmad-verbs late, and attaches to region r.

It evaluates each line of its input, and prints the value.
"""

import ctypes
import os
import sys

POINTER = ctypes.c_void_p
library = ctypes.CDLL(sys.argv[1])


def call(name, *arguments, result=POINTER):
    function = getattr(library, name)
    function.restype = result
    value = function(*arguments)
    return POINTER(value) if result is POINTER else value


def attach(name="r"):
    made = POINTER()
    assert library.rdmad_region_attach(None, name.encode(), None, 0, ctypes.byref(made), None) == 0
    return made


def new_pd(where=None):
    return call("ibv_alloc_pd", where or context)


def copy_descriptor():
    """`cmd_fd` follows a pointer and the 32 operations of a context."""
    return os.dup(ctypes.c_int.from_address(context.value + 33 * ctypes.sizeof(POINTER)).value)


def import_again():
    return call("ibv_import_device", copy_descriptor())


def use_pyverbs():
    from pyverbs import cq, device, pd
    imported = device.Context(cmd_fd=copy_descriptor())
    return pd.PD(imported), cq.CQ(imported, 1)


def take_uars(count):
    return all(call("mlx5dv_devx_alloc_uar", context, 0) for _ in range(count))


def in_child(action):
    """The child lives on, with the attachment, until its input ends."""
    done, report = os.pipe()
    if os.fork() == 0:
        action()
        os.write(report, b".")
        sys.stdin.read()
        os._exit(0)
    return os.read(done, 1)


region = attach()
context = call("rdmad_region_context", region)
print("attached", flush=True)
for line in sys.stdin:
    print(eval(line), flush=True)
