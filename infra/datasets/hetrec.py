"""The HetRec 2011 sets. Their taggings are the likes."""

from collections import defaultdict
from collections.abc import Callable
from importlib.resources.abc import Traversable

from infra.datasets.builder import Builder, decade
from infra.datasets.tables import Format, read_table

_LATIN = Format("\t", "latin-1", header=True)
_UNICODE = Format("\t", "utf-8-sig", header=True)
_TIME = "timestamp|unixTimeStamp"


def _lookup(file: Traversable, form: Format, key: str, value: str) -> Callable[[str], str]:
    entries: dict[str, str] = {}
    read_table(file, form, (key, value), entries.__setitem__)

    def find(wanted: str) -> str:
        if wanted not in entries:
            raise ValueError(f"the id {wanted[:40]!r} is not in {file.name}")
        return entries[wanted]

    return find


def _of_films(file: Traversable, column: str) -> dict[str, list[str]]:
    values = defaultdict[str, list[str]](list)
    if file.is_file():
        read_table(file, _LATIN, ("movieID", column), lambda film, value: values[film].append(value))
    return values


def _read_taggings(file: Traversable, item: str, tag: Callable[[str], str], builder: Builder) -> None:
    read_table(
        file,
        _UNICODE,
        ("userID", item, "tagID", _TIME),
        lambda user_id, item_id, tag_id, time: builder.tagging(user_id, item_id, tag(tag_id), time),
    )


def read_movielens(folder: Traversable, builder: Builder) -> None:
    """The critics' and audience's scores are left out: they were collected after the taggings."""
    genres = _of_films(folder / "movie_genres.dat", "genre")
    countries = _of_films(folder / "movie_countries.dat", "country")

    def add_film(film: str, title: str, year: str) -> None:
        country = "".join(countries[film][:1])
        builder.item(film, title, genres=[*genres[film]], decade=decade(year), country=country)

    read_table(folder / "movies.dat", _LATIN, ("id", "title", "year"), add_film)
    tag = _lookup(folder / "tags.dat", _LATIN, "id", "value")
    _read_taggings(folder / "user_taggedmovies-timestamps.dat", "movieID", tag, builder)


def read_delicious(folder: Traversable, builder: Builder) -> None:
    # Latin-1 reads any bytes. The header is taken as one more row, since some copies put a BOM before it.
    tag = _lookup(folder / "tags.dat", Format("\t", "latin-1", header=False), "id", "value")
    _read_taggings(folder / "user_taggedbookmarks-timestamps.dat", "bookmarkID", tag, builder)


def read_derived_delicious(folder: Traversable, builder: Builder) -> None:
    """The BoxGNN authors' form: renumbered, without times, and with tags in one split only."""
    derived = folder / "derived"
    tag = _lookup(folder / "tags.dat", _UNICODE, "id", "value")
    original = _lookup(derived / "tags.txt", _UNICODE, "remap_id", "org_id")
    read_table(
        derived / "train.txt",
        _UNICODE,
        ("userID", "itemID", "tagID"),
        lambda user_id, item_id, tag_id: builder.tagging(user_id, item_id, tag(original(tag_id))),
    )
    for split in (derived / "val.txt", derived / "test.txt"):
        if split.is_file():
            read_table(split, _UNICODE, ("userID", "itemID"), builder.like)
