"""Rows of past behaviour as events: plain clicks, or a platform's own decisions where rows are impressions."""

import itertools
import logging
import marshal
import sqlite3
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from pydantic import ValidationError
from xxhash import xxh3_128_hexdigest

from schemas import limits
from schemas.errors import describe, printable
from schemas.events import SEEN, Click
from schemas.log import PAST_POLICY, encode
from schemas.records import Record, decode_source
from schemas.times import format_time
from streams.files.columns import CLICKS, RATINGS
from streams.files.layout import Layout
from streams.files.lines import json_record
from streams.files.negatives import Negatives
from streams.files.rows import Rows
from streams.stages.mapping import MAPPED

logger = logging.getLogger(__name__)

# The `event_id` of a row that is a plain click begins so.
PAST_CLICK = "past-click-"
# Without --liked-from, a rating is liked from this share of the file's highest: 3.5 of 5, or 7 of 10.
_LIKED_SHARE = 0.7


class PastRow(NamedTuple):
    """One row of a file of interactions."""

    file: str
    line: int
    user_id: str | None
    session_id: str | None
    item_id: str
    time: float | None
    reward: float | None
    action: str | None
    request_id: str | None
    position: int

    @property
    def is_click(self) -> bool:
        return self.reward != 0 and self.action != SEEN

    @property
    def visitor(self) -> str | None:
        return self.user_id or self.session_id


@dataclass
class _Meaning:
    """What one table's rewards mean, as all of its rows show."""

    run: int
    has_rewards: bool
    highest: float = 0.0
    lowest: float = float("inf")
    has_gaps: bool = False
    has_seen: bool = False
    has_zeros: bool = False
    has_slates: bool = False
    actions: set[str | None] = field(default_factory=set)  # two at most
    liked_from: float | None = None
    are_ratings: bool = False
    are_impressions: bool = False
    negatives: Negatives | None = None

    def note(self, row: PastRow) -> None:
        if row.reward is None:
            self.has_gaps = self.has_rewards
        else:
            self.highest, self.lowest = max(self.highest, row.reward), min(self.lowest, row.reward)
        self.has_zeros |= row.reward == 0
        self.has_seen |= row.action == SEEN
        self.has_slates |= row.request_id is not None
        if len(self.actions) < 2:
            self.actions.add(row.action)

    def is_impression(self, row: PastRow) -> bool:
        """A row without its rating gives no verdict, so it is not taken for an item that was passed over."""
        is_unrated = self.are_ratings and row.reward is None and row.action is None
        return row.request_id is not None or (self.are_impressions and not is_unrated)

    def rewarded(self, row: PastRow) -> PastRow:
        """A rating that is liked earns 1 and a lower one 0. Outside a slate, one of half as much or less earns -1."""
        if row.reward is None:
            # Beside a rating that is missing, the action says what happened. Any other empty cell is no click.
            is_silent = self.has_rewards and not (self.are_ratings and row.action)
            return row._replace(reward=0.0) if is_silent else row
        if self.liked_from is None:
            return row
        # Several public data sets write 0 for "not rated", and some -1 below a scale of five or ten.
        is_unrated = row.reward == 0 or (row.reward == self.lowest == -1 and self.highest >= 5)
        is_disliked = not self.is_impression(row) and not is_unrated and row.reward <= self.liked_from / 2
        return row._replace(reward=1.0 if row.reward >= self.liked_from else -1.0 if is_disliked else 0.0)


