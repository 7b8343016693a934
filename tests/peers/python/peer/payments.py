"""The contracts that this program shares with esp's tests. Put your own in their place."""

from decimal import Decimal
from pathlib import Path
from uuid import UUID

from .attributes import format_time, parse_time
from .event import AvroMapping, Contract, Data

_METHOD = "com.acme.Method."


def contracts(folder: Path, topic_prefix: str) -> list[Contract]:
    schema = (folder / "payment-received.avsc").read_text("utf-8")
    received = Contract(
        topic=f"{topic_prefix}payments.receipts",
        context="payments",
        product="payments.receipts",
        type="com.acme.payment.received",
        event_class="state-change",
        major=1,
        minor=0,
        classification="internal",
        subject_field="account",
        signed=True,
        avro=AvroMapping(schema, _to_avro, _from_avro),
    )
    screened = Contract(
        topic=f"{topic_prefix}payments.screenings",
        context="payments",
        product="payments.screenings",
        type="com.acme.payment.screened",
        event_class="observation",
        major=1,
        minor=0,
        classification="internal",
        subject_field="account",
    )
    return [received, screened]


def _to_avro(payment: Data) -> Data:
    [(method, details)] = payment["method"].items()
    return {
        "payment_id": UUID(payment["payment_id"]),
        "account": payment["account"],
        "amount": Decimal(payment["amount"]),
        "booked_at": parse_time(payment["booked_at"]),
        "method": (_METHOD + method, details),
        "reference": payment["reference"],
    }


def _from_avro(payment: Data) -> Data:
    method, details = payment["method"]
    # An integer would print as one too, though nothing says that it counts whole units.
    if not isinstance(payment["amount"], Decimal):
        raise TypeError("the amount is not a decimal")
    return {
        "payment_id": str(payment["payment_id"]),
        "account": payment["account"],
        "amount": f"{payment['amount']:f}",
        "booked_at": format_time(payment["booked_at"]),
        "method": {method.removeprefix(_METHOD): details},
        "reference": payment.get("reference"),
    }
