"""Times, spans and durations on the command line."""

from collections.abc import Callable
from typing import Any

import typer

from schemas.times import parse_duration, parse_time


def time_option(name: str, help_text: str) -> Any:
    return typer.Option(name, metavar="TIME", parser=_explained(parse_time), help=help_text)


def duration_option(name: str, help_text: str) -> Any:
    return typer.Option(name, metavar="DURATION", parser=_explained(parse_duration), help=help_text)


def parse_span(text: str) -> tuple[float, float]:
    """
    >>> parse_span("60..1970-01-02")
    (60.0, 86400.0)
    """
    since, dots, until = text.partition("..")
    if not dots:
        raise typer.BadParameter(
            "write SINCE..UNTIL, as in 2025-03-01T09:00..2025-03-01T13:00.", param_hint="--skip"
        )
    span = _explained(parse_time)(since), _explained(parse_time)(until)
    if span[0] >= span[1]:
        raise typer.BadParameter("the span must end after it begins.", param_hint="--skip")
    return span


def _explained(parse: Callable[[str], float]) -> Callable[[str], float]:
    def parser(text: str) -> float:
        try:
            return parse(text)
        except ValueError as error:
            raise typer.BadParameter(f"{error}.") from None

    return parser
