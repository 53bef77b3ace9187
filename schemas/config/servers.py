"""Where Kafka and the database are, and how to get in."""

import re
from typing import Annotated, Any, Literal, Self, get_args

from pydantic import Field, SecretStr, field_validator, model_validator

from schemas.config.features import LocalPath
from schemas.config.section import Section
from schemas.errors import suggest
from schemas.fields import Time

Stream = Literal[
    "items", "users", "requests", "decisions", "clicks", "tags", "outcomes", "dead-letters", "log"
]
STREAMS: tuple[Stream, ...] = get_args(Stream)
STREAM_OF_TYPE: dict[str, Stream] = {
    "item": "items",
    "user": "users",
    "request": "requests",
    "decision": "decisions",
    "click": "clicks",
    "tag": "tags",
}
TYPE_OF_STREAM = {stream: name for name, stream in STREAM_OF_TYPE.items()}

TopicName = Annotated[str, Field(pattern=r"^[A-Za-z0-9._-]{1,200}$")]

_BROKER = re.compile(
    r"(?:(?P<protocol>(?:SASL_)?(?:PLAINTEXT|SSL))://)?(?P<address>(?:\[.+\]|[^:/]+)(?::\d+)?)", re.I
)


class KafkaConfig(Section):
    """`[kafka]`: the cluster, its credentials and the topics."""

    bootstrap: str = "localhost:9092"
    prefix: TopicName = "slateloop"
    topics: dict[str, TopicName] = {}
    create_topics: bool = True
    partitions: int = Field(default=4, ge=1)
    replication: int | None = Field(default=None, ge=1)
    start: Literal["earliest", "latest"] | Time = "earliest"
    compression: Literal["gzip", "snappy", "lz4", "zstd"] | None = None
    security_protocol: Literal["PLAINTEXT", "SSL", "SASL_PLAINTEXT", "SASL_SSL"] = "PLAINTEXT"
    sasl_mechanism: Literal["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"] = "PLAIN"
    username: str | None = None
    password: SecretStr | None = None
    ca_file: LocalPath | None = None
    cert_file: LocalPath | None = None
    key_file: LocalPath | None = None

    @model_validator(mode="before")
    @classmethod
    def _bare_brokers(cls, table: Any) -> Any:
        """librdkafka takes `PLAINTEXT://host:port` and spaces, and aiokafka neither."""
        if not (isinstance(table, dict) and isinstance(given := table.get("bootstrap"), str)):
            return table
        addresses, protocol = [], table.get("security_protocol", "PLAINTEXT")
        for each in given.replace(",", " ").split() or [""]:
            if not (broker := _BROKER.fullmatch(each)):
                raise ValueError("bootstrap must be host:port, or several with commas between")
            if (named := (broker["protocol"] or "").upper()) and named != protocol:
                raise ValueError(f"bootstrap names {named}; set security_protocol to the same")
            addresses.append(broker["address"])
        return table | {"bootstrap": ",".join(addresses)}

    @field_validator("topics")
    @classmethod
    def _known_streams(cls, topics: dict[str, str]) -> dict[str, str]:
        topics = {name.replace("_", "-"): topic for name, topic in topics.items()}
        for name in topics:
            if name not in STREAMS:
                raise ValueError(f"unknown key '{name}'; {suggest(name, STREAMS)}")
        return topics

    @model_validator(mode="after")
    def _complete(self) -> Self:
        if self.security_protocol.startswith("SASL") and not (self.username and self.password):
            raise ValueError("SASL needs username, and password or SLATELOOP_KAFKA_PASSWORD")
        if len({self.topic(stream) for stream in STREAMS}) < len(STREAMS):
            raise ValueError("each name in topics needs a topic of its own")
        return self

    def topic(self, stream: Stream) -> str:
        return self.topics.get(stream) or f"{self.prefix}.{stream}"

    def group(self, role: str) -> str:
        return f"{self.prefix}.{role}"


class DatabaseConfig(Section):
    """`[database]`: where the state is kept."""

    url: SecretStr = SecretStr("postgresql://slateloop@localhost:5432/slateloop")
    schema_name: str | None = Field(default=None, alias="schema", pattern=r"^[a-z_][a-z0-9_]{0,62}$")
