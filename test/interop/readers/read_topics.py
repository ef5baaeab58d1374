"""Print what is committed to some topics, as package readers expects.

Takes the brokers, the registry's URL and the topics.
"""

import json
import sys
from collections.abc import Iterator
from datetime import date, datetime
from decimal import Decimal

from confluent_kafka import (
    OFFSET_BEGINNING,
    Consumer,
    KafkaError,
    KafkaException,
    Message,
    TopicPartition,
)
from confluent_kafka.schema_registry import SchemaRegistryClient
from confluent_kafka.schema_registry.avro import AvroDeserializer
from confluent_kafka.serialization import MessageField, SerializationContext


def committed(brokers: str, topics: list[str]) -> Iterator[Message]:
    """Yield every message up to the end of each partition."""
    consumer = Consumer(
        {
            "bootstrap.servers": brokers,
            "group.id": "unused",
            "enable.auto.commit": False,
            "enable.partition.eof": True,
            "isolation.level": "read_committed",
        }
    )
    known = consumer.list_topics(timeout=60).topics
    partitions = [(topic, p) for topic in topics for p in known[topic].partitions]
    consumer.assign([TopicPartition(*p, OFFSET_BEGINNING) for p in partitions])
    unfinished: set[object] = set(partitions)
    while unfinished:
        message = consumer.poll(1)
        if message is None:
            continue
        error = message.error()
        if error is None:
            yield message
        elif error.code() == KafkaError._PARTITION_EOF:
            unfinished.discard((message.topic(), message.partition()))
        else:
            raise KafkaException(error)
    consumer.close()


def plain(value: object) -> object:
    """Return an Avro value as the JSON format has it."""
    if isinstance(value, dict):
        return value["value"]
    if isinstance(value, datetime):
        return value.isoformat(timespec="milliseconds").replace("+00:00", "Z")
    if isinstance(value, date):
        return value.isoformat()
    if isinstance(value, Decimal):
        return f"{value:f}"
    return value


def text(value: str | bytes | None) -> str | None:
    """Decode UTF-8."""
    return value.decode() if isinstance(value, bytes) else value


def describe(message: Message, avro: AvroDeserializer) -> dict[str, object]:
    """Return a message's line."""
    line: dict[str, object] = {
        "topic": message.topic(),
        "timestamp": message.timestamp()[1],
        "key": text(message.key()),
        "headers": {k: text(v) for k, v in dict(message.headers() or []).items()},
    }
    value = message.value()
    if value is None or value[0] != 0:
        return line | {"value": text(value)}
    row = avro(value, SerializationContext(str(message.topic()), MessageField.VALUE))
    if not isinstance(row, dict):
        raise TypeError(f"not an Avro record: {row!r}")
    fields = {name: plain(field) for name, field in row.items()}
    return line | {"avro": True, "value": json.dumps(fields)}


def main() -> None:
    """Print one line for each message."""
    brokers, registry, *topics = sys.argv[1:]
    avro = AvroDeserializer(SchemaRegistryClient({"url": registry}))
    for message in committed(brokers, topics):
        print(json.dumps(describe(message, avro)))


if __name__ == "__main__":
    main()
