# SPDX-License-Identifier: MIT
"""For every kind, fails each device command of create, modify and destroy in turn.

After each, the daemon's lists and the emulator's dump must agree. The kinds come from the schema,
and what is particular to one is in harness/recipes.py."""

import itertools

import pytest

from harness import schema
from harness.agreement import disagreements, listed_objects
from harness.client import RpcError
from harness.programs import wait_for
from harness.recipes import (HIDES_FAILED_DESTROY, NEEDS_NO_COMMAND, RECIPES, SUBJECT, TRACES,
                             VFIO_TRACES, prepare, resolve)
from harness.vfio import ADDRESS, OPTION, with_vfio

# Only a dr_domain takes more, to make the same queue 14 times.
MOST_COMMANDS = 32
NEVER = 10000


def kinds_with(verb):
    return {name.split(".")[0] for name in schema.methods() if name.endswith(f".{verb}")}


def test_every_kind_has_a_recipe():
    kinds = kinds_with("create")
    assert {recipe.kind for recipe in RECIPES} == kinds
    assert set(TRACES) == kinds
    assert {recipe.kind for recipe in RECIPES if recipe.changes} == kinds & kinds_with("modify")


class Walk:
    def __init__(self, emulator, daemon, recipe):
        self.emulator, self.daemon, self.recipe = emulator, daemon, recipe
        self.watcher = daemon.connect()
        self.traces = VFIO_TRACES if recipe.device == ADDRESS else TRACES
        idle = emulator.dump()
        self.daemons_contexts = {context["id"] for context in idle["contexts"]}
        self.daemons_eqns = {item["eqn"] for item in idle["objects"] if item["type"] == "eq"}
        self.calls = [("create", recipe.params), *(("modify", change) for change in recipe.changes),
                      ("destroy", {})]

    def held(self, dump):
        return [*({**context, "type": "context"} for context in dump["contexts"]
                  if context["id"] not in self.daemons_contexts),
                *(item for item in dump["objects"]
                  if item["type"] != "eq" or item["eqn"] not in self.daemons_eqns)]

    def assert_agreement(self, dump, when):
        assert not disagreements(listed_objects(self.watcher), self.held(dump), self.traces), when

    def prepare(self, client, position):
        """Does all that comes before that call, and returns its method and parameters."""
        made = prepare(client, self.recipe)
        for index, (verb, params) in enumerate(self.calls):
            method = f"{self.recipe.kind}.{verb}"
            params = {**resolve(params, made), "name" if verb == "create" else "id": SUBJECT}
            if index == position:
                return method, params
            made.setdefault(SUBJECT, client.call(method, **params))

    def attempt(self, position, nth):
        """Makes that call with its nth command failing. Returns the command, if it has so many."""
        client = self.daemon.connect()
        method, params = self.prepare(client, position)
        self.emulator.inject("fail", self.recipe.device, "any", "--nth", nth)
        try:
            client.call(method, **params)
            error = None
        except RpcError as refusal:
            error = refusal
        dump = self.emulator.dump()
        fault = dump["devices"][0]["faults"][-1]
        if fault["pending"]:
            self.emulator.inject("clear", self.recipe.device)

        when = f"{method} with command {nth} ({fault['fired_on']}) failing"
        assert fault["fired"] or not error, f"{method} failed by itself: {error}"
        self.assert_agreement(dump, when)
        exists = any(item["name"] == SUBJECT for item in self.watcher.list("object"))
        assert exists == {"create": not error, "modify": True,
                          "destroy": bool(error)}[method.split(".")[1]], when
        if error:
            client.call(method, **params)
            self.assert_agreement(self.emulator.dump(), f"{when}, and then again")

        if any(item["name"] == SUBJECT and item["persist"] for item in client.list("object")):
            client.call(f"{self.recipe.kind}.destroy", id=SUBJECT)
        client.close()
        wait_for(lambda: not self.watcher.list("object"), "the connection's objects to go")
        return fault["fired_on"]

    def fail_each_command(self, position):
        hidden = self.calls[position][0] == "destroy" and self.recipe.kind in HIDES_FAILED_DESTROY
        most = 0 if hidden else MOST_COMMANDS
        failed = list(itertools.takewhile(
            bool, (self.attempt(position, nth) for nth in range(1, most + 1))))
        if len(failed) == most:
            assert not self.attempt(position, NEVER)
        return failed


def on_its_device(recipe):
    alone = (with_vfio(devices=0) if recipe.device == ADDRESS
             else pytest.mark.emulator(devices=1, arguments=recipe.emulator_arguments))
    return pytest.param(recipe, marks=alone, id=f"{recipe.kind}-{recipe.variant}")


@pytest.mark.parametrize("recipe", map(on_its_device, RECIPES))
def test_no_failed_command_makes_the_daemon_and_the_device_disagree(emulator, start_daemon, recipe):
    daemon = start_daemon(arguments=OPTION if recipe.device == ADDRESS else ())
    walk = Walk(emulator, daemon, recipe)
    created, *modified, _ = (walk.fail_each_command(at) for at in range(len(walk.calls)))
    assert created or recipe.kind in NEEDS_NO_COMMAND, "a create without a command tests nothing"
    assert all(bool(failed) == recipe.changes_reach_device for failed in modified), (
        "a modify without a command tests nothing")
    walk.assert_agreement(emulator.dump(), "at the end")
