"""Past interactions as a platform's own decisions, with their clicks or silence."""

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
from schemas.times import format_time
from streams.files.layout import Layout

logger = logging.getLogger(__name__)

PAST_POLICY = "history"


class Interaction(NamedTuple):
    line: int
    user_id: str | None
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
        return cls(
            line,
            click.user_id,
            click.item_id,
            click.time,
            click.reward,
            click.action,
            click.request_id,
            position,
        )

    @property
    def is_click(self) -> bool:
        return self.reward != 0 and self.action != SEEN


class Interactions:
    """One for all the files of a command, so that a row which two of them hold counts once."""

    def __init__(self, layout: Layout) -> None:
        self._layout = layout
        self._given: set[str] = set()

    def events(self, name: str, rows: list[Interaction]) -> Iterator[tuple[int, dict[str, Any]]]:
        """In order of time, each with its line."""
        if (least := self._layout.liked_from) is not None:
            rows = [
                row if row.reward is None else row._replace(reward=float(row.reward >= least)) for row in rows
            ]
        elif any(row.reward is not None and row.reward > 1 for row in rows):
            logger.warning(
                "%s: rewards pass 1, and are taken as they are. For ratings, give --liked-from.",
                printable(name),
            )
        negatives = self._negatives(name, rows)
        for request_id, slate in _slates(rows).items():
            if request_id not in self._given:
                self._given.add(request_id)
                yield from _events(request_id, slate, negatives.draw(request_id, slate) if negatives else [])

    def _negatives(self, name: str, rows: list[Interaction]) -> "_Negatives | None":
        if not rows or not all(row.is_click for row in rows):
            return None
        if len({(row.reward, row.action) for row in rows}) > 1:
            logger.warning(
                "%s has no unclicked row, so its rewards alone tell good from bad.", printable(name)
            )
            return None
        count = self._layout.negatives
        effect = (
            f"so each is given {count} of its other items as shown and not clicked. Those are drawn at random, "
            "so start a model with them but evaluate none. --negatives changes the number"
            if count
            else "and with --negatives 0 a policy learns that everything is clicked"
        )
        logger.warning(
            "%s holds clicks alone, %s. If a column says which rows were clicked, give --column reward=HEADER.",
            printable(name),
            effect,
        )
        return _Negatives(rows, count)


class _Negatives:
    def __init__(self, rows: list[Interaction], count: int) -> None:
        self._count = count
        self._items = sorted({row.item_id for row in rows})
        self._clicked: dict[str | None, set[str]] = defaultdict(set)
        for row in rows:
            self._clicked[row.user_id].add(row.item_id)

    def draw(self, request_id: str, slate: list[Interaction]) -> list[str]:
        """Items that the user never clicked, the same at each reading. Fewer where few of those are left."""
        user_id = slate[0].user_id
        clicked = {row.item_id for row in slate} | (set() if user_id is None else self._clicked[user_id])
        wanted = min(self._count * len(slate), max(0, limits.SLATE - len(slate)))
        drawn = random.Random(request_id).sample(self._items, min(len(self._items), 10 * wanted))
        return list(itertools.islice((item for item in drawn if item not in clicked), wanted))


def _slates(rows: list[Interaction]) -> dict[str, list[Interaction]]:
    """By request id. A row without one gets a digest of what it says, so its place in the file doesn't matter."""
    slates: dict[str, list[Interaction]] = {}
    repeats: Counter[str] = Counter()
    for row in sorted(rows, key=lambda row: (row.time is None, row.time or 0.0)):
        request_id = row.request_id
        if request_id is None:
            digest = xxh3_128_hexdigest(ascii((row.user_id, row.item_id, row.time)).encode())
            repeats[digest] += 1
            request_id = f"past-{digest}-{repeats[digest]}"
        slates.setdefault(request_id, []).append(row)
    return slates


def _events(
    request_id: str, slate: list[Interaction], negatives: list[str]
) -> Iterator[tuple[int, dict[str, Any]]]:
    first = slate[0]
    positions = {row.item_id: row.position for row in slate} | dict.fromkeys(negatives, 1)
    items = [{"item_id": item_id, "position": position} for item_id, position in positions.items()]

    def event(name: str, row: Interaction, **fields: Any) -> tuple[int, dict[str, Any]]:
        time = None if row.time is None else format_time(row.time)
        whole = {"type": name, "request_id": request_id, "user_id": first.user_id, "time": time, **fields}
        return row.line, {field: value for field, value in whole.items() if value is not None}

    yield event("decision", first, policy=PAST_POLICY, items=items)
    for number, row in enumerate(slate):
        if row.is_click:
            event_id = xxh3_128_hexdigest(f"{request_id}:{number}".encode())
            yield event(
                "click", row, item_id=row.item_id, reward=row.reward, action=row.action, event_id=event_id
            )
    # Silence has to count under join.require_seen too.
    clicked = {row.item_id for row in slate if row.is_click and row.action is None}
    for item_id in positions:
        if item_id not in clicked:
            yield event("click", first, item_id=item_id, action=SEEN)
