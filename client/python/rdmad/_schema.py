# SPDX-License-Identifier: MIT
"""Turns Python values into the protocol's and back, as the daemon's OpenRPC document says."""

from __future__ import annotations

import base64
import ipaddress
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from ._values import Descriptor, protocol_name

Node = Mapping[str, Any]

_ADDRESSES = (ipaddress.IPv4Address, ipaddress.IPv6Address, ipaddress.IPv4Network,
              ipaddress.IPv6Network)


class Referable:
    """Something other than a result that can stand for an object."""

    def _reference(self) -> str:
        raise NotImplementedError


class Schema:
    """Converts values by their types. Validation is left to the daemon."""

    def __init__(self, document: Node) -> None:
        self.methods: dict[str, Node] = {method["name"]: method for method in document["methods"]}
        self.groups: dict[str, str] = {group["name"]: group["description"]
                                       for group in document["x-groups"]}
        self._events = {event["name"]: event["schema"] for event in document["x-events"]}
        self._components: Node = document["components"]["schemas"]

    def fields(self, node: Node) -> Node:
        """The fields of a struct; empty for any other type."""
        for choices in "allOf", "anyOf":
            if choices in node:
                return self.fields(node[choices][0])
        if "$ref" in node:
            return self.fields(self._components[node["$ref"].rpartition("/")[2]])
        fields: Node = node.get("properties", {})
        return fields

    def params(self, method: str) -> dict[str, Node]:
        """Each parameter's type, with its description."""
        return {param["name"]: {**param["schema"], "description": param["description"],
                                "required": param["required"]}
                for param in self.methods.get(method, {}).get("params", ())}

    def encode_params(self, method: str, params: Node, files: list[Any]) -> Any:
        """Moves descriptors to `files`, and leaves their indices."""
        return self._encode({"properties": self.params(method)}, params, files)

    def _encode(self, node: Node, value: Any, files: list[Any]) -> Any:
        sort = node.get("x-type")
        if value is None or isinstance(value, bool):
            return value
        if sort == "fd":
            files.append(value)
            return len(files) - 1
        if isinstance(value, Referable):
            return value._reference()
        if isinstance(value, Mapping):
            if sort in ("ref", "device") and (key := "id" if sort == "ref" else "name") in value:
                return value[key]
            if sort == "map":
                return dict(value)
            fields = self.fields(node)
            return {name: self._encode(fields.get(name, {}), item, files)
                    for name, item in zip(map(protocol_name, value), value.values())}
        if isinstance(value, (bytes, bytearray, memoryview)):
            return base64.b64encode(bytes(value)).decode()
        if isinstance(value, _ADDRESSES) or (sort in ("u64", "hex") and isinstance(value, int)):
            return str(value)
        if isinstance(value, str):
            return [value] if sort in ("flags", "list") else value
        if isinstance(value, Iterable):
            return [self._encode(node.get("items", {}), item, files) for item in value]
        return value

    def decode_result(self, method: str, result: Any, descriptors: Sequence[Descriptor]) -> Any:
        if method == "event.list":
            result["items"] = [self.decode_event(event) for event in result["items"]]
            return result
        described = self.methods.get(method, {}).get("result", {}).get("schema", {})
        return self._decode(described, result, descriptors)

    def decode_event(self, event: Any) -> Any:
        return self._decode(self._events.get(event["type"], {}), event, ())

    def _decode(self, node: Node, value: Any, descriptors: Sequence[Descriptor]) -> Any:
        sort = node.get("x-type")
        if value is None or sort == "json":
            return value
        if isinstance(value, dict):
            fields = self.fields(node)
            for name, item in value.items():
                value[name] = self._decode(fields.get(name, {}), item, descriptors)
        elif isinstance(value, list):
            return [self._decode(node.get("items", {}), item, descriptors) for item in value]
        elif sort == "fd":
            return descriptors[value]
        elif sort == "bytes":
            return base64.b64decode(value)
        elif sort in ("u64", "hex"):
            return int(value, 16 if value.startswith("0x") else 10)
        return value
