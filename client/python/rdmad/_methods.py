# SPDX-License-Identifier: MIT
"""Makes functions, with signatures and help, of the schema's methods."""

from __future__ import annotations

import inspect
import textwrap
from collections.abc import Callable, Iterator
from typing import Any, Generic, TypeVar

from ._schema import Node, Schema
from ._values import no_such, python_name

Outcome = TypeVar("Outcome")

WIDTH = 96


def _type_text(node: Node) -> str:
    sort = node.get("x-type", "json")
    if sort in ("list", "flags"):
        return f"list of {_type_text(node['items'])}"
    if names := node.get("enum") or node.get("x-enum"):
        return " | ".join(map(str, names))
    return str(node.get("x-kind") or {"struct": "dict"}.get(sort, sort))


def _remarks(node: Node) -> Iterator[str]:
    yield _type_text(node)
    if node.get("x-unit", "bytes") != "bytes":
        yield f"in {node['x-unit']}"
    if node.get("required") or node.get("x-required"):
        yield "required"
    if "default" in node:
        yield f"default {node['default']!r}"
    if when := node.get("x-when"):
        yield f"if {when['field']} is {' or '.join(when['values'])}"


def _describe(schema: Schema, fields: Node, indent: str) -> Iterator[str]:
    for name, node in fields.items():
        yield textwrap.fill(f"{python_name(name)} ({'; '.join(_remarks(node))}): "
                            f"{node['description']}", WIDTH, initial_indent=indent,
                            subsequent_indent=indent + " " * 8)
        yield from _describe(schema, schema.fields(node.get("items", node)), indent + " " * 4)


def _help(schema: Schema, name: str) -> str:
    method = schema.methods[name]
    parts = [f"{method['summary']}.", f"Needs the {method['x-role']} role."]
    if params := schema.params(name):
        parts.append("\n".join(["Parameters:", *_describe(schema, params, " " * 4)]))
    if shown := schema.fields(method["result"]["schema"]):
        parts.append(textwrap.fill(f"Returns: {', '.join(shown)}", WIDTH, subsequent_indent="    "))
    return "\n\n".join(parts)


def _positional_name(params: Node) -> str | None:
    """The one parameter that may go without its name."""
    return next((name for name in ("id", "device", "name")
                 if params.get(name, {}).get("required")), None)


def _signature(params: Node) -> inspect.Signature:
    subject, parameter = _positional_name(params), inspect.Parameter
    return inspect.Signature([
        parameter(python_name(name),
                  parameter.POSITIONAL_OR_KEYWORD if name == subject else parameter.KEYWORD_ONLY,
                  default=parameter.empty if params[name]["required"] else None)
        for name in sorted(params, key=lambda name: name != subject)])


def _function(schema: Schema, name: str, call: Callable[..., Outcome]) -> Callable[..., Outcome]:
    described = schema.params(name)
    subject = _positional_name(described)

    def method(*arguments: Any, **params: Any) -> Outcome:
        if not arguments:
            return call(name, **params)
        if subject is None or subject in params or len(arguments) > 1:
            raise TypeError(f"{name}() takes its parameters by name"
                            + (f", except for one {subject}." if subject else "."))
        return call(name, **{subject: arguments[0]}, **params)

    method.__module__, method.__qualname__ = "rdmad", name
    method.__name__, method.__doc__ = name.partition(".")[2], _help(schema, name)
    setattr(method, "__signature__", _signature(described))
    return method


class Group(Generic[Outcome]):
    """The methods whose names start alike. Each group has a class of its own, for help()."""

    def __getattr__(self, name: str) -> Callable[..., Outcome]:
        raise no_such(f"{type(self).__name__} has no method", name, dir(self))

    def __repr__(self) -> str:
        verbs = ", ".join(name for name in dir(self) if not name.startswith("_"))
        return f"<rdmad {type(self).__name__}: {verbs}>"


def make_group(schema: Schema, group: str, call: Callable[..., Outcome],
               **more: Callable[..., Any]) -> Group[Outcome]:
    functions = {python_name(name.partition(".")[2]): _function(schema, name, call)
                 for name in schema.methods if name.startswith(f"{group}.")}
    members: dict[str, object] = {verb: staticmethod(function)
                                  for verb, function in {**more, **functions}.items()}
    members.update(__module__="rdmad", __doc__=f"{schema.groups[group]}.")
    made: Group[Outcome] = type(group, (Group,), members)()
    return made
