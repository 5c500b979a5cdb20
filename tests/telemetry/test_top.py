# SPDX-License-Identifier: MIT
"""rdmactl top on a terminal and across restarts, and ports named as DEVICE/PORT."""

import contextlib
import fcntl
import json
import os
import select
import signal
import struct
import subprocess
import termios

import pytest

from harness.ports import flap, put
from harness.programs import Service, program, wait_for
from harness.verbs import connected_pair


class Terminal:
    """top on a pseudo-terminal of 80 columns."""

    def __init__(self, daemon, *arguments, lines=24):
        self.master, self.slave = os.openpty()
        fcntl.ioctl(self.slave, termios.TIOCSWINSZ, struct.pack("4H", lines, 80, 0, 0))
        self.original, self.text = self.settings(), ""
        self.process = subprocess.Popen(
            [program("rdmactl"), "--socket", daemon.socket, "top", "--interval", "0.1", *arguments],
            stdin=self.slave, stdout=self.slave, stderr=self.slave,
            env={**os.environ, "NO_COLOR": "1"}, preexec_fn=self._prepare)

    @staticmethod
    def _prepare():
        """A group of its own can be stopped, and a test run in the background ignores SIGINT."""
        os.setpgid(0, 0)
        for number in (signal.SIGINT, signal.SIGHUP, signal.SIGTSTP):
            signal.signal(number, signal.SIG_DFL)

    def settings(self):
        return termios.tcgetattr(self.slave)

    def read(self):
        while select.select([self.master], [], [], 0)[0]:
            self.text += os.read(self.master, 65536).decode()
        return self.text

    def expect(self, text):
        wait_for(lambda: text in self.read(), repr(text))

    def status(self):
        wait_for(lambda: self.read() and self.process.poll() is not None, "top to end")
        return self.process.returncode

    def close(self):
        self.process.kill()
        self.process.wait()
        os.close(self.master)
        os.close(self.slave)


def on_terminal(*arguments, **options):
    return contextlib.closing(Terminal(*arguments, **options))


def test_the_widest_frame_fits_80_columns(emulator, start_daemon):
    name = "a_device_with_a_very_long_name_1"
    emulator.rename("mlx5_1", name)
    put(emulator, "rate", "12.5 Gb/sec (1X EDR)")
    daemon = start_daemon()
    flap(emulator, daemon.connect(), 3)
    with on_terminal(daemon) as top:
        top.expect("flapping")
        for counter in ("port_rcv_data", "port_xmit_data", "port_rcv_packets",
                        "port_rcv_remote_physical_errors"):
            put(emulator, f"counters/{counter}", 12345678901, name)
        top.expect("port_rcv_remote_physical_errors       12.3G")
        assert "a_devi~name_1" in top.text
        assert max(map(len, top.text.replace("\033[H\033[2J", "").splitlines())) <= 80


def test_ports_that_would_scroll_off_are_counted(emulator, daemon):
    with on_terminal(daemon, lines=8) as top:
        top.expect("1 more do not fit")
        assert "mlx5_0" in top.text and "mlx5_1" not in top.text


@pytest.mark.parametrize("ending, status", [
    ("q", 0), ("q while the daemon is away", 0), ("count", 0), (signal.SIGINT, -signal.SIGINT),
    (signal.SIGTERM, -signal.SIGTERM), (signal.SIGHUP, -signal.SIGHUP)])
def test_every_way_out_restores_the_terminal(emulator, daemon, ending, status):
    with on_terminal(daemon, *(["--count", "3"] if ending == "count" else [])) as top:
        top.expect("mlx5_0")
        assert ending == "count" or top.settings() != top.original
        if ending == "q while the daemon is away":
            daemon.stop()
            top.expect("waiting for it")
        if isinstance(ending, signal.Signals):
            top.process.send_signal(ending)
        elif ending != "count":
            os.write(top.master, b"xq")
        assert top.status() == status and top.settings() == top.original


def test_the_terminal_is_restored_while_top_is_suspended(emulator, daemon):
    with on_terminal(daemon) as top:
        top.expect("Press q")
        for _ in range(2):
            top.process.send_signal(signal.SIGTSTP)
            os.waitpid(top.process.pid, os.WUNTRACED)
            assert top.settings() == top.original
            top.process.send_signal(signal.SIGCONT)
            wait_for(lambda: top.read() and top.settings() != top.original, "single keys")
        os.write(top.master, b"q")
        assert top.status() == 0


@pytest.mark.parametrize("ending", ["stop", "kill"])
def test_top_rides_over_a_restart(emulator, start_daemon, ending):
    daemon = start_daemon()
    top = Service([program("rdmactl"), "--socket", daemon.socket, "--json", "top", "mlx5_0",
                   "--interval", "0.05"], daemon.folder / "top.log")
    try:
        top.wait_until(lambda: "healthy" in top.log, "a frame")
        getattr(daemon, ending)()
        top.wait_until(lambda: "waiting for it" in top.log, "the loss")
        put(emulator, "counters/symbol_error", 4)
        start_daemon(folder=daemon.folder)
        top.wait_until(lambda: '"new_errors":{"symbol_error":4}' in top.log, "a later frame")
    finally:
        top.kill()


def test_a_counted_top_does_not_wait_for_ever(emulator, daemon):
    with on_terminal(daemon, "--count", "1000", "--reply-timeout", "3") as top:
        top.expect("mlx5_0")
        daemon.stop()
        assert top.status() == 3 and top.settings() == top.original


@pytest.mark.soft_roce
def test_top_shows_soft_roces_retries(daemon, client, device):
    def counters():
        return client.call("port.counters", device=device)

    def errors():
        return daemon.ctl_json("top", device, "--count", 1, "--interval", 0.01)[0]["errors"]

    near, far = connected_pair(client, device)
    before = errors()
    retries = int(counters()["counters"]["completer_retry_err"])
    client.call("qp.destroy", id=far.qp)
    near.post_send(near.span(1))
    wait_for(lambda: int(counters()["counters"]["completer_retry_err"]) >= retries + 3, "retries")
    assert errors() >= before + 3


def test_a_port_can_be_named_as_the_doctor_prints_it(emulator, daemon):
    for command in ("port get", "gid list", "gid select", "pkey list"):
        words = command.split()
        assert daemon.ctl_json(*words, "mlx5_1/1") == daemon.ctl_json(*words, "mlx5_1", "--port", 1)
    for command in ("port get", "port counters", "port health", "port reset-health", "top"):
        assert "no port 2" in daemon.ctl(*command.split(), "mlx5_1/2", status=1).stderr
    assert daemon.ctl_json("port", "counters", "--device", "0000:04:00.0/1", "--port", 1)[
        "device"] == "mlx5_1"
    assert "twice" in daemon.ctl("port", "get", "mlx5_0/1", "--port", 2, status=2).stderr
    for text in ("mlx5_0/", "mlx5_0/0", "/1", "mlx5_0/x", "mlx5_0/1/1"):
        assert "DEVICE/PORT" in daemon.ctl("port", "get", text, status=2).stderr

    flap(emulator, daemon.connect())
    for port, types in ((1, ["device_added", "port_err", "port_active"]), (2, ["device_added"])):
        lines = daemon.ctl("--json", "events", f"mlx5_0/{port}").stdout.splitlines()
        assert [json.loads(line)["type"] for line in lines] == types
