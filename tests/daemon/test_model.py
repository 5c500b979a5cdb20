# SPDX-License-Identifier: MIT
"""Several clients call at random while devices fail, stall and go. After each round the replies,
the daemon's lists, its quotas and the emulator's dump must agree; at the end nothing may be left.

A seed fixes what each client tries, but not who wins a race. RDMAD_MODEL_SEEDS=FIRST-LAST tries
others."""

import collections
import concurrent.futures
import contextlib
import os
import threading

import pytest

from harness import schema
from harness.actor import DEVICES, Actor, new_sites
from harness.agreement import disagreements, listed_objects
from harness.client import RpcError
from harness.model import Model, wrong_charges
from harness.programs import LIBMLX5_LEAKS, wait_for
from harness.recipes import DEVICE, PARTS, RECIPES

FIRST_SEED, LAST_SEED = map(int, os.environ.get("RDMAD_MODEL_SEEDS", "1-2").split("-"))
ROUNDS = 4
ACTIONS_PER_ROUND = 40
SETTINGS = {"rescan_interval_ms": 20, "limits": {"objects": 60, "pinned_bytes": "2MiB"}}

# A round fails only one of these groups. If both a command and the library's clean-up after it
# failed, the device would keep something that the daemon never heard of.
MAKING = ["alloc_pd", "create_cq", "create_qp", "modify_qp", "reg_mr", "create_mkey", "open",
          "query_port", "query_qp", "create_sched_element"]
UNMAKING = ["dealloc_pd", "destroy_cq", "destroy_qp", "dereg_mr", "destroy_mkey", "destroy_srq"]


def kinds_in(recipe):
    return {recipe.kind, *(PARTS[name][0] for name in recipe.needs)}


def recipes_for(role, with_steering):
    def suits(kind):
        return ((with_steering or not kind.startswith("dr_"))
                and schema.methods()[f"{kind}.create"]["x-role"] in ("user", role))

    return [recipe for recipe in RECIPES
            if recipe.device == DEVICE and not recipe.emulator_arguments
            and all(map(suits, kinds_in(recipe)))]


