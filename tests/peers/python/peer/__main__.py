"""The commands that tests/peers/README.md lists."""

import json
import os
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

from confluent_kafka import murmur2
from confluent_kafka.schema_registry import SchemaRegistryClient
from confluent_kafka.schema_registry.error import SchemaRegistryError

from . import fingerprint, kafka, key_store, keys, payments, personal
from .attributes import KNOWN, format_time, parse_time
from .event import Record, Refusal
from .reader import Reader
from .writer import Writer

_NO_SUCH_SCHEMA = 40403


def write(folder: Path, prefix: str) -> None:
    registry = _registry()
    contracts = payments.contracts(folder, prefix)
    writers = {c.type: Writer(c, "service:python-peer", registry) for c in contracts}

    def record(line: bytes) -> Record:
        event = json.loads(line)
        key = event["key"] and keys.load_private_key(folder / "keys" / f"{event['key']}.pem")
        time = parse_time(event["time"])
        return writers[event["type"]].record(event["data"], time, event["extensions"], key)

    kafka.send(os.environ["ESP_KAFKA_BROKERS"], map(record, sys.stdin.buffer))


def read(folder: Path, prefix: str) -> None:
    registry = _registry()

    def find_schema(schema_id: int) -> str | None:
        try:
            text: str | None = registry.get_schema(schema_id).schema_str
        except SchemaRegistryError as error:
            # An outage says nothing about the record, so it must not become a refusal.
            if error.error_code != _NO_SUCH_SCHEMA:
                raise
            return None
        return text

    reader = _reader(folder, prefix, find_schema)
    topics = [contract.topic for contract in payments.contracts(folder, prefix)]
    for record in kafka.read_to_end(os.environ["ESP_KAFKA_BROKERS"], topics):
        _print(_verdict(reader, record))


def fingerprints(folder: Path) -> None:
    for vector in _load(folder / "fingerprints.json"):
        schema = json.dumps(vector["schema"])
        canonical = fingerprint.canonical_form(schema)
        _print({"canonical": canonical, "dataschema": fingerprint.urn(schema)})


def partitions(folder: Path) -> None:
    for vector in _load(folder / "partitions.json"):
        key = vector["key"].encode()
        _print({count: murmur2(key, int(count)) for count in vector["partitions"]})


def records(folder: Path) -> None:
    schemas = {int(id): json.dumps(schema) for id, schema in _load(folder / "schemas.json").items()}
    reader = _reader(folder, "", schemas.get)
    for vector in _load(folder / "records.json"):
        headers = [(name, _utf8(text)) for name, text in vector["headers"]]
        value = None if vector["value"] is None else bytes.fromhex(vector["value"])
        _print(_verdict(reader, Record(vector["topic"], _utf8(vector["key"]), headers, value)))


def personal_fields(folder: Path) -> None:
    vectors = _load(folder / "personal.json")
    master = bytes.fromhex(vectors["master_key"])
    person_keys = {
        row["person"]: key_store.unwrap(
            master, row["id"], row["person"], bytes.fromhex(row["wrapped"])
        )
        for row in vectors["keys"]
    }
    for request in map(json.loads, sys.stdin.buffer):
        key, field = person_keys[request["person"]], request["field"]
        if "ciphertext" not in request:
            _print(personal.encrypt(key, field, request["schema"], request["value"]))
        elif request["ciphertext"] == personal.ERASED:
            _print("erased")
        else:
            try:
                _print({"value": personal.decrypt(key, field, request["ciphertext"])})
            except personal.UnopenableError:
                _print("refused")


def _reader(folder: Path, prefix: str, find_schema: Callable[[int], str | None]) -> Reader:
    keyring = keys.load_keyring(folder / "keys" / "keys.toml")
    return Reader(payments.contracts(folder, prefix), "internal", keyring, find_schema)


def _verdict(reader: Reader, record: Record) -> Any:
    try:
        event = reader.read(record)
    except Refusal as refusal:
        print(refusal, file=sys.stderr)
        return {"refused": refusal.reason}
    if event is None:
        return "skipped"
    attributes = event.envelope.get_attributes()
    accepted = {
        "time": format_time(attributes["time"]),
        "signed_by": event.signed_by,
        "extensions": {name: text for name, text in attributes.items() if name not in KNOWN},
        "data": event.data,
    }
    return {"accepted": accepted}


def _registry() -> SchemaRegistryClient:
    return SchemaRegistryClient({"url": os.environ["ESP_REGISTRY_URL"]})


def _utf8(text: str | None) -> bytes | None:
    return None if text is None else text.encode()


def _load(file: Path) -> Any:
    return json.loads(file.read_bytes())


def _print(value: Any) -> None:
    print(json.dumps(value))


def main() -> None:
    match sys.argv[1:]:
        case ["write", folder, prefix]:
            write(Path(folder), prefix)
        case ["read", folder, prefix]:
            read(Path(folder), prefix)
        case ["fingerprints", folder]:
            fingerprints(Path(folder))
        case ["partitions", folder]:
            partitions(Path(folder))
        case ["records", folder]:
            records(Path(folder))
        case ["personal", folder]:
            personal_fields(Path(folder))
        case _:
            sys.exit(
                "usage: write|read FOLDER TOPIC_PREFIX,"
                " or fingerprints|partitions|records|personal FOLDER"
            )


if __name__ == "__main__":
    main()
