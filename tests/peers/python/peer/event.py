"""What a contract declares, and what comes of reading a record."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

Data = dict[str, Any]


@dataclass(frozen=True)
class AvroMapping:
    """The schema that this program writes, and the way between its own data and Avro's."""

    schema: str
    to_avro: Callable[[Data], Data]
    from_avro: Callable[[Data], Data]


@dataclass(frozen=True)
class Contract:
    """One major version of an event type. Without `avro`, its data is JSON."""

    topic: str
    context: str
    product: str
    type: str
    event_class: str
    major: int
    minor: int
    classification: str
    subject_field: str
    signed: bool = False
    avro: AvroMapping | None = None

    @property
    def source(self) -> str:
        return f"urn:esp:{self.context}:{self.product}"

    @property
    def media_type(self) -> str:
        return "application/avro" if self.avro else "application/json"


@dataclass(frozen=True)
class Record:
    """A Kafka record. Headers are a list because a name may come twice."""

    topic: str
    key: bytes | None
    headers: list[tuple[str, bytes | None]]
    value: bytes | None


class Refusal(Exception):
    """The record must not be handled. The reasons are those of esp's dead letters."""

    def __init__(self, reason: str, detail: str) -> None:
        super().__init__(f"{reason}: {detail}")
        self.reason = reason
