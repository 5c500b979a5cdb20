# SPDX-License-Identifier: MIT
"""Many clients, rude clients and scarce resources. Through all of it, a bystander is served."""

import contextlib
import json
import os
import resource
from pathlib import Path

import pytest

from harness.client import request
from harness.programs import run, wait_for
from harness.users import FIRST_USER, SECOND_USER

pytestmark = pytest.mark.usefixtures("emulator")

DEVICE = "mlx5_0"
KIB, MIB = 1 << 10, 1 << 20


class Bystander:
    """A well-behaved client, with an object that must come to no harm."""

    def __init__(self, daemon, user=None):
        self.client = daemon.connect(user)
        self.proc = Path(f"/proc/{daemon.process.pid}")
        self.client.call("pd.create", device=DEVICE, name="kept")

    def is_served(self):
        mr = self.client.call("mr.create", pd="kept", length=4096)
        return self.client.call("mr.destroy", id=mr["id"])["destroyed"] == [mr["id"]]

    def connections(self):
        return self.client.call("daemon.status")["connections"]

    def descriptors(self):
        return len(os.listdir(self.proc / "fd"))

    def peak_bytes(self):
        return int((self.proc / "status").read_text().split("VmHWM:")[1].split()[0]) * KIB


@pytest.fixture
def many_files():
    before = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (before[1], before[1]))
    yield
    resource.setrlimit(resource.RLIMIT_NOFILE, before)


def test_a_thousand_connections_are_all_served_and_leave_nothing(daemon, emulator, many_files):
    bystander = Bystander(daemon)
    before = bystander.descriptors()
    crowd = [daemon.connect() for _ in range(1000)]
    for client in crowd:
        client.start("event.subscribe", types=["port_err"])
        client.start("pd.create", device=DEVICE)
    assert bystander.is_served()
    assert len({(client.finish(), client.finish())[1]["id"] for client in crowd}) == 1000

    emulator.inject("port-down", DEVICE)
    assert len({client.event("port_err")["seq"] for client in crowd}) == 1
    for client in crowd:
        client.close()
    assert bystander.is_served()
    wait_for(lambda: len(bystander.client.list("pd")) == 1, "their objects to go")
    wait_for(lambda: bystander.descriptors() <= before, "their descriptors to go")
    assert len(emulator.objects("pd")) == 1


def test_a_client_that_sends_a_byte_at_a_time_holds_up_nobody(daemon):
    bystander, slow = Bystander(daemon), daemon.connect()
    for byte in json.dumps(request("pd.create", 1, device=DEVICE)).encode():
        slow.send(bytes([byte]))
        assert bystander.is_served()
    assert slow.receive()["result"]["kind"] == "pd"


def test_clients_that_vanish_at_any_point_of_a_call_leave_nothing(daemon, emulator):
    bystander = Bystander(daemon)
    steps = [{"method": "cq.create", "params": {"device": DEVICE, "name": "c"}},
             {"method": "qp.create", "params": {"pd": "p", "send_cq": "c"}}]
    bystander.client.call("pd.create", device=DEVICE, name="p", persist=True)
    text = json.dumps(request("txn.run", 1, steps=steps)).encode()
    before = bystander.client.list("object"), emulator.resources()
    for length in [*range(0, len(text), 7), *[len(text)] * 20]:
        client = daemon.connect()
        client.send(text[:length])
        client.close()
        assert bystander.is_served()
    wait_for(lambda: bystander.connections() == 1, "their connections to go")
    wait_for(lambda: (bystander.client.list("object"), emulator.resources()) == before,
             "their objects to go")


def test_descriptors_that_nobody_asked_for_are_closed(daemon):
    bystander, rude = Bystander(daemon), daemon.connect()
    rude.call("daemon.ping")
    before = bystander.descriptors()
    with open(os.devnull) as file:
        for _ in range(20):
            rude.send(request("daemon.ping", 1), fds=[file.fileno()] * 250)
            assert "result" in rude.receive()
            rude.send(b"\n", fds=[file.fileno()] * 250)
            assert bystander.is_served()
    rude.call("daemon.ping")
    wait_for(lambda: bystander.descriptors() <= before, "them to be closed")


@contextlib.contextmanager
def no_free_descriptor(daemon):
    before = resource.prlimit(daemon.process.pid, resource.RLIMIT_NOFILE)
    resource.prlimit(daemon.process.pid, resource.RLIMIT_NOFILE, (3, before[1]))
    try:
        yield
    finally:
        resource.prlimit(daemon.process.pid, resource.RLIMIT_NOFILE, before)


def rescans(daemon, count):
    """Returns after that many. With nothing else to do, each wakes the loop twice."""
    def wake_ups():
        status = Path(f"/proc/{daemon.process.pid}/status").read_text()
        return int(status.split("voluntary_ctxt_switches:")[1].split()[0])

    start = wake_ups()
    wait_for(lambda: wake_ups() > start + 2 * count, "rescans")


