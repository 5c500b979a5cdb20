# SPDX-License-Identifier: MIT
"""A private rdmad."""

import contextlib
import json
import signal
import socket

from harness.client import Client
from harness.programs import TIMEOUT, Service, program, run
from harness.users import ADMIN_GROUP, USER_GROUP

# For a call that is meant to time out: even on a busy machine, it reaches its stall before this.
SHORT_DEADLINE = {"job_timeout_ms": 5000}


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
        # So that no test counts this connection or its descriptor.
        probe.socket.shutdown(socket.SHUT_WR)
        assert probe.receive() is None
        probe.close()

    def write_settings(self, settings):
        """Unless a test says otherwise, a slow reading of the counters is no stall."""
        self._settings = settings or {}
        health = {"read_timeout_ms": int(1000 * TIMEOUT), **self._settings.get("health", {})}
        self.config.write_text(json.dumps({"user_group": USER_GROUP, "admin_group": ADMIN_GROUP,
                                           **self._settings, "health": health}))

    def reload(self):
        """Returns once the daemon has read its files again, or has failed to."""
        def count():
            return self.log.count("Reloaded.") + self.log.count("The settings stay")

        before = count()
        self.process.send_signal(signal.SIGHUP)
        self.wait_until(lambda: count() > before, "the reload")

    @contextlib.contextmanager
    def short_deadline(self):
        """Only the calls that start inside get it, so that a slow machine fails no other."""
        usual = self._settings
        self.write_settings({**usual, **SHORT_DEADLINE})
        self.reload()
        yield
        self.write_settings(usual)
        self.reload()

    def stop(self):
        """Clients stay connected until the end, so the daemon has their objects to tear down."""
        try:
            Service.stop(self)
        finally:
            self.disconnect_all()
