# SPDX-License-Identifier: MIT
"""A client that does things at random, and tells the model what the daemon answered."""

import collections
import contextlib
import random

from harness.client import RpcError, request
from harness.recipes import CONTEXT, DEVICE, PARTS, SUBJECT, resolve

DEVICES = ("mlx5_0", "mlx5_1")
INTERNAL_ERROR = -32603
RECENT = 40

# Fields whose values may be spelled like a part, and are no reference.
NOT_REFERENCES = {"type", "allow"}


def with_ids(value, made, device):
    """A recipe's parameters, with its names for parts turned into ids."""
    if isinstance(value, dict):
        return {key: item if key in NOT_REFERENCES else with_ids(item, made, device)
                for key, item in value.items()}
    if isinstance(value, list):
        return [with_ids(item, made, device) for item in value]
    if value == DEVICE:
        return device
    return made[value]["id"] if isinstance(value, str) and value in made else value


class Site:
    """A context and the parts in it. All connections of a user build on the persistent ones."""

    def __init__(self, device, persist, is_default):
        self.device, self.persist, self.is_default = device, persist, is_default
        self.made = {}

    def params(self, params, made):
        params = with_ids(resolve(params, made), made, self.device)
        if self.is_default and params.get("context") == CONTEXT:
            params = {**params, "context": None, "device": self.device}
        return {key: value for key, value in params.items() if value is not None}


def new_sites(persist):
    return [Site(device, persist, is_default) for device in DEVICES for is_default in (True, False)]


