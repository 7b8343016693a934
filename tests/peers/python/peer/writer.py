"""From data to a record."""

import json
import uuid
from datetime import UTC, datetime

from cloudevents.core.bindings.kafka import to_binary
from cloudevents.core.formats.json import JSONFormat
from cloudevents.core.v1.event import CloudEvent
from confluent_kafka.schema_registry import SchemaRegistryClient
from confluent_kafka.schema_registry.avro import AvroSerializer
from confluent_kafka.serialization import MessageField, SerializationContext

from . import attributes, fingerprint, signatures
from .event import Contract, Data, Record
from .keys import PrivateKey


class Writer:
    """Writes the events of one contract, in the name of one actor."""

    def __init__(self, contract: Contract, actor: str, registry: SchemaRegistryClient) -> None:
        self._contract = contract
        self._constants = {
            "specversion": "1.0",
            "source": contract.source,
            "type": contract.type,
            "datacontenttype": contract.media_type,
            "espclass": contract.event_class,
            "espversion": f"{contract.major}.{contract.minor}",
            "espauthority": "authoritative",
            "espactor": actor,
            "dataclassification": contract.classification,
        }
        if contract.avro:
            subject = f"{contract.topic}-{contract.type}-v{contract.major}"
            settings = {"subject.name.strategy": lambda _context, _record: subject}
            self._serializer = AvroSerializer(registry, contract.avro.schema, conf=settings)
            self._constants["dataschema"] = fingerprint.urn(contract.avro.schema)

    def record(
        self, data: Data, time: datetime, extensions: dict[str, str], key: PrivateKey | None
    ) -> Record:
        """Makes a new event. To retry a send, send the same record: its id is its identity."""
        subject = str(data[self._contract.subject_field])
        own = {
            "id": str(uuid.uuid4()),
            "subject": subject,
            "time": time,
            "recordedtime": attributes.format_time(datetime.now(UTC)),
        }
        event = CloudEvent({**extensions, **self._constants, **own}, self._value(data))
        message = to_binary(event, JSONFormat())

        # What is signed is the text in the headers, so the signature comes last.
        headers = dict(message.headers)
        if key:
            written = attributes.from_headers(headers.items())
            headers["ce_dssematerial"] = signatures.sign(written, message.value, key).encode()
        elif self._contract.signed:
            raise ValueError(f"{self._contract.type} must be signed")
        return Record(self._contract.topic, subject.encode(), [*headers.items()], message.value)

    def _value(self, data: Data) -> bytes:
        if not self._contract.avro:
            return json.dumps(data).encode()
        context = SerializationContext(self._contract.topic, MessageField.VALUE)
        value: bytes = self._serializer(self._contract.avro.to_avro(data), context)
        return value
