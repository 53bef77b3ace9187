"""What the demo shows: a picture that is redrawn in a terminal, and plain lines elsewhere."""

import math
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from rich.console import Console, Group
from rich.live import Live
from rich.text import Text

from schemas.events import Decision
from streams.demo.platform import Totals
from streams.demo.run import Demo

_CHART_ROWS, _CHART_COLUMNS = 7, 60
_EIGHTHS = " ▁▂▃▄▅▆▇█"
_SMOOTHING = 0.1  # a point on the chart is the rate over this share of the visits before it
_SLATES_STAY = 2.5  # seconds, to be read
_TITLE_WIDTH = 24
_PLAIN_LINES = 10


@contextmanager
def screen(console: Console, title: str) -> Iterator[Callable[[Demo], None]]:
    """Gives the function to call as the demo goes on."""
    console.print(_text(f"Slateloop demo: {title}", "bold"), soft_wrap=True)
    if console.is_terminal and not console.is_dumb_terminal:
        with Live(Text("Starting…"), console=console, auto_refresh=False, transient=True) as live:
            live.refresh()
            yield _Picture(live).draw
    else:
        yield _Lines(console).add


def show_result(console: Console, demo: Demo) -> None:
    totals = demo.platform.totals
    if not totals.impressions:
        console.print("Stopped before the first slate.")
        return
    lines = [*_chart(demo.history, 1.0, console.width)] if console.is_terminal else []
    lines += [Text(), *_slates(demo, list(demo.platform.latest)), Text()]
    lines += [Text(f"Over all {totals.decisions:,} decisions: {_rates(Totals(), totals)}", "bold")]
    lines += [_traffic(demo)]
    if not demo.faults():
        learned = f"{totals.impressions:,} impressions and a reward of {totals.reward:,.0f}"
        lines += [Text(f"Nothing lost: {learned} sent, and learned.", "green")]
    for line in lines:
        if console.is_terminal:
            line.truncate(console.width, overflow="ellipsis")
        console.print(line, soft_wrap=True)


class _Picture:
    """Draws the demo's progress and a few slates, for a terminal."""

    def __init__(self, live: Live) -> None:
        self._live = live
        self._slates: list[Decision] = []
        self._chosen_at = 0.0

    def draw(self, demo: Demo) -> None:
        history = demo.history
        if not history[-1].impressions:
            self._live.update(Text(f"Starting the agents, with {len(demo.titles):,} items…"), refresh=True)
            return
        if time.monotonic() > self._chosen_at + _SLATES_STAY:
            self._slates, self._chosen_at = list(demo.platform.latest)[-2:], time.monotonic()
        recent = history[-1 - math.ceil(_SMOOTHING * (len(history) - 1))]
        lines = [
            *_chart(history, demo.progress, self._live.console.width),
            Text(),
            Text(f"Now: {_rates(recent, history[-1])}", "bold"),
            _traffic(demo),
            Text(),
            *_slates(demo, self._slates),
        ]
        for line in lines:
            line.no_wrap, line.overflow = True, "ellipsis"
        self._live.update(Group(*lines), refresh=True)


class _Lines:
    """Prints the demo's progress line by line, for a pipe or a file."""

    def __init__(self, console: Console) -> None:
        self._console = console
        self._last, self._printed = Totals(), 0

    def add(self, demo: Demo) -> None:
        totals, due = demo.history[-1], int(demo.progress * _PLAIN_LINES)
        if due > self._printed and totals.impressions > self._last.impressions:
            self._console.print(
                f"{totals.decisions:>7,} decisions: {_rates(self._last, totals)}", soft_wrap=True
            )
            self._last, self._printed = totals, due


def _between(first: Totals, last: Totals) -> tuple[float, float]:
    """The reward rate, and random's."""
    impressions = (last.impressions - first.impressions) or 1
    return (last.reward - first.reward) / impressions, (
        last.random_reward - first.random_reward
    ) / impressions


def _rates(first: Totals, last: Totals) -> str:
    rate, random = _between(first, last)
    return f"reward rate {rate:.3f}, {rate / (random or 1):.1f} times random's {random:.3f}"


def _traffic(demo: Demo) -> Text:
    sent, late = demo.platform.sent, demo.status["counts"]["late"]
    return Text(
        f"{sent['request']:,} requests, {sent['click']:,} clicks "
        f"({late:,} after their window), {sent['tag']:,} taggings"
    )


def _chart(history: Sequence[Totals], progress: float, width: int) -> Iterator[Text]:
    """Columns of the reward rate. The part that random would earn as well is grey."""
    room = max(10, min(_CHART_COLUMNS, width - 16))
    columns, steps = max(1, round(room * progress)), len(history) - 1
    back = math.ceil(_SMOOTHING * steps)
    ends = (math.ceil(steps * column / columns) for column in range(1, columns + 1))
    rates = [_between(history[max(0, end - back)], history[end])[0] for end in ends]
    random = _between(history[0], history[-1])[1] or 1.0
    row_height = random / 2 * max(1, math.ceil(max(rates) / (random / 2) / _CHART_ROWS))
    random_row = max(0, round(random / row_height) - 1)
    yield Text("\nReward per impression", "dim")
    for row in reversed(range(_CHART_ROWS)):
        bars = "".join(_EIGHTHS[max(0, min(8, round(8 * (rate / row_height - row))))] for rate in rates)
        yield Text.assemble(
            (f"{(row + 1) * row_height:4.2f} ┤", "dim"),
            (bars.ljust(room), "green" if row > random_row else "bright_black"),
            (" ← random" if row == random_row else "", "dim"),
        )


def _slates(demo: Demo, decisions: Sequence[Decision]) -> Iterator[Text]:
    for decision in decisions:
        profile = demo.profiles.get(decision.user_id or "")
        features = (profile.features or {}) if profile else {}
        about = ", ".join(f"{name}: {value}" for name, value in features.items())
        yield _text(f"Slate for user {decision.user_id}" + (f" ({about})" if about else ""), "cyan")
        for item in decision.items:
            title = _text(demo.titles.get(item.item_id, item.item_id).ljust(_TITLE_WIDTH))
            heaviest = max((tag.weight for tag in item.tags), default=0.0)
            cloud = [_text(tag.tag, "yellow" if tag.weight > heaviest / 2 else "dim") for tag in item.tags]
            yield Text.assemble(f"  {item.position}. ", title, " ", Text(", ").join(cloud))


def _text(words: str, style: str = "") -> Text:
    """Titles and tags come from the user's files, and must not steer the terminal."""
    return Text("".join(c if c.isprintable() else " " for c in words), style)
