# SPDX-License-Identifier: MIT
"""Writes the OpenRPC document out as Markdown: every method, event type and record."""

import json
from typing import Any, Iterator

Schema = dict[str, Any]

INTRODUCTION = """# Methods

Every method, event type and record of the [protocol](protocol.md), which explains the types.
This page is made from the document that `rpc.discover` returns. In [rdmactl](rdmactl.md), the
method `KIND.VERB` is `rdmactl KIND VERB`, and each parameter is an option.
"""

# Bounds that only restate the width of a C type tell the reader nothing.
MAX_SHOWN_BOUND = 2**31 - 2


def record_name(schema: Schema) -> str:
    inner = (schema.get("allOf") or schema.get("anyOf") or [schema])[0]
    return str(inner.get("$ref", "")).rpartition("/")[2]


def type_of(schema: Schema) -> str:
    kind = str(schema.get("x-type", "json"))
    if kind == "list":
        return f"list of {type_of(schema['items'])}"
    if kind == "ref":
        return f"ref to {schema['x-kind']}"
    return f"record {record_name(schema)}" if record_name(schema) else kind


def quoted(names: list[Any]) -> str:
    return ", ".join(f"`{name}`" for name in names)


def constraints(schema: Schema) -> Iterator[str]:
    item = schema.get("items", schema)
    if "x-unit" in schema:
        yield f"In {schema['x-unit']}"
    if "minimum" in schema and 0 < schema.get("maximum", 0) <= MAX_SHOWN_BOUND:
        yield f"From {schema['minimum']} to {schema['maximum']}"
    if choices := item.get("enum") or item.get("x-enum"):
        yield f"{'One' if item is schema else 'Any'} of {quoted(choices)}"
    if when := schema.get("x-when"):
        need = "Required" if schema.get("x-required") else "Only"
        yield f"{need} where `{when['field']}` is {quoted(when['values'])}"
    if "default" in schema:
        yield f"Default: `{json.dumps(schema['default'])}`"


def field_table(record: Schema, required: list[str]) -> str:
    rows = ["| Field | Meaning |", "|---|---|"]
    for name, schema in record.get("properties", {}).items():
        sentences = [schema["description"], *constraints(schema)]
        meaning = " ".join(f"{sentence.rstrip('.')}." for sentence in sentences)
        need = ", required" if name in required else ""
        rows.append(f"| `{name}` ({type_of(schema)}{need}) | " + meaning.replace("|", r"\|") + " |")
    return "\n".join(rows) if rows[2:] else ""


def describe_method(method: Schema) -> Iterator[str]:
    params, result = method["params"], method["result"]["schema"]
    fields = {param["name"]: {**param["schema"], "description": param["description"]}
              for param in params}
    yield f"### {method['name']}"
    yield f"{method['summary']}. Role: {method['x-role']}."
    yield field_table({"properties": fields},
                      [param["name"] for param in params if param["required"]])
    if result.get("properties"):
        yield from ("Returns:", field_table(result, []))
    else:
        yield f"Returns {type_of(result)}."


def sections(document: Schema) -> Iterator[str]:
    yield INTRODUCTION
    for group in document["x-groups"]:
        yield from (f"## {group['name']}", f"{group['description']}.")
        for method in document["methods"]:
            if method["name"].startswith(f"{group['name']}."):
                yield from describe_method(method)
    yield "## Event types"
    yield "| Type | Meaning |\n|---|---|\n" + "\n".join(
        f"| `{event['name']}` ({type_of(event['schema'])}) | {event['description']}. |"
        for event in document["x-events"])
    yield "## Records"
    yield f"The `data` of an error is {type_of(document['x-error-data'])}."
    for name, record in sorted(document["components"]["schemas"].items()):
        required = record.get("required", []) if name.endswith("_input") else []
        yield from (f"### record {name}", field_table(record, required) or "It has no fields.")


def to_markdown(document: Schema) -> str:
    return "\n\n".join(filter(None, sections(document))) + "\n"
