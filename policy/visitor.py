"""Whom a request is for."""

from collections.abc import Sequence
from typing import NamedTuple


class Visitor(NamedTuple):
    """A user, an anonymous session or both, with what the request itself says of their taste."""

    user_id: str | None = None
    session_id: str | None = None
    recent_items: Sequence[str] = ()  # oldest first
    similar_to: Sequence[str] = ()
