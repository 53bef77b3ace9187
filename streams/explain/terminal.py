"""Explanations as lines of text. They hold users' text, so print them through `printable`."""

from collections.abc import Iterator
from typing import Any

from streams.explain.origins import PARTS, SOURCES
from streams.explain.slates import in_words
from streams.monitoring.verdicts import duration

_HISTORY = 20


def decision_lines(decision: dict[str, Any]) -> Iterator[str]:
    who = f"user {decision['user_id']!r}" if decision["user_id"] else "an anonymous visitor"
    model = f", model {decision['model_version']}" if decision.get("model_version") else ""
    when = _moment(decision["time"])
    yield f"Decision {decision['request_id']!r} for {who} at {when}, by {decision['policy']}{model}."
    yield f"Its window {'closed' if decision['window_closed'] else 'closes'} at {_moment(decision['window_closes'])}."
    if not decision["as_served"]:
        yield "Kafka is away or no longer has the record, so scores and reasons are not available."
    if not decision["items"]:
        yield "The slate was empty."
    for item in decision["items"]:
        yield ""
        yield f"{item['position']}. {_named(item['item_id'], decision)}: {_outcome(item)}"
        yield from (f"   {name}: {text}" for name, text in _reasons(item, decision) if text)


def user_lines(user: dict[str, Any]) -> Iterator[str]:
    if not user["known"]:
        yield _stranger(user["user_id"])
        return
    yield f"User {user['user_id']!r} is served by {user['policy']}."
    yield from _features(user["features"])
    history = user["history"]
    yield from ("", f"History, the latest {min(len(history), _HISTORY)} of {len(history)} items:")
    yield from (f"  {_moment(each['time'])}  {_named(each['item_id'], user)}" for each in history[:_HISTORY])
    yield from (f"  disliked: {_named(item_id, user)}" for item_id in user["disliked"])
    yield from (
        f"  tagged {_named(each['item_id'], user)}: {', '.join(each['tags'])}" for each in user["tags"]
    )
    yield from ("", f"The latest {len(user['slates'])} slates of the last {duration(user['reach'])}:")
    for slate in user["slates"]:
        clicks = [
            f"{_named(each['item_id'], user)}, {_outcome(each)}" for each in slate["items"] if each["clicked"]
        ]
        came = "; ".join(clicks) or ("no click" if slate["window_closed"] else "no click yet")
        yield f"  {_moment(slate['time'])}  {slate['request_id']}  {len(slate['items'])} shown: {came}"


def item_lines(item: dict[str, Any]) -> Iterator[str]:
    title = f" ({item['title']})" if item["title"] else ""
    yield f"Item {item['item_id']!r}{title}{', removed' if item['removed'] else ''}."
    facts = {"author": item["author_id"], "published": _moment(item["published"]), "tags": item["tags"]}
    yield from _features({name: value for name, value in facts.items() if value} | item["features"])
    yield (
        f"{item['impressions']:,} impressions and a reward of {item['reward']:,.6g} since {_moment(item['since'])}, "
        "as far as `slateloop serve` has counted."
    )
    if item["neighbours"]:
        yield from ("", "Neighbours:", *(f"  {_named(each, item)}" for each in item["neighbours"]))


def absence_lines(absence: dict[str, Any]) -> Iterator[str]:
    if not absence["known"]:
        yield _stranger(absence["user_id"])
    yield f"Item {absence['item_id']!r} for user {absence['user_id']!r}, by {absence['policy']} now:"
    yield in_words(absence)


def _reasons(item: dict[str, Any], decision: dict[str, Any]) -> Iterator[tuple[str, str]]:
    source = SOURCES.get(item.get("source") or "", "")
    yield "source", source + ("; explored, so drawn at random" if item.get("explored") else "")
    parts = item.get("parts") or {}
    is_ignored = parts.get("history", parts.get("prior")) == 0
    yield (
        "retrieved, but not scored, by" if is_ignored else "because of",
        ", ".join(_named(each, decision) for each in item.get("because", ())),
    )
    yield (
        "tags",
        ", ".join(
            tag["tag"] + (" (a guess)" if tag.get("suggested") else "") for tag in item.get("tags", ())
        ),
    )
    if item.get("probability") is not None:
        yield "probability of standing here", f"{item['probability']:.3g}"
    if item.get("score") is not None:
        yield "score", f"{item['score']:.3g}"
    for name, part in parts.items():
        yield f"  {PARTS[name]}", f"{part:+.3g}" if abs(part) > 1e-6 * abs(item["score"]) else ""


def _stranger(user_id: str) -> str:
    return f"Nothing is known of the user {user_id!r}, who is served as a stranger. Ids are exact, spaces included."


def _features(features: dict[str, Any]) -> Iterator[str]:
    for name, value in features.items():
        yield f"  {name}: {', '.join(map(str, value)) if isinstance(value, list) else value}"


def _named(item_id: str, answer: dict[str, Any]) -> str:
    return f"{answer['titles'][item_id]} [{item_id}]" if item_id in answer["titles"] else item_id


def _outcome(item: dict[str, Any]) -> str:
    return f"reward {item['reward']:g}" if item["clicked"] else "no click"


def _moment(time: str) -> str:
    return f"{time[:19]}Z"
