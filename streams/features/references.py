"""From the name that a user gives a feature set to the set."""

from pathlib import Path

from infra.images.weights import configured_network
from policy.features.base import FeatureSet
from policy.features.hashed import DEFAULT_NAME, default_feature_set
from schemas.config.features import SET_SUFFIX, FeaturesConfig
from streams.features.files import read_set_file


def name_of(reference: str) -> str:
    """Without its version.

    >>> name_of("shop@2"), name_of("sets/shop.safetensors")
    ('shop', 'shop')
    """
    return (Path(reference).stem if reference.endswith(SET_SUFFIX) else reference).partition("@")[0]


def described_set(reference: str, config: FeaturesConfig) -> FeatureSet | None:
    """The set that the configuration or a file describes, or none where only a database knows it."""
    if reference == DEFAULT_NAME:
        return default_feature_set(config, configured_network(config.image) if config.image else None)
    return read_set_file(Path(reference)) if reference.endswith(SET_SUFFIX) else None
