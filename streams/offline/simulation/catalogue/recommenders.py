"""What answers the questions: the real stages, or a most-popular list."""

from collections import Counter
from itertools import count, islice
from typing import Protocol

from schemas import limits
from schemas.config import Config
from schemas.events import Click, Request
from streams.loop import Loop
from streams.offline.simulation.catalogue.protocols import Question, is_like
from streams.offline.simulation.catalogue.stream import Event, Taken

SIZE = 10


class Recommender(Protocol):
    """Learns a stream as it goes, and fills a slate whenever it is asked."""

    def learn(self, event: Event) -> None: ...

    def recommend(self, question: Question) -> list[str]:
        """Up to `SIZE` items, none of them `question.earlier`. It must not look at `question.next.item_id`."""


class ThroughLoop:
    """Sends plain clicks and requests, as a platform would. So a hit is also a click in a slate."""

    def __init__(self, config: Config) -> None:
        self.loop, self._numbers = Loop(config), count()

    def learn(self, event: Event) -> None:
        self.loop.handle(Click(**event._asdict()) if isinstance(event, Taken) else event)

    def recommend(self, question: Question) -> list[str]:
        answer = self.loop.handle(self.request(str(next(self._numbers)), question)).answer
        assert answer
        return [item["item_id"] for item in answer.event["items"]]

    def request(self, request_id: str, question: Question) -> Request:
        asker = question.next
        return Request(
            request_id=request_id,
            user_id=asker.user_id,
            session_id=asker.session_id,
            time=asker.time,
            size=SIZE,
            exclude=question.earlier[-limits.CANDIDATES :],
        )


class Popularity:
    """The items that the most visitors have taken so far."""

    def __init__(self) -> None:
        self.counts = Counter[str]()

    def learn(self, event: Event) -> None:
        if is_like(event):
            self.counts[event.item_id] += 1

    def recommend(self, question: Question) -> list[str]:
        earlier = set(question.earlier)
        best = (item_id for item_id, _ in self.counts.most_common(SIZE + len(earlier)))
        return list(islice((item_id for item_id in best if item_id not in earlier), SIZE))
