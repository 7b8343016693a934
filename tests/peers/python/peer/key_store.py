"""Getting a person's key from a row of the key store, under a master key from a file."""

import hashlib

from cryptography.hazmat.primitives.ciphers.aead import AESGCM

from .personal import PersonKey


def unwrap(master: bytes, key_id: str, person: str, wrapped: bytes) -> PersonKey:
    context = f"{key_id}.{hashlib.sha256((key_id + person).encode()).hexdigest()}"
    secret = AESGCM(master).decrypt(wrapped[:12], wrapped[12:], context.encode())
    return PersonKey(key_id, person, secret)
