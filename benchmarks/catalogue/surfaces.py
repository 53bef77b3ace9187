"""HR@10 of "more like this" and of three-click anonymous sessions, beside popularity and likeness of features.

python -m benchmarks.catalogue.surfaces DATA

The last fifth of a stream is cut into anonymous sessions of four clicks by one person, and the fourth is asked for.
"""

from collections import defaultdict
from pathlib import Path
from typing import Annotated

import typer
from threadpoolctl import threadpool_limits

from benchmarks.catalogue.baselines import LikeFeatures
from benchmarks.catalogue.data import DATA_SETS
from schemas.config import Config
from schemas.events import Request
from streams.offline.simulation.catalogue.accuracy import HEADINGS, measure
from streams.offline.simulation.catalogue.protocols import REQUESTS, Question, Script
from streams.offline.simulation.catalogue.recommenders import SIZE, Popularity, Recommender, ThroughLoop
from streams.offline.simulation.catalogue.stream import Event, Taken, prepared

WITH_FEATURES = ["ml-100k", "ml-latest-small", "amazon-beauty"]
CLICKS = 3


class Similar(ThroughLoop):
    """Asks for items like the earlier ones, and says nothing of the visitor."""

    def request(self, request_id: str, question: Question) -> Request:
        return Request(request_id=request_id, time=question.next.time, size=SIZE, similar_to=question.earlier)


def as_sessions(stream: list[Event]) -> Script:
    """It ends with the last of `REQUESTS` questions."""
    split, asked = len(stream) * 4 // 5, 0
    script: Script = list(stream[:split])
    taken = defaultdict[str, list[str]](list)
    for event in stream[split:]:
        assert isinstance(event, Taken)
        own = taken[event.visitor]
        session, clicks = divmod(len(own), CLICKS + 1)
        anonymous = event._replace(user_id=None, session_id=f"{event.visitor}/{session}")
        if clicks == CLICKS:
            script.append(Question(anonymous, own[-CLICKS:]))
            if (asked := asked + 1) == REQUESTS:
                break
        script.append(anonymous)
        own.append(event.item_id)
    return script


def main(
    data: Annotated[Path, typer.Argument(exists=True, file_okay=False)],
    only: Annotated[list[str] | None, typer.Option(help="A data set; may repeat.")] = None,
    tuning: Annotated[bool, typer.Option(help="Leave out the last fifth, and score the one before.")] = False,
    seed: Annotated[int, typer.Option(help="Shuffles equal times.")] = 101,
) -> None:
    print(
        f"| Data | Surface | Recommender | {' | '.join(HEADINGS)} |\n| --- | --- | --- | ---: | ---: | ---: |"
    )
    for name in only or WITH_FEATURES:
        stream = prepared(DATA_SETS[name].read(data / name), seed)
        sessions = as_sessions(stream[: len(stream) * 4 // 5] if tuning else stream)
        last_clicks = [
            step._replace(earlier=step.earlier[-1:]) if isinstance(step, Question) else step
            for step in sessions
        ]
        for surface, script, ours in ("Similar", last_clicks, Similar), ("Session", sessions, ThroughLoop):
            recommenders: dict[str, Recommender] = {
                "Slateloop": ours(Config()),
                "Popularity": Popularity(),
                "Features": LikeFeatures(),
            }
            for label, recommender in recommenders.items():
                cells = measure(label, recommender, script).cells()
                print(f"| {name} | {surface} | {label} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    with threadpool_limits(1):
        typer.run(main)
