"""A model as one safetensors file: a tensor for each column, a description in JSON, and its feature set."""

import json
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, ValidationError
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save_file

from policy.features.base import FeatureSet
from policy.features.stored import from_bytes, to_bytes
from policy.model import Model, ModelSpec
from policy.state import Row, Table
from schemas.errors import UserError, describe

__all__ = ["MODEL_FORMAT", "ModelFile", "read_model_file", "write_model_file"]

MODEL_FORMAT = 2
_MARK = "slateloop_model"  # the key in the file's metadata that holds its format
_FEATURES = "feature_set"


class Description(BaseModel):
    """What a model file says of its model."""

    name: str
    release: str
    spec: ModelSpec
    checksum: str
    event_time: float
    log_id: str  # Kafka's id of the log that the next two are about
    sequence: int
    next_offset: int


class ModelFile(NamedTuple):
    """The content of a model file."""

    description: Description
    model: Model
    features: FeatureSet


def write_model_file(path: Path, content: ModelFile, attachments: Mapping[str, bytes] = {}) -> None:
    """It appears whole or not at all, and replaces nothing but another model file.

    `attachments` are for `read_attachment`, and no part of the model.
    """
    if path.exists() and not _is_model_file(path):
        raise UserError(f"{path} exists and is not a model file; name another file")
    tensors: dict[str, NDArray[Any]] = {_FEATURES: np.frombuffer(to_bytes(content.features), np.uint8)}
    tensors |= {f"attached/{name}": np.frombuffer(data, np.uint8) for name, data in attachments.items()}
    for name, table in content.model.state.tables.items():
        keys = sorted(table.index)
        rows = np.array([table.index[key] for key in keys], np.intp)
        tensors[f"keys/{name}"] = np.frombuffer(json.dumps(keys).encode(), np.uint8)
        tensors |= {
            f"rows/{name}/{each}": np.ascontiguousarray(table[each][rows]) for each in _columns(table)
        }
    metadata = {_MARK: str(MODEL_FORMAT), "description": content.description.model_dump_json()}
    partial = path.with_name(f".{path.name}.{os.getpid()}")
    try:
        partial.touch()
        save_file(tensors, partial, metadata)
        partial.replace(path)
    except (OSError, SafetensorError) as error:
        partial.unlink(missing_ok=True)
        raise UserError(f"cannot write {path}: {getattr(error, 'strerror', None) or error}") from None


def read_model_file(path: Path) -> ModelFile:
    if not path.is_file():
        raise UserError(
            f"cannot read {path}: {'it is a folder' if path.is_dir() else 'there is no such file'}"
        )
    try:
        with safe_open(path, "numpy") as file:
            return _read(file)
    except OSError as error:
        raise UserError(f"cannot read {path}: {error}") from None
    except SafetensorError as error:
        raise UserError(
            f"{path} is cut short, or is not a model file ({error}); copy it again, or make one with "
            "`slateloop model export`"
        ) from None
    except UserError as error:
        raise UserError(f"{path}: {error}") from None


def read_attachment(path: Path, name: str) -> bytes | None:
    """Of a file that `read_model_file` has taken."""
    with safe_open(path, "numpy") as file:
        return _tensor(file, f"attached/{name}").tobytes() if f"attached/{name}" in set(file.keys()) else None


def _is_model_file(path: Path) -> bool:
    try:
        with safe_open(path, "numpy") as file:
            return _MARK in (file.metadata() or {})
    except (OSError, SafetensorError):
        return False


def _read(file: Any) -> ModelFile:
    metadata = file.metadata() or {}
    if _MARK not in metadata:
        raise UserError("it holds tensors, but not a Slateloop model; make one with `slateloop model export`")
    if metadata[_MARK] not in map(str, range(1, MODEL_FORMAT + 1)):
        raise UserError(
            f"it has format {metadata[_MARK][:20]!r}, and this release reads up to {MODEL_FORMAT}; upgrade Slateloop"
        )
    try:
        description = Description.model_validate_json(metadata.get("description", ""))
        features = from_bytes(description.spec.features, _tensor(file, _FEATURES).tobytes())
        if features.sizes != description.spec.sizes:
            raise ValueError("its feature set has other sizes than its model")
        model = Model(description.spec)
    except ValidationError as error:
        raise UserError(
            f"this release cannot use its description ({describe(error)}); export it again"
        ) from None
    except ValueError as error:
        raise UserError(f"{error}; export it again") from None
    tensors = set(file.keys())
    for table in model.state.tables.values():
        # An earlier release's file lacks the later tables. The checksum tells that from a lost one.
        for row in _rows(file, table) if f"keys/{table.name}" in tensors else ():
            model.state.restore(row)
    if model.checksum != description.checksum:
        raise UserError("its rows do not add up to its checksum, so it is damaged; copy or export it again")
    return ModelFile(description, model, features)


def _rows(file: Any, table: Table) -> list[Row]:
    try:
        keys = json.loads(_tensor(file, f"keys/{table.name}").tobytes())
    except ValueError:
        keys = None
    if not isinstance(keys, list) or not all(isinstance(key, str) for key in keys):
        raise UserError(f"the keys of its table {table.name} are damaged; copy or export it again")
    data = np.zeros(len(keys), table.data.dtype)
    for column in _columns(table):
        given, wanted = _tensor(file, f"rows/{table.name}/{column}"), data[column]
        if (given.dtype, given.shape) != (wanted.dtype, wanted.shape):
            raise UserError(
                f"{table.name}/{column} is {given.dtype}{list(given.shape)}, where its kind has "
                f"{wanted.dtype}{list(wanted.shape)}; export it again with this release"
            )
        data[column] = given
    table.reserve(len(keys) + 1)
    raw = data.view(np.uint8).reshape(len(keys), data.itemsize)
    return [Row(table.name, key, row.tobytes()) for key, row in zip(keys, raw, strict=True)]


def _tensor(file: Any, name: str) -> NDArray[Any]:
    try:
        return np.asarray(file.get_tensor(name))
    except (SafetensorError, TypeError):
        raise UserError(f"it lacks a usable tensor {name}; export it again with this release") from None


def _columns(table: Table) -> tuple[str, ...]:
    return table.data.dtype.names or ()
