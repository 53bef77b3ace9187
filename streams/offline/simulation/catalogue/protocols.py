"""Where in a stream a slate is asked for, and which item should be in it."""

from collections import Counter, defaultdict
from typing import Literal, NamedTuple, TypeGuard

import numpy as np

from schemas.errors import UserError
from streams.offline.simulation.catalogue.stream import Event, Taken

ProtocolName = Literal["time-order", "last-out"]
REQUESTS = 4000


class Question(NamedTuple):
    """A request for the visitor of `next`, who has already taken the `earlier` items."""

    next: Taken
    earlier: list[str]


Script = list[Event | Question]


def script_of(protocol: ProtocolName, stream: list[Event], requests: int = REQUESTS) -> Script:
    return in_time_order(stream, requests) if protocol == "time-order" else last_out(stream, requests)


def in_time_order(stream: list[Event], requests: int) -> Script:
    """The stream as it happened, with a question before evenly spaced clicks of its last fifth."""
    likes = [place for place, event in enumerate(stream) if is_like(event)]
    asked = set(_evenly(likes[len(likes) * 4 // 5 :], requests))
    script: Script = []
    earlier = defaultdict[str, list[str]](list)
    for place, event in enumerate(stream):
        if isinstance(event, Taken):
            if place in asked:
                script.append(Question(event, earlier[event.visitor].copy()))
            earlier[event.visitor].append(event.item_id)
        script.append(event)
    return script


def last_out(stream: list[Event], requests: int) -> Script:
    """Withholds each visitor's last item, if they have another, and asks for it after all the rest."""
    counts = Counter(event.visitor for event in stream if is_like(event))
    last = {event.visitor: event for event in stream if is_like(event) and counts[event.visitor] > 1}
    if not last:
        raise UserError("--protocol last-out needs visitors with two items or more")
    script: Script = []
    earlier = defaultdict[str, list[str]](list)
    for event in stream:
        if isinstance(event, Taken):
            if last.get(event.visitor) is event:
                continue
            earlier[event.visitor].append(event.item_id)
        script.append(event)
    withheld, end = list(last.values()), stream[-1].time
    assert end is not None
    asked = (withheld[place] for place in _evenly(list(range(len(withheld))), requests))
    return script + [Question(each._replace(time=end), earlier[each.visitor]) for each in asked]


def is_like(event: object) -> TypeGuard[Taken]:
    return isinstance(event, Taken) and event.reward > 0


def _evenly(places: list[int], most: int) -> list[int]:
    return [places[n] for n in np.linspace(0, len(places) - 1, min(most, len(places))).round().astype(int)]
