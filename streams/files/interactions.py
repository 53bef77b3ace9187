"""Rows of past behaviour as events: plain clicks, or a platform's own decisions where rows are impressions."""

import itertools
import logging
import random
from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import Any, NamedTuple, Self

from pydantic import ValidationError
from xxhash import xxh3_128_hexdigest

from schemas import limits
from schemas.errors import describe, printable
from schemas.events import SEEN, Click
from schemas.log import PAST_POLICY
from schemas.times import format_time
from streams.files.layout import Layout

logger = logging.getLogger(__name__)

# The `event_id` of a row that is a plain click begins so.
PAST_CLICK = "past-click-"
# Without --liked-from, a rating is liked from this share of the file's highest: 3.5 of 5, or 7 of 10.
_LIKED_SHARE = 0.7

_Event = tuple[int, dict[str, Any]]  # with its line


class PastRow(NamedTuple):
    """One row of a file of interactions."""

    line: int
    user_id: str | None
    session_id: str | None
    item_id: str
    time: float | None
    reward: float | None
    action: str | None
    request_id: str | None
    position: int

    @classmethod
    def of(cls, line: int, fields: dict[str, Any], *, has_rewards: bool) -> Self:
        """An empty cell in a column of rewards is no click. Raises ValueError."""
        try:
            click = Click.model_validate({"action": None, "reward": 0 if has_rewards else None} | fields)
        except ValidationError as error:
            if "item_id" in fields and "user_id" not in fields:
                raise ValueError("user_id: is empty") from None
            raise ValueError(describe(error)) from None
        position = fields.get("position", 1)
        if not isinstance(position, int) or not 1 <= position <= limits.CANDIDATES:
            raise ValueError(
                f"position: {position!r} is not a place counted from 1; or leave it out with --ignore"
            )
        said = click.item_id, click.time, click.reward, click.action, click.request_id
        return cls(line, click.user_id, click.session_id, *said, position)

    @property
    def is_click(self) -> bool:
        return self.reward != 0 and self.action != SEEN

    @property
    def visitor(self) -> str | None:
        return self.user_id or self.session_id


class PastEvents:
    """Makes the events of all the files of a command, so that a row which two of them hold counts once."""

    def __init__(self, layout: Layout) -> None:
        self._layout = layout
        self._given: set[str] = set()

    def events(self, name: str, rows: list[PastRow], reward_header: str) -> Iterator[_Event]:
        """One file's, in order of time. `reward_header` is a `header_key`, or empty."""
        name, count = printable(name), self._layout.negatives
        liked_from = self._liked_from(name, rows, are_ratings=reward_header in ("rating", "stars"))
        # A file that says what was not clicked is one of impressions. A low rating says something else.
        has_silence = reward_header in ("click", "clicked") or not all(row.is_click for row in rows)
        are_impressions = count is not None or (has_silence and liked_from is None)
        if liked_from is not None:
            rows = [_rated(row, liked_from, are_impressions or bool(row.request_id)) for row in rows]
        negatives = (
            _negatives(name, rows, count) if are_impressions or any(row.request_id for row in rows) else None
        )
        for key, group in _grouped(rows).items():
            first = group[0]
            if key in self._given:
                continue
            self._given.add(key)
            if are_impressions or first.request_id:
                yield from _slate_events(key, group, negatives.draw(key, group) if negatives else [])
            else:
                event_id = PAST_CLICK + key.removeprefix("past-")
                yield _click(first, first, event_id=event_id)

    def _liked_from(self, name: str, rows: list[PastRow], *, are_ratings: bool) -> float | None:
        rewards = {row.reward for row in rows if row.reward is not None}
        if self._layout.liked_from is not None or max(rewards, default=0) <= 1:
            return self._layout.liked_from
        if not are_ratings:
            logger.warning(
                "%s: rewards pass 1, and are taken as they are. For ratings, give --liked-from.", name
            )
            return None
        least = round(_LIKED_SHARE * max(rewards), 6)
        logger.warning("%s: ratings from %g up count as liking. --liked-from changes that.", name, least)
        return least


