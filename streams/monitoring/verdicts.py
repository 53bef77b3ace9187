"""The two questions of someone on call, answered in words: is it keeping up, and is it learning?"""

from collections.abc import Iterable
from typing import Any, Literal, NamedTuple

from schemas.config import Config
from schemas.config.servers import Stream
from schemas.monitoring import WORKING, Pulse
from streams.monitoring.sampler import MONITOR, Look
from streams.monitoring.silence import usual_clicks
from streams.monitoring.waste import Waste
from streams.stages.removals import unmatched_warnings
from streams.stages.rewards import default_reward_warning

_SLOW, _BEHIND = 10.0, 60.0  # seconds of lag
_WASTEFUL = 0.2  # of a stream's latest records
_START_A_WORKER = "Start one with `slateloop worker`. A first start compiles for a minute."
_SEND_ITEMS = "Send the catalogue with `slateloop send`, or to the items topic."


class Verdict(NamedTuple):
    """The answer to one question, as `status` and the dashboard show it."""

    level: Literal["good", "idle", "warning", "bad"]
    headline: str
    detail: str
    see_letters: bool = False  # the dead letters say more


def duration(seconds: float) -> str:
    for unit, length in (("d", 86400), ("h", 3600), ("min", 60)):
        if seconds >= 2 * length:
            return f"{round(seconds / length, 1):g} {unit}"
    return f"{seconds:.0f} s" if seconds >= 9.95 else f"{seconds:.1f} s"


def workers_by_role(config: Config, look: Look) -> dict[str, int]:
    roles = ["featurize", "decide", "join", "learn", *(["images"] if config.features.image else [])]
    return {role: sum(role in pulse.roles for pulse in look.pulses) for role in roles}


def keeping_up(config: Config, look: Look) -> Verdict:
    apart = {MONITOR, *(f"learn.{name}" for name in look.status["paused"])}
    lags = {stage: seconds for stage, seconds in look.sample.lag_seconds.items() if stage not in apart}
    slowest = max(lags, key=lags.__getitem__)
    records = sum(look.sample.lag[stage] for stage in lags)
    waiting = f"{records:,} record{'s wait' if records != 1 else ' waits'}"
    detail = (
        f"{waiting}, the oldest for {duration(lags[slowest])} at {slowest}." if records else "Nothing waits."
    )
    workers = workers_by_role(config, look)
    if missing := [role for role, count in workers.items() if not count]:
        headline = f"No worker runs {', '.join(missing)}" if any(workers.values()) else "No worker is running"
        advice = f"Start one with `slateloop worker --roles {','.join(missing)}`."
        return Verdict("bad", headline, f"{detail} {advice if any(workers.values()) else _START_A_WORKER}")
    if lags[slowest] >= _SLOW:
        return Verdict(
            "bad" if lags[slowest] >= _BEHIND else "warning", f"{duration(lags[slowest])} behind", detail
        )
    if look.lacks_items:
        return Verdict("warning", "No items, so slates are empty", _SEND_ITEMS)
    if refused := _dead_letters(look, "requests"):
        return Verdict("warning", "Requests are being refused", refused, see_letters=True)
    return Verdict("good", "Keeping up", detail)


def learning(config: Config, look: Look) -> Verdict:
    status = look.status
    if status["paused"]:
        return Verdict(
            "warning", "Learning is paused", f"For {', '.join(status['paused'])}. Slates are still served."
        )
    workers = workers_by_role(config, look)
    if missing := [role for role in ("join", "learn") if not workers[role]]:
        return Verdict("bad", "Not learning", f"No worker runs {' or '.join(missing)}.")
    behind = max(
        lag for stage, lag in look.sample.lag_seconds.items() if stage.partition(".")[0] in ("join", "learn")
    )
    if behind >= _BEHIND:
        return Verdict(
            "warning", "Learning late", f"Feedback reaches a model {duration(behind)} after it comes."
        )
    if fault := _feedback_fault(look):
        return fault
    learned = max((each["impressions"] for each in status["policies"].values()), default=0)
    if not learned:
        return Verdict("idle", "Nothing learned yet", _next_step(config, look))
    age = look.sample.time - max(look.checkpoints.values())
    detail = f"{learned:,} impressions in all, saved {duration(max(0.0, age))} ago."
    return (
        Verdict("good", "Learning", detail)
        if age < _BEHIND
        else Verdict("idle", "Nothing new to learn", detail)
    )


