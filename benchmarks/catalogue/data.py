"""Five public data sets as streams. Every rating counts as one plain click."""

import csv
import json
import random
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from policy.worlds.base import START
from schemas.events import ItemEvent
from streams.offline.simulation.catalogue.protocols import REQUESTS, ProtocolName
from streams.offline.simulation.catalogue.stream import Event, Taken

PAPERS_REQUESTS = 6040  # one for each user of ml-1m


def _stream(features: dict[Any, dict[str, Any]], rows: Iterable[Any], anonymous: bool = False) -> list[Event]:
    """`rows` hold a visitor, an item and a time."""
    taken = [
        Taken(*((None, str(visitor)) if anonymous else (str(visitor), None)), str(item), float(time))
        for visitor, item, time in sorted(rows, key=lambda row: row[2])
    ]
    items = (
        ItemEvent(item_id=str(item), time=taken[0].time, features=each) for item, each in features.items()
    )
    return [*items, *taken]


def ml_100k(folder: Path) -> list[Event]:
    films = pd.read_csv(folder / "u.item", sep="|", header=None, encoding="latin-1").to_numpy()
    genres = {row[0]: {"genres": [f"g{n}" for n, has in enumerate(row[5:]) if has]} for row in films}
    return _stream(
        genres, pd.read_csv(folder / "u.data", sep="\t", header=None)[[0, 1, 3]].to_numpy().tolist()
    )


def ml_latest_small(folder: Path) -> list[Event]:
    films = pd.read_csv(folder / "movies.csv").to_numpy()
    ratings = pd.read_csv(folder / "ratings.csv")[["userId", "movieId", "timestamp"]]
    return _stream({row[0]: {"genres": row[2].split("|")} for row in films}, ratings.to_numpy().tolist())


def ml_1m(folder: Path) -> list[Event]:
    films = [line.split("::") for line in (folder / "movies.dat").read_text("latin-1").splitlines()]
    ratings = pd.read_csv(next(folder.glob("ratings.dat*")), sep=":", header=None, quoting=csv.QUOTE_NONE)
    genres = {row[0]: {"genres": row[2].split("|")} for row in films}
    return _stream(genres, ratings[[0, 2, 6]].to_numpy().tolist())


def yoochoose(folder: Path) -> list[Event]:
    clicks = pd.concat(pd.read_csv(path, sep="\t") for path in sorted(folder.glob("yoochoose-clicks-*")))
    return _stream({}, clicks[["SessionId", "ItemId", "Time"]].itertuples(index=False), anonymous=True)


def amazon_beauty(folder: Path) -> list[Event]:
    """It has no times, so users' sequences are interleaved at random, a minute apart."""
    lines = [line.split() for line in (folder / "Beauty.txt").read_text().splitlines()]
    sequences = {user: iter(items) for user, *items in lines}
    turns = [user for user, *items in lines for _ in items]
    random.Random(0).shuffle(turns)
    attributes = json.loads((folder / "Beauty_item2attributes.json").read_text())
    features = {item: {"attributes": [f"a{each}" for each in own]} for item, own in attributes.items()}
    return _stream(features, ((user, next(sequences[user]), START + 60 * n) for n, user in enumerate(turns)))


class DataSet(NamedTuple):
    """How to read one folder, and the protocol under which its figures are usually given."""

    read: Callable[[Path], list[Event]]
    protocol: ProtocolName = "time-order"
    requests: int = REQUESTS


DATA_SETS = {
    "ml-100k": DataSet(ml_100k),
    "ml-latest-small": DataSet(ml_latest_small),
    "yoochoose-sample": DataSet(yoochoose),
    "amazon-beauty": DataSet(amazon_beauty, "last-out", PAPERS_REQUESTS),
    "ml-1m": DataSet(ml_1m, "last-out", PAPERS_REQUESTS),
}
