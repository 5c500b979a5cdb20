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


@functools.cache
def _event_validator(event_type):
    (described,) = (event for event in document()["x-events"] if event["name"] == event_type)
    return jsonschema.Draft7Validator(_closed(described["schema"]))


def _check(validator, value, what):
    errors = [f"{list(error.absolute_path)}: {error.message}"
              for error in validator.iter_errors(value)]
    assert not errors, f"{what} breaks its schema: {errors}"


def check_result(method, result):
    # Each type of event adds fields of its own to those that the method describes.
    if method == "event.list":
        for event in result["items"]:
            _check(_event_validator(event["type"]), event, f"the event {event['type']}")
        result = {**result, "items": []}
    _check(_validator(method), result, f"the result of {method}")
