"""The status, for a terminal."""

from collections.abc import Iterator, Sequence
from typing import Any

from rich.console import Group, RenderableType
from rich.table import Table
from rich.text import Text

from schemas.config import Config
from schemas.errors import printable
from schemas.monitoring import Sample
from streams.monitoring.overview import rates
from streams.monitoring.sampler import Look
from streams.monitoring.verdicts import Verdict, duration, keeping_up, learning, notices

_STYLES = {"good": "bold green", "idle": "bold", "warning": "bold yellow", "bad": "bold red"}


def show_status(status: dict[str, Any], experiments: Sequence[dict[str, Any]]) -> Group:
    lag = f"lag: {status['lag']:,} records ({_listed(status['stages'])})"
    return Group(lag, *_learned(status), *(part for each in experiments for part in _experiment(each)))


def show_look(config: Config, look: Look, before: Sample | None) -> Group:
    """With rates since the sample `before`."""
    sample = look.sample
    recent = rates(before, sample) if before else None
    stages = _table("stage", "records", "oldest", "handled/s")
    for stage, records in sample.lag.items():
        handled = f"{recent['handled'][stage]:,.1f}" if recent else "-"
        stages.add_row(stage, f"{records:,}", duration(sample.lag_seconds[stage]), handled)
    parts: list[RenderableType] = [
        show_verdict(keeping_up(config, look)),
        show_verdict(learning(config, look)),
    ]
    parts += [Text(printable(notice), "yellow") for notice in notices(config, look)]
    parts += ["", stages, ""]
    if recent and (latency := recent["latency"])["p99"] is not None:
        parts.append(
            f"decision latency: median {latency['median'] * 1000:,.0f} ms, p99 {latency['p99'] * 1000:,.0f} ms"
        )
    running = [each for each in look.experiments if each["until"] is None]
    return Group(*parts, *_learned(look.status), *(part for each in running for part in _experiment(each)))


def show_verdict(verdict: Verdict) -> Text:
    return Text.assemble((f"{verdict.headline}. ", _STYLES[verdict.level]), printable(verdict.detail))


def _learned(status: dict[str, Any]) -> Iterator[RenderableType]:
    yield f"open slates {status['open_slates']:,}, waiting clicks {status['waiting_clicks']:,}"
    yield _listed(status["counts"] | {"skipped_requests": status["skipped_requests"]})
    policies = _table("policy", "impressions", "reward", "rate", "version", "checksum")
    for name, each in status["policies"].items():
        policies.add_row(
            name + (" (paused)" if name in status["paused"] else ""),
            f"{each['impressions']:,}",
            f"{each['reward']:,.6g}",
            f"{each['reward'] / each['impressions']:.4f}" if each["impressions"] else "-",
            each["version"],
            each["checksum"],
        )
    yield from ("", policies)


def _experiment(report: dict[str, Any]) -> Iterator[RenderableType]:
    until = f" until {report['until'][:19]}Z" if report["until"] else ""
    yield f"\nA/B test since {report['since'][:19]}Z{until}"
    table = _table("policy", "share", "users", "rate", "lift (95% interval)", "verdict")
    for name, each in report["policies"].items():
        found, form = (each["lift"], "+.1%") if each.get("lift") else (each.get("difference"), "+.3g")
        table.add_row(
            name,
            f"{100 * each['share']:g}%",
            f"{each['users']:,}",
            "-" if each["rate"] is None else f"{each['rate']:.4f}",
            f"{found['value']:{form}} ({found['low']:{form}} to {found['high']:{form}})" if found else "",
            each["verdict"],
        )
    yield table
    if report["sample_ratio"]["mismatch"]:
        yield Text(f"The groups do not fit their shares (p = {report['sample_ratio']['p']:.1g}).", "red")
    if strays := report["stray_impressions"]:
        yield f"{strays:,} impressions by another policy than their user's are left out."
    if unread := report.get("uncounted_records"):
        yield f"{unread:,} records of the log are not in these figures yet. `slateloop serve` counts them."


def _table(*headings: str) -> Table:
    table = Table(*headings, box=None, pad_edge=False)
    for column in table.columns:
        column.overflow = "fold"  # a checksum that is cut short is of no use
    return table


def _listed(counts: dict[str, int]) -> str:
    return ", ".join(f"{name.replace('_', ' ')} {count:,}" for name, count in counts.items())
