"""The fingerprint of an Avro schema: its canonical form, with the logical types kept."""

import hashlib
import json
from typing import Any

URN_PREFIX = "urn:esp:schema:sha256:"

_PRIMITIVES = ("null", "boolean", "int", "long", "float", "double", "bytes", "string")


def canonical_form(schema: str) -> str:
    return json.dumps(_reduce(json.loads(schema), ""), separators=(",", ":"), ensure_ascii=False)


def urn(schema: str) -> str:
    """The value of `dataschema` for data that was written with this schema."""
    return URN_PREFIX + hashlib.sha256(canonical_form(schema).encode()).hexdigest()


def _reduce(schema: Any, namespace: str) -> Any:
    """Keeps what bears on the data. The keys come out in the order in which they go in."""
    match schema:
        case str(name):
            return name if name in _PRIMITIVES else _full_name(name, namespace)
        case list(branches):
            return [_reduce(branch, namespace) for branch in branches]
        case {"type": "array"}:
            return {"type": "array", "items": _reduce(schema["items"], namespace)}
        case {"type": "map"}:
            return {"type": "map", "values": _reduce(schema["values"], namespace)}
        case {"type": "record" | "enum" | "fixed"}:
            return _reduce_named(schema, namespace)
        case {"type": kind} if kind in _PRIMITIVES and (logical := _logical_type(schema)):
            return {"type": kind, **logical}
        case _:
            return _reduce(schema["type"], namespace)


def _reduce_named(schema: dict[str, Any], namespace: str) -> dict[str, Any]:
    name = _full_name(schema["name"], schema.get("namespace", namespace))
    head = {"name": name, "type": schema["type"]}
    if schema["type"] == "enum":
        return {**head, "symbols": schema["symbols"]}
    if schema["type"] == "fixed":
        return {**head, "size": schema["size"], **_logical_type(schema)}
    inner = name.rpartition(".")[0]
    fields = [{"name": f["name"], "type": _reduce(f["type"], inner)} for f in schema["fields"]]
    return {**head, "fields": fields}


def _logical_type(schema: dict[str, Any]) -> dict[str, Any]:
    name = schema.get("logicalType")
    if not isinstance(name, str):
        return {}
    digits = {"precision": schema.get("precision"), "scale": schema.get("scale", 0)}
    if name == "decimal" and all(type(n) is int and n >= 0 for n in digits.values()):
        return {"logicalType": name, **digits}
    return {"logicalType": name}


def _full_name(name: str, namespace: str | None) -> str:
    return name if "." in name or not namespace else f"{namespace}.{name}"
