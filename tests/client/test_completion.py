# SPDX-License-Identifier: MIT
"""Completion: what rdmactl offers, and what pressing Tab does in bash and in zsh."""

import os
import pty
import re
import select
import subprocess
from pathlib import Path

import pytest

from harness import users
from harness.programs import SOURCE_DIR, TIMEOUT, program, run

SCRIPTS = SOURCE_DIR / "client/completion"
SHELLS = {
    "bash": (["bash", "--norc", "--noprofile", "-i"], f". {SCRIPTS}/bash/rdmactl"),
    "zsh": (["zsh", "-f", "-i"],
            f"bindkey -e; fpath=({SCRIPTS}/zsh $fpath); autoload -U compinit; compinit -uD"),
}

# What is typed before Tab, and what the line is then; "|" is the cursor.
LINES = [
    ("sched-l", "sched-leaf |"),
    ("help qp post-s", "help qp post-send |"),
    ("--json pd des", "--json pd destroy |"),
    ("pd destroy dom", "pd destroy domain |"),
    ("pd destroy pd:", "pd destroy {pd} |"),
    ("pd create --device mlx5_1 --no-p", "pd create --device mlx5_1 --no-persist |"),
    ("pd create --device=m", "pd create --device=mlx5_|"),
    ("mr create --pd=dom", "mr create --pd=domain |"),
    ("mr create --access local_write,remote_r", "mr create --access local_write,remote_read |"),
    ("qp create --cap.max-send-w", "qp create --cap.max-send-wr |"),
    ("qp post-send a --wrs opc", "qp post-send a --wrs opcode=|"),
    ("qp post-send a --wrs sg_list.mr=buf", "qp post-send a --wrs sg_list.mr=buffer |"),
    ("apply some", "apply something.json |"),
    ("mr write buffer --data @some", "mr write buffer --data @something.json |"),
    ("--socket=some", "--socket=something.json |"),
    ("nonsense some", "nonsense some|"),
]


class Shell:
    def __init__(self, name, folder, env):
        command, setup = SHELLS[name]
        self.terminal, far_end = pty.openpty()
        self.process = subprocess.Popen(
            ["setsid", "--ctty", *command], stdin=far_end, stdout=far_end, stderr=far_end,
            cwd=folder, env={**os.environ, **env, "HOME": str(folder), "TERM": "vt100"})
        os.close(far_end)
        self.type(f"PS1='re''ady>'; {setup}; show() {{ echo \"<<$*>>\"; }}\n", "ready>")

    def type(self, keys, pattern):
        os.write(self.terminal, keys.encode())
        screen = ""
        while not (found := re.search(pattern, screen, re.S)):
            assert select.select([self.terminal], [], [], TIMEOUT)[0], screen
            screen += os.read(self.terminal, 65536).decode(errors="replace")
        return found

    def complete(self, line):
        """Presses Tab, marks the cursor, and has the shell print the line."""
        return self.type(f"{line}\t\\|\x01show \n", "<<(.*)>>.*ready>")[1]

    def close(self):
        os.close(self.terminal)
        self.process.wait(TIMEOUT)


@pytest.fixture
def objects(client, emulator):
    pd = client.call("pd.create", device=emulator.device, name="domain")
    client.call("mr.create", pd="domain", length=4096, name="buffer")
    return {"pd": pd["id"]}


def offers(daemon, line, **options):
    words = ["--socket", daemon.socket, *line.split(" ")]
    output = run(program("rdmactl"), "--complete", *words, **options).stdout
    return [answer.split("\t")[0] for answer in output.splitlines()]


@pytest.mark.parametrize("name", SHELLS)
def test_tab_in_the_shell(name, daemon, objects, tmp_path, request):
    (tmp_path / "something.json").touch()
    shell = Shell(name, tmp_path, {
        "PATH": f"{Path(program('rdmactl')).parent}:{os.environ['PATH']}",
        "RDMAD_SOCKET": str(daemon.socket)})
    request.addfinalizer(shell.close)
    assert [shell.complete(f"rdmactl {typed}") for typed, _ in LINES] == [
        f"rdmactl {completed.format(**objects)}" for _, completed in LINES]


def test_only_objects_of_the_right_kind_are_offered(daemon, client, objects):
    unnamed = client.call("mr.create", pd="domain", length=4096)["id"]
    assert offers(daemon, "mr get ") == ["buffer", unnamed]
    assert offers(daemon, "mr create --length 4096 --pd ") == ["domain"]
    assert offers(daemon, "cq get ") == []
    assert offers(daemon, "pd destroy --cascade ") == ["domain"]
    assert offers(daemon, "pd destroy domain ")[0] == "--cascade"


@pytest.mark.root
def test_an_admin_is_offered_the_objects_of_others_by_their_full_name(daemon, emulator):
    other = daemon.connect(users.User("nobody", users.USER_GROUP))
    other.call("pd.create", device=emulator.device, name="theirs")
    assert offers(daemon, "pd get ") == ["nobody/theirs"]


def test_methods_events_and_sets(daemon, client):
    client.call("config.apply", name="mine", objects=[])
    assert offers(daemon, "call daemon.pi") == ["daemon.ping"]
    assert offers(daemon, "events -f --types port_err,port_a") == ["port_err,port_active"]
    assert offers(daemon, "export ") == offers(daemon, "config remove ") == ["mine"]


def test_it_needs_no_daemon_and_opens_no_file(daemon, tmp_path):
    daemon.stop()
    os.mkfifo(tmp_path / "fifo")
    assert offers(daemon, "pd get ") == []
    assert offers(daemon, f"mr write --data @{tmp_path}/fifo --off") == ["--offset"]
    assert offers(daemon, "qp create --qp-type u") == ["uc", "ud"]
