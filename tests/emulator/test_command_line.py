# SPDX-License-Identifier: MIT
"""rdmad-emu as a command: run, serve, its settings and its answers to wrong usage."""

import json
import re
import shlex
import shutil
import signal
import subprocess
from pathlib import Path

import pytest

from harness.emulator import Emulator
from harness.programs import SOURCE_DIR, TIMEOUT, program, run
from harness.users import OBSERVER


def emu(*words, **options):
    return run(program("rdmad-emu"), *words, **options)


@pytest.mark.parametrize("command, status", [
    (["true"], 0), (["sh", "-c", "exit 42"], 42), (["sh", "-c", "kill -KILL $$"], 137),
    (["/no/such/program"], 127)])
def test_run_returns_the_status_of_its_command(command, status):
    emu("run", "--", *command, status=status)


def test_run_keeps_the_working_directory_and_leaves_nothing(tmp_path):
    result = emu("run", "--", "sh", "-c", "pwd; umask; ls -d $SYSFS_PATH", cwd=tmp_path,
                 umask=0o077, env={"TMPDIR": str(tmp_path)})
    directory, mask, sysfs = result.stdout.split()
    assert (directory, mask) == (str(tmp_path), "0077")
    assert sysfs.startswith(str(tmp_path)) and not list(tmp_path.iterdir())


def test_run_passes_signals_on():
    script = "trap 'exit 7' TERM; echo ready; while :; do sleep 0.05; done"
    with subprocess.Popen([program("rdmad-emu"), "run", "--", "sh", "-c", script],
                          stdout=subprocess.PIPE) as process:
        process.stdout.readline()
        process.send_signal(signal.SIGTERM)
        assert process.wait(TIMEOUT) == 7


@pytest.mark.parametrize("count", [0, 1, 5])
def test_device_count(count):
    listing = emu("run", "--devices", count, "--", "ibv_devices").stdout
    assert sorted(re.findall(r"mlx5_\d+", listing)) == [f"mlx5_{i}" for i in range(count)]


@pytest.mark.parametrize("words, complaint", [
    ([], "say what to do"),
    (["fly"], "first word"),
    (["run"], "takes a command"),
    (["serve"], "takes --dir"),
    (["run", "--devices", "33", "true"], "from 0 to 32"),
    (["run", "--profile", "fddi", "true"], "no profile 'fddi'"),
    (["run", "--set", "colour=1", "true"], "no attribute 'colour'"),
    (["run", "--set", "odp", "true"], "NAME=VALUE"),
    (["run", "--set", "active_mtu=1500", "true"], "256, 512"),
    (["run", "--set", "max_mr_size=-1", "true"], "must be a number"),
    (["run", "--set", "mlx5_9:odp=0", "true"], "no device 'mlx5_9'"),
    (["run", "--set", "gid.32=::1", "true"], "from 0 to 31"),
    (["run", "--set", "gid.1=", "true"], "neither an IP address"),
    (["run", "--set", "gid.1=::1,roce_v2,../x", "true"], "name of a network device"),
])
def test_wrong_usage(words, complaint):
    assert complaint in emu(*words, status=2).stderr


def test_wrong_injections_change_nothing(emulator):
    before = emulator.dump()
    for words, status, complaint in [
            ("", 2, "one of the actions"),
            ("port-down", 2, "usage"),
            ("port-down mlx5_7", 1, "no device"),
            ("fail mlx5_0 make_tea", 1, "no command"),
            ("fail mlx5_0 --nth 0", 2, "counts from 1"),
            ("fail mlx5_0 --nth", 2, "needs a value"),
            ("fail mlx5_0 --errno EWHAT", 1, "not an errno"),
            ("fail mlx5_0 --errno EIO --status 3", 2, "not both"),
            ("stall mlx5_0 --errno EIO", 2, "no option"),
            ("event mlx5_0 sunrise", 1, "port_err"),
            ("event mlx5_0 comm_est", 2, "qp=NUMBER"),
            ("event mlx5_0 comm_est,qp=9", 1, "has no qp 9"),
            ("gid mlx5_0 3 10.0.0.1 ib", 1, "roce_v1 or roce_v2"),
            ("set mlx5_0 odp=0 xrc=2", 1, "from 0 to 1"),
            ("gid mlx5_0 3 10.0.0.1 roce_v2 'eth0\n'", 1, "name of a network device"),
            ("rename mlx5_0 'other\n'", 1, "name of a device"),
            ("rename mlx5_0 mlx5_1", 1, "taken")]:
        result = emu("inject", *shlex.split(words), env=emulator.env, status=status)
        assert complaint in result.stderr
    assert emulator.dump() == before


def test_without_an_emulator(tmp_path):
    assert "no emulator" in emu("dump", "--dir", tmp_path, status=3).stderr


def test_serve_refuses_a_folder_in_use(emulator):
    assert "another emulator" in emu("serve", "--dir", emulator.folder, status=1).stderr
    assert "mlx5_0" in run("ibv_devinfo", env=emulator.env).stdout


def test_serve_spares_files_that_are_not_its_own(tmp_path):
    (tmp_path / "env").write_text("mine")
    assert "in the way" in emu("serve", "--dir", tmp_path, status=1).stderr
    assert (tmp_path / "env").read_text() == "mine"


def test_serve_starts_again_after_a_crash_in_a_long_path(tmp_path):
    folder = tmp_path / ("deep folder " * 12)
    folder.mkdir()
    first = Emulator(folder)
    first.wait_until_ready()
    first.kill()
    (first.folder / "env").unlink()
    second = Emulator(folder, devices=1)
    try:
        second.wait_until_ready()
        assert run("ibv_devinfo", env=second.env).stdout.count("PORT_ACTIVE") == 1
    finally:
        second.stop()
    assert not list(second.folder.iterdir())


@pytest.mark.root
def test_clients_of_another_user(emulator):
    assert "PORT_ACTIVE" in run("ibv_devinfo", env=emulator.env, **OBSERVER.popen_options).stdout


def build(source, output, *flags):
    if not shutil.which("cc"):
        pytest.skip("NOT TESTED: there is no C compiler")
    run("cc", Path(__file__).with_name(source), "-o", output, *flags)
    return output


def test_a_reply_is_read_after_an_early_end_of_file(tmp_path):
    library = build("early_end.c", tmp_path / "early_end.so", "-shared", "-fPIC")
    result = emu("run", "--", "sh", "-c", 'LD_PRELOAD="$LD_PRELOAD:$0" ibv_devinfo', library)
    assert result.stdout.count("PORT_ACTIVE") == 2 and "LD_PRELOAD" not in result.stderr


def test_sanitized_client(tmp_path):
    client = build("client.c", tmp_path / "client", "-fsanitize=address", "-libverbs", "-pthread")
    # A test harness may well replace the options that `run` has set.
    result = emu("run", "--", "env", "ASAN_OPTIONS=detect_leaks=1", client)
    assert result.stdout == "8 threads registered memory; dumpable: 0\n"


def test_the_page_names_every_setting_and_action():
    page = (SOURCE_DIR / "docs/emulator.md").read_text()
    device = json.loads(emu("run", "--", program("rdmad-emu"), "dump").stdout)["devices"][0]
    actions = re.findall(r"^  (\S+) DEVICE", emu("--help").stdout, re.MULTILINE)
    assert len(actions) > 10
    assert [name for name in [*device["attributes"], *actions] if f"`{name}" not in page] == []
