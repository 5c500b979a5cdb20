# SPDX-License-Identifier: MIT
"""What the daemon must hold, going only by its replies; and its quotas, going by its lists."""

import collections
import threading

DESCRIPTORS = {"context": 2, "comp_channel": 1, "cmd_comp": 1, "event_channel": 1, "umem": 1}
QUEUE_KINDS = {"cq", "qp", "srq", "wq", "dr_domain"}


class Model:
    """Clients report to it from their own threads."""

    def __init__(self):
        self.lock = threading.Lock()
        self.made = {}  # by id: the object as last shown
        self.makers = {}  # by id: the connection that an object lives and dies with
        self.destroyed = set()
        self.doubted = set()  # a destroy failed or was not answered, and may have got anywhere
        self.closed = set()

    def created(self, shown, connection):
        with self.lock:
            assert shown["id"] not in self.made, f"{shown['id']} was given out twice"
            self.made[shown["id"]] = shown
            if not shown["persist"]:
                self.makers[shown["id"]] = connection

    def removed(self, ids):
        with self.lock:
            assert self.destroyed.isdisjoint(ids), f"one of {ids} was destroyed twice"
            self.destroyed.update(ids)

    def doubt(self, object_id):
        with self.lock:
            self.doubted.add(object_id)

    def disconnected(self, connection):
        with self.lock:
            self.closed.add(connection)

    def recent(self, owner, count):
        """The newest objects of a user that no reply has called destroyed."""
        with self.lock:
            return [shown for shown in self.made.values()
                    if shown["owner"] == owner and shown["id"] not in self.destroyed][-count:]

    def may_be_gone(self, object_id):
        shown = self.made.get(object_id, {})
        return (object_id in self.doubted or self.makers.get(object_id) in self.closed
                or any(map(self.may_be_gone, shown.get("uses", ()))))

    def differences(self, listed):
        """What the daemon could not destroy or take back stays, but as a persistent object."""
        by_id = {shown["id"]: shown for shown in listed}
        for object_id in self.made.keys() - by_id.keys() - self.destroyed:
            if not self.may_be_gone(object_id):
                yield f"{object_id} has vanished"
        for object_id, shown in by_id.items():
            if object_id in self.destroyed:
                yield f"{object_id} is listed after its destruction"
            if not shown["persist"] and object_id not in self.makers:
                yield f"{object_id} is listed, and no reply had it"
            if not shown["persist"] and self.makers.get(object_id) in self.closed:
                yield f"{object_id} has outlived its connection"
            if not by_id.keys() >= set(shown["uses"]):
                yield f"{object_id} uses one of {shown['uses']} that is not there"

    def settle(self, listed):
        """Once all agrees, the lists tell what came of the calls that were not answered."""
        by_id = {shown["id"]: shown for shown in listed}
        self.destroyed |= self.made.keys() - by_id.keys()
        self.made.update({key: shown for key, shown in by_id.items() if not shown.get("default")})


def least_pinned(shown):
    if shown["kind"] == "region":
        return shown["size"]
    is_memory = shown["kind"] == "umem" or shown["kind"] == "mr" and shown["source"] != "dm"
    return shown["length"] if is_memory else 0


def descriptors_of(shown):
    if shown["kind"] == "mr":
        return int(shown["source"] != "dm")
    return DESCRIPTORS.get(shown["kind"], 0)


def wrong_charges(listed, status, connections):
    """Queues and regions are charged by estimates, which only give a bound from below."""
    owned = collections.defaultdict(list)
    for shown in listed:
        owned[shown["owner"]].append(shown)
    for usage in status["usage"]:
        own = owned.pop(usage["user"], [])
        live = [shown for shown in own if not shown["lost"]]
        kinds = {shown["kind"] for shown in live}
        for name, expected, is_exact in [
                ("connections", connections[usage["user"]], True),
                ("input_bytes", 0, True),
                ("objects", sum(not shown.get("default") for shown in own), True),
                ("descriptors", sum(map(descriptors_of, live)), "region" not in kinds),
                ("pinned_bytes", sum(map(least_pinned, live)), kinds.isdisjoint(QUEUE_KINDS))]:
            most = expected if is_exact else float("inf")
            if not usage["exempt"]:
                most = min(most, status["limits"][name])
            if not expected <= usage[name] <= most:
                yield f"{usage['user']} has {usage[name]} {name}, not {expected} to {most}"
    for owner in owned:
        yield f"{owner} has objects, and is charged nothing"
