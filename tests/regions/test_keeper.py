# SPDX-License-Identifier: MIT
"""Regions under rdmad-keeper, with no systemd."""

import contextlib
import signal
import socket
import stat

import pytest

from harness.programs import Service, program, run, wait_for
from harness.users import FIRST_USER, acting_as


class Pod:
    """A keeper and a daemon, each of which can be restarted."""

    def __init__(self, folder, start_daemon, stack):
        self.folder, self.path = folder, folder / "keeper.sock"
        self._start_daemon, self._stack = start_daemon, stack

    def start_keeper(self, *prefix):
        self.keeper = Service([*prefix, program("rdmad-keeper"), "--socket", self.path],
                              self.folder / "keeper.log")
        self._stack.callback(self.keeper.stop)

    def start_daemon(self):
        self.daemon = self._start_daemon(folder=self.folder, arguments=["--keeper", self.path])
        return self.daemon.connect()

    def held(self, text):
        return sum(text in target for target in self.keeper.open_files())


@pytest.fixture
def pod(backend, new_folder, start_daemon):
    with contextlib.ExitStack() as stack:
        yield Pod(new_folder(), start_daemon, stack)


def attach(start_worker, backend, pod):
    return start_worker({**backend.env, "RDMAD_SOCKET": str(pod.daemon.socket)})


@pytest.mark.parametrize("end", ["kill", "stop"])
def test_a_region_and_its_attacher_outlive_the_daemon(pod, backend, start_worker, end):
    pod.start_keeper()
    client = pod.start_daemon()
    client.call("region.create", name="r", size="1MiB", devices=[backend.device])
    worker = attach(start_worker, backend, pod)
    worker.take_write(worker.connect(client, backend.device), b"kept")
    before = client.call("region.get", id="r")
    assert before["survives_restart"] and len(before["attachers"]) == 1

    getattr(pod.daemon, end)()
    client = pod.start_daemon()
    after = client.call("region.get", id="r")
    assert (after["id"], after["attachers"]) == (before["id"], before["attachers"])
    assert after["devices"] == before["devices"] or not worker.is_shared
    assert attach(start_worker, backend, pod).read(4) == b"kept"
    assert pod.held("memfd:") > 0
    client.call("region.destroy", id="r", force=True)
    assert pod.held("memfd:") == pod.held("pipe:") == 0


@pytest.mark.emulator
def test_a_new_keeper_gets_all_that_the_daemon_has_by_then(pod):
    def survivors():
        return [region["name"] for region in client.list("region") if region["survives_restart"]]

    pod.start_keeper()
    client = pod.start_daemon()
    for name in ("old", "doomed"):
        client.call("region.create", name=name, size=1)
    pod.keeper.kill()
    assert survivors() == []
    client.call("region.destroy", id="doomed")
    client.call("region.create", name="new", size=1)
    assert survivors() == [] and "a restart loses every region" in pod.daemon.log

    pod.start_keeper()
    wait_for(lambda: survivors() == ["old", "new"], "the keeper to be filled")
    before = client.list("region")
    pod.daemon.kill()
    assert pod.start_daemon().list("region") == before


@pytest.mark.emulator
def test_regions_that_went_with_both_are_reported(pod):
    pod.start_keeper()
    pod.start_daemon().call("region.create", name="r", size=1)
    pod.daemon.kill()
    pod.keeper.kill()
    pod.start_keeper()
    client = pod.start_daemon()
    assert client.list("region") == []
    assert [loss["name"] for loss in client.call("daemon.status")["losses"]] == ["r"]


@pytest.mark.emulator
def test_a_full_keeper_refuses_and_loses_nothing(pod):
    pod.start_keeper("prlimit", "--nofile=24")
    client = pod.start_daemon()
    for _ in range(6):
        client.call("region.create", size=1, devices=[])
    assert "rdmad-keeper" in client.fails("ENOSPC", "region.create", size=1).data["hint"]
    pod.daemon.kill()
    assert len(pod.start_daemon().list("region")) == 6


@pytest.mark.emulator
def test_a_daemon_does_not_start_without_its_keeper_or_its_state(pod, new_folder):
    def complaint(*arguments, status=1):
        return run(program("rdmad"), "--socket", new_folder() / "s", *arguments,
                   status=status).stderr

    assert "--state-dir" in complaint("--keeper", pod.path)
    assert f"rdmad-keeper --socket {pod.path}" in complaint("--keeper", pod.path,
                                                            "--state-dir", new_folder())
    pod.start_keeper()
    pod.start_daemon().call("region.create", name="r", size=1)
    assert "another daemon" in complaint("--keeper", pod.path, "--state-dir", new_folder())
    pod.daemon.kill()
    pod.start_daemon().call("region.get", id="r")


@pytest.mark.root
@pytest.mark.emulator
def test_only_its_own_user_gets_anything(pod):
    pod.start_keeper()
    pod.start_daemon().call("region.create", size=1)
    pod.daemon.stop()
    assert stat.S_IMODE(pod.path.stat().st_mode) == 0o600
    pod.path.chmod(0o666)
    with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as other:
        with acting_as(FIRST_USER):
            other.connect(str(pod.path))
        assert socket.recv_fds(other, 100, 8)[:2] == (b"", [])


@pytest.mark.emulator
def test_the_keeper_takes_no_path_that_is_in_use(pod):
    keeper = program("rdmad-keeper")
    assert "usage" in run(keeper, status=2).stderr
    assert "usage" in run(keeper, "-s", "a", "-s", "b", status=2).stderr
    pod.path.write_text("precious")
    assert "not a socket" in run(keeper, "--socket", pod.path, status=1).stderr
    pod.path.unlink()
    pod.start_keeper()
    pod.start_daemon()
    assert "Another program" in run(keeper, "--socket", pod.path, status=1).stderr
    pod.keeper.process.send_signal(signal.SIGHUP)
    assert pod.daemon.connect().call("region.create", size=1)["survives_restart"]
    pod.keeper.stop()
    assert not pod.path.exists()
