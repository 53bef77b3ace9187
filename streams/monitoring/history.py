"""How finely the past is kept, and for how long."""

from typing import NamedTuple

_HOUR, _DAY = 3600, 86400


class Span(NamedTuple):
    """A range of time that the dashboard offers."""

    seconds: int
    width: int  # of the buckets and samples that it is drawn from


SPANS = {"15m": Span(900, 1), "3h": Span(3 * _HOUR, 60), "24h": Span(_DAY, 60), "30d": Span(30 * _DAY, _HOUR)}
# Each width is kept for the longest span that needs it.
KEPT = {span.width: span.seconds for span in SPANS.values()}
