"""HR@10, NDCG@10 and coverage on whole catalogues: the default configuration and four baselines.

python -m benchmarks.catalogue DATA [--only ml-100k]

DATA holds a folder for each data set. Settings are chosen with --tuning, which hides what is reported.
"""

from pathlib import Path
from typing import Annotated

import typer
from threadpoolctl import threadpool_limits

from benchmarks.catalogue.baselines import Als, Ease, Neighbours
from benchmarks.catalogue.data import DATA_SETS, DataSet
from schemas.config import Config
from streams.offline.simulation.catalogue.accuracy import HEADINGS, measure
from streams.offline.simulation.catalogue.protocols import Question, last_out, script_of
from streams.offline.simulation.catalogue.recommenders import Popularity, Recommender, ThroughLoop
from streams.offline.simulation.catalogue.stream import Event, prepared

FITS = 5  # of a batch model, while the stream goes on


def earlier_part(data_set: DataSet, stream: list[Event]) -> list[Event]:
    """Without any item that the protocol asks for."""
    script = (
        script_of(data_set.protocol, stream, 1) if data_set.protocol == "time-order" else last_out(stream, 1)
    )
    end = next(place for place, step in enumerate(script) if isinstance(step, Question))
    return [step for step in script[:end] if not isinstance(step, Question)]


def main(
    data: Annotated[Path, typer.Argument(exists=True, file_okay=False)],
    only: Annotated[list[str] | None, typer.Option(help="A data set; may repeat.")] = None,
    tuning: Annotated[
        bool, typer.Option(help="Leave out what is reported, and score the part before.")
    ] = False,
    baselines: bool = True,
    seed: Annotated[int, typer.Option(help="Shuffles equal times.")] = 101,
) -> None:
    print(f"| Data | Recommender | {' | '.join(HEADINGS)} |\n| --- | --- | ---: | ---: | ---: |")
    for name in only or DATA_SETS:
        data_set = DATA_SETS[name]
        stream = prepared(data_set.read(data / name), seed)
        stream = earlier_part(data_set, stream) if tuning else stream
        script = script_of(data_set.protocol, stream, data_set.requests)
        every = data_set.requests // (FITS if data_set.protocol == "time-order" else 1)
        recommenders: dict[str, Recommender] = {"Slateloop": ThroughLoop(Config())}
        if baselines:
            recommenders |= {"Popularity": Popularity(), "ALS": Als(every), "EASE": Ease(every)}
            recommenders["Neighbours"] = Neighbours()
        for label, recommender in recommenders.items():
            print(
                f"| {name} | {label} | {' | '.join(measure(label, recommender, script).cells())} |",
                flush=True,
            )


if __name__ == "__main__":
    with threadpool_limits(1):
        typer.run(main)
