# SPDX-License-Identifier: MIT
"""Starting, stopping and reloading a daemon that systemd does not manage."""

import json
import signal

import pytest

from harness import users
from harness.programs import TIMEOUT, program, run


def limits(client):
    return client.call("daemon.status")["limits"]


def test_it_starts_with_no_device(client):
    assert client.list("device") == []
    client.fails("ENOENT", "pd.create", device="mlx5_0")


def test_it_refuses_a_socket_that_a_live_daemon_holds(daemon, new_folder):
    second = run(program("rdmad"), "--socket", daemon.socket, "--config", daemon.config,
                 "--state-dir", new_folder(), status=1)
    assert str(daemon.socket) in second.stderr
    assert daemon.connect().call("daemon.status")["pid"] == daemon.pid


def test_it_replaces_a_stale_socket(start_daemon):
    first = start_daemon()
    first.kill()
    assert first.socket.is_socket()
    second = start_daemon(folder=first.folder)
    assert second.connect().call("daemon.status")["pid"] == second.pid


def test_it_leaves_a_file_alone_that_is_not_a_socket(new_folder):
    path = new_folder() / "notes"
    path.write_text("precious")
    result = run(program("rdmad"), "--socket", path, "--state-dir", new_folder(), status=1)
    assert str(path) in result.stderr
    assert path.read_text() == "precious"


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT], ids=lambda s: s.name)
def test_a_signal_ends_it_cleanly_and_removes_its_sockets(daemon, client, number):
    client.call("daemon.ping")
    daemon.process.send_signal(number)
    assert daemon.process.wait(TIMEOUT) == 0
    assert client.receive() is None
    assert not daemon.socket.exists() and not daemon.capped_socket.exists()


def test_a_wrong_option_is_a_usage_error():
    assert "--sokcet" in run(program("rdmad"), "--sokcet", "x", status=2).stderr
    assert "--capped-socket" in run(program("rdmad"), "--help").stdout


@pytest.mark.parametrize("text, culprit", [
    ('{"log_levle": "info"}', "log_levle"),
    ('{"log_level": "loud"}', "log_level"),
    ('{"limits": {"objects": -1}}', "limits.objects"),
    ('{"limits": ', "rdmad.json"),
])
def test_faulty_settings_fail_the_check_and_the_start(new_folder, text, culprit):
    folder = new_folder()
    (folder / "rdmad.json").write_text(text)
    for mode in (["--check"], ["--socket", folder / "s", "--state-dir", folder]):
        result = run(program("rdmad"), "--config", folder / "rdmad.json", *mode, status=1)
        assert culprit in result.stderr


def test_the_check_passes_good_settings_and_refuses_a_missing_file(new_folder):
    path = new_folder() / "rdmad.json"
    assert str(path) in run(program("rdmad"), "--check", "--config", path, status=1).stderr
    path.write_text(json.dumps({"limits": {"pinned_bytes": "64GiB"}}))
    run(program("rdmad"), "--check", "--config", path)


@pytest.mark.parametrize("setting", ["user_group", "admin_group"])
def test_a_group_that_does_not_exist_fails_the_check_but_not_the_start(start_daemon, setting):
    daemon = start_daemon({setting: "whel"})
    complaint = f'{daemon.config}:1: "{setting}" is "whel", and there is no such group.'
    assert complaint in daemon.log
    assert complaint in run(program("rdmad"), "--check", "--config", daemon.config, status=1).stderr
    daemon.write_settings({setting: "54321"})
    run(program("rdmad"), "--check", "--config", daemon.config)


def test_a_reload_applies_new_settings_and_keeps_connections_and_objects(daemon, client, device):
    pd = client.call("pd.create", device=device)
    daemon.write_settings({"limits": {"objects": 7, "message_bytes": "2KiB"}})
    daemon.reload()
    assert limits(client)["objects"] == 7
    assert client.call("pd.get", id=pd["id"]) == pd
    assert client.fails("EMSGSIZE", "pd.get", id="x" * 4096).data["limit"] == "message_bytes"


def test_a_reload_of_faulty_settings_changes_nothing(start_daemon):
    daemon = start_daemon({"limits": {"objects": 7}})
    daemon.write_settings({"limits": {"objects": 8, "obejcts": 9}})
    daemon.reload()
    assert "obejcts" in daemon.log
    assert limits(daemon.connect())["objects"] == 7


@pytest.mark.root
def test_a_reload_changes_who_is_an_admin(daemon):
    def role():
        return daemon.connect(users.FIRST_USER).call("daemon.status")["role"]

    assert role() == "user"
    daemon.write_settings({"admin_group": users.USER_GROUP})
    daemon.reload()
    assert role() == "admin"


@pytest.mark.parametrize("option", ["socket", "capped-socket", "config", "state-dir", "metrics"])
def test_no_value_of_an_option_is_dropped(option):
    result = run(program("rdmad"), "--version", f"--{option}", "a", f"--{option}=b", status=2)
    assert f"--{option} is given twice" in result.stderr