def test_a_full_descriptor_table_loses_no_device_object_or_connection(start_daemon, new_folder):
    folder = new_folder()
    (folder / "objects.d").mkdir()
    (folder / "objects.d/set.json").write_text(json.dumps(
        {"version": 1, "objects": [{"kind": "pd", "name": "declared", "device": DEVICE}]}))
    daemon = start_daemon({"rescan_interval_ms": 10}, folder=folder)
    bystander = Bystander(daemon)
    client = bystander.client
    wait_for(lambda: len(client.list("pd")) == 2, "the declared PD")
    before = client.list("pd"), client.list("event"), client.list("gid", device=DEVICE)
    with no_free_descriptor(daemon):
        late = daemon.connect()
        late.start("comp_channel.create", device=DEVICE)
        wait_for(lambda: "New connections have to wait" in daemon.log, "the warning")
        daemon.reload()
        rescans(daemon, 20)
        client.fails("EMFILE", "comp_channel.create", device=DEVICE)
        with open(os.devnull) as file:
            client.fails("EMFILE", "mr.create", fds=[file.fileno()], pd="kept", fd=0)
    assert late.finish()["kind"] == "comp_channel"
    rescans(daemon, 20)
    assert bystander.is_served()
    *events, of_reload = client.list("event")
    assert (client.list("pd"), events, client.list("gid", device=DEVICE)) == before
    assert of_reload["type"] == "set_failed" and "Too many open files" in of_reload["message"]


@pytest.mark.root
def test_a_full_state_directory_is_told_and_spoils_no_record(start_daemon, new_folder):
    folder = new_folder()
    (folder / "state").mkdir()
    daemon = start_daemon(folder=folder, prefix=[
        "unshare", "--mount", "sh", "-c", 'mount -t tmpfs -o size=256k tmpfs "$0" && exec "$@"',
        folder / "state"])
    bystander = Bystander(daemon)
    client = bystander.client
    state = bystander.proc / "root" / folder.relative_to("/") / "state"

    def declare(name):
        return {"name": "set", "objects": [{"kind": "pd", "name": name, "device": DEVICE}]}

    def has_stored_both_ports():
        with contextlib.suppress(FileNotFoundError):
            ports = json.loads((state / "port-health.json").read_text())["body"]["ports"]
            return [bool(port.get("counter_scope")) for port in ports] == [True, True]

    def read_records():
        """The event log goes on being written."""
        return {path: path.read_bytes() for path in state.rglob("*")
                if path.is_file() and "-events" not in path.name}

    wait_for(has_stored_both_ports, "the last write of the start")
    client.call("config.apply", **declare("old"))
    records = read_records()
    with pytest.raises(OSError, match="No space"):
        (state / "ballast").write_bytes(bytes(MIB))
    before = client.list("object")
    for error in (client.fails("ENOSPC", "config.apply", **declare("new")),
                  client.fails("ENOSPC", "region.create", name="r", size=MIB, devices=[DEVICE])):
        assert error.data["limit"] == "StateDirectory"
    assert client.list("object") == before
    assert bystander.is_served()

    (state / "ballast").unlink()
    assert read_records() == records
    assert not client.call("config.apply", **declare("new")).get("warning")
    assert b"new" in (state / "sets/set.json").read_bytes()


def push(client, data, times):
    """Sends for as long as the daemon takes it, and never reads."""
    client.socket.settimeout(0.05)
    with contextlib.suppress(TimeoutError, BrokenPipeError, ConnectionResetError):
        for _ in range(times):
            client.socket.sendall(data)


@pytest.mark.root
def test_passing_every_limit_at_once_takes_little_memory(start_daemon):
    limits = {"message_bytes": MIB, "message_memory": 4 * MIB, "output_bytes": 64 * KIB,
              "input_bytes": 2 * MIB, "connections": 24, "objects": 100, "pinned_bytes": 4 * MIB}
    # ASan would hold on to all that is freed.
    daemon = start_daemon({"limits": limits}, env={"ASAN_OPTIONS": "quarantine_size_mb=1"})
    bystander = Bystander(daemon, SECOND_USER)
    before = bystander.peak_bytes()
    start = b'{"jsonrpc":"2.0","id":1,"method":"daemon.ping","params":'

    def calls(method, **params):
        return json.dumps(request(method, 1, **params)).encode() * 1000

    daemon.connect(FIRST_USER).call("pd.create", device=DEVICE, name="p", persist=True)
    floods = [(start + b'"' + b"a" * (4 * MIB), 4), (start + b'"' + b"a" * (MIB - KIB), 1),
              (start + b"[" + b"{}," * 100_000 + b"0]}", 10), (b"[" * MIB, 4),
              (calls("rpc.discover"), 1), (calls("pd.create", device=DEVICE), 2),
              (calls("mr.create", pd="p", length=MIB), 2)]
    for data, times in floods * 4:
        push(daemon.connect(FIRST_USER), data, times)
        assert bystander.is_served()
    assert bystander.connections() <= 1 + limits["connections"]
    assert bystander.peak_bytes() - before < 64 * MIB


@pytest.mark.root
def test_a_hung_name_service_holds_up_only_the_newcomers(start_daemon, new_folder):
    folder = new_folder()
    stall, library = folder / "stall", folder / "names.so"
    run("cc", "-shared", "-fPIC", "-o", library, Path(__file__).with_name("stalled-names.c"))
    daemon = start_daemon({"limits": {"connections": 50}}, env={"STALL": str(stall)},
                          prefix=["sh", "-c", 'LD_PRELOAD="$LD_PRELOAD:$0" exec "$@"', library])
    bystander = Bystander(daemon)
    stall.touch()
    try:
        *waiting, excess = [daemon.connect(FIRST_USER) for _ in range(51)]
        assert "name service" in excess.receive()["error"]["message"]
        assert len(os.listdir(bystander.proc / "task")) < 25 and bystander.is_served()
    finally:
        stall.unlink()
    assert {client.call("daemon.status")["user"] for client in waiting} == {str(FIRST_USER.uid)}
