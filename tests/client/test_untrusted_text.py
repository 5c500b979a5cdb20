# SPDX-License-Identifier: MIT
"""Text from a user or a device stays text in a log, a terminal and a shell."""

import json
import re

import pytest

from harness.programs import program, run

NASTY = "a\x1b[2J\x9b2J\x7f\u202e\nrdmad: forged"
CONTROLS = re.compile("[\0-\t\v-\x1f\x7f-\x9f\u2028-\u202e]")


def test_the_log_has_one_line_for_a_message(daemon):
    daemon.write_settings({NASTY: 1})
    daemon.reload()
    assert r"a\x1b[2J\x9b2J\x7f\u202e\x0ardmad: forged" in daemon.log
    assert not CONTROLS.search(daemon.log)


def test_the_daemon_does_not_echo_a_raw_argument():
    assert not CONTROLS.search(run(program("rdmad"), NASTY, status=2).stderr)


@pytest.mark.soft_roce
def test_every_view_of_a_devices_name(backend, daemon, client):
    name = "a\x1b[2J\x9b2J\u202e"
    client.call("event.subscribe")
    backend.add_device(name)
    client.event("device_added", device=name)
    client.call("config.apply", name="s", objects=[{"kind": "pd", "name": "p", "device": name}])
    for line in ["export", "device list --json", "events --json", "tree", "status"]:
        output = daemon.ctl(*line.split()).stdout
        assert "2J" in output and not CONTROLS.search(output), line
    assert json.loads(daemon.ctl("export").stdout)["objects"][0]["device"] == name

    refusal = daemon.ctl("--json", "device", "get", "nothing", status=1).stderr
    assert name in json.loads(refusal)["data"]["hint"] and not CONTROLS.search(refusal)
    request = '{"jsonrpc": "2.0", "id": 1, "method": "device.list"}\n'
    reply = daemon.ctl("bridge", input=request).stdout
    assert "2J" in reply and not CONTROLS.search(reply)
    assert not CONTROLS.search(daemon.log)


@pytest.mark.soft_roce
def test_a_shell_reads_the_doctors_variables_as_they_are(backend, daemon):
    name = "a b;$(echo c)'`d`*"
    backend.add_device(name)
    lines = daemon.ctl("doctor", name, "--env", "--watch", 0, status=None).stdout
    assert run("sh", "-ec", lines + 'printf %s "$UCX_NET_DEVICES"').stdout == f"{name}:1"
