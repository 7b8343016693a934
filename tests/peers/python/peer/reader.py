"""From a record to an event, or to the reason why it is not one."""

import io
import json
from collections.abc import Callable, Iterable
from dataclasses import dataclass

import fastavro
from cloudevents.core.base import BaseCloudEvent
from cloudevents.core.bindings.kafka import KafkaMessage, from_binary
from cloudevents.core.formats.json import JSONFormat
from cloudevents.core.v1.event import CloudEvent

from . import fingerprint, signatures
from .attributes import (
    CLASSIFICATIONS,
    Attributes,
    actor_kind,
    from_headers,
    require_well_formed,
    to_headers,
)
from .event import AvroMapping, Contract, Data, Record, Refusal
from .keys import Keyring

_OPEN_TO_AI = ("observation", "inference", "recommendation", "proposed-action")


@dataclass(frozen=True)
class Accepted:
    envelope: BaseCloudEvent
    data: Data
    signed_by: str | None


class Reader:
    """Reads facts in the binary mode. Its caller must drop a repeated source and id."""

    def __init__(
        self,
        contracts: Iterable[Contract],
        clearance: str,
        keyring: Keyring,
        find_schema: Callable[[int], str | None],
    ) -> None:
        self._contracts = {contract.type: contract for contract in contracts}
        self._cleared = CLASSIFICATIONS[: CLASSIFICATIONS.index(clearance) + 1]
        self._keyring = keyring
        self._find_schema = find_schema

    def read(self, record: Record) -> Accepted | None:
        """Returns None for a record that is not for this reader, and raises `Refusal`."""
        attributes = from_headers(record.headers)
        if "type" not in attributes:
            raise Refusal("not-a-cloudevent", "there is no type")
        contract = self._contracts.get(attributes["type"])
        if contract is None:
            if attributes.get("esprevises") in self._contracts:
                raise Refusal("unhandled-revision", "an event that was read is revised")
            return None
        require_well_formed(attributes)
        _require_as_declared(contract, record, attributes)

        signed_by = None
        if contract.signed:
            signed_by, attributes = self._verify(contract, attributes, record.value or b"")
        if int(attributes["espversion"].partition(".")[0]) != contract.major:
            if str(contract.major) in attributes.get("espmajors", "").split(","):
                return None
            raise Refusal("unsupported-version", "no copy is of the major version that is read")
        if attributes["dataclassification"] not in self._cleared:
            raise Refusal("above-clearance", "this reader is not cleared for it")

        data = self._data(contract, attributes, record.value)
        if str(data.get(contract.subject_field)) != attributes["subject"]:
            raise Refusal("wrong-subject", "the data is about another subject")
        headers_only = KafkaMessage(to_headers(attributes), key=None, value=b"")
        return Accepted(from_binary(headers_only, JSONFormat(), CloudEvent), data, signed_by)

    def _verify(
        self, contract: Contract, attributes: Attributes, value: bytes
    ) -> tuple[str, Attributes]:
        key, signed = signatures.verify(attributes, value, self._keyring)
        if key.context != contract.context:
            raise Refusal("wrong-owner", f"{key.principal} signs for another context")
        if actor_kind(signed) not in key.actors:
            raise Refusal("forbidden-actor", f"{key.principal} does not sign for such an actor")
        # A signature covers the schema's id, but only the fingerprint says what the id meant.
        if contract.avro and not signed.get("dataschema", "").startswith(fingerprint.URN_PREFIX):
            raise Refusal("bad-attribute", "signed Avro must have a fingerprint")
        return key.principal, signed

    def _data(self, contract: Contract, attributes: Attributes, value: bytes | None) -> Data:
        media_type = attributes.get("datacontenttype", contract.media_type)
        if media_type.partition(";")[0].strip().lower() != contract.media_type:
            raise Refusal("bad-attribute", "the media type is not the declared one")
        if value is None:
            raise Refusal("no-data", "there is no value")
        if not contract.avro:
            return _json(value)

        if len(value) < 5 or value[0] != 0:
            raise Refusal("bad-data", "the value has no schema id")
        schema = self._find_schema(int.from_bytes(value[1:5]))
        if schema is None:
            raise Refusal("unknown-schema", "the registry lacks the schema")
        named = attributes.get("dataschema", "")
        if named.startswith(fingerprint.URN_PREFIX) and named != fingerprint.urn(schema):
            raise Refusal("wrong-schema", "the id leads to another schema than dataschema names")
        return _avro(value[5:], schema, contract.avro)


def _require_as_declared(contract: Contract, record: Record, attributes: Attributes) -> None:
    if record.topic != contract.topic:
        raise Refusal("wrong-topic", f"it belongs on {contract.topic}")
    if attributes["source"] != contract.source:
        raise Refusal("wrong-source", f"it belongs to {contract.source}")
    if attributes["espclass"] != contract.event_class:
        raise Refusal("wrong-class", f"its type is a {contract.event_class}")
    if "esprevises" in attributes:
        raise Refusal("bad-attribute", "only a revision revises")
    if record.key != attributes["subject"].encode():
        raise Refusal("wrong-subject", "the key is not the subject")
    if actor_kind(attributes) == "ai-agent" and contract.event_class not in _OPEN_TO_AI:
        raise Refusal("forbidden-actor", f"an AI agent may not publish a {contract.event_class}")


def _json(value: bytes) -> Data:
    try:
        data = json.loads(value)
    except (ValueError, RecursionError):
        data = None
    if not isinstance(data, dict):
        raise Refusal("bad-data", "the value is not a JSON object")
    return data


def _avro(datum: bytes, schema: str, mapping: AvroMapping) -> Data:
    stream = io.BytesIO(datum)
    try:
        # With the writer's schema alone, so that its scales and time units apply.
        decoded = fastavro.schemaless_reader(stream, json.loads(schema), return_record_name=True)
    except Exception:  # fastavro has no error type of its own for a damaged datum.
        raise Refusal("bad-data", "the datum does not decode") from None
    if stream.read(1) or not isinstance(decoded, dict):
        raise Refusal("bad-data", "the value is not one record")
    try:
        return mapping.from_avro(decoded)
    except (KeyError, TypeError, ValueError, AttributeError):
        raise Refusal("incompatible-schema", "a field is missing or of another type") from None
