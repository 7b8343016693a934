"""Moving records, with the settings that the wire format needs."""

import uuid
from collections.abc import Iterable, Iterator
from typing import Any

from confluent_kafka import (
    OFFSET_BEGINNING,
    Consumer,
    KafkaError,
    KafkaException,
    Producer,
    TopicPartition,
)

from .event import Record

_PATIENCE_SECONDS = 60


def send(brokers: str, records: Iterable[Record]) -> None:
    """Returns once the brokers have acknowledged every record."""
    outcomes: list[KafkaError | None] = []
    producer = Producer(
        {
            "bootstrap.servers": brokers,
            "enable.idempotence": True,
            # librdkafka's default hash is not Java's, and would split a subject's events.
            "partitioner": "murmur2_random",
            "message.timeout.ms": _PATIENCE_SECONDS * 1000,
            "on_delivery": lambda error, _message: outcomes.append(error),
        }
    )
    for record in records:
        producer.produce(record.topic, record.value, record.key, headers=[*record.headers])
        producer.poll(0)
    producer.flush()
    if failure := next(filter(None, outcomes), None):
        raise KafkaException(failure)


def read_to_end(brokers: str, topics: Iterable[str]) -> Iterator[Record]:
    """A service would subscribe as a group, and commit each offset after handling its record."""
    consumer = Consumer(
        {
            "bootstrap.servers": brokers,
            "group.id": f"peer-{uuid.uuid4()}",
            "enable.auto.commit": False,
            "enable.partition.eof": True,
            "isolation.level": "read_committed",
        }
    )
    try:
        unfinished: set[tuple[Any, Any]] = {
            (topic, partition) for topic in topics for partition in _partitions(consumer, topic)
        }
        consumer.assign([TopicPartition(t, p, OFFSET_BEGINNING) for t, p in unfinished])
        while unfinished:
            message: Any = consumer.poll(_PATIENCE_SECONDS)
            if message is None:
                raise TimeoutError("the brokers did not answer")
            if not message.error():
                headers = message.headers() or []
                yield Record(message.topic(), message.key(), headers, message.value())
            elif message.error().code() == KafkaError._PARTITION_EOF:
                unfinished.discard((message.topic(), message.partition()))
            else:
                raise KafkaException(message.error())
    finally:
        consumer.close()


def _partitions(consumer: Consumer, topic: str) -> list[int]:
    found = consumer.list_topics(topic, _PATIENCE_SECONDS).topics[topic]
    if found.error:
        raise KafkaException(found.error)
    return list(found.partitions)
