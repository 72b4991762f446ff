"""Writes the SDKs' typed methods, docs/operations.md and docs/effect.schema.json from what the binary says.

Usage: python3 sdk/generate.py [--check]. SENDONCE names the binary; the default is the debug build.
"""

import itertools
import json
import keyword
import os
import subprocess
import sys
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parent.parent
NOTICE = "Written by sdk/generate.py. Do not edit."

Json = dict[str, Any]
Families = dict[str, list[Json]]


def fields(schema: Json) -> Iterator[tuple[str, Any, bool]]:
    """Each field's name and schema, and whether it is required."""
    return ((name, each, name in schema.get("required", ())) for name, each in schema.get("properties", {}).items())


def about(schema: Any) -> str:
    return " ".join(schema.get("description", "").split()) if isinstance(schema, dict) else ""


def camel(name: str) -> str:
    return name.title().replace("_", "").replace(".", "")


@dataclass
class Language:
    """Spells schemas as types, and collects the named ones."""

    words: dict[str, str]
    named: dict[str, str] = field(default_factory=dict)
    _names: dict[str, str] = field(default_factory=dict)

    def spell(self, schema: Any, root: Json, name: str = "") -> str:
        if not isinstance(schema, dict):
            return self.words["any"]
        if path := schema.get("$ref"):
            name = root["title"] if path == "#" else path.rpartition("/")[2]
            return self.spell(root if path == "#" else root["$defs"][name], root, name)
        if "properties" in schema or (name and any("properties" in it for it in schema.get("oneOf", ()))):
            return self.record(schema, root, name)
        if choices := schema.get("anyOf") or schema.get("oneOf"):
            return " | ".join(dict.fromkeys(self.spell(choice, root) for choice in choices))
        if values := schema.get("enum") or ([schema["const"]] if "const" in schema else None):
            return " | ".join(self.words["literal" if value else "any"].format(json.dumps(value)) for value in values)
        kinds = schema.get("type", "any")
        inner = self.spell(schema.get("items", schema.get("additionalProperties")), root)
        return " | ".join(self.words[kind].format(inner) for kind in (kinds if isinstance(kinds, list) else [kinds]))

    def record(self, schema: Json, root: Json, name: str) -> str:
        return self.words["object"].format(self.words["any"])

    def name_for(self, schema: Json, name: str) -> tuple[str, bool]:
        """A name that no other shape has, and whether it is new."""
        shape = name + json.dumps([schema.get("properties"), schema.get("oneOf")])
        if known := self._names.get(shape):
            return known, False
        taken = {*self._names.values(), *RESERVED}
        self._names[shape] = next(it for n in itertools.count(1) if (it := f"{name}{n if n > 1 else ''}") not in taken)
        return self._names[shape], True


RESERVED = ["Any", "Array", "Exact", "Host", "Literal", "Mapping", "Operations", "Promise", "Record", "Sequence"]


class PythonResults(Language):
    def record(self, schema: Json, root: Json, name: str) -> str:
        if not name or "oneOf" in schema or "anyOf" in schema:
            return super().record(schema, root, name)
        name, new = self.name_for(schema, name)
        if new:
            members = ((key, self.spell(each, root), required) for key, each, required in fields(schema))
            body = "".join(f"    {k!r}: {kind if sure else f'NotRequired[{kind}]'!r},\n" for k, kind, sure in members)
            self.named[name] = f"{name} = TypedDict({name!r}, {{\n{body}}})"
        return name


class TypeScript(Language):
    def record(self, schema: Json, root: Json, name: str) -> str:
        if name:
            name, new = self.name_for(schema, name)
            if new:
                self.named[name] = f"export type {name} = {self.record(schema, root, '')};"
            return name
        members = [f"{json.dumps(k)}{'' if sure else '?'}: {self.spell(it, root)}" for k, it, sure in fields(schema)]
        parts = [f"{{ {'; '.join(members)} }}"] if members else []
        if choices := schema.get("oneOf") or schema.get("anyOf"):
            parts.append(f"({' | '.join(self.spell(choice, root) for choice in choices)})")
        return " & ".join(parts) or "Record<string, never>"


