# SPDX-License-Identifier: MIT
"""Calls every method with generated parameters, on a daemon that holds one of everything.

Each call must get a result that fits its schema or a well-formed refusal. At the end all objects
must go, from the device too, and the daemon and the emulator must exit without a report."""

import collections
import contextlib
import fcntl
import functools
import json
import os
import random

import pytest

from fuzz.generator import Generator, params_of
from fuzz.knobs import SCALE, SEED
from fuzz.seed_calls import make_seed_calls
from harness import schema
from harness.attacher import Worker
from harness.client import RpcError
from harness.programs import wait_for
from harness.recipes import DEVICE, LIBRARYS_OWN
from harness.vfio import ADDRESS, OPTION

ROUNDS = 3
TRIES = 4

OTHER_DEVICES = ["mlx5_1", "emu0", "0000:04:00.0", "mlx5_9"]
# So that the largest queue that a device takes is cheap.
SMALL_DEVICE = ["max_cqe=4095", "max_qp_wr=256", "max_srq_wr=255", "max_mr_size=64MiB"]

INVALID_PARAMS, FAILED = -32602, -32000


def setting(name, runs, profile, *more):
    arguments = [word for item in (*SMALL_DEVICE, *more) for word in ("--set", item)]
    arguments += OPTION if name == "vfio" else ()
    return pytest.param(name, runs, id=name,
                        marks=pytest.mark.emulator(profile=profile, arguments=arguments))


@pytest.fixture
def files():
    """A sealed memfd, one that is not, and the end of a pipe."""
    fds = [os.memfd_create("sealed", os.MFD_ALLOW_SEALING), os.memfd_create("loose"), *os.pipe()]
    for fd in fds[:2]:
        os.ftruncate(fd, 1 << 16)
    fcntl.fcntl(fds[0], fcntl.F_ADD_SEALS, fcntl.F_SEAL_SHRINK)
    yield fds[:3]
    for fd in fds:
        os.close(fd)


def check_refusal(error):
    assert error.code in (INVALID_PARAMS, FAILED), "the request itself was valid"
    assert error.errno and error.errno not in ("EFAULT", "EBADMSG"), "the daemon's own fault"
    assert error.message.endswith((".", "?")) and "(null)" not in error.message


class FuzzClient:
    """A client that shows the generator every call that was accepted.

    `env` points its workers to the same socket. close() ends them, and the connection."""

    def __init__(self, client, env, device, seed, files, journal):
        self.env, self.workers = env, []
        self.client, self.files, self.journal = client, files, journal
        self.generator = Generator(random.Random(seed), [device] * 8 + OTHER_DEVICES, len(files))

    def start_worker(self, region):
        self.workers.append(Worker(self.env, region))
        return self.workers[-1]

    def close(self):
        for worker in self.workers:
            worker.kill()
        self.client.close()

    def call(self, method, /, **params):
        text = json.dumps(params)
        self.journal.append(f"{method} {text}")
        result = self.client.call(method, self.files if 'fd"' in text else (), **params)
        self.client.notifications.clear()
        self.generator.learn(method, json.loads(text), result)
        return result

    def attempt(self, method):
        params = self.generator.params(method)
        for _ in range(TRIES):
            try:
                self.call(method, **params)
                return
            except RpcError as error:
                check_refusal(error)
                if not self.generator.correct(method, params, error):
                    return

    def run(self):
        """In each round destroys come last, so that the others find something to work on."""
        methods = [method for method in schema.methods() for _ in range(weight(method))
                   if method != "device.release"]
        for _ in range(ROUNDS):
            self.generator.objects = self.client.list("object")
            self.generator.random.shuffle(methods)
            for method in sorted(methods, key=lambda method: method.endswith(".destroy")):
                self.attempt(method)
        # Last of all, because it takes the device away from every other call.
        for _ in range(TRIES):
            self.attempt("device.release")


@functools.cache
def weight(method):
    """How often to call the method in a round: more often if it has more parameters."""
    described = json.dumps(schema.methods()[method]["params"])
    return 1 + min(len(described) // 700, 6) + 4 * ("$ref" in described or "json" in described)


def destroy_everything(client):
    for declared in client.list("config"):
        client.call("config.remove", name=declared["name"], force=True)
    for item in reversed(client.list("object")):
        method = f"{item['kind']}.destroy"
        force = {"force": True} if "force" in params_of(method) else {}
        try:
            client.call(method, id=item["id"], cascade=True, **force)
        except RpcError as error:
            assert error.errno == "ENOENT", error
    assert client.list("object") == []


def held(emulator):
    return sorted(item["type"] for item in emulator.dump()["objects"]
                  if item["type"] not in LIBRARYS_OWN)


@pytest.fixture
def journal():
    """The latest calls, which are shown beside a failure."""
    calls = collections.deque(maxlen=8)
    yield calls
    print("", *(call[:1500] for call in calls), sep="\n")


@pytest.mark.parametrize("name, runs", [
    setting("admin", 3, "roce", "eswitch=1"), setting("user", 1, "roce"),
    setting("ib", 1, "ib", "crypto_wrapped=1"), setting("minimal", 1, "minimal"),
    setting("vfio", 1, "roce")])
def test_no_parameters_harm_the_daemon(emulator, start_daemon, files, journal, name, runs):
    device, arguments = (ADDRESS, OPTION) if name == "vfio" else (DEVICE, ())
    daemon = start_daemon(env={"ASAN_OPTIONS": "hard_rss_limit_mb=2048"}, arguments=arguments)
    idle = held(emulator)
    admin, never_accepted = daemon.connect(), set(schema.methods())
    capped = name == "user"
    env = {**emulator.env, "RDMAD_SOCKET": str(daemon.capped_socket if capped else daemon.socket)}
    for number in range(runs * SCALE):
        client = FuzzClient(daemon.connect(capped=capped), env, device, f"{SEED} {name} {number}",
                            files, journal)
        with contextlib.closing(client):
            make_seed_calls(client, device, is_complete=name in ("admin", "vfio"))
            client.run()
            destroy_everything(admin)
        daemon.reload()
        wait_for(lambda: not admin.call("device.list")["released"]
                 and not admin.call("device.list")["unusable"], "the devices to be back")
        never_accepted -= set(client.generator.accepted)
        wait_for(lambda: held(emulator) == idle, "the device to be empty")
    print("never accepted:", *sorted(never_accepted))
    if name == "admin":
        assert len(never_accepted) < len(schema.methods()) / 10, "the generator gets nowhere"
