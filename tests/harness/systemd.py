# SPDX-License-Identifier: MIT
"""The installed units under the guest's systemd."""

import contextlib
import json
import os
import signal
import tempfile
from pathlib import Path

from harness.daemon import Endpoint
from harness.emulator import Emulator
from harness.programs import assert_no_report, run, wait_for

SOCKETS = ("rdmad.socket", "rdmad-capped.socket")
SETTINGS = Path("/etc/rdmad/rdmad.json")
DROP_INS = [Path("/run/systemd/system", f"{unit}.d", "environment.conf")
            for unit in ("rdmad.service", "rdmad-check.service", "rdmad-vfio@.service")]


def systemctl(*arguments, **options):
    return run("systemctl", *arguments, **options).stdout.strip()


def show(name, unit="rdmad.service"):
    return systemctl("show", unit, "--value", "--property", name)


def journal(*matches, unit="rdmad.service"):
    run("journalctl", "--sync")
    of_unit = [f"_SYSTEMD_UNIT={unit}"] if unit else []
    lines = run("journalctl", "--output", "json", *of_unit, *matches).stdout
    return [json.loads(line) for line in lines.splitlines()]


def crash():
    """Kills the daemon, and waits until systemd has started another."""
    crashed = show("MainPID")
    assert crashed != "0", "the daemon is not running"
    os.kill(int(crashed), signal.SIGKILL)
    wait_for(lambda: show("MainPID") not in ("0", crashed), "the restart")


def stop_and_empty_the_store():
    systemctl("stop", "rdmad.service")
    if show("FileDescriptorStorePreserve") == "yes" and show("NFileDescriptorStore") != "0":
        systemctl("clean", "--what=fdstore", "rdmad.service")


@contextlib.contextmanager
def visible_emulator(**options):
    """An emulator in a folder that the sandbox can see."""
    with tempfile.TemporaryDirectory(dir="/run") as folder:
        Path(folder).chmod(0o755)
        emulator = Emulator(Path(folder), **options)
        try:
            emulator.wait_until_ready()
            yield emulator
        finally:
            emulator.stop()


@contextlib.contextmanager
def enabled_units(env=None):
    """The steps of docs/systemd.md after "make install". The daemons also get `env`."""
    run("systemd-sysusers", "rdmad.conf")
    run("systemd-tmpfiles", "--create", "rdmad.conf")
    # The sanitizers' leak check needs ptrace(), which the sandbox forbids.
    env = {**(env or {}), "ASAN_OPTIONS": "detect_leaks=0:verify_asan_link_order=0"}
    for drop_in in DROP_INS:
        drop_in.parent.mkdir(parents=True, exist_ok=True)
        drop_in.write_text("[Service]\n" + "".join(f"Environment={name}={value}\n"
                                                   for name, value in env.items()))
    systemctl("enable", "--now", *SOCKETS)
    try:
        yield
    finally:
        for drop_in in DROP_INS:
            drop_in.unlink()
        systemctl("disable", "--now", *SOCKETS)


@contextlib.contextmanager
def idle_service():
    """The listening sockets of a service that is not running yet, and that must stop cleanly."""
    endpoint = Endpoint("/run/rdmad/rdmad.sock", "/run/rdmad/capped/rdmad.sock")
    assert show("ActiveState") == "inactive"
    yield endpoint
    stop_and_empty_the_store()
    endpoint.disconnect_all()
    SETTINGS.unlink(missing_ok=True)
    log = run("journalctl", "--unit", "rdmad.service", "--lines", 100).stdout
    print(log)
    assert_no_report(log)
    assert (show("Result"), show("ExecMainStatus")) == ("success", "0")
