"""All that the dashboard shows, ready for JSON."""

import time
from collections.abc import Callable, Collection, Sequence
from typing import Any

from infra.store.monitoring.coverage import slate_counts_since
from infra.store.monitoring.rewards import buckets_since
from infra.store.monitoring.samples import latest_dead_letters, samples_since
from schemas.config import Config
from schemas.monitoring import Sample
from streams.monitoring.coverage import coverage
from streams.monitoring.history import Span
from streams.monitoring.rewards import click_delays, placement_rates, reward_curves, reward_totals
from streams.monitoring.sampler import STALE_AFTER, Look, Outage
from streams.monitoring.verdicts import Verdict, duration, keeping_up, learning, notices
from streams.servers import Servers
from streams.serving.latency import quantile

_DEAD_LETTERS = 6
_RECENT = 10.0  # seconds over which rates are taken


def present(
    config: Config, look: Look | None, outage: Outage | None, *, starting: bool = False
) -> dict[str, Any]:
    """The state of things at the last look. It needs no server, so it can tell of an outage."""
    now, config = time.time(), look.shared.applied_to(config) if look else config
    if outage:
        server = "Kafka" if outage.server == "kafka" else "The database"
        since = f"The figures below are {duration(now - look.sample.time)} old." if look else ""
        verdicts = (
            Verdict("bad", f"{server} cannot be reached", f"{outage.reason[:1].upper()}{outage.reason[1:]}."),
            Verdict("idle", "Not known", since),
        )
    elif starting:
        verdicts = (
            Verdict("idle", "Starting", "The worker is getting ready. A first run compiles for a minute."),
            Verdict("idle", "Starting", "Visitors come once the worker is ready."),
        )
    elif look is None or look.is_stale:
        verdicts = (Verdict("warning", "Not known", "The servers are slow to answer."),) * 2
    else:
        verdicts = keeping_up(config, look), learning(config, look)
    view: dict[str, Any] = {
        "time": now,
        "name": config.kafka.prefix,
        "window": config.join.window,
        "stale": bool(outage) or look is None or look.is_stale,
        "keeping_up": verdicts[0]._asdict(),
        "learning": verdicts[1]._asdict(),
        "notices": notices(config, look) if look and not (outage or starting) else [],
    }
    if look:
        view |= {
            "status": look.status,
            "stages": {
                stage: {"records": records, "seconds": look.sample.lag_seconds[stage]}
                for stage, records in look.sample.lag.items()
            },
            "partitions": [lag._asdict() for lag in look.lags],
            "policies": _policies(config, look),
            "processes": look.pulses,
            "experiments": look.experiments,
        }
    return view


def _policies(config: Config, look: Look) -> dict[str, Any]:
    def age(saved_at: float | None) -> float | None:
        return None if saved_at is None else max(0.0, look.sample.time - saved_at)

    return {
        name: look.status["policies"].get(name, {})
        | {
            "kind": policy.kind,
            "share": policy.share,
            "checkpoint_age": age(look.checkpoints.get(name)),
            "served_age": age(look.served.get(name)),
        }
        for name, policy in config.policies.items()
    }


def past(servers: Servers, span: Span, live_ids: Collection[str], now: float) -> dict[str, Any]:
    """The figures of the span that ends `now`. It needs only the database."""
    since = span.since(now)
    with servers.database.read() as connection:
        samples = samples_since(connection, span.width, since)
        recent = samples_since(connection, 1, now - _RECENT - 2)
        buckets = buckets_since(connection, span.width, since)
        slates = slate_counts_since(connection, span.width, since)
        shown = coverage(connection, live_ids, since, now)
        letters = latest_dead_letters(connection, _DEAD_LETTERS)
    # A coarse span has one sample for each step, so the step that is under way needs an end.
    samples += [each for each in recent[-1:] if not samples or each.time > samples[-1].time]
    return {
        "span": {"since": since, "until": now, "seconds": span.seconds},
        "flow": _flow(samples, span.width),
        "recent": rates(recent[0], recent[-1]) if len(recent) > 1 else None,
        "overall": rates(samples[0], samples[-1]) if len(samples) > 1 else None,
        "totals": reward_totals(buckets),
        "rewards": reward_curves(buckets, span.width),
        "placements": placement_rates(buckets),
        "delays": click_delays(buckets),
        "slates": slates,
        "coverage": shown,
        "dead_letters": letters,
    }


def rates(before: Sample, after: Sample) -> dict[str, Any]:
    """Records a second, and the latency of the decisions, between two samples."""

    def per_second(counts: Callable[[Sample], dict[str, int]]) -> dict[str, float]:
        old, seconds = counts(before), after.time - before.time
        return {name: max(0, count - old.get(name, count)) / seconds for name, count in counts(after).items()}

    return {
        "between": after.time - before.time,
        "written": per_second(lambda sample: sample.written),
        "handled": per_second(lambda sample: sample.handled),
        "latency": {
            "median": quantile(before.latencies, after.latencies, 0.5),
            "p99": quantile(before.latencies, after.latencies, 0.99),
        },
    }


def _flow(samples: Sequence[Sample], width: int) -> list[dict[str, Any]]:
    """A point for each sample, and an empty one where none were taken, so that the lines break."""
    points: list[dict[str, Any]] = []
    longest = max(3 * width, STALE_AFTER)
    for place, sample in enumerate(samples):
        point = {"time": sample.time, "records": sample.lag, "seconds": sample.lag_seconds}
        if place and sample.time > samples[place - 1].time + longest:
            points.append({"time": samples[place - 1].time + width})
        elif place:
            # Heartbeats come about as often as the finest samples, so those are taken a few together.
            near = [
                each for each in samples[max(0, place - 3) : place - 1] if each.time > sample.time - _RECENT
            ]
            point |= rates((near or [samples[place - 1]])[0], sample)
        points.append(point)
    return points
