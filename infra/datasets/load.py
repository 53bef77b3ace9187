"""Recognises a data set by its files."""

import zipfile
import zlib
from collections.abc import Callable
from dataclasses import replace
from importlib.resources.abc import Traversable
from pathlib import Path

from infra.datasets import hetrec, movielens
from infra.datasets.builder import Builder
from policy.worlds.dataset import Dataset
from schemas.errors import UserError

# By a file that marks each; the first match counts.
_READERS: dict[str, Callable[[Traversable, Builder], None]] = {
    "ratings.csv": movielens.read_latest,
    "u.data": movielens.read_100k,
    "users.dat": movielens.read_1m,
    "ratings.dat": movielens.read_10m,
    "user_taggedmovies-timestamps.dat": hetrec.read_movielens,
    "user_taggedbookmarks-timestamps.dat": hetrec.read_delicious,
    "derived/train.txt": hetrec.read_derived_delicious,
}
_IMAGES = (".jpg", ".jpeg", ".png", ".webp")


def load_dataset(path: Path, posters: Path | None = None) -> Dataset:
    """Reads a folder or zip. A file in `posters` that is named after an item's id becomes its `image`.

    The image is the file's name, so `posters` is the `root` for image features.
    """
    try:
        if path.is_dir():
            data = _read(path, path)
        else:
            with zipfile.ZipFile(path) as archive:
                data = _read(zipfile.Path(archive), path)
        return _with_posters(data, posters) if posters else data
    except OSError as error:
        raise UserError(f"can't read {error.filename or path}: {error.strerror}; check the path") from None
    # zipfile raises the last for a password, and for a compression that it lacks.
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError) as error:
        raise UserError(f"can't read {path} as a zip ({error}); give the data set's folder or zip") from None


def _read(top: Traversable, path: Path) -> Dataset:
    found = _recognise([top]) or _recognise([inner for inner in top.iterdir() if inner.is_dir()])
    if not found:
        raise UserError(f"{path} holds no known data set; give a folder or zip with {' or '.join(_READERS)}")
    if len(found) > 1:
        names = ", ".join(sorted(repr(folder.name) for folder, _ in found))
        raise UserError(f"{path} holds several data sets; give the folder of one of {names}")
    [(folder, mark)] = found
    builder = Builder()
    _READERS[mark](folder, builder)
    data = builder.build(path.resolve().name.removesuffix(".zip"))
    if not len(data.liked):
        raise UserError(f"{folder / mark} has no rows; give the data set as it was published")
    return data


def _recognise(folders: list[Traversable]) -> list[tuple[Traversable, str]]:
    marks = (next((mark for mark in _READERS if (folder / mark).is_file()), None) for folder in folders)
    return [(folder, mark) for folder, mark in zip(folders, marks, strict=True) if mark]


def _with_posters(data: Dataset, posters: Path) -> Dataset:
    files = {file.stem: file.name for file in sorted(posters.iterdir()) if file.suffix.lower() in _IMAGES}
    if files.keys().isdisjoint(data.item_ids):
        raise UserError(f"{posters} has no image named after an item; name them by id, as in 1.jpg")
    items = [item.model_copy(update={"image": files.get(item.item_id)}) for item in data.items]
    return replace(data, items=items)