def python(families: Families) -> str:
    words = {"any": "Any", "null": "None", "boolean": "bool", "integer": "int", "literal": "Literal[{}]"}
    words |= {"string": "str", "number": "Decimal", "array": "list[{}]", "object": "dict[str, {}]"}
    results = PythonResults(words)
    given = Language(words | {"number": "float | Decimal", "array": "Sequence[{}]", "object": "Mapping[str, Any]"})
    classes = []
    for prefix, define in ("", "def"), ("Async", "async def"):
        for family, operations in families.items():
            lines = [f"class _{prefix}{camel(family)}(Protocol):"]
            for it in operations:
                params, result, name = it["params"], it["result"], it["name"].partition(".")[2]
                usable = [each for each in fields(params) if not keyword.iskeyword(each[0]) and each[0] != "timeout"]
                listed = [f"{k}: {given.spell(each, params)}{'' if sure else ' = ...'}" for k, each, sure in usable]
                listed += ["timeout: float | None = None"]
                listed += ["**more: Any"] if len(usable) < len(list(fields(params))) else []
                returns = results.spell(result, result, result["title"])
                if not keyword.iskeyword(name):
                    lines += [f"    {define} {name}(self, *, {', '.join(listed)}) -> {returns}:"]
                    lines += [f"        {it['about']!r}"]
            classes.append("\n".join([*lines, "    def __getattr__(self, name: str) -> Any: ..."]))
        members = (f"    {family}: _{prefix}{camel(family)}" for family in families)
        classes.append("\n".join([f"class {prefix}Operations:", *members]))
    head = f'''"""{NOTICE}"""

# ruff: noqa
# fmt: off
from __future__ import annotations

import builtins
from collections.abc import Mapping, Sequence
from decimal import Decimal
from typing import TYPE_CHECKING, Any, Literal, Protocol, TypedDict

if TYPE_CHECKING:
    from typing_extensions import NotRequired'''
    # A method may be named `list`, which would hide the type.
    return "\n\n".join([head, *results.named.values(), *classes]).replace("> list[", "> builtins.list[") + "\n"


def typescript(families: Families) -> str:
    words = {"any": "any", "null": "null", "boolean": "boolean", "integer": "number", "number": "number"}
    types = TypeScript(
        words | {"string": "string", "literal": "{}", "array": "Array<{}>", "object": "Record<string, {}>"}
    )
    lines = ["export interface Operations {"]
    for family, operations in families.items():
        lines.append(f"  {family}: {{")
        for it in operations:
            params, result = it["params"], it["result"]
            given = f"params{'' if params.get('required') else '?'}: Given<{types.spell(params, params)}>"
            returns = types.spell(result, result, result["title"])
            lines.append(f"    /** {it['about'].replace('*/', '* /')} */")
            lines.append(f"    {it['name'].partition('.')[2]}({given}, options?: CallOptions): Promise<{returns}>;")
        lines.append("  };")
    head = f"""// {NOTICE}

/** After either one the answer still comes, and says what left. */
export type CallOptions = {{ timeoutMs?: number; signal?: AbortSignal }};
export type Exact = {{ toJSON(): string }};
/** Files may be given as bytes, and parameters as numbers. */
type Given<T> = {{ [K in keyof T]: T[K] | (K extends "files" ? Record<string, string | Uint8Array> : K extends "params" ? Record<string, string | number | bigint | Exact> : never) }};
"""  # noqa: E501
    return "\n".join([head, *types.named.values(), "", *lines, "}\n"])


def manual(operations: list[Json]) -> str:
    lines = [f"<!-- {NOTICE} -->", "# Operations", ""]
    lines += ["[Every door](agents.md) offers these. `sendonce operations --json` prints their full schemas."]
    for it in operations:
        lines += ["", f"## `{it['name']}`", "", it["about"]]
        lines += ["", "Only for operators, with `sendonce call`."] if it["audience"] != "agents" else []
        rows = [
            f"- `{name}`{'' if required else ' (optional)'}{': ' if about(each) else ''}{about(each)}"
            for name, each, required in fields(it["params"])
        ]
        lines += ["", *rows] if rows else []
        if members := [f"`{name}`" for name, _, _ in fields(it["result"])]:
            lines += ["", f"Returns {', '.join(members)}."]
    return "\n".join(lines) + "\n"


def main() -> None:
    binary = os.environ.get("SENDONCE", ROOT / "target/debug/sendonce")
    operations = json.loads(subprocess.check_output([binary, "operations", "--json"]))["operations"]
    families: Families = {}
    for operation in operations:
        if operation["audience"] == "agents":
            families.setdefault(operation["name"].partition(".")[0], []).append(operation)
    files = {
        ROOT / "sdk/python/sendonce/operations.py": python(families),
        ROOT / "sdk/js/operations.d.ts": typescript(families),
        ROOT / "docs/operations.md": manual(operations),
        ROOT / "docs/effect.schema.json": subprocess.check_output([binary, "schema"], encoding="utf-8"),
    }
    for path, text in files.items():
        if "--check" not in sys.argv:
            path.write_text(text, encoding="utf-8")
        elif not path.exists() or path.read_text(encoding="utf-8") != text:
            sys.exit(f"{path.relative_to(ROOT)} is out of date: run sdk/generate.py")


if __name__ == "__main__":
    main()