class PastEvents:
    """Makes the events of all the tables of a command, so that a row which two of them hold counts once.

    A run is some tables that were named one after another. Its rows are sorted together, on disk.
    """

    def __init__(self, scratch: sqlite3.Connection, layout: Layout) -> None:
        self._scratch, self._layout = scratch, layout
        self._meanings: list[_Meaning] = []
        scratch.execute("CREATE TABLE past (key TEXT, source INTEGER, time REAL, data BLOB)")
        scratch.execute("CREATE TABLE faults (run INTEGER, data BLOB)")
        scratch.execute(
            "CREATE TABLE slates (run INTEGER, time REAL, first INTEGER, size INTEGER, source INTEGER, data BLOB)"
        )

    def add(self, rows: Rows, run: int, advance: Callable[[int], None]) -> None:
        meaning = _Meaning(run, has_rewards=rows.reward_header is not None)
        source, first = (
            len(self._meanings),
            self._scratch.execute("SELECT max(rowid) FROM past").fetchone()[0] or 0,
        )
        self._meanings.append(meaning)
        for each in rows.read(_checked):
            advance(1)
            if isinstance(each, Record):
                self._scratch.execute("INSERT INTO faults VALUES (?, ?)", (run, encode(each)))
                continue
            meaning.note(row := PastRow(each[0], each[1], *each[2]))
            # A row without a request gets a digest of what it says, so that its place in the file doesn't matter.
            key = (
                row.request_id
                or f"past-{xxh3_128_hexdigest(ascii((row.visitor, row.item_id, row.time)).encode())}"
            )
            self._scratch.execute(
                "INSERT INTO past VALUES (?, ?, ?, ?)", (key, source, row.time, marshal.dumps(tuple(row)))
            )
        self._interpret(printable(rows.table.name), meaning, rows.reward_header, first)

    def group(self, advance: Callable[[int], None]) -> None:
        """Once every table is in: gathers the rows of each slate, and drops those that another file has given."""
        stored = self._scratch.execute(
            "SELECT key, source, rowid, data FROM past ORDER BY key, source, time NULLS LAST, rowid"
        )
        for key, same in itertools.groupby(stored, lambda each: each[0]):
            found = [(source, rowid, PastRow(*marshal.loads(data))) for _, source, rowid, data in same]
            advance(len(found))
            if found[0][2].request_id:
                slates = {key: _once([each for each in found if each[0] == found[0][0]])}
            else:
                slates = {f"{key}-{number}": [each] for number, each in enumerate(_once(found), 1)}
            for request_id, slate in slates.items():
                source, rowid, first = slate[0]
                data = marshal.dumps((request_id, [tuple(row) for *_, row in slate]))
                values = self._meanings[source].run, first.time, rowid, len(slate), source, data
                self._scratch.execute("INSERT INTO slates VALUES (?, ?, ?, ?, ?, ?)", values)
        self._scratch.execute("DELETE FROM past")

    def records(self, run: int, advance: Callable[[int], None]) -> Iterator[Record]:
        """A run's bad rows, and then its events in order of time."""
        for (data,) in self._scratch.execute("SELECT data FROM faults WHERE run = ?", (run,)):
            advance(1)
            yield decode_source(data)
        query = "SELECT size, source, data FROM slates WHERE run = ? ORDER BY time NULLS LAST, first"
        for size, source, data in self._scratch.execute(query, (run,)):
            advance(size)
            meaning, (key, rows) = self._meanings[source], marshal.loads(data)
            given = [PastRow(*row) for row in rows]
            slate = [meaning.rewarded(row) for row in given]
            if meaning.is_impression(given[0]):
                shown = [row.item_id for row in slate]
                drawn = meaning.negatives.draw(key, slate[0].visitor, shown) if meaning.negatives else []
                yield from _slate_events(key, slate, drawn)
            else:
                yield _click(slate[0], slate[0], event_id=PAST_CLICK + key.removeprefix("past-"))

    def _interpret(self, name: str, meaning: _Meaning, reward_header: str | None, after_rowid: int) -> None:
        liked_from, count = self._layout.liked_from, self._layout.negatives
        if meaning.has_rewards and meaning.actions and meaning.highest <= 0:
            logger.warning(
                "%s: no reward is above 0. If its column is not the reward, name it with --ignore.", name
            )
        if reward_header in CLICKS and meaning.highest <= 1:
            liked_from = None  # the option is meant for another file
        elif liked_from is None and meaning.highest > 1 and reward_header in RATINGS:
            liked_from = round(_LIKED_SHARE * meaning.highest, 6)
            logger.warning(
                "%s: ratings from %g up count as liking. --liked-from changes that.", name, liked_from
            )
        elif liked_from is None and meaning.highest > 1:
            logger.warning(
                "%s: rewards pass 1, and are taken as they are. For ratings, give --liked-from.", name
            )
        meaning.liked_from, meaning.are_ratings = (
            liked_from,
            liked_from is not None or reward_header in RATINGS,
        )
        # A file that says what was not clicked is one of impressions. A low rating says something else.
        has_silence = meaning.has_zeros or meaning.has_seen or (meaning.has_gaps and not meaning.are_ratings)
        meaning.are_impressions = count is not None or (
            (has_silence or reward_header in CLICKS) and liked_from is None
        )
        is_all_liked = liked_from is None or meaning.lowest >= liked_from
        if (
            not (meaning.are_impressions or meaning.has_slates)
            or has_silence
            or not is_all_liked
            or not meaning.actions
        ):
            return
        if meaning.has_gaps and meaning.has_slates:
            return
        if len(meaning.actions) > 1 or (liked_from is None and meaning.lowest < meaning.highest):
            logger.warning("%s has no unclicked row, so its rewards alone tell good from bad.", name)
            return
        _warn_of_clicks_alone(name, count)
        if count:
            stored = self._scratch.execute("SELECT data FROM past WHERE rowid > ?", (after_rowid,))
            rows = (PastRow(*marshal.loads(data)) for (data,) in stored)
            meaning.negatives = Negatives(
                self._scratch, len(self._meanings), ((row.visitor, row.item_id) for row in rows), count
            )


