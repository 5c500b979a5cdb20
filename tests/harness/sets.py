# SPDX-License-Identifier: MIT
"""What the tests of declared state share."""

import json

from harness.programs import wait_for


def qos(device="mlx5_0", **changes):
    """A tree, with its root last. Each keyword changes an entry or, with None, drops it."""
    entries = {
        "storage": {"kind": "sched_leaf", "parent": "root", "bw_share": 7},
        "backup": {"kind": "sched_leaf", "parent": "root", "bw_share": 3, "max_avg_bw": "4Gbit"},
        "root": {"kind": "sched_node", "device": device},
    }
    names = [name for name in {**entries, **changes} if changes.get(name, {}) is not None]
    return [{"name": name, **entries.get(name, {}), **changes.get(name, {})} for name in names]


def text_of(objects, **header):
    """A file in which entry N stands on line N + 2."""
    lines = ",\n".join(json.dumps(entry) for entry in objects)
    return json.dumps({"version": 1, **header})[:-1] + f', "objects": [\n{lines}]}}\n'


def write_set(folder, name, objects, /, **header):
    """Writes a file of objects.d, from entries or from text."""
    path = folder / "objects.d" / f"{name}.json"
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(objects if isinstance(objects, str) else text_of(objects, **header))
    return path


def ids(client):
    """The id of each named object."""
    return {item["name"]: item["id"] for item in client.list("object") if item["name"]}


def actions(plan):
    return {change["name"]: change["action"] for change in plan["changes"]}


def statuses(client):
    return {item["name"]: item for item in client.list("config")}


def wait_for_state(client, name, state):
    def look():
        status = statuses(client).get(name)
        return status if status and status["state"] == state else None

    return wait_for(look, f"the set {name} to be {state}")


def reload(daemon, client):
    """Reloads, and waits for all that follows from it."""
    daemon.reload()
    wait_for(lambda: all(item["state"] != "applying" for item in client.list("config")), "the sets")
    return statuses(client)


def leaves(emulator):
    """The weight and the cap of each leaf, in the device's own view."""
    return sorted((item["bw_share"], item["max_avg_bw"])
                  for item in emulator.objects("sched_element") if item["element_type"] == "leaf")


def shared_qos(**changes):
    """The same tree as qos(), on the context of a region "r" that the set declares too."""
    root = {"device": None, "region": "r", **changes.pop("root", {})}
    region = {"kind": "region", "size": "1MiB", "devices": ["mlx5_0"], **changes.pop("r", {})}
    return [{key: value for key, value in entry.items() if value is not None}
            for entry in qos(root=root, r=region, **changes)]


def shaping(emulator):
    """The QP numbers under each leaf's weight, in the device's own view of its only tree."""
    elements = emulator.objects("sched_element")
    assert [item["parent"] for item in elements].count(None) == 1
    return sorted((item["bw_share"], item["qps"])
                  for item in elements if item["element_type"] == "leaf")
