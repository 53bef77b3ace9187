"""A feature set as bytes: one safetensors file, with its description in JSON as one of the tensors."""

from hashlib import sha256
from typing import Any, Literal

import numpy as np
from pydantic import BaseModel
from safetensors import SafetensorError
from safetensors.numpy import load, save

from policy.base import Sizes
from policy.features.base import FeatureSet
from policy.features.fields import Fields
from policy.features.fitted import FittedFeatures
from policy.features.hashed import HashedFeatures
from policy.features.layers import ClickModel, Layer
from policy.features.network import NetworkSpec
from schemas.log import Item

_ENCODERS = ("user_encoder", "item_encoder", "image_encoder")


class _Description(BaseModel):
    """All of a feature set but its arrays."""

    format: Literal[1] = 1
    sizes: Sizes
    network: NetworkSpec | None
    fields: tuple[Fields, Fields] | None = None  # of users and of items; none for a hashed set


def to_bytes(features: FeatureSet) -> bytes:
    """Without its key, which is given by where it is kept."""
    return _pack(features, features.network)


def digest(features: FeatureSet) -> str:
    """Equal for two sets exactly when they mean the same, whatever their keys or databases."""
    network = features.network and features.network.model_copy(update={"weights": None})
    return sha256(_pack(features, network)).hexdigest()[:16]


def _pack(features: FeatureSet, network: NetworkSpec | None) -> bytes:
    description = _Description(sizes=features.sizes, network=network)
    arrays: dict[str, Any] = {}
    if isinstance(features, FittedFeatures):
        description.fields = features.user_fields, features.item_fields
        arrays["image_centre"] = features.image_centre
        layers = {name: getattr(features, name) for name in _ENCODERS}
        if click := features.click_model:
            layers["hidden"] = click.hidden
            arrays |= {"click.weight": click.weight, "click.bias": click.bias}
        for name, layer in layers.items():
            arrays |= {f"{name}.weight": layer.weight, f"{name}.bias": layer.bias}
    tensors = {
        name: np.ascontiguousarray(array, np.float32) for name, array in arrays.items() if array is not None
    }
    return save({**tensors, "description": np.frombuffer(description.model_dump_json().encode(), np.uint8)})


def from_bytes(key: str, data: bytes) -> FeatureSet:
    """Raises `ValueError` for anything but a sound set."""
    try:
        arrays = load(data)
        description = _Description.model_validate_json(arrays.pop("description").tobytes())
        if not all(array.dtype == np.float32 and np.isfinite(array).all() for array in arrays.values()):
            raise ValueError("its weights are not finite float32")
        features = _unpack(key, description, arrays)
        # Arrays that do not fit each other fail here, and not at a request.
        item = Item(
            "", 0, 0.0, 0.0, embedding=np.ones(len(arrays.get("image_centre", ())) or 1, np.float32).tobytes()
        )
        features.user({}, {}, 0.0), features.item(item)
    except (SafetensorError, KeyError, IndexError, ValueError) as error:
        raise ValueError("it is not a feature set that this release can read") from error
    return features


def _unpack(key: str, description: _Description, arrays: dict[str, Any]) -> FeatureSet:
    if description.fields is None:
        return HashedFeatures(key, description.sizes, description.network)

    def layer(name: str) -> Layer:
        return Layer(arrays[f"{name}.weight"], arrays.get(f"{name}.bias"))

    user, item, image = map(layer, _ENCODERS)
    features = FittedFeatures(
        key, description.network, *description.fields, arrays["image_centre"], user, item, image
    )
    if "click.weight" in arrays:
        features.click_model = ClickModel(layer("hidden"), arrays["click.weight"], arrays["click.bias"])
    return features
