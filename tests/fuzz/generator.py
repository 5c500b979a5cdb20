# SPDX-License-Identifier: MIT
"""Makes up parameters from the schema: mostly valid, with values at and just beyond each limit."""

import base64
import collections
import copy
import functools
import re

from harness import schema

EDGES = [value + step for value in (1 << bits for bits in (7, 8, 16, 24, 31, 32, 53, 63, 64))
         for step in (-1, 0)]
SMALL = [0, 1, 1, 1, 2, 3, 4, 7, 8, 16, 32, 64, 128, 512, 4096]
BYTE_COUNTS = [0, 1, 4, 8, 14, 16, 18, 32, 40, 48, 64, 1023, 4096]
WRONG = [None, True, -1, 1.5, "", "\0", "é" * 300, [], [[]], {}, {"": {}}, "-1", "1e99EiB", "0x"]

# A size between these might really be allocated, which would only take long.
AFFORDABLE, IMPOSSIBLE = 4 << 20, 1 << 47

# The emulator's own, or nobody's.
GIDS = ["::ffff:192.0.2.1", "::ffff:192.0.2.2", "::"]
MULTICAST_GID = "ff0e::1"
TEXTS = {
    "_ip": ["192.0.2.1", "192.0.2.0/24", "0.0.0.0/0", "fd00::1", "::/0", "fd00::/129", "1.2.3.4/"],
    "_mac": ["02:00:00:00:00:01", "00:00:00:00:00:00", "ff:ff:ff:ff:ff:ff"],
    "allow": ["root", "@root", "0", "4294967296", "@"],
    "cursor": ["0", "1", "18446744073709551615"],
    "netdev": ["emu0", "emu1"],
    "types": ["port_err", "completion", "gap"],
}


def fields_of(node):
    """The rows of a struct."""
    described = schema.resolve(node["allOf"][0]["$ref"])
    return {name: {**row, "required": name in described["required"]}
            for name, row in described["properties"].items()}


@functools.cache
def params_of(method):
    return {param["name"]: {**param["schema"], "required": param["required"]}
            for param in schema.methods()[method]["params"]}


def applies(row, value):
    when = row.get("x-when")
    return not when or value.get(when["field"]) in when["values"]


