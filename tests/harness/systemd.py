# SPDX-License-Identifier: MIT
"""The installed units under the guest's systemd."""

import contextlib
import os
import signal
from pathlib import Path

from harness.daemon import Endpoint
from harness.programs import assert_no_report, run, wait_for

SOCKETS = ("rdmad.socket", "rdmad-capped.socket")
SETTINGS = Path("/etc/rdmad/rdmad.json")
DROP_IN = Path("/run/systemd/system/rdmad.service.d/environment.conf")


def systemctl(*arguments, **options):
    return run("systemctl", *arguments, **options).stdout.strip()


def show(name):
    return systemctl("show", "rdmad.service", "--value", "--property", name)


def crash():
    """Kills the daemon, and waits until systemd has started another."""
    crashed = show("MainPID")
    os.kill(int(crashed), signal.SIGKILL)
    wait_for(lambda: show("MainPID") not in ("0", crashed), "the restart")


@contextlib.contextmanager
def enabled_units(env=None):
    """The steps of docs/systemd.md after "make install". The daemon also gets `env`."""
    run("systemd-sysusers", "rdmad.conf")
    run("systemd-tmpfiles", "--create", "rdmad.conf")
    # The sanitizers' leak check needs ptrace(), which the sandbox forbids.
    env = {**(env or {}), "ASAN_OPTIONS": "detect_leaks=0:verify_asan_link_order=0"}
    DROP_IN.parent.mkdir(parents=True, exist_ok=True)
    DROP_IN.write_text("[Service]\n" + "".join(f"Environment={name}={value}\n"
                                               for name, value in env.items()))
    systemctl("enable", "--now", *SOCKETS)
    try:
        yield
    finally:
        DROP_IN.unlink()
        systemctl("disable", "--now", *SOCKETS)


@contextlib.contextmanager
def idle_service():
    """The listening sockets of a service that is not running yet, and that must stop cleanly."""
    endpoint = Endpoint("/run/rdmad/rdmad.sock", "/run/rdmad/capped/rdmad.sock")
    assert show("ActiveState") == "inactive"
    yield endpoint
    systemctl("stop", "rdmad.service")
    endpoint.disconnect_all()
    SETTINGS.unlink(missing_ok=True)
    log = run("journalctl", "--unit", "rdmad.service", "--lines", 100).stdout
    print(log)
    assert_no_report(log)
    assert (show("Result"), show("ExecMainStatus")) == ("success", "0")
