"""GroupLens's MovieLens sets. A film's features are its genres and decade, both known at its release."""

import re
from importlib.resources.abc import Traversable

from infra.datasets.builder import Builder, decade
from infra.datasets.tables import Format, read_table

_YEAR = re.compile(r"\((\d{4})[^()]{0,6}\)\W*$")
_RATING = ("userId", "movieId", "rating", "timestamp")
_TAGGING = ("userId", "movieId", "tag", "timestamp")
_GENRES_100K = (
    "unknown|Action|Adventure|Animation|Children's|Comedy|Crime|Documentary|Drama|Fantasy|Film-Noir|Horror|"
    "Musical|Mystery|Romance|Sci-Fi|Thriller|War|Western"
)


def _add_film(builder: Builder, item_id: str, title: str, genres: str) -> None:
    year = _YEAR.search(title)
    listed = [genre for genre in genres.split("|") if genre not in ("", "unknown", "(no genres listed)")]
    builder.item(item_id, title, genres=[*listed], decade=decade(year[1]) if year else None)


def _read_films(folder: Traversable, builder: Builder, form: Format, suffix: str) -> None:
    read_table(
        folder / f"movies.{suffix}",
        form,
        ("movieId", "title", "genres"),
        lambda *row: _add_film(builder, *row),
    )
    builder.catalogue = f"movies.{suffix}"
    read_table(folder / f"ratings.{suffix}", form, _RATING, builder.rating)
    if (tags := folder / f"tags.{suffix}").is_file():
        read_table(tags, form, _TAGGING, builder.tagging)


def read_latest(folder: Traversable, builder: Builder) -> None:
    """ml-latest-small, ml-latest, ml-20m, ml-25m and ml-32m."""
    _read_films(folder, builder, Format(",", "utf-8-sig", header=True), "csv")


def read_10m(folder: Traversable, builder: Builder) -> None:
    _read_films(folder, builder, Format("::", "utf-8-sig", header=False), "dat")


def read_1m(folder: Traversable, builder: Builder) -> None:
    def add_user(user_id: str, gender: str, age: str, occupation: str) -> None:
        builder.user(user_id, gender=gender, age=f"from {age}", occupation=f"code {occupation}")

    form = Format("::", "latin-1", header=False)
    read_table(folder / "users.dat", form, ("id", "gender", "age", "occupation"), add_user)
    _read_films(folder, builder, form, "dat")


def read_100k(folder: Traversable, builder: Builder) -> None:
    genres = _GENRES_100K.split("|")

    def add_film(item_id: str, title: str, *rest: str) -> None:
        flagged = (genre for genre, flag in zip(genres, rest[3:], strict=True) if flag == "1")
        _add_film(builder, item_id, title, "|".join(flagged))

    def add_user(user_id: str, age: str, gender: str, occupation: str) -> None:
        builder.user(user_id, gender=gender, age=f"from {age[:-1]}0", occupation=occupation)

    bars = Format("|", "latin-1", header=False)
    read_table(folder / "u.item", bars, ("id", "title", "release", "video", "url", *genres), add_film)
    builder.catalogue = "u.item"
    if (users := folder / "u.user").is_file():
        read_table(users, bars, ("id", "age", "gender", "occupation"), add_user)
    read_table(folder / "u.data", Format("\t", "latin-1", header=False), _RATING, builder.rating)