class Generator:
    """`objects` are the live ones. `accepted` has, by method, the parameters of good calls."""

    def __init__(self, random, devices, fd_count):
        self.random, self.devices, self.fd_count = random, devices, fd_count
        self.objects = []
        self.accepted = collections.defaultdict(list)
        self.seen = collections.defaultdict(list)
        self.context = None

    def chance(self, share):
        return self.random.random() < share

    def pick(self, choices):
        return self.random.choice(choices)

    def learn(self, method, params, result):
        """Records an accepted call. Keys and numbers in its reply are reused under their names."""
        self.accepted[method].append(params)
        if method.endswith(".create"):
            self.objects.append(result)
        for name, value in result.items():
            if name == "endpoint" or type(value) is int:
                self.seen[name].append(value)

    def params(self, method, depth=0):
        """New parameters, or a small change to some that were accepted."""
        rows = params_of(method)
        if depth == 0:
            self.context = self.pick(self.objects)["context"] if self.objects else None
        if method == "txn.run" and depth == 0:
            steps = [self.pick(list(self.accepted)) for _ in range(self.pick([0, 1, 2, 3, 5]))]
            return {"steps": [{"method": step, "params": self.params(step, 1)} for step in steps],
                    "dry_run": self.chance(0.2)}
        if method == "config.apply" and depth == 0:
            return {**self.struct(rows, 0), "name": self.pick("ab"), "objects": self.entries()}
        if not rows or not self.accepted.get(method) or self.chance(0.3):
            return self.struct(rows, depth)
        params = copy.deepcopy(self.pick(self.accepted[method]))
        params.pop("name", None)
        for _ in range(self.pick([1, 1, 2])):
            self.change(params, rows, depth)
        return params

    def entries(self):
        creates = [method for method in self.accepted if method.endswith(".create")]
        return [{**self.params(method, 1), "kind": method.split(".")[0], "name": f"entry{index}"}
                for index in range(self.pick([0, 1, 1, 2, 3])) for method in [self.pick(creates)]]

    def change(self, value, rows, depth):
        name = self.pick([name for name in rows if applies(rows[name], value)] or list(rows))
        row, inner = rows[name], value.get(name)
        if isinstance(inner, list) and inner:
            row, inner = row.get("items", {}), self.pick(inner)
        if isinstance(inner, dict) and row.get("x-type") == "struct":
            self.change(inner, fields_of(row), depth + 1)
        elif isinstance(inner, str) and row.get("x-type") == "bytes" and self.chance(0.7):
            value[name] = self.flip(inner)
        elif name in value and self.chance(0.15):
            del value[name]
        else:
            value[name] = self.value(name, rows[name], depth)

    def flip(self, text):
        at = self.random.randrange(len(text) or 1)
        return text[:at] + self.pick("ABQg/") + text[at + 1:]

    def correct(self, method, params, error):
        """Tries something else for the field that an error names. False if it names none."""
        if error.data.get("field") is None:
            return False
        *path, name = re.findall(r"[^.\[\]]+", re.sub(r"\[\d+\]$", "", error.data["field"])) or [""]
        value, rows = params, params_of(method)
        try:
            for word in path:
                value = value[int(word) if isinstance(value, list) else word]
                if not word.isdigit():
                    rows = fields_of(rows[word].get("items", rows[word]))
            if name in value and not rows[name]["required"] and self.chance(0.6):
                del value[name]
            else:
                value[name] = self.value(name, rows[name], len(path))
        except (LookupError, TypeError, ValueError):
            return False
        return True

    def struct(self, rows, depth):
        value = {}
        share = min(0.4, self.pick([0, 1, 2, 4]) / (len(rows) or 1)) / (1 + depth // 3)
        for name in sorted(rows, key=lambda name: "x-when" in rows[name]):
            row = rows[name]
            is_needed = row["required"] or row.get("x-required")
            if applies(row, value) and (is_needed or self.chance(share)):
                value[name] = self.value(name, row, depth)
        return value

    def value(self, name, row, depth):
        if name == "wait" and depth == 0:
            return False  # nobody else would publish the region, so no reply would come
        if self.chance(0.02):
            return copy.deepcopy(self.pick(WRONG))
        sort = row["x-type"]
        if sort in ("int", "size", "rate", "u64", "hex", "double"):
            return self.number(name, row)
        if sort == "struct":
            if name == "remote" and self.seen["endpoint"] and self.chance(0.8):
                return dict(self.pick(self.seen["endpoint"]))
            return self.struct(fields_of(row), depth + 1)
        if sort == "list":
            return [self.value(name, row["items"], depth) for _ in range(self.length(row, depth))]
        if sort == "flags":
            names = row["items"]["enum"]
            return self.random.sample(names, min(len(names), self.pick([0, 1, 1, 2, 3, 64])))
        if sort == "bytes":
            return self.bytes(row)
        if sort == "ref":
            return self.reference(row["x-kind"])
        return self.pick(row.get("enum") or self.plain_choices(name, sort))

    def plain_choices(self, name, sort):
        by_type = {"bool": [True, False], "fd": range(self.fd_count + 1), "device": self.devices,
                   "gid": [*GIDS, MULTICAST_GID] if name == "gid" else GIDS, "json": [{}],
                   "map": [{}, {"a": "b", "c": ""}, {"": "a"}, {"a": 1}, {"a": "n" * 257}]}
        by_name = next((texts for end, texts in TEXTS.items() if name.endswith(end)), None)
        return by_type.get(sort) or by_name or [
            "a", "b", f"n{self.random.randrange(1000)}", "n" * 128, "n" * 129, "root/a"]

    def number(self, name, row):
        low, high = row.get("minimum", 0), row.get("maximum", (1 << 64) - 1)
        alike = [values for key, values in self.seen.items()
                 if values and key != "endpoint" and name.endswith(key.replace("qp_num", "qpn"))]
        if alike and self.chance(0.4):
            number = self.pick(self.pick(alike))
        elif self.chance(0.6):
            number = min(max(self.pick(SMALL), low), high)
        else:
            number = self.pick([low - 1, low, high - 1, high, high, high + 1,
                                *(edge for edge in EDGES if edge <= high)])
        if row["x-type"] == "size" and "offset" not in name and AFFORDABLE < number < IMPOSSIBLE:
            return AFFORDABLE
        return str(number) if row["x-type"] in ("u64", "hex") else number

    def length(self, row, depth):
        most = row.get("maxItems", 33)
        if depth < 2 and most <= 256 and self.chance(0.05):
            return self.pick([0, most, most + 1])
        return max(row.get("minItems", 0), self.pick([1, 1, 1, 2, 3]))

    def bytes(self, row):
        low, high = row.get("x-min-bytes", 0), min(row.get("x-max-bytes", 1 << 16), 1 << 16)
        count = self.pick([max(low - 1, 0), low, high, high + 1,
                           *(count for count in BYTE_COUNTS if low <= count <= high)])
        content = self.pick([bytes(count), b"\xff" * count, self.random.randbytes(count)])
        return base64.b64encode(content).decode()

    def reference(self, kind):
        """Mostly of the right kind, and in the context that the call's other references are in."""
        right = [item for item in self.objects if kind in ("any", item["kind"])]
        near = [item for item in right if item["context"] == self.context]
        among = self.objects if self.chance(0.02) else near if near and self.chance(0.95) else right
        if not among:
            return f"{kind}:0"
        chosen = self.pick(among)
        self.context = chosen["context"]
        return chosen["id"]
