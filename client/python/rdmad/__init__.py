# SPDX-License-Identifier: MIT
"""The Python client of rdmad, the RDMA control plane of a Linux host.

    import rdmad

    with rdmad.connect() as rd:
        pd = rd.pd.create(device="mlx5_0")
        mr = rd.mr.create(pd=pd, length="1MiB", access=["local_write"])
        print(mr.lkey)

The methods come from the daemon's own schema: try dir(rd), help(rd.qp) and help(rd.qp.create).
"""

from ._client import Client, Events, Step, Transaction, connect
from ._errors import (Busy, Denied, DeviceGone, Error, Exists, FirmwareError, InvalidParams,
                      NotFound, OverLimit, Refused, Timeout, Unreachable, Unsupported)
from ._region import Region
from ._values import Descriptor, Record

__all__ = [
    "Busy", "Client", "Denied", "Descriptor", "DeviceGone", "Error", "Events", "Exists",
    "FirmwareError", "InvalidParams", "NotFound", "OverLimit", "Record", "Refused", "Region",
    "Step", "Timeout", "Transaction", "Unreachable", "Unsupported", "connect",
]

# So that tracebacks and help() show the names that callers use.
for _name in __all__:
    globals()[_name].__module__ = __name__