def _checked(fields: dict[str, Any]) -> tuple[Any, ...]:
    """A `PastRow`'s fields after its place. Raises ValueError."""
    try:
        click = Click.model_validate({"action": None} | fields)
    except ValidationError as error:
        if "item_id" in fields and not fields.keys() & {"user_id", "session_id", "request_id"}:
            raise ValueError("user_id: is empty") from None
        raise ValueError(describe(error)) from None
    position = fields.get("position", 1)
    if isinstance(position, float) and position.is_integer():
        position = int(position)
    if not isinstance(position, int) or not 1 <= position <= limits.CANDIDATES:
        raise ValueError(
            f"position: {position!r} is not a place counted from 1; or leave it out with --ignore"
        )
    said = click.item_id, click.time, click.reward, click.action, click.request_id
    return click.user_id, click.session_id, *said, position


def _once(found: list[tuple[int, int, PastRow]]) -> list[tuple[int, int, PastRow]]:
    """Rows that say the same count as often as they stand in one file, and no more for standing in several."""
    if len(found) == 1:
        return found
    kept, in_file, in_all = [], Counter[object](), Counter[object]()
    for each in found:
        source, _, row = each
        in_file[place := (source, row.file, row.item_id, row.time)] += 1
        if in_file[place] > in_all[row.item_id, row.time]:
            in_all[row.item_id, row.time] += 1
            kept.append(each)
    return kept


def _warn_of_clicks_alone(name: str, negatives: int | None) -> None:
    effect = (
        f"so each is given {negatives} of its other items as shown and not clicked. Those are drawn at random, "
        "so start a model with them but evaluate none"
        if negatives
        else "and from slates of them a policy learns that everything is clicked; see --negatives"
    )
    logger.warning(
        "%s holds clicks alone, %s. If a column says which rows were clicked, give --column reward=HEADER.",
        name,
        effect,
    )


def _slate_events(request_id: str, slate: list[PastRow], negatives: list[str]) -> Iterator[Record]:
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


def _click(row: PastRow, whose: PastRow, **ids: str) -> Record:
    return _event("click", row, whose, item_id=row.item_id, reward=row.reward, action=row.action, **ids)


def _event(name: str, row: PastRow, whose: PastRow, **fields: Any) -> Record:
    time = None if row.time is None else format_time(row.time)
    whole = {"type": name, "user_id": whose.user_id, "session_id": whose.session_id, "time": time, **fields}
    given = {field: value for field, value in whole.items() if value is not None}
    return json_record(row.file, row.line, given | {MAPPED: True})
