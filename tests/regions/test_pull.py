# SPDX-License-Identifier: MIT
"""rdmactl region pull, from the emulator's second host to its first, and through a router."""

import contextlib
import hashlib
import json
import os
import pty
import signal
import subprocess
from pathlib import Path

import pytest

from harness.cluster import daemons_on, path_with_rdmactl
from harness.emulator import Emulator
from harness.programs import TIMEOUT, Service, program, run, wait_for
from harness.router import Router
from harness.sshd import Sshd
from harness.users import OBSERVER

MIB = 1 << 20
DATA = os.urandom(3 * MIB + 17)


def load(daemon, name, data, *words):
    subprocess.run([program("rdmactl"), "--socket", daemon.socket, "region", "load", name, "-",
                    *words], input=data, stdout=subprocess.DEVNULL, check=True, timeout=TIMEOUT)


def digest(data):
    return hashlib.sha256(data).hexdigest()


def saved(daemon, name):
    return digest(subprocess.run([program("rdmactl"), "--socket", daemon.socket, "region", "save",
                                  name, "-"], stdout=subprocess.PIPE, check=True,
                                 timeout=TIMEOUT).stdout)


class Pair:
    """host2 has the region w, and host1 pulls. Each test starts with an older w on host1."""

    def __init__(self, emulator, daemons, folder):
        self.emulator, self.folder = emulator, folder
        self.here, self.there = daemons["host1"], daemons["host2"]
        self.client, self.source = self.here.connect(), self.there.connect()
        self.env = {**emulator.env, "PATH": path_with_rdmactl(), "TERM": "xterm"}

    def command(self, name, *words, far='exec "$@"'):
        """`far` is shell that runs on host2, with the far side's command as its arguments."""
        (self.folder / "far").write_text(far)
        return [program("rdmactl"), "region", "pull", name, "--from", "host2", *map(str, words),
                "--rsh", f"{self.emulator.rsh} {{}} sh {self.folder}/far"]

    def pull(self, name, *words, far='exec "$@"', status=0):
        return run(*self.command(name, *words, far=far), env=self.env, status=status)

    @contextlib.contextmanager
    def held_pull(self, name, *words, far='exec "$@"'):
        """Gives the puller once both its rails have reads under way that get nowhere."""
        for device in "mlx5_0", "mlx5_1":
            self.emulator.inject("path", f"host1/{device}", "host2", "one-way")
        puller = Service(self.command(name, *words, far=far), self.folder / "log", self.env)
        try:
            puller.wait_until(lambda: len({path["from"] for path in self.emulator.dump()["paths"]
                                           if path["dropped"]}) == 2, "the first reads")
            yield puller
        finally:
            puller.kill()

    def state(self):
        """All that a pull could leave on either host."""
        return (self.emulator.resources(),
                [[(region["id"], region["attachers"]) for region in client.list("region")]
                 for client in (self.client, self.source)])

    @contextlib.contextmanager
    def leaving_nothing(self):
        before = self.state()
        yield
        wait_for(lambda: self.state() == before, "all of the pull to go")
        assert saved(self.here, "w") == digest(b"old")


@pytest.fixture(scope="module")
def hosts(tmp_path_factory):
    folder = tmp_path_factory.mktemp("pull")
    emulator = Emulator(folder, hosts=2)
    try:
        emulator.wait_until_ready()
        with daemons_on(emulator, ["host1", "host2"]) as daemons:
            load(daemons["host2"], "w", DATA, "--labels", "version=2,note=$(x) 'y'",
                 "--allow-read", OBSERVER.name)
            yield Pair(emulator, daemons, folder)
    finally:
        emulator.stop()


@pytest.fixture
def pair(hosts):
    load(hosts.here, "w", b"old", "--allow-read", "@users")
    yield hosts
    hosts.emulator.inject("path", "all", "all", "clear")
    for region in hosts.client.list("region"):
        hosts.client.call("region.destroy", id=region["id"], force=True)


def test_the_copy_has_the_bytes_and_labels_and_came_over_both_rails(pair):
    assert "--replace" in pair.pull("w", status=1).stderr
    result = json.loads(pair.pull("w", "--replace", "--verify", "--labels=site=b", "--json").stdout)
    assert saved(pair.here, "w") == digest(DATA)
    assert result["labels"] == {"version": "2", "note": "$(x) 'y'", "site": "b"}
    assert (result["published"], result["access"]) == (True, ["remote_read"])
    assert (result["size"], result["allow_read"]) == (len(DATA), ["@users"])
    assert [rail["bytes"] for rail in result["pull"]["rails"]] == [2 * MIB, MIB + 17]
    assert pair.source.call("region.get", id="w")["attachers"] == []


def test_a_terminal_shows_progress(pair):
    master, terminal = pty.openpty()
    subprocess.run(pair.command("w", "--as", "copy"), stderr=terminal, env=pair.env, check=True,
                   timeout=TIMEOUT)
    os.close(terminal)
    with open(master, "rb") as screen:
        assert f"Pulling     [{'#' * 30}] 100%".encode() in screen.read1()
    assert (saved(pair.here, "copy"), saved(pair.here, "w")) == (digest(DATA), digest(b"old"))


