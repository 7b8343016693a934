"""Ed25519 and P-256 keys, and the manifest that says whose they are."""

import hashlib
import tomllib
from dataclasses import dataclass
from pathlib import Path

from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec, ed25519, utils

PublicKey = ed25519.Ed25519PublicKey | ec.EllipticCurvePublicKey
PrivateKey = ed25519.Ed25519PrivateKey | ec.EllipticCurvePrivateKey

_ECDSA = ec.ECDSA(hashes.SHA256())


@dataclass(frozen=True)
class ListedKey:
    public: PublicKey
    principal: str
    context: str
    actors: list[str]
    compromised: bool


Keyring = dict[str, ListedKey]


def load_keyring(manifest: Path) -> Keyring:
    keyring: Keyring = {}
    for entry in tomllib.loads(manifest.read_text("utf-8"))["key"]:
        public = serialization.load_pem_public_key((manifest.parent / entry["file"]).read_bytes())
        if not isinstance(public, PublicKey) or key_id(public) in keyring:
            raise ValueError(f"{entry['file']} is listed twice, or is of the wrong kind")
        # Any other word counts as compromised, so that a misspelling leaves no key trusted.
        compromised = entry.get("status", "active") not in ("active", "retired")
        listed = ListedKey(
            public, entry["principal"], entry["context"], entry["actors"], compromised
        )
        keyring[key_id(public)] = listed
    return keyring


def load_private_key(file: Path) -> PrivateKey:
    key = serialization.load_pem_private_key(file.read_bytes(), password=None)
    if not isinstance(key, PrivateKey):
        raise ValueError(f"{file} is neither an Ed25519 nor a P-256 key")
    return key


def key_id(key: PublicKey) -> str:
    der = key.public_bytes(
        serialization.Encoding.DER, serialization.PublicFormat.SubjectPublicKeyInfo
    )
    return hashlib.sha256(der).hexdigest()


def sign(key: PrivateKey, message: bytes) -> bytes:
    if isinstance(key, ed25519.Ed25519PrivateKey):
        return key.sign(message)
    r, s = utils.decode_dss_signature(key.sign(message, _ECDSA))
    return r.to_bytes(32) + s.to_bytes(32)


def verifies(key: PublicKey, message: bytes, signature: bytes) -> bool:
    try:
        if isinstance(key, ed25519.Ed25519PublicKey):
            key.verify(signature, message)
        elif len(signature) == 64:
            r, s = int.from_bytes(signature[:32]), int.from_bytes(signature[32:])
            key.verify(utils.encode_dss_signature(r, s), message, _ECDSA)
        else:
            key.verify(signature, message, _ECDSA)
    except InvalidSignature:
        return False
    return True
