"""CloudEvents attributes as Kafka headers."""

import re
from collections.abc import Iterable
from datetime import UTC, datetime

from .event import Refusal

Attributes = dict[str, str]

# In the order in which a signature digests them.
CORE = ("id", "source", "specversion", "type", "datacontenttype", "dataschema", "subject", "time")
TRACE = ("traceparent", "tracestate")
TIMES = ("time", "recordedtime", "expirytime")
CLASSIFICATIONS = ("public", "internal", "confidential", "restricted")

_NAME = r"[^\x00-\x1f\x7f-\x9f]+"
_TIME = r"\d{4}-\d\d-\d\d[Tt ]\d\d:\d\d:\d\d(\.\d+)?([Zz]|[+-]\d\d:\d\d)"
_REQUIRED = {
    "specversion": r"1\.0",
    "id": _NAME,
    "source": _NAME,
    "subject": _NAME,
    "time": _TIME,
    "recordedtime": _TIME,
    "espclass": _NAME,
    "espversion": r"\d+\.\d+",
    "espauthority": "authoritative|derived|translated",
    "espactor": f"(human|service|workflow|ai-agent):{_NAME}",
    "dataclassification": "|".join(CLASSIFICATIONS),
}
_OPTIONAL = (
    "correlationid",
    "causationid",
    "expirytime",
    "dssematerial",
    "esporigin",
    "espsequence",
    "espepoch",
    "espevidence",
    "esplineage",
    "espprocessing",
    "esprevises",
    "espmajors",
)
KNOWN = frozenset((*CORE, *TRACE, *_REQUIRED, *_OPTIONAL))


def from_headers(headers: Iterable[tuple[str, bytes | None]]) -> Attributes:
    """Leaves out null values, and the headers that are not attributes."""
    attributes: Attributes = {}
    for header, value in headers:
        is_media_type = header.lower() == "content-type"
        if value is None or not (is_media_type or header.startswith("ce_")):
            continue
        name = "datacontenttype" if is_media_type else header.removeprefix("ce_")
        try:
            text = value.decode()
        except UnicodeDecodeError:
            if name in KNOWN and name not in TRACE:
                raise Refusal("bad-attribute", f"{name} is not UTF-8") from None
            continue
        if attributes.setdefault(name, text) != text:
            raise Refusal("bad-attribute", f"{name} has two values")
    return attributes


def to_headers(attributes: Attributes) -> dict[str, bytes]:
    return {
        "content-type" if name == "datacontenttype" else f"ce_{name}": text.encode()
        for name, text in attributes.items()
    }


def require_well_formed(attributes: Attributes) -> None:
    for name, pattern in _REQUIRED.items():
        text = attributes.get(name, "")
        if not re.fullmatch(pattern, text, re.ASCII) or len(text.encode()) > 1024:
            raise Refusal("bad-attribute", f"{name} is missing or malformed")
    for name in attributes.keys() & TIMES:
        try:
            parse_time(attributes[name])
        except (ValueError, OverflowError):
            raise Refusal("bad-attribute", f"{name} is not a time") from None


def actor_kind(attributes: Attributes) -> str:
    return attributes["espactor"].partition(":")[0]


def parse_time(text: str) -> datetime:
    # Python alone would also take a time with no offset, as a local one.
    if not re.fullmatch(_TIME, text, re.ASCII):
        raise ValueError("not an RFC 3339 time")
    return datetime.fromisoformat(text.upper()).astimezone(UTC)


def format_time(time: datetime, precision: str = "microseconds") -> str:
    return time.astimezone(UTC).isoformat(timespec=precision).replace("+00:00", "Z")