def _rated(row: PastRow, liked_from: float, is_impression: bool) -> PastRow:
    """1 for a rating that is liked and 0 for a lower one. Outside a slate, one of half as much or less is -1."""
    if row.reward is None:
        return row
    # An empty cell is read as 0, which is no rating.
    is_disliked = not is_impression and row.reward != 0 and row.reward <= liked_from / 2
    return row._replace(reward=1.0 if row.reward >= liked_from else -1.0 if is_disliked else 0.0)


class _Negatives:
    """Draws items to stand beside clicks as shown and not clicked."""

    def __init__(self, rows: list[PastRow], count: int) -> None:
        self._count = count
        self._items = sorted({row.item_id for row in rows})
        self._clicked: dict[str | None, set[str]] = defaultdict(set)
        for row in rows:
            self._clicked[row.visitor].add(row.item_id)

    def draw(self, request_id: str, slate: list[PastRow]) -> list[str]:
        """Items that the user never clicked, the same at each reading. Fewer where few of those are left."""
        visitor = slate[0].visitor
        clicked = {row.item_id for row in slate} | (set() if visitor is None else self._clicked[visitor])
        wanted = min(self._count * len(slate), max(0, limits.SLATE - len(slate)))
        drawn = random.Random(request_id).sample(self._items, min(len(self._items), 10 * wanted))
        return list(itertools.islice((item for item in drawn if item not in clicked), wanted))


def _negatives(name: str, rows: list[PastRow], count: int | None) -> _Negatives | None:
    if not (rows and all(row.is_click for row in rows)):
        return None
    if len({(row.reward, row.action) for row in rows}) > 1:
        logger.warning("%s has no unclicked row, so its rewards alone tell good from bad.", name)
        return None
    effect = (
        f"so each is given {count} of its other items as shown and not clicked. Those are drawn at random, "
        "so start a model with them but evaluate none"
        if count
        else "and from slates of them a policy learns that everything is clicked; see --negatives"
    )
    logger.warning(
        "%s holds clicks alone, %s. If a column says which rows were clicked, give --column reward=HEADER.",
        name,
        effect,
    )
    return _Negatives(rows, count or 0)


def _grouped(rows: list[PastRow]) -> dict[str, list[PastRow]]:
    """By request id. A row without one gets a digest of what it says, so its place in the file doesn't matter."""
    groups: dict[str, list[PastRow]] = {}
    repeats: Counter[str] = Counter()
    for row in sorted(rows, key=lambda row: (row.time is None, row.time or 0.0)):
        key = row.request_id
        if key is None:
            digest = xxh3_128_hexdigest(ascii((row.visitor, row.item_id, row.time)).encode())
            repeats[digest] += 1
            key = f"past-{digest}-{repeats[digest]}"
        groups.setdefault(key, []).append(row)
    return groups


def _slate_events(request_id: str, slate: list[PastRow], negatives: list[str]) -> Iterator[_Event]:
    first = slate[0]
    positions = {row.item_id: row.position for row in slate} | dict.fromkeys(negatives, 1)
    items = [{"item_id": item_id, "position": position} for item_id, position in positions.items()]
    yield _event("decision", first, first, request_id=request_id, policy=PAST_POLICY, items=items)
    for number, row in enumerate(slate):
        if row.is_click:
            event_id = xxh3_128_hexdigest(f"{request_id}:{number}".encode())
            yield _click(row, first, request_id=request_id, event_id=event_id)
    # Silence has to count under join.require_seen too.
    clicked = {row.item_id for row in slate if row.is_click and row.action is None}
    for item_id in positions:
        if item_id not in clicked:
            yield _event("click", first, first, request_id=request_id, item_id=item_id, action=SEEN)


def _click(row: PastRow, whose: PastRow, **ids: str) -> _Event:
    return _event("click", row, whose, item_id=row.item_id, reward=row.reward, action=row.action, **ids)


def _event(name: str, row: PastRow, whose: PastRow, **fields: Any) -> _Event:
    time = None if row.time is None else format_time(row.time)
    whole = {"type": name, "user_id": whose.user_id, "session_id": whose.session_id, "time": time, **fields}
    return row.line, {field: value for field, value in whole.items() if value is not None}
