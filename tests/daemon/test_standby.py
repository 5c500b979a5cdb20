# SPDX-License-Identifier: MIT
"""A fault in the settings, when the service manager owns the socket."""

import contextlib
import socket

import pytest

from harness.daemon import Endpoint
from harness.programs import TIMEOUT, Service, program


class Unit(Endpoint):
    """Starts daemons on one listening socket, as systemd does."""

    def __init__(self, folder, stack):
        super().__init__(folder / "rdmad.sock", None)
        self.folder, self.config, self._stack = folder, folder / "rdmad.json", stack
        (folder / "state").mkdir()
        self.listener = stack.enter_context(socket.socket(socket.AF_UNIX))
        self.listener.bind(str(self.socket))
        self.listener.listen()
        self.notify = stack.enter_context(socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM))
        self.notify.bind(str(folder / "notify"))
        self.notify.settimeout(TIMEOUT)
        stack.callback(self.disconnect_all)

    def start(self):
        fd = self.listener.fileno()
        service = Service(
            ["bash", "-c", f'LISTEN_PID=$$ LISTEN_FDS=1 exec "$@" 3<&{fd}', "-", program("rdmad"),
             "--config", self.config, "--state-dir", self.folder / "state"],
            self.folder / "log", pass_fds=[fd],
            env={"SYSFS_PATH": str(self.folder), "NOTIFY_SOCKET": str(self.folder / "notify")})
        self._stack.callback(service.stop)
        return service

    def await_notice(self, start):
        while not (notice := self.notify.recv(4096).decode()).startswith(start):
            pass
        return notice


@pytest.fixture
def unit(new_folder):
    with contextlib.ExitStack() as stack:
        yield Unit(new_folder(), stack)


def test_the_start_fails_once_and_then_clients_are_told_the_fault_until_it_is_mended(unit):
    unit.config.write_text('{\n"log_levl": "info"}')
    waiting = unit.connect()
    assert unit.start().wait_for_exit() == 1
    standby = unit.start()
    complaint = f'{unit.config}:2: "log_levl" is not a known field. Did you mean "log_level"?'
    assert complaint in waiting.receive()["error"]["message"]
    assert complaint in unit.ctl("status", status=None).stderr
    assert unit.ctl("device", "list", status=None).returncode != 0
    assert f"{unit.config}:2:" in unit.await_notice("STATUS=Not serving")
    unit.await_notice("READY=1")

    unit.config.write_text('{\n\n"log_level": "lod"}')
    assert f"{unit.config}:3:" in unit.await_notice("STATUS=Not serving")
    assert f"{unit.config}:3:" in unit.connect().receive()["error"]["message"]

    unit.config.write_text("{}")
    assert standby.wait_for_exit() == 0
    assert standby.log.count("log_levl") == 1
    unit.start()
    assert unit.connect().call("daemon.ping") == {}


def test_each_new_fault_fails_one_start(unit):
    for _ in range(2):
        unit.config.write_text("{")
        assert unit.start().wait_for_exit() == 1
        unit.config.write_text("{}")
        service = unit.start()
        unit.await_notice("READY=1")
        service.stop()
