# SPDX-License-Identifier: MIT
"""rpc.discover: a valid OpenRPC document that describes everything the daemon does."""

import collections
import re

import jsonschema
import pytest

from harness import schema
from harness.client import request


def nodes(node):
    """Every JSON object in a document."""
    if isinstance(node, dict):
        yield node
    if isinstance(node, (dict, list)):
        for child in node.values() if isinstance(node, dict) else node:
            yield from nodes(child)


def assert_members(node, required, optional):
    """OpenRPC allows no other members, except extensions."""
    names = {name for name in node if not name.startswith("x-")}
    assert set(required.split()) <= names <= set(f"{required} {optional}".split()), node


def test_the_daemon_serves_the_document_that_it_prints(client):
    assert client.call("rpc.discover") == schema.document()


def test_the_document_has_the_structure_that_openrpc_asks_for():
    document = schema.document()
    assert_members(document, "openrpc info methods", "servers components externalDocs $schema")
    assert re.fullmatch(r"1\.[0-3]\.\d+", document["openrpc"])
    assert_members(document["info"], "title version", "description license contact termsOfService")
    assert len(schema.methods()) == len(document["methods"])
    for method in document["methods"]:
        assert_members(method, "name params result", "summary description tags paramStructure "
                       "errors links examples deprecated externalDocs servers")
        for content in [*method["params"], method["result"]]:
            assert_members(content, "name schema", "summary description required deprecated")
        assert len({param["name"] for param in method["params"]}) == len(method["params"])
        required = [param.get("required", False) for param in method["params"]]
        assert required == sorted(required, reverse=True), method["name"]


def test_every_schema_is_valid_and_every_reference_resolves():
    document = schema.document()
    for method in document["methods"]:
        for content in [*method["params"], method["result"]]:
            jsonschema.Draft7Validator.check_schema(content["schema"])
    for name, component in document["components"]["schemas"].items():
        assert re.fullmatch(r"[\w.-]+", name)
        jsonschema.Draft7Validator.check_schema(component)
    references = [node["$ref"] for node in nodes(document) if "$ref" in node]
    assert references and all(schema.resolve(reference) for reference in references)


def test_every_method_and_field_is_described():
    for method in schema.methods().values():
        assert method.get("summary") or method.get("description"), method["name"]
        assert all(param["description"] for param in method["params"]), method["name"]
    for name, component in schema.document()["components"]["schemas"].items():
        assert all(field["description"] for field in component["properties"].values()), name


def test_every_kind_has_the_four_common_methods_and_every_reference_names_a_kind():
    verbs = collections.defaultdict(set)
    for name in schema.methods():
        group, verb = name.split(".")
        verbs[group].add(verb)
    kinds = {group for group in verbs if "create" in verbs[group]}
    assert kinds >= set("context pd mr mw comp_channel cq srq ah qp".split())
    assert all(verbs[kind] >= {"create", "get", "list", "destroy"} for kind in kinds)
    named = {node["x-kind"] for node in nodes(schema.document()) if "x-kind" in node}
    assert named <= kinds | {"any"}


def test_every_method_exists_and_refuses_an_unknown_parameter(client):
    for name in schema.methods():
        error = client.fails("EINVAL", name, no_such_parameter=1)
        assert (error.code, error.data["field"]) == (-32602, "no_such_parameter"), name


def test_every_parameter_refuses_a_value_of_the_wrong_type(client):
    for name, method in schema.methods().items():
        for param in method["params"]:
            if "type" in param["schema"]:
                wrong = "type" if param["schema"]["x-type"] == "map" else {"wrong": "type"}
                error = client.fails("EINVAL", name, **{param["name"]: wrong})
                assert (error.code, error.data["field"]) == (-32602, param["name"]), name


def test_a_misspelt_method_or_parameter_gets_a_suggestion(client):
    client.send(request("pd.craete", 1))
    assert "pd.create" in client.receive()["error"]["data"]["hint"]
    assert "cascade" in client.fails("EINVAL", "pd.destroy", id="p", cascad=True).data["hint"]


def test_the_harness_notices_a_result_that_breaks_its_schema(client):
    status = client.call("daemon.status")
    for wrong in ({**status, "version": 1}, {**status, "undocumented": 1}, {}):
        with pytest.raises(AssertionError):
            schema.check_result("daemon.status", wrong)
