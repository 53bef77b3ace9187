"""Our configuration in the words of the two client libraries."""

import logging
import ssl
from typing import Any

from schemas.config.servers import KafkaConfig
from schemas.errors import UserError

# What our own topics and producers take: an input's limit, with room for vectors and embeddings.
MESSAGE_BYTES = 8 * 2**20

_client_log = logging.getLogger("librdkafka")
_client_log.setLevel(logging.CRITICAL)


def librdkafka_settings(config: KafkaConfig) -> dict[str, Any]:
    settings: dict[str, Any] = {
        "bootstrap.servers": config.bootstrap,
        "client.id": "slateloop",
        "security.protocol": config.security_protocol,
        "socket.nagle.disable": True,
        # A topic that came about by being asked for would have the broker's retention and partitions.
        "allow.auto.create.topics": False,
        "reconnect.backoff.max.ms": 1000,
        "logger": _client_log,
    }
    if config.security_protocol.startswith("SASL") and config.password:
        settings |= {
            "sasl.mechanism": config.sasl_mechanism,
            "sasl.username": config.username,
            "sasl.password": config.password.get_secret_value(),
        }
    files = {
        "ssl.ca.location": config.ca_file,
        "ssl.certificate.location": config.cert_file,
        "ssl.key.location": config.key_file,
    }
    for name, path in files.items():
        if path:
            if not path.is_file():
                raise UserError(f"kafka: there is no file {path}")
            settings[name] = str(path)
    return settings


def reader_settings(config: KafkaConfig) -> dict[str, Any]:
    """For a librdkafka consumer that is told what to read."""
    return librdkafka_settings(config) | {
        # The library wants a name, but the group is neither joined nor committed to.
        "group.id": config.group("scan"),
        "enable.auto.commit": False,
        "enable.auto.offset.store": False,
        "fetch.wait.max.ms": 20,
        "fetch.queue.backoff.ms": 5,
        "queued.max.messages.kbytes": 16_384,
    }


def aiokafka_settings(config: KafkaConfig) -> dict[str, Any]:
    settings: dict[str, Any] = {
        "bootstrap_servers": config.bootstrap.split(","),
        "client_id": "slateloop",
        "security_protocol": config.security_protocol,
    }
    if config.security_protocol.startswith("SASL") and config.password:
        settings |= {
            "sasl_mechanism": config.sasl_mechanism,
            "sasl_plain_username": config.username,
            "sasl_plain_password": config.password.get_secret_value(),
        }
    if config.security_protocol.endswith("SSL"):
        from aiokafka.helpers import create_ssl_context  # slow to import, and only a worker needs it

        context = create_ssl_context(
            cafile=config.ca_file, certfile=config.cert_file, keyfile=config.key_file
        )
        # Python 3.13 asks for extensions that home-made authorities lack, and librdkafka and Java do not.
        context.verify_flags &= ~ssl.VERIFY_X509_STRICT
        settings["ssl_context"] = context
    return settings
