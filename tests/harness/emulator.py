# SPDX-License-Identifier: MIT
"""The back end on the host: a private rdmad-emu."""

import collections
import json
import shlex

from harness.programs import Service, program, run


class Emulator(Service):
    """`env` is what a program needs in its environment to see the emulated devices."""

    name = "emulator"
    device = "mlx5_0"

    def __init__(self, folder, profile=None, devices=None, arguments=()):
        self.folder = folder / "emu"
        self.env = {}
        command = [program("rdmad-emu"), "serve", "--dir", self.folder, *arguments]
        if profile:
            command += ["--profile", profile]
        if devices is not None:
            command += ["--devices", devices]
        super().__init__(command, folder / "emulator.log")

    def wait_until_ready(self):
        path = self.folder / "env"
        self.wait_until(path.exists, "rdmad-emu")
        words = shlex.split(path.read_text(), comments=True)
        self.env = dict(word.split("=", 1) for word in words if "=" in word)

    def inject(self, *arguments):
        run(program("rdmad-emu"), "inject", *arguments, env=self.env)

    def dump(self):
        return json.loads(run(program("rdmad-emu"), "dump", env=self.env).stdout)

    def objects(self, object_type):
        return [item for item in self.dump()["objects"] if item["type"] == object_type]

    def wait_for_stall(self, device=device):
        """A release that comes before the command leaves it stalled for good."""
        self.wait_until(lambda: any(item["stalled"] for item in self.dump()["devices"]
                                    if device in (item["name"], item["pci_address"])), "the stall")

    def port_down(self):
        self.inject("port-down", self.device)

    def port_up(self):
        self.inject("port-up", self.device)

    def resources(self):
        """How many PDs, MRs, CQs, QPs and SRQs programs hold, in the device's own view."""
        return collections.Counter(item["type"] for item in self.dump()["objects"]
                                   if item["type"] in ("pd", "mr", "cq", "qp", "srq"))

    def rename(self, device, name):
        self.inject("rename", device, name)