def test_a_few_bytes_with_offsets_to_a_region_on_one_device(pair):
    load(pair.there, "tiny", b"tiny", "--addressing", "offsets")
    pair.pull(pair.source.call("region.get", id="tiny")["id"], "--as", "t", "--devices", "mlx5_1")
    assert saved(pair.here, "t") == digest(b"tiny")
    assert pair.client.call("region.get", id="t")["addressing"] == "offsets"


@pytest.mark.root
def test_the_source_needs_only_the_right_to_read(pair):
    nobody = f'exec setpriv --reuid {OBSERVER.uid} --regid {OBSERVER.gid} --clear-groups "$@"'
    load(pair.there, "secret", b"secret")
    assert "allow_read" in pair.pull("root/secret", far=nobody, status=1).stderr
    pair.pull("root/w", "--replace", "--verify", far=nobody)
    assert saved(pair.here, "w") == digest(DATA)


@pytest.mark.parametrize("name", ["w", "writable"])
def test_the_sources_keys_and_qps_can_only_read(pair, name):
    if name == "writable":
        pair.source.call("region.create", name=name, size=2 * MIB, persist=True)
    said = pair.folder / "said"
    with pair.leaving_nothing(), pair.held_pull(name, "--replace", far=f'"$@" | tee {said}'):
        objects = [item for item in pair.emulator.dump()["objects"] if item["host"] == "host2"]
    lanes = json.loads(said.read_text().splitlines()[2])["pull_ready"]["lanes"]
    assert [item["access"] for lane in lanes for item in objects
            if item["type"] == "mr" and item["rkey"] == lane["rkey"]] == [["remote_read"]] * 2
    assert [item["qp_access_flags"] for lane in lanes for item in objects if item["type"] == "qp"
            and item["number"] == lane["endpoint"]["qpn"]] == [["remote_read"]] * 2


def test_the_source_registers_on_all_rails_at_once_while_the_copy_is_created(pair):
    def stalled():
        return sorted((device["host"], device["name"]) for device in pair.emulator.dump()["devices"]
                      if device["stalled"])

    pair.source.call("region.create", name="unpublished", size=MIB, persist=True)
    held = [("host1", "mlx5_0"), ("host2", "mlx5_0"), ("host2", "mlx5_1")]
    for host, device in held:
        pair.emulator.inject("stall", f"{host}/{device}", "reg_mr")
    puller = Service(pair.command("unpublished", "--verify"), pair.folder / "log", pair.env)
    try:
        puller.wait_until(lambda: stalled() == held, "three registrations")
    finally:
        for host, device in held:
            pair.emulator.inject("clear", f"{host}/{device}")
    assert puller.wait_for_exit() == 0, puller.log
    pair.source.call("region.destroy", id="unpublished")
    assert saved(pair.here, "unpublished") == digest(bytes(MIB))


@pytest.mark.parametrize("host, problem", [("host1", "Cannot register the region on mlx5_0"),
                                           ("host2", "On host2: Cannot register the region")])
def test_a_rail_whose_registration_fails_leaves_the_reads_to_the_other(pair, host, problem):
    pair.source.call("region.create", name="draft", size=2 * MIB, persist=True)
    pair.emulator.inject("fail", f"{host}/mlx5_0", "reg_mr")
    result = json.loads(pair.pull("draft", "--devices", "mlx5_1", "--json").stdout)
    pair.source.call("region.destroy", id="draft")
    bad, good = result["pull"]["rails"]
    assert bad["problem"].startswith(problem)
    assert (bad["bytes"], good["bytes"], good["problem"]) == (0, 2 * MIB, None)


@pytest.mark.parametrize("change, status, complaint", [
    (r's/"source_rail":[0-9]*/"source_rail":2/g', 1, "There is no such rail."),
    (r'/^."pull_connect/{s/\[.*\]/[]/;q}', 3, "0 rails in place of 2"),
    (r'/^."pull_connect/s/"endpoint":{[^}]*}//g', 1, "It gave no reason."),
])
def test_a_puller_that_sends_nonsense_leaves_nothing_on_the_source(pair, change, status, complaint):
    (pair.folder / "change").write_text(change)
    far = f'sed -uf {pair.folder}/change | "$@" | cat'
    with pair.leaving_nothing():
        assert complaint in pair.pull("w", "--replace", far=far, status=status).stderr