def _feedback_fault(look: Look) -> Verdict | None:
    """Feedback that is silent, refused, or left waiting. A silence is told with its cause, where one is known."""
    monitor, overdue = look.monitor, look.overdue_clicks
    cause = None
    if refused := _dead_letters(look, "clicks"):
        cause = Verdict("warning", "Clicks are being refused", refused, see_letters=True)
    elif refused := _dead_letters(look, "decisions"):
        cause = Verdict("warning", "Decisions are being refused", refused, see_letters=True)
    elif _is_wasteful(overdue):
        detail = (
            f"{overdue.records:,} of the latest {overdue.of:,} clicks wait for their decision. "
            "Check that their request_id is that of the request."
        )
        cause = Verdict("warning", "Clicks find no decision", detail)
    if not monitor.is_silent:
        return cause
    usual = f", where {usual_clicks(monitor):,.0f} would be usual" if usual_clicks(monitor) else ""
    detail = (
        f"{f'{monitor.silent_clicks:,}' if monitor.silent_clicks else 'None'} on the last {monitor.silence:,} "
        f"impressions{usual}, so the models are learning that nothing is liked. {cause.detail if cause else ''}"
    )
    return Verdict("bad", "Clicks have gone silent", detail.strip(), bool(cause and cause.see_letters))


def _is_wasteful(waste: Waste) -> bool:
    return waste.records > 0 and waste.records >= _WASTEFUL * waste.of


def _dead_letters(look: Look, stream: Stream) -> str:
    """A sentence, where many of the stream's latest records are dead letters."""
    if not _is_wasteful(waste := look.dead_letters.get(stream, Waste())):
        return ""
    return (
        f"{waste.records:,} of the latest {waste.of:,} records on the {stream} topic became dead letters "
        f"({waste.reason[:200]})."
    )


def _next_step(config: Config, look: Look) -> str:
    if look.sample.written.get("decisions") and not look.lacks_items:
        return (
            f"The first outcome comes with a click, or {duration(config.join.window)} after the first slate."
        )
    if not look.items:
        return f"There are no items yet. {_SEND_ITEMS}"
    return "No slate has been asked for. Send a request to the requests topic, or to POST /v1/rank."


def differing_settings(pulses: Iterable[Pulse]) -> list[str]:
    """A sentence for each process whose file differs from the shared settings."""
    return [
        f"{pulse.name} ({', '.join(pulse.roles)}) follows the database, not its own settings: "
        f"{'; '.join(pulse.differences)}."
        for pulse in pulses
        if pulse.differences
    ]


def unknown_actions(config: Config, status: dict[str, Any]) -> list[str]:
    """A sentence for each action that has earned the default reward, and still would."""
    return [
        default_reward_warning(action)
        for action, totals in status["actions"].items()
        if totals["by_default"] and action not in config.join.rewards and action not in config.mapping.actions
    ]


def notices(config: Config, look: Look) -> list[str]:
    """What deserves a look, though it may be neither of the two questions."""
    found = [
        f"{agent} is {state} in {pulse.name}."
        for pulse in look.pulses
        for agent, state in pulse.agents.items()
        if state not in (WORKING, "starting")
    ]
    found += differing_settings(look.pulses) + unknown_actions(config, look.status)
    found += unmatched_warnings(look.status["unmatched_removals"])
    found += filter(None, (_dead_letters(look, stream) for stream in ("items", "users", "tags")))
    if pool := max((pulse.thin_pool for pulse in look.pulses), default=0):
        found.append(
            f"The pool has {pool:,} items and a request samples only {config.slate.candidates:,}, so it seldom meets "
            'the best ones. Set slate.retrieval = "auto", raise slate.candidates or set slate.max_item_age.'
        )
    for report in look.experiments:
        if report["until"] is None and report["sample_ratio"]["mismatch"]:
            found.append(
                "The A/B test's groups do not fit their shares. Users go missing, so no lift can be trusted."
            )
    if (behind := look.sample.lag_seconds[MONITOR]) >= _BEHIND:
        found.append(
            f"Rewards and A/B figures are {duration(behind)} behind. `slateloop serve` brings them up to date."
        )
    return found
