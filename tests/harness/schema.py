# SPDX-License-Identifier: MIT
"""Holds replies to the daemon's own OpenRPC document."""

import functools
import json

import jsonschema

from harness.programs import program, run


@functools.cache
def document():
    return json.loads(run(program("rdmad"), "--schema").stdout)


@functools.cache
def methods():
    return {method["name"]: method for method in document()["methods"]}


def resolve(reference):
    return functools.reduce(lambda node, key: node[key], reference.split("/")[1:], document())


def _closed(node):
    """A copy of a schema, with references expanded, that also refuses undocumented fields."""
    if isinstance(node, list):
        return [_closed(item) for item in node]
    if not isinstance(node, dict):
        return node
    if isinstance(node.get("$ref"), str):
        return _closed(resolve(node["$ref"]))
    copy = {key: _closed(value) for key, value in node.items()}
    if copy.get("properties") and "type" in copy:
        copy.setdefault("additionalProperties", False)
    return copy


@functools.cache
def _validator(method):
    return jsonschema.Draft7Validator(_closed(methods()[method]["result"]["schema"]))


def check_result(method, result):
    errors = [f"{list(error.absolute_path)}: {error.message}"
              for error in _validator(method).iter_errors(result)]
    assert not errors, f"the result of {method} breaks its schema: {errors}"