class World:
    """Two admins who are one user, and two clients of the capped socket who are another."""

    def __init__(self, daemon, emulator, troubles, with_steering):
        self.daemon, self.emulator, self.troubles = daemon, emulator, troubles
        self.model = Model()
        self.auditor = daemon.connect()
        self.auditor.call("daemon.ping")
        self.idle_descriptors = self.open_descriptors()
        self.slots = {device: threading.Lock() for device in DEVICES}
        self.failing, self.faults_fired = MAKING, 0
        self.actors = []
        for role in ("admin", "user"):
            shared = new_sites(persist=True)
            self.actors += [Actor(self, role == "user", recipes_for(role, with_steering), shared)
                            for _ in range(2)]
        self.admin = self.actors[0].user

    def open_descriptors(self):
        return len(os.listdir(f"/proc/{self.daemon.pid}/fd"))

    def disturb(self, chance, meanwhile):
        trouble, device = chance.choice(self.troubles), chance.choice(DEVICES)
        with self.slots[device]:
            if trouble == "fail":
                command = chance.choice(self.failing)
                # From an open, EINVAL is no failure: it says that the device has no DevX.
                errnos = ["ENOMEM", "EBUSY", "ENOMEM" if command == "open" else "EINVAL"]
                self.emulator.inject("fail", device, command, "--count", 2,
                                     "--errno", chance.choice(errnos))
            elif trouble == "stall":
                self.emulator.inject("stall", device, "any", "--nth", chance.randint(1, 20),
                                     "--ms", chance.choice([20, 100, 600]))
            elif trouble == "event":
                self.emulator.inject("event", device, "port_err", "gid_change", "port_active")
            else:
                self.emulator.inject(trouble, device)
                with contextlib.suppress(RpcError):
                    meanwhile()
                self.emulator.inject("plug", device)

    def play(self, seed):
        with concurrent.futures.ThreadPoolExecutor(len(self.actors)) as threads:
            for turn in [threads.submit(actor.act, f"{seed}/{index}", ACTIONS_PER_ROUND)
                         for index, actor in enumerate(self.actors)]:
                turn.result()
        self.faults_fired += sum(fault["fired"] for device in self.emulator.dump()["devices"]
                                 for fault in device["faults"])
        for device in DEVICES:
            self.emulator.inject("clear", device)

    def held(self):
        """A device's oldest context is the daemon's own."""
        dump = self.emulator.dump()
        contexts = sorted(dump["contexts"], key=lambda context: context["id"])
        running = {device["name"] for device in dump["devices"] if device["state"] == "running"}
        own = {context["device"]: context for context in reversed(contexts)
               if context["device"] in running}
        return [*({**item, "type": "context"} for item in contexts if item not in own.values()),
                *dump["objects"]]

    def complaints(self, listed):
        connections = collections.Counter([self.admin, *(actor.user for actor in self.actors)])
        return [*self.model.differences(listed),
                *wrong_charges(listed, self.auditor.call("daemon.status"), connections),
                *disagreements(listed, self.held())]

    def eventually_none(self, find_complaints):
        """Clean-ups and late commands may still be under way."""
        found = []

        def is_quiet():
            found[:] = find_complaints()
            return not found

        try:
            wait_for(is_quiet, "agreement")
        finally:
            print(*found, sep="\n", end="")

    def audit(self):
        def look():
            listed = listed_objects(self.auditor)
            found = self.complaints(listed)
            if not found:
                self.model.settle(listed)
            return found

        self.eventually_none(look)

    def leftovers(self):
        """Destroys what is listed, and names all that remains."""
        for shown in self.auditor.list("object"):
            with contextlib.suppress(RpcError):
                self.auditor.call(f"{shown['kind']}.destroy", id=shown["id"], cascade=True)
        listed = listed_objects(self.auditor)
        extra = self.open_descriptors() - self.idle_descriptors
        return [*(f"{shown['id']} stays" for shown in listed), *self.complaints(listed),
                *([f"{extra} more descriptors are open than at the start"] if extra > 0 else [])]

    def wind_up(self):
        while self.actors:
            self.actors.pop().disconnect()
        self.model = Model()
        self.eventually_none(self.leftovers)


# libmlx5 hides the failed destroys of steering objects, so those meet every trouble but that.
@pytest.mark.parametrize("seed", range(FIRST_SEED, LAST_SEED + 1))
@pytest.mark.parametrize("troubles, settings, with_steering", [
    pytest.param(["fail"] * 8 + ["stall", "event"], {}, False, id="failures"),
    pytest.param(["stall", "fail", "event"], {"job_timeout_ms": 300}, False, id="deadlines"),
    pytest.param(["unplug", "fatal", "event", *["stall", "fail"] * 3], {"job_timeout_ms": 300},
                 False, id="everything"),
    pytest.param(["unplug", *["stall", "event"] * 4], {}, True, id="steering")])
def test_the_replies_the_lists_the_quotas_and_the_device_agree(start_daemon, emulator, troubles,
                                                               settings, with_steering, seed):
    daemon = start_daemon({**SETTINGS, **settings}, env=LIBMLX5_LEAKS if with_steering else {})
    world = World(daemon, emulator, troubles, with_steering)
    for number in range(ROUNDS):
        world.failing = UNMAKING if number % 2 else MAKING
        world.play(f"{seed}/{troubles}/{number}")
        world.audit()
    outcomes = sum((actor.outcomes for actor in world.actors), collections.Counter())
    world.wind_up()
    print(outcomes)
    kinds = {method for method in outcomes if method.endswith(".create")}
    assert len(kinds) >= 10 and world.faults_fired, "too little happened to mean anything"
