# SPDX-License-Identifier: MIT
"""rdmactl reads and writes memory of any length, in pieces."""

import base64
import json
import random
import shlex

import pytest

from harness.programs import program, run

pytestmark = pytest.mark.emulator

MIB = 1 << 20


def make(client, kind, length):
    where = {"device": "mlx5_0"}
    if kind == "mr":
        where = {"pd": client.call("pd.create", **where)["id"]}
    return client.call(f"{kind}.create", name="m", length=length, **where)["id"]


def shell(daemon, line, **options):
    """`ctl` in the line is rdmactl."""
    ctl = shlex.join([program("rdmactl"), "--socket", str(daemon.socket)])
    return run("bash", "-c", f'ctl() {{ {ctl} "$@"; }}; {line}', **options)


def contents(client, object_id, length):
    pieces = (client.call(f"{object_id.split(':')[0]}.read", id=object_id, offset=offset,
                          length=min(MIB, length - offset)) for offset in range(0, length, MIB))
    return b"".join(base64.b64decode(piece["data"]) for piece in pieces)


@pytest.fixture
def file(tmp_path):
    return tmp_path / "data"


@pytest.mark.parametrize("kind, length", [("mr", 13 * MIB + 1), ("umem", 2 * MIB), ("dm", 70000)])
def test_a_file_goes_in_and_comes_out(daemon, client, file, kind, length):
    data = random.Random(1).randbytes(length)
    file.write_bytes(data)
    made = make(client, kind, length + 8)
    result = daemon.ctl_json(kind, "write", "m", "--offset", 8, "--data", f"@{file}")
    assert result["length"] == (length + 8 if kind == "umem" else length)
    assert contents(client, made, length + 8) == bytes(8) + data
    shell(daemon, f"ctl {kind} read m --offset 8 --length {length} --raw | cmp - {file}")
    assert base64.b64decode(daemon.ctl_json(kind, "read", "m", "--length", length + 8)["data"],
                            validate=True) == bytes(8) + data


@pytest.mark.parametrize("line", [
    "tail -c +4 {file} | ctl mr write m --data @-",
    "{{ head -c 3 >/dev/null; ctl mr write m --data @-; }} <{file}"])
def test_standard_input_that_just_fits(daemon, client, file, line):
    data = random.Random(2).randbytes(MIB)
    file.write_bytes(b"abc" + data)
    made = make(client, "mr", MIB)
    shell(daemon, line.format(file=file))
    assert contents(client, made, MIB) == data


def test_pieces_follow_the_daemons_limit(start_daemon, file):
    daemon = start_daemon({"limits": {"message_bytes": "4KiB"}})
    client = daemon.connect()
    file.write_bytes(random.Random(3).randbytes(100_000))
    make(client, "mr", 100_000)
    shell(daemon, f"ctl mr write m --data @{file} && ctl mr read m --raw | cmp - {file}")


@pytest.mark.parametrize("line, message", [
    ("ctl mr write m --offset 1 --data @{file}", "has 1048575 bytes from offset 1 on, and /"),
    ("cat {file} {file} | ctl mr write m --data @-", "and standard input is longer"),
    ("yes | ctl mr write m --data @-", "and standard input is longer"),
    ("truncate -s 1T {file}; ctl mr write m --data @{file}", "is longer"),
    ("ctl mr write m --offset 2MiB --data @{file}", "does not lie within"),
    ("cat {file} | TMPDIR=/missing ctl mr write m --data @-", "Cannot keep a copy"),
    ("ctl mr read m --length 2MiB", "--length is longer")])
def test_what_does_not_fit_changes_nothing(daemon, client, file, line, message):
    file.write_bytes(b"x" * MIB)
    made = make(client, "mr", MIB)
    result = shell(daemon, line.format(file=file), status=1)
    assert message in result.stderr and not result.stdout
    assert contents(client, made, MIB) == bytes(MIB)


def test_the_refusal_is_json_when_asked(daemon, client):
    make(client, "mr", MIB)
    result = daemon.ctl("--json", "mr", "write", "m", "--data", "@/dev/zero", status=1)
    assert json.loads(result.stderr)["data"]["errno"] == "EINVAL"


def test_a_dm_refuses_an_odd_length_before_any_piece(start_daemon, file):
    daemon = start_daemon({"limits": {"message_bytes": "16KiB"}})
    client = daemon.connect()
    file.write_bytes(b"x" * 70001)
    made = make(client, "dm", 80000)
    assert "multiple" in daemon.ctl("dm", "write", "m", "--data", f"@{file}", status=1).stderr
    assert contents(client, made, 80000) == bytes(80000)


def test_a_dump_runs_on_from_piece_to_piece(daemon, client):
    make(client, "mr", 2 * MIB)
    daemon.ctl("mr", "write", "m", "--offset", "1MiB", "--data", "text:hi")
    assert [line[:12] for line in daemon.ctl("mr", "read", "m").stdout.splitlines()] == [
        "00000000  00", "*", "00100000  68", "00100010  00", "*", "001ffff0  00"]
