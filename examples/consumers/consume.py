"""Print a topic of Avro, JSON Schema or Protobuf with Confluent's deserializers.

pip install 'confluent-kafka[avro,json,protobuf]' grpcio-tools
python consume.py avro servicenow.incident.avro
python consume.py protobuf servicenow.incident.protobuf --value-proto incident.proto
"""

import argparse
import json
import subprocess
import sys
import uuid
from collections.abc import Callable
from datetime import date, time
from decimal import Decimal
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import cast

from confluent_kafka import Consumer, KafkaException
from confluent_kafka.schema_registry import SchemaRegistryClient
from confluent_kafka.schema_registry.avro import AvroDeserializer
from confluent_kafka.schema_registry.confluent import meta_pb2
from confluent_kafka.schema_registry.confluent.type import decimal_pb2
from confluent_kafka.schema_registry.json_schema import JSONDeserializer
from confluent_kafka.schema_registry.protobuf import ProtobufDeserializer
from confluent_kafka.serialization import (
    MessageField,
    SerializationContext,
    StringDeserializer,
)
from google.protobuf import descriptor_pool
from google.protobuf.descriptor_pb2 import FileDescriptorSet
from google.protobuf.json_format import MessageToDict
from google.protobuf.message import Message
from google.protobuf.message_factory import GetMessageClass
from google.type import date_pb2, timeofday_pb2  # type: ignore[import-untyped]

Deserializer = Callable[[bytes | None, SerializationContext], object]


def message_class(proto: Path) -> type[Message]:
    """Compile a .proto file, and return the class of its first message."""
    # pip has Confluent's imports only as descriptors, so protoc gets all in that form.
    imports = FileDescriptorSet()
    for module in (meta_pb2, decimal_pb2, date_pb2, timeofday_pb2):
        imports.file.add().ParseFromString(module.DESCRIPTOR.serialized_pb)
    with TemporaryDirectory() as folder:
        given, made = Path(folder, "given"), Path(folder, "made")
        given.write_bytes(imports.SerializeToString())
        protoc = [
            sys.executable,
            "-m",
            "grpc_tools.protoc",
            f"-I{proto.parent}",
            proto.name,
        ]
        subprocess.run(
            [*protoc, f"--descriptor_set_in={given}", f"-o{made}"], check=True
        )
        file = FileDescriptorSet.FromString(made.read_bytes()).file[0]
    pool = descriptor_pool.Default()
    pool.Add(file)
    first = f"{file.package}.{file.message_type[0].name}"
    return GetMessageClass(pool.FindMessageTypeByName(first))


def deserializer(
    form: str, registry: SchemaRegistryClient, proto: Path
) -> Deserializer:
    """Return a format's deserializer. Only Protobuf's needs a schema beforehand."""
    if form == "avro":
        return cast(Deserializer, AvroDeserializer(registry))
    if form == "json_schema":
        return cast(
            Deserializer, JSONDeserializer(None, schema_registry_client=registry)
        )
    return cast(
        Deserializer, ProtobufDeserializer(message_class(proto), None, registry)
    )


def printable(value: object) -> object:
    """Convert what JSON has no type for."""
    if isinstance(value, Message):
        return MessageToDict(value, preserving_proto_field_name=True)
    if isinstance(value, date | time):
        return value.isoformat()
    if isinstance(value, Decimal):
        return f"{value:f}"
    raise TypeError(f"cannot print {value!r}")


def arguments() -> argparse.Namespace:
    """Read the command line."""
    parser = argparse.ArgumentParser()
    parser.add_argument("format", choices=["avro", "json_schema", "protobuf"])
    parser.add_argument("topic")
    parser.add_argument("--brokers", default="localhost:9092")
    parser.add_argument("--registry", default="http://localhost:8081")
    parser.add_argument(
        "--record-key",
        action="store_true",
        help="for key_format: record or an envelope",
    )
    parser.add_argument("--key-proto", type=Path, default="key.proto")
    parser.add_argument("--value-proto", type=Path, default="value.proto")
    return parser.parse_args()


def main() -> None:
    """Print each key and value from the start of the topic. A delete has no value."""
    args = arguments()
    registry = SchemaRegistryClient({"url": args.registry})
    read_value = deserializer(args.format, registry, args.value_proto)
    read_key: Deserializer = StringDeserializer()
    if args.record_key:
        read_key = deserializer(args.format, registry, args.key_proto)

    consumer = Consumer(
        {
            "bootstrap.servers": args.brokers,
            "group.id": f"consume-{uuid.uuid4()}",
            "auto.offset.reset": "earliest",
            "enable.auto.commit": False,
            "isolation.level": "read_committed",
        }
    )
    consumer.subscribe([args.topic])
    of_key = SerializationContext(args.topic, MessageField.KEY)
    of_value = SerializationContext(args.topic, MessageField.VALUE)
    while True:
        message = consumer.poll(1)
        if message is None:
            continue
        if message.error():
            raise KafkaException(message.error())
        line = {
            "key": read_key(message.key(), of_key),
            "value": read_value(message.value(), of_value),
        }
        print(json.dumps(line, default=printable), flush=True)


if __name__ == "__main__":
    main()
