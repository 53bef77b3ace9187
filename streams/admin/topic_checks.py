"""Warns of existing topics whose settings would lose records or refuse them."""

import logging
import math
from collections.abc import Iterator

from infra.kafka.cluster import KafkaDown, TopicDescription
from schemas.errors import UserError
from streams.admin.topic_specs import TopicSpec, topic_specs
from streams.servers import Servers

logger = logging.getLogger(__name__)


def warn_of_unfit_topics(servers: Servers) -> None:
    """Changes nothing, since a topic may be the platform's own, or cut short on purpose."""
    specs = topic_specs(servers.config)
    try:
        found = servers.cluster.describe([spec.name for spec in specs])
    except KafkaDown:
        raise
    except UserError as error:
        logger.warning("The topics' settings were not checked: %s.", error)
        return
    for spec in specs:
        for fault in faults_of(found[spec.name], spec, servers.config.kafka.replication):
            logger.warning("The topic %s has %s.", spec.name, fault)


def faults_of(topic: TopicDescription, spec: TopicSpec, replication: int | None) -> Iterator[str]:
    """Each setting that falls short of `spec`, with what it costs. One that Kafka does not report passes."""
    settings = spec.settings | topic.settings

    def advice(key: str, harm: str) -> str:
        return f"{key}={settings[key]}, so {harm}; set it to {spec.settings[key]}"

    def is_short(key: str) -> bool:
        return key in spec.settings and _limit(settings[key]) < _limit(spec.settings[key])

    if "compact" in settings["cleanup.policy"] and "compact" not in spec.settings["cleanup.policy"]:
        yield advice(
            "cleanup.policy", "it keeps only the last record of each key, and refuses those without one"
        )
    for key in ("retention.ms", "retention.bytes"):
        if "delete" in settings["cleanup.policy"] and is_short(key):
            yield advice(key, "it may drop records that a replay or a restored backup needs")
    if is_short("max.message.bytes"):
        yield advice("max.message.bytes", "it refuses the largest records that Slateloop takes")
    if topic.replicas < (wanted := replication or min(2, topic.brokers)):
        yield f"a replication factor of {topic.replicas}, so records can go with a broker; raise it to {wanted}"
    if topic.replicas < int(settings.get("min.insync.replicas", 1)):
        yield f"min.insync.replicas={settings['min.insync.replicas']} and fewer replicas, so it refuses every record"


def _limit(value: str) -> float:
    return math.inf if int(value) < 0 else int(value)
