"""Servers for one run of the demo, or a corner of the user's that holds nothing else."""

import logging
import os
import secrets
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import sqlalchemy as sa
from pydantic import SecretStr

from infra.stack.embedded import embedded_servers
from infra.store.database import Database
from schemas.config import Config
from schemas.config.servers import STREAMS, DatabaseConfig, KafkaConfig
from schemas.errors import UserError
from streams.admin.init import initialize
from streams.servers import Servers, connect

logger = logging.getLogger(__name__)


@contextmanager
def sandbox(config: Config) -> Iterator[Servers]:
    """Set-up servers, whose `config` names this run's own topics and schema. Those go at the end."""
    run = secrets.token_hex(4)
    with ExitStack() as stack:
        embedded = stack.enter_context(embedded_servers())
        kafka = KafkaConfig(bootstrap=embedded.kafka)
        if os.environ.get("SLATELOOP_KAFKA"):
            prefix = f"{config.kafka.prefix}.demo-{run}"
            own = {"prefix": prefix, "topics": {}, "create_topics": True, "start": "earliest"}
            kafka = config.kafka.model_copy(update=own)
        database = DatabaseConfig(url=SecretStr(embedded.database_url))
        # SQLite has no schemas, so a user's file could not be kept apart.
        if os.environ.get("SLATELOOP_DATABASE_URL") and Database(config.database).is_postgres:
            database = DatabaseConfig(url=config.database.url, schema=f"slateloop_demo_{run}")
        config = config.model_copy(update={"kafka": kafka, "database": database})
        servers = stack.enter_context(connect(config, set_up=False))
        # Both have to answer before anything is made on either.
        with servers.database.read():
            has_topics = not servers.cluster.is_embedded
        if database.schema_name:
            stack.callback(_drop_schema, servers)
        if has_topics:
            stack.callback(_delete_topics, servers)
        initialize(config)
        yield servers


def _delete_topics(servers: Servers) -> None:
    try:
        if topics := servers.cluster.partition_counts().keys() & servers.topics(*STREAMS):
            servers.cluster.delete_topics(list(topics))
    except UserError as error:
        logger.warning("Delete the topics %s.* yourself: %s", servers.config.kafka.prefix, error)


def _drop_schema(servers: Servers) -> None:
    schema = str(servers.database.schema)
    try:
        with servers.database.write() as connection:
            connection.execute(sa.schema.DropSchema(schema, cascade=True, if_exists=True))
    except UserError as error:
        logger.warning("Drop the schema %s yourself: %s", schema, error)
