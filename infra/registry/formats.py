"""How topics are read and written under a configuration: as plain JSON, or through its schema registry."""

from typing import TYPE_CHECKING, Any

import msgspec

from schemas.config import Config
from schemas.config.servers import Stream
from schemas.extras import needing_extra

if TYPE_CHECKING:
    from infra.registry.decoder import RegistryDecoder


class Writer:
    """Turns an event into its record's value when it is called. This one writes JSON."""

    def __call__(self, event: dict[str, Any]) -> bytes:
        return msgspec.json.encode(event)

    def as_json(self, value: bytes) -> bytes:
        """A value that such a writer gave, as JSON. Any other stays as it is."""
        return value


def decoder_of(config: Config) -> "RegistryDecoder | None":
    """For an `Intake` that reads topics. It asks the registry nothing until a record needs it."""
    if not config.schema_registry.url:
        return None
    with needing_extra("registry", "[schema_registry]"):
        from infra.registry.decoder import RegistryDecoder
    return RegistryDecoder(config.schema_registry)


def writer_of(config: Config, stream: Stream) -> Writer:
    """For decisions or outcomes. An Avro schema is registered now, so that writing never waits for the registry."""
    if stream not in config.schema_registry.write_avro:
        return Writer()
    decoder = decoder_of(config)
    assert decoder is not None
    from infra.registry.avro_writer import AvroWriter

    return AvroWriter(decoder.registry, stream, config.kafka.topic(stream))


def check_registry(config: Config) -> None:
    """For `init`: raises if the registry refuses us, and registers the schemas that are to be written."""
    if decoder := decoder_of(config):
        decoder.registry.check()
    for stream in config.schema_registry.write_avro:
        writer_of(config, stream)
