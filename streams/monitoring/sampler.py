"""One look at the running loop: its lag, its counts and its processes."""

import time
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from infra.kafka.cluster import Partition
from infra.kafka.scan import scan
from infra.store.models import live_models
from infra.store.monitoring.rewards import read_state
from infra.store.monitoring.samples import pulses_since, read_latencies
from schemas.config.servers import Stream
from schemas.monitoring import MonitorState, Pulse, Sample
from streams.admin.shared_settings import SharedSettings
from streams.admin.status import Backlog, read_status
from streams.monitoring.arrivals import Arrivals
from streams.monitoring.experiments import experiment_reports
from streams.monitoring.waste import Waste, WasteWatch
from streams.servers import INPUTS, Servers

MONITOR = "monitor"
# After this long without news, a process counts as gone, and a look as out of date.
STALE_AFTER = 15.0
_COUNTED: tuple[Stream, ...] = ("items", "users", "requests", "decisions", "clicks", "tags", "outcomes")
_BY_CONCERN: tuple[Stream, ...] = ("users", "items", "tags", "requests", "decisions", "clicks")  # rising


class Outage(NamedTuple):
    """A server that cannot be reached, and why."""

    server: str  # "kafka" or "database"
    reason: str


class Lag(NamedTuple):
    """How far one stage is behind on one partition."""

    stage: str
    topic: str
    partition: int
    records: int
    seconds: float


@dataclass(frozen=True)
class Look:
    """All that monitoring knows at one moment."""

    sample: Sample
    status: dict[str, Any]  # as `status --json` prints it
    lags: list[Lag]
    pulses: list[Pulse]
    checkpoints: dict[str, float]  # when each policy's last one was saved
    monitor: MonitorState
    experiments: list[dict[str, Any]]
    shared: SharedSettings = field(default_factory=lambda: SharedSettings(None, {}))
    dead_letters: dict[Stream, Waste] = field(default_factory=dict)  # among each stream's latest records
    overdue_clicks: Waste = field(default_factory=Waste)

    @property
    def is_stale(self) -> bool:
        return time.time() > self.sample.time + STALE_AFTER

    @property
    def items(self) -> int | None:
        """The live items. None while nothing decides."""
        return max((pulse.items for pulse in self.pulses if pulse.items is not None), default=None)

    @property
    def lacks_items(self) -> bool:
        """Requests that bring their own candidates need none, so it takes an empty slate to tell."""
        return self.items == 0 and any(pulse.last_slate_was_empty for pulse in self.pulses)

    @property
    def served(self) -> dict[str, float]:
        """When the oldest checkpoint that some decider serves was saved, by policy."""
        names = {name for pulse in self.pulses for name in pulse.served}
        return {name: min(each.served[name] for each in self.pulses if name in each.served) for name in names}


class Sampler:
    """Reads the state of the loop from Kafka and the database."""

    def __init__(self, servers: Servers) -> None:
        self._servers = servers
        self._arrivals = Arrivals(self._timestamps)
        self._waste = WasteWatch()

    def look(self) -> Look:
        """Raises `KafkaDown` or `DatabaseDown`, and the first of them where both are away."""
        servers = self._servers
        kafka = servers.config.kafka
        counted = servers.cluster.end_offsets(servers.partitions(*_COUNTED))
        with servers.database.read() as connection:
            pulses, latencies = (
                pulses_since(connection, time.time() - STALE_AFTER),
                read_latencies(connection),
            )
            models, monitor = live_models(connection), read_state(connection)
            experiments = experiment_reports(connection, servers.config)
            shared = SharedSettings.read(connection)
        status, backlogs = read_status(servers)
        log_end = servers.cluster.end_offsets([servers.log])[servers.log]
        backlogs.append(
            Backlog(MONITOR, servers.log, monitor.next_offset, max(0, log_end - monitor.next_offset))
        )
        now = time.time()
        lags = self._dated(backlogs, now)
        # The database gives the learners in any order, and their rows and colours are not to change places.
        learners = sorted(stage for stage in status["stages"] if stage not in INPUTS)
        records = {stage: status["stages"][stage] for stage in (*INPUTS, *learners)}
        records[MONITOR] = backlogs[-1].records
        sample = Sample(
            now,
            records,
            {
                stage: max((lag.seconds for lag in lags if lag.stage == stage), default=0.0)
                for stage in records
            },
            {
                name: sum(end for at, end in counted.items() if at[0] == kafka.topic(name))
                for name in _COUNTED
            },
            {stage: sum(each.next_offset for each in backlogs if each.stage == stage) for stage in records},
            latencies,
            status["open_slates"],
        )
        checkpoints = {name: models[name].saved_at for name in status["policies"] if name in models}
        handled = {each.partition: each.next_offset for each in backlogs if each.stage in INPUTS}
        late = shared.applied_to(servers.config).join.late
        with servers.database.read() as connection:
            letters = (
                self._waste.dead_letters(connection, handled) if status["counts"]["dead_letters"] else {}
            )
            overdue = self._waste.overdue_clicks(connection, sample, status["waiting_clicks"], late)
        # A topic that streams share is told of once, as the one of most concern.
        streams = {kafka.topic(name): name for name in _BY_CONCERN}
        wasted = {streams[topic]: waste for topic, waste in letters.items()}
        return Look(sample, status, lags, pulses, checkpoints, monitor, experiments, shared, wasted, overdue)

    def _dated(self, backlogs: list[Backlog], now: float) -> list[Lag]:
        ends: dict[Partition, int] = {}
        unread: dict[Partition, int] = {}
        for _, at, offset, records in backlogs:
            ends[at], unread[at] = max(ends.get(at, 0), offset + records), min(unread.get(at, offset), offset)
        self._arrivals.see(now, ends, unread)
        return [
            Lag(stage, *at, records, self._arrivals.waited(at, offset, now) if records else 0.0)
            for stage, at, offset, records in backlogs
        ]

    def _timestamps(self, offsets: Mapping[Partition, int]) -> dict[Partition, float]:
        cluster = self._servers.cluster
        first_offsets, ends = cluster.first_offsets(offsets), cluster.end_offsets(offsets)
        starts = {at: max(offset, first_offsets[at]) for at, offset in offsets.items()}
        # The offset after it too, since a transaction's marker may stand at the first.
        spans = {at: (start, min(start + 2, ends[at])) for at, start in starts.items()}
        records = scan(self._servers.config.kafka, spans)
        return {
            (record.origin, record.partition or 0): record.timestamp
            for record in reversed(list(records))
            if record.timestamp
        }
