"""The `dssematerial` attribute, as docs/guides/signing.md describes it."""

import base64
import hashlib
import json
from collections.abc import Iterable, Sequence
from typing import Any

from . import keys
from .attributes import CORE, KNOWN, TIMES, TRACE, Attributes, format_time, parse_time
from .event import Refusal

_PAYLOAD_TYPE = "https://cloudevents.io/verifiability/dsse/v0.1"
_MAX_SIGNATURES = 8
_MUST_BE_SIGNED = KNOWN - {"dssematerial", *TRACE}


def sign(attributes: Attributes, value: bytes, key: keys.PrivateKey) -> str:
    extensions = [name for name in attributes if name not in CORE]
    payload = json.dumps(_claims(attributes, extensions, value)).encode()
    signature = {
        "keyid": keys.key_id(key.public_key()),
        "sig": _encode(keys.sign(key, _message(payload))),
    }
    envelope = {
        "payloadType": _PAYLOAD_TYPE,
        "payload": _encode(payload),
        "signatures": [signature],
    }
    return _encode(json.dumps(envelope).encode())


def verify(
    attributes: Attributes, value: bytes, keyring: keys.Keyring
) -> tuple[keys.ListedKey, Attributes]:
    """Returns the key that signed, and only the attributes that it signed."""
    if not attributes.get("dssematerial"):
        raise Refusal("unsigned", "there is no signature")
    try:
        envelope = json.loads(_decode(attributes["dssematerial"]))
        if envelope["payloadType"] != _PAYLOAD_TYPE:
            raise Refusal("bad-signature", "the payload is of another type")
        payload = _decode(envelope["payload"])
        claims = json.loads(payload)
        extensions = claims["signedextattrs"]
        if len({*extensions} - {*CORE, "dssematerial"}) != len(extensions):
            raise Refusal("bad-signature", "signedextattrs repeats a name, or has a forbidden one")
        actual = _claims(attributes, extensions, value)
        if any(_decode(claims[part]) != _decode(actual[part]) for part in ("core", "ext")):
            raise Refusal("bad-signature", "the event has changed since it was signed")
        key = _signer(envelope["signatures"], _message(payload), keyring)
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError):
        raise Refusal("bad-signature", "the signature is malformed") from None

    # An empty attribute has the digest of an absent one, so anyone could have added it.
    signed = {name: attributes[name] for name in (*CORE, *extensions) if attributes.get(name)}
    if left_out := (attributes.keys() - signed.keys()) & _MUST_BE_SIGNED:
        raise Refusal("bad-signature", f"it leaves out {sorted(left_out)}")
    return key, signed


def _signer(signatures: list[Any], message: bytes, keyring: keys.Keyring) -> keys.ListedKey:
    if len(signatures) > _MAX_SIGNATURES:
        raise Refusal("bad-signature", "there are too many signatures")
    unknown = compromised = False
    for signature in signatures:
        key = keyring.get(signature.get("keyid"))
        if key is None:
            unknown |= bool(signature.get("keyid"))
        elif keys.verifies(key.public, message, _decode(signature["sig"])):
            if not key.compromised:
                return key
            compromised = True
    reason = "unknown-key" if unknown else "compromised-key" if compromised else "bad-signature"
    raise Refusal(reason, "no signature counts")


def _claims(attributes: Attributes, extensions: Sequence[str], value: bytes) -> dict[str, Any]:
    def text(name: str) -> bytes:
        if name in TIMES and name in attributes:
            return format_time(parse_time(attributes[name]), "seconds").encode()
        return attributes.get(name, "").encode()

    return {
        "core": _digest([*map(text, CORE), value]),
        "ext": _digest(map(text, extensions)),
        "signedextattrs": extensions,
    }


def _digest(parts: Iterable[bytes]) -> str:
    digests = b"".join(hashlib.sha256(part).digest() for part in parts)
    return _encode(hashlib.sha256(digests).digest())


def _message(payload: bytes) -> bytes:
    return f"DSSEv1 {len(_PAYLOAD_TYPE)} {_PAYLOAD_TYPE} {len(payload)} ".encode() + payload


def _encode(raw: bytes) -> str:
    return base64.b64encode(raw).decode()


def _decode(text: str) -> bytes:
    """DSSE lets a writer use either alphabet, with or without padding."""
    return base64.b64decode(text + "=" * (-len(text) % 4), altchars="-_", validate=True)
