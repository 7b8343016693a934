"""Opening and writing the personal fields that docs/guides/personal-data.md specifies."""

import base64
import io
import json
import os
import re
from dataclasses import dataclass
from typing import Any

import fastavro
from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

from . import fingerprint

ERASED = "esp1.erased"

_FORMAT = re.compile(r"(esp1\.([0-9a-f]{32})\.(\w+)\.)([\w-]{59,})", re.ASCII)
_NONCE_BYTES = 12
_BLOCK = 16


class UnopenableError(Exception):
    """It is malformed, altered, or not what its place says."""


@dataclass(frozen=True)
class PersonKey:
    id: str
    person: str
    secret: bytes


def encrypt(key: PersonKey, field: str, schema: Any, value: Any, nonce: bytes | None = None) -> str:
    """Only a test vector gives a nonce."""
    plaintext = io.BytesIO()
    fastavro.schemaless_writer(plaintext, "string", fingerprint.canonical_form(json.dumps(schema)))
    fastavro.schemaless_writer(plaintext, fastavro.parse_schema(schema), value)
    plaintext.write(bytes(-plaintext.tell() % _BLOCK))
    header, nonce = f"esp1.{key.id}.{field}.", nonce or os.urandom(_NONCE_BYTES)
    sealed = AESGCM(key.secret).encrypt(nonce, plaintext.getvalue(), (header + key.person).encode())
    return header + _base64(nonce + sealed)


def decrypt(key: PersonKey, field: str, ciphertext: str) -> Any:
    """`key` is that of the person whom the record names."""
    parts = _FORMAT.fullmatch(ciphertext)
    if parts is None or (parts[2], parts[3]) != (key.id, field):
        raise UnopenableError
    try:
        body = base64.urlsafe_b64decode(parts[4] + "==")
        nonce, sealed = body[:_NONCE_BYTES], body[_NONCE_BYTES:]
        opened = AESGCM(key.secret).decrypt(nonce, sealed, (parts[1] + key.person).encode())
    except (InvalidTag, ValueError) as cause:
        raise UnopenableError from cause
    if _base64(body) != parts[4]:
        raise UnopenableError
    plaintext = io.BytesIO(opened)
    schema = json.loads(str(fastavro.schemaless_reader(plaintext, "string")))
    return fastavro.schemaless_reader(plaintext, fastavro.parse_schema(schema))


def _base64(data: bytes) -> str:
    return base64.urlsafe_b64encode(data).decode().rstrip("=")