def test_it_carries_on_when_a_rail_goes_down(pair):
    def received():
        return 4 * int(Path(pair.env["SYSFS_PATH"], "class/infiniband/mlx5_1/ports/1/counters",
                            "port_rcv_data").read_text())

    data = os.urandom(MIB + 1) * 132  # a little more than two full queues of reads
    load(pair.there, "large", data)
    before = received()
    with pair.held_pull("large", "--json") as puller:
        with puller.suspended():
            pair.emulator.inject("path", "all", "all", "clear")
            wait_for(lambda: received() > before + 2 * MIB, "bytes over the second rail")
            pair.emulator.inject("port-down", "host2/mlx5_1")
        status = puller.wait_for_exit()
    pair.emulator.inject("port-up", "host2/mlx5_1")
    pair.source.call("region.destroy", id="large")
    assert status == 0, puller.log
    good, bad = json.loads(puller.log)["pull"]["rails"]
    assert (good["problem"], bad["problem"]) == (None, "Its reads got no answer.")
    assert bad["bytes"] > 0 and good["bytes"] + bad["bytes"] == len(data)
    assert saved(pair.here, "large") == digest(data)


def test_a_rail_that_cannot_be_used_is_named_and_without_any_nothing_is_pulled(pair):
    pair.emulator.inject("fail", "host2/mlx5_0", "create_qp")
    complaint = pair.pull("w", "--as", "copy").stderr
    assert "mlx5_0/1 from mlx5_0/1: On host2: Cannot make a QP" in complaint
    assert saved(pair.here, "copy") == digest(DATA)
    with pair.leaving_nothing():
        pair.emulator.inject("fail", "host2/mlx5_0", "create_qp")
        pair.emulator.inject("fail", "host1/mlx5_1", "create_qp")
        assert "No rail to host2 works" in pair.pull("w", "--replace", status=1).stderr


@pytest.mark.parametrize("victim", ["puller", "source"])
def test_a_kill_on_either_side_leaves_nothing(pair, victim):
    pid_file = pair.folder / "pid"
    with pair.leaving_nothing(), \
            pair.held_pull("w", "--replace", far=f'echo $$ >{pid_file}; exec "$@"') as puller:
        if victim == "source":
            os.kill(int(pid_file.read_text()), signal.SIGKILL)
            assert puller.wait_for_exit() == 3 and "Lost rdmactl on host2" in puller.log


def test_the_source_ends_when_its_stream_closes(pair):
    """Unlike a process that the puller started, one behind a real login gets no signal."""
    with pair.leaving_nothing(), pair.held_pull("w", "--replace", far='setsid -fw "$@"'):
        assert pair.source.call("region.get", id="w")["attachers"]


@pytest.mark.parametrize("change, status, complaint", [
    (r'/^."rdmactl"/s/:.*/:"9.9"}/', 3, "host2 has rdmactl 9.9, and this is"),
    (r's/"size":[0-9]*/"size":0/', 3, "wrong message"),
    (r's/"size":[0-9]*/"size":1000000000000000/', 1, "ENOMEM"),
    (r's/"size":3145745/"size":8388608/', 1, "remote access error"),
    (r's/"version":/"\\u001b[2J":/', 1, "EINVAL"),
    (r's/"qpn":/"qpn":99999/', 3, "qpn"),
    (r's/"rkey":/"rkey":1/g', 1, "remote access error"),
    (r's/{"pull_ready".*/{"pull_ready":{"lanes":[]}}/', 3, "0 rails in place of 2"),
    (r's/"checksum":"..../"checksum":"AAAA/', 1, "checksum differs"),
    (r's/"checksum":"[^"]*"//', 1, "checksum differs"),
])
def test_a_source_that_sends_nonsense_changes_nothing(pair, change, status, complaint):
    with pair.leaving_nothing():
        result = pair.pull("w", "--replace", "--verify", far=f'"$@" | sed -u \'{change}\'',
                           status=status)
    assert complaint in result.stderr and "\x1b" not in result.stderr


def test_names_reach_no_shell(pair):
    for words in (f"$(touch {pair.folder}/x)", "--as", "copy"), \
            ("w", "--replace", "--from-socket", f"; touch {pair.folder}/x"):
        assert "touch" in pair.pull(*words, far='exec sh -c "$*"', status=1).stderr
    assert not (pair.folder / "x").exists()


@pytest.mark.soft_roce
@pytest.mark.system
def test_over_ssh_and_through_a_router(backend, start_daemon, tmp_path):
    with contextlib.ExitStack() as stack:
        router = Router()
        stack.callback(router.stop)
        here, there = start_daemon(), start_daemon()
        for daemon in here, there:
            stack.callback(daemon.stop)
        sshd = Sshd(tmp_path, {"PATH": path_with_rdmactl(), "RDMAD_SOCKET": there.socket})
        stack.callback(sshd.kill)
        load(there, "w", DATA, "--labels", "version=2")
        sshd.wait_until_ready()
        routed = Path("/sys/class/net", router.near.netdev, "statistics/rx_bytes")
        before = int(routed.read_text())
        result = here.ctl_json("region", "pull", "w", "--from", sshd.host, "--verify", "--rails",
                               router.near.device, "--from-rails", router.far.device,
                               f"--reply-timeout={TIMEOUT:.0f}", env=sshd.env)
        assert (saved(here, "w"), result["labels"]) == (digest(DATA), {"version": "2"})
        assert int(routed.read_text()) > before + len(DATA)