class Actor:
    """Its methods in ACTIONS each take a generator of their own, so that no outcome of a race
    changes which actions follow."""

    ACTIONS = {"build": 24, "transact": 6, "destroy": 14, "inspect": 8, "move_data": 5,
               "reconnect": 2, "vanish": 2, "disturb": 5}

    def __init__(self, world, capped, recipes, shared_sites):
        self.world, self.model, self.capped = world, world.model, capped
        self.recipes, self.shared_sites = recipes, shared_sites
        self.outcomes = collections.Counter()
        self.connect()
        self.user = self.client.call("daemon.status")["user"]

    def connect(self):
        self.client = self.world.daemon.connect(capped=self.capped)
        self.client.call("event.subscribe")
        self.sites = [*self.shared_sites, *new_sites(persist=False)]

    def disconnect(self):
        self.model.disconnected(self.client)
        self.client.close()

    def act(self, seed, count):
        chance = random.Random(seed)
        for action in chance.choices(list(self.ACTIONS), self.ACTIONS.values(), k=count):
            with contextlib.suppress(RpcError):
                getattr(self, action)(random.Random(chance.random()))
            self.client.notifications.clear()

    def call(self, method, /, **params):
        try:
            result = self.client.call(method, **params)
        except RpcError as error:
            assert error.code != INTERNAL_ERROR, f"{method} {params}: {error}"
            self.outcomes[error.errno] += 1
            raise
        self.outcomes[method] += 1
        return result

    def create(self, kind, **params):
        shown = self.call(f"{kind}.create", **params)
        self.model.created(shown, self.client)
        return shown

    def create_at(self, site, made, kind, params):
        lifetime = {"persist": True} if site.persist else {}
        try:
            return self.create(kind, **site.params(params, made), **lifetime)
        except RpcError as error:
            if error.errno in ("ENOENT", "ENODEV"):
                site.made = {}
            raise

    def parts(self, site, needs):
        """Makes what the site lacks. Others may destroy any of it at any time."""
        kept = site.made
        made = dict(kept)
        rows = {CONTEXT: ("context", {"device": DEVICE}), **PARTS}
        for name in needs if site.is_default else (CONTEXT, *needs):
            if name not in made:
                made[name] = kept[name] = self.create_at(site, made, *rows[name])
        return made

    def build(self, chance):
        site, recipe = chance.choice(self.sites), chance.choice(self.recipes)
        made = self.parts(site, recipe.needs)
        shown = made[SUBJECT] = self.create_at(site, made, recipe.kind, recipe.params)
        for change in recipe.changes:
            self.call(f"{recipe.kind}.modify", id=shown["id"], **resolve(change, made))

    def steps(self, chance):
        """Creates on both devices, which half the time end in one that only a device refuses."""
        steps = []
        for device in chance.sample(DEVICES, chance.randint(1, 2)):
            pd, cq = (f"{kind}-{chance.getrandbits(64):x}" for kind in ("pd", "cq"))
            steps += [("pd.create", {"device": device, "name": pd}),
                      ("cq.create", {"device": device, "name": cq}),
                      ("mr.create", {"pd": pd, "length": 8192}),
                      ("qp.create", {"pd": pd, "send_cq": cq})]
        if chance.random() < 0.5:
            steps.append(("dm.create", {"device": device, "length": "1GiB"}))
        return [{"method": method, "params": params} for method, params in steps]

    def transact(self, chance):
        """Where an undo fails too, the steps before it stand."""
        try:
            results = self.call("txn.run", steps=self.steps(chance))["results"]
        except RpcError as error:
            results = error.data.get("results", [])
        for shown in results:
            self.model.created(shown, self.client)

    def victim(self, chance):
        return chance.choice(self.model.recent(self.user, RECENT) or [{"kind": "pd", "id": "none"}])

    def destroy(self, chance):
        cascade, shown = chance.random() < 0.6, self.victim(chance)
        try:
            self.model.removed(
                self.call(f"{shown['kind']}.destroy", id=shown["id"], cascade=cascade)["destroyed"])
        except RpcError as error:
            if error.errno != "ENOENT" and (cascade or error.errno == "ETIMEDOUT"):
                self.model.doubt(shown["id"])

    def inspect(self, chance):
        device, shown = chance.choice(DEVICES), self.victim(chance)
        self.call(f"{shown['kind']}.list", limit=5)
        self.call(chance.choice(["port.get", "gid.list", "mlx5.query_device"]), device=device)
        self.call(f"{shown['kind']}.get", id=shown["id"])

    def move_data(self, chance):
        """Leaves completions on their way, for the loop to relay while other things happen."""
        site = chance.choice(self.sites)
        made = self.parts(site, ("pd", "channel"))
        for name, params in {
                "mr": {"pd": "pd", "length": 4096, "access": ["local_write"]},
                "cq": {"channel": "channel", "relay": True},
                "mkey": {"pd": "pd"},
                "qp": {"pd": "pd", "send_cq": "cq", "mlx5_send_ops_flags": ["mkey_configure"]}
        }.items():
            made[name] = self.create_at(site, made, name, params)
        qp, mkey, memory = made["qp"]["id"], made["mkey"]["id"], {"mr": made["mr"]["id"]}
        self.call("qp.connect", id=qp, remote=made["qp"]["endpoint"])
        made["mkey"]["uses"].append(memory["mr"])
        self.call("mkey.configure", id=mkey, qp=qp, layout={"entries": [memory]})
        self.call("qp.post_recv", id=qp, wrs=[{"sg_list": [memory]}] * 8)
        self.call("qp.post_send", id=qp, wrs=[{"sg_list": [{"mkey": mkey}]}] * 8)

    def reconnect(self, _chance):
        self.disconnect()
        self.connect()

    def vanish(self, chance):
        """Goes with whole requests unanswered, and half of another."""
        steps, shown = self.steps(chance), self.victim(chance)
        self.model.doubt(shown["id"])
        self.client.send([request("txn.run", 1, steps=steps),
                          request(f"{shown['kind']}.destroy", 2, id=shown["id"], cascade=True)])
        self.client.send(b'{"jsonrpc": "2.0", "method": "pd.cre')
        self.reconnect(chance)

    def disturb(self, chance):
        self.world.disturb(chance, meanwhile=lambda: self.build(chance))
