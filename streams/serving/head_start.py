"""Items that were sent before the first requests should be in their slates, so those requests wait a little."""

import contextlib
import math
import time
from collections.abc import Callable

from infra.kafka.cluster import KafkaDown, Partition
from infra.store.database import DatabaseDown
from infra.store.offsets import Progress
from streams.servers import INPUTS, Servers
from streams.serving.replica import ServingReplica

_ITEMS_WITHIN = 15.0
_TAGS_WITHIN = 5.0


class HeadStart:
    def __init__(
        self, servers: Servers, replica: ServingReplica, featurized: Callable[[], dict[Partition, Progress]]
    ) -> None:
        self._servers, self._replica, self._featurized = servers, replica, featurized
        self._again_at: float | None = None

    def grant(self, each_wait: float = math.inf) -> None:
        """Before a decider's first requests, and while its pool is empty."""
        replica, began = self._replica, time.monotonic()
        if self._again_at is not None and (began < self._again_at or len(replica.decider.catalog)):
            return
        with contextlib.suppress(DatabaseDown, KafkaDown, TimeoutError):
            ends = self._servers.cluster.end_offsets(self._servers.partitions(*INPUTS["featurize"]))
            _wait(lambda: self._has_read(ends), min(each_wait, _ITEMS_WITHIN))
            replica.refresh(within=min(each_wait, _TAGS_WITHIN))
            if len(replica.decider.catalog):
                sequence = replica.sequence
                _wait(lambda: self._new_models_have(sequence), min(each_wait, _TAGS_WITHIN))
        # Where the pool stays empty, looking takes a small share of the time.
        self._again_at = time.monotonic() + 20 * (time.monotonic() - began)

    def _has_read(self, ends: dict[Partition, int]) -> bool:
        read = self._featurized()
        return all(read.get(at, Progress(0)).next_offset >= end for at, end in ends.items())

    def _new_models_have(self, sequence: int) -> bool:
        """Clouds get the catalogue's tags through the model. One that is merely behind is not waited for."""
        self._replica.refresh()
        models = self._replica.followed.values()
        return all(model.sequence >= sequence or model.impressions or model.paused for model in models)


def _wait(condition: Callable[[], bool], seconds: float) -> None:
    deadline = time.monotonic() + seconds
    while not condition() and time.monotonic() < deadline:
        time.sleep(0.05)
