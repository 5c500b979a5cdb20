# SPDX-License-Identifier: MIT
"""A private rdmad."""

import json
import signal
import socket

from harness.client import Client
from harness.programs import Service, program, run
from harness.users import ADMIN_GROUP, USER_GROUP


def accepts(path):
    with socket.socket(socket.AF_UNIX) as probe:
        return probe.connect_ex(str(path)) == 0


class Endpoint:
    """The ways to reach a daemon, whoever started it."""

    def __init__(self, socket_path, capped_socket_path):
        self.socket = socket_path
        self.capped_socket = capped_socket_path
        self._clients = []

    def connect(self, user=None, capped=False):
        self._clients.append(Client(self.capped_socket if capped else self.socket, user))
        return self._clients[-1]

    def disconnect_all(self):
        while self._clients:
            self._clients.pop().close()

    def ctl(self, *arguments, **options):
        """Runs rdmactl; the options and the result are those of programs.run()."""
        return run(program("rdmactl"), "--socket", self.socket, *arguments, **options)

    def ctl_json(self, *arguments, **options):
        return json.loads(self.ctl("--json", *arguments, **options).stdout)


class Daemon(Endpoint, Service):
    """Keeps its sockets, settings, state and log in `folder`.

    `prefix` is a command that executes the daemon, such as prlimit or setpriv."""

    def __init__(self, folder, settings=None, env=None, prefix=(), arguments=(), **options):
        Endpoint.__init__(self, folder / "rdmad.sock", folder / "capped.sock")
        self.folder = folder
        self.config = folder / "rdmad.json"
        self.write_settings(settings)
        self.command = [*prefix, program("rdmad"), "--socket", self.socket,
                        "--capped-socket", self.capped_socket, "--config", self.config,
                        "--state-dir", folder / "state", *arguments]
        Service.__init__(self, self.command, folder / "rdmad.log", env, **options)

    def wait_until_ready(self):
        """The sockets take connections early; an answer tells when the devices are open too."""
        self.wait_until(lambda: accepts(self.socket), "rdmad")
        probe = Client(self.socket)
        probe.call("daemon.ping")
        probe.close()

    def write_settings(self, settings):
        defaults = {"user_group": USER_GROUP, "admin_group": ADMIN_GROUP}
        self.config.write_text(json.dumps({**defaults, **(settings or {})}))

    def reload(self):
        self.process.send_signal(signal.SIGHUP)

    def stop(self):
        """Clients stay connected until the end, so the daemon has their objects to tear down."""
        try:
            Service.stop(self)
        finally:
            self.disconnect_all()
