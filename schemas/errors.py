"""Mistakes that a user can put right, and one-line descriptions of them."""

import difflib
from collections.abc import Iterable
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pydantic import ValidationError

__all__ = ["UserError"]


class UserError(Exception):
    """Its message is one line that says what to do. Commands print it and exit with 2."""


def suggest(word: str, known: Iterable[str]) -> str:
    """The end of a message about an unknown `word`: the nearest known one, or else all of them."""
    names = sorted(known)
    if nearest := difflib.get_close_matches(word, names, n=1):
        return f"did you mean '{nearest[0]}'?"
    return f"use one of {', '.join(names)}" if names else "remove it"


def describe(error: "ValidationError", *parents: str) -> str:
    """The first few faults, each behind the dotted path of its field."""
    faults = []
    for fault in error.errors(include_url=False, include_input=False)[:3]:
        path = ".".join(str(part)[:80] for part in (*parents, *fault["loc"]))
        message = fault["msg"].removeprefix("Value error, ")
        faults.append(f"{path}: {message}" if path else message)
    # A field's name is the user's text, and the line must be fit for a terminal and a database.
    return printable("; ".join(faults))


def printable(text: str) -> str:
    """One line, with control characters spelled out, so that none can act on a terminal."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)
