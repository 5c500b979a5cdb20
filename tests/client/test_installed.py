# SPDX-License-Identifier: MIT
"""librdmad as an application meets it: installed, and found through pkg-config."""

import os
import re
import shlex
from pathlib import Path

import pytest

from harness.programs import SOURCE_DIR, Service, run


class Installation:
    def __init__(self, stage):
        build = Path(os.environ["RDMAD_BUILD_DIR"])
        # Installing librdmad-verbs would relink it in the build tree, where other tests read it.
        run("make", "-C", build, f"DESTDIR={stage}", "lib_LTLIBRARIES=librdmad.la",
            "install-libLTLIBRARIES", "install-includeHEADERS", "install-pkgconfigDATA",
            timeout=600)
        self.library = next(stage.rglob("librdmad.so"))
        self.header = next(stage.rglob("rdmad.h"))
        self.env = {"LD_LIBRARY_PATH": str(self.library.parent)}

        # Moves this package alone: PKG_CONFIG_SYSROOT_DIR would move json-c too.
        pc_file = next(stage.rglob("librdmad.pc"))
        pc_file.write_text(re.sub(r"(?m)^(\w+)=/", rf"\1={stage}/", pc_file.read_text()))
        flags = run("pkg-config", "--cflags", "--libs", "librdmad",
                    env={"PKG_CONFIG_PATH": str(pc_file.parent)}).stdout
        sanitizers = re.search(r"(?m)^SANITIZER_FLAGS =(.*)", (build / "Makefile").read_text())[1]
        self.example = stage / "watch"
        run("cc", "-Wall", "-Wextra", "-Werror", SOURCE_DIR / "docs/examples/watch.c", "-o",
            self.example, *shlex.split(flags), *shlex.split(sanitizers))


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    return Installation(tmp_path_factory.mktemp("stage"))


def test_exports_are_the_header_and_versioned(installed):
    declared = set(re.findall(r"(?m)^\w.*?\b(rdmad_\w+)\(", installed.header.read_text()))
    symbols = run("nm", "-D", "--defined-only", installed.library).stdout
    assert "rdmad_call" in declared
    assert set(re.findall(r" [TDBR] (\S+)", symbols)) == {f"{name}@@RDMAD_1" for name in declared}


def test_needs_only_json_c_and_never_prints_or_exits(installed):
    needed = re.findall(r"NEEDED\s+lib(.+)\.so", run("objdump", "-p", installed.library).stdout)
    assert set(needed) - {"asan", "ubsan"} == {"json-c", "c"}
    imports = run("nm", "-D", "--undefined-only", installed.library).stdout
    assert not re.findall(r"U _*(v?f?printf|f?puts|perror|exit|abort|assert_fail)(?:_chk)?@",
                          imports)


def test_example_says_when_there_is_no_daemon(installed, new_folder):
    env = {**installed.env, "RDMAD_SOCKET": str(new_folder() / "none")}
    assert "No such file" in run(installed.example, env=env, status=1).stderr


def test_example_lists_devices(installed, emulator, daemon, client):
    device = client.call("device.get", device=emulator.device)
    output = run(installed.example, env={**installed.env, "RDMAD_SOCKET": str(daemon.socket)})
    assert f"{device['name']} {device['node_guid']}" in output.stdout.splitlines()


def test_example_follows_events_across_a_restart(installed, emulator, start_daemon):
    daemon = start_daemon()
    watch = Service([installed.example, "-f"], daemon.folder / "watch.log",
                    {**installed.env, "RDMAD_SOCKET": str(daemon.socket)})
    try:
        watch.wait_until(lambda: "Waiting" in watch.log, "the subscription")
        emulator.port_down()
        watch.wait_until(lambda: "port_err" in watch.log, "the first event")
        daemon.stop()
        client = start_daemon(folder=daemon.folder).connect()
        watch.wait_until(lambda: client.call("daemon.status")["connections"] == 2, "the reconnect")
        emulator.port_up()
        watch.wait_until(lambda: "port_active" in watch.log, "an event from the next daemon")
        assert watch.log.count("port_err") == 1
    finally:
        watch.kill()
