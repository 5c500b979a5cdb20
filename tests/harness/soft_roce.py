# SPDX-License-Identifier: MIT
"""The back end in the guest: the kernel's own RDMA stack, with rxe devices on dummy links."""

import collections
import json
from pathlib import Path

from harness.programs import run, wait_for

DEVICES = Path("/sys/class/infiniband")


class SoftRoce:
    name = "soft-roce"
    device = "rxe0"
    netdev = "net0"
    env = {}

    def __init__(self):
        self._netdevs = []
        self._is_down = False

    def port_down(self):
        self._is_down = True
        run("ip", "link", "set", self.netdev, "carrier", "off")

    def port_up(self):
        run("ip", "link", "set", self.netdev, "carrier", "on")
        self._is_down = False

    def add_device(self, name):
        """Adds a device that lasts until the end of the test, and returns its netdev."""
        number = len(self._netdevs) + 1
        netdev = f"net{number}"
        run("ip", "-batch", "-", input=f"link add {netdev} type dummy\n"
                                       f"address add 198.51.100.{number}/32 dev {netdev}\n"
                                       f"link set {netdev} up\n")
        self._netdevs.append(netdev)
        run("rdma", "link", "add", name, "type", "rxe", "netdev", netdev)
        return netdev

    def rename(self, device, name):
        run("rdma", "dev", "set", device, "name", name)

    def resources(self):
        """How many PDs, MRs, CQs, QPs and SRQs programs hold, in the kernel's own view."""
        devices = json.loads(run("rdma", "-j", "resource", "show").stdout)
        return collections.Counter({kind: sum(device.get(kind, 0) for device in devices)
                                    for kind in ("pd", "mr", "cq", "qp", "srq")})

    def stop(self):
        """The kernel follows its links in the background, and the next test must not see that."""
        if self._is_down:
            self.port_up()
        for netdev in self._netdevs:
            run("ip", "link", "delete", netdev)
        wait_for(lambda: "ACTIVE" in (DEVICES / self.device / "ports/1/state").read_text(),
                 "the port to be up")
        wait_for(lambda: [path.name for path in DEVICES.iterdir()] == [self.device],
                 "the added devices to go")
