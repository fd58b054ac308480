"""The JSON Schema of ops.toml and its reference page, both made from the typed settings."""

import json
from collections.abc import Iterator
from typing import Any

import msgspec

from ..project.settings import Settings

type Schema = dict[str, Any]

_INTRODUCTION = """# ops.toml

`ops.toml` sits in the root of the tree, and `opkiln init` writes a first one. Flags beat the environment, which beats
the file. A misspelt key is an error that names the nearest right one.

`opkiln schema --markdown` prints this page, and `opkiln schema` the [JSON Schema](ops.schema.json). For completion and
checks in an editor that uses Taplo or Tombi, save the schema beside `ops.toml` and start that file with
`#:schema ./ops.schema.json`."""


def schema() -> Schema:
    made = _without_null(json.loads(msgspec.json.encode(msgspec.json.schema(Settings))))
    tables = made["$defs"]
    root = tables.pop(Settings.__name__)
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **root, "title": "ops.toml", "$defs": tables}


def _without_null(node: Any) -> Any:
    """TOML has no null: such a key is left out instead."""
    if isinstance(node, list):
        return [_without_null(each) for each in node if each not in (None, {"type": "null"})]
    if not isinstance(node, dict):
        return node
    node = {key: _without_null(value) for key, value in node.items() if value is not None}
    return node.pop("anyOf")[0] | node if len(node.get("anyOf", ())) == 1 else node


def markdown() -> str:
    whole = schema()
    return "\n".join([_INTRODUCTION, *_sections(whole, "", whole["$defs"])]) + "\n"


def _sections(table: Schema, path: str, tables: dict[str, Schema]) -> Iterator[str]:
    rows, inner = [], {}
    for key, value in table["properties"].items():
        named = value.get("additionalProperties") or {}
        if reference := value.get("$ref") or named.get("$ref"):
            suffix = "" if "$ref" in value else ".UNIT" if key == "unit" else ".NAME"
            inner[f"{path}.{key}{suffix}".lstrip(".")] = tables[reference.rpartition("/")[2]]
        else:
            default = f"`{json.dumps(value['default'])}`" if "default" in value else ""
            cells = f"`{key}`", _type(value), default, value["description"]
            rows.append(f"| {' | '.join(cell.replace('|', '\\|') for cell in cells)} |")
    if rows:
        yield from ("", f"## `[{path}]`", "", table["description"], "")
        yield from ("| Key | Type | Default | Meaning |", "|---|---|---|---|", *rows)
    for name, each in inner.items():
        yield from _sections(each, name, tables)


def _type(value: Schema) -> str:
    if "enum" in value:
        return ", ".join(f"`{json.dumps(choice)}`" for choice in value["enum"])
    if "anyOf" in value:
        return " or ".join(map(_type, value["anyOf"]))
    if "prefixItems" in value:
        return f"list of {len(value['prefixItems'])} {_type(value['prefixItems'][0])}s"
    if value["type"] == "array":
        return f"list of {_type(value['items'])}s"
    return "table" if value["type"] == "object" else str(value["type"])
