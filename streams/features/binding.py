"""Which feature set each policy uses."""

from pathlib import Path

from infra.images.weights import configured_network
from policy.features.base import FeatureSet
from policy.features.hashed import DEFAULT_NAME, default_feature_set
from schemas.config import Config
from schemas.config.features import SET_SUFFIX
from schemas.errors import UserError
from streams.features.files import read_set_file


def bind_feature_sets(config: Config, database: object | None) -> dict[str, FeatureSet]:
    wanted = {name: policy.features or DEFAULT_NAME for name, policy in config.policies.items()}
    sets = {reference: _without_database(reference, config) for reference in set(wanted.values())}
    return {name: sets[reference] for name, reference in wanted.items()}


def _without_database(reference: str, config: Config) -> FeatureSet:
    if reference == DEFAULT_NAME:
        image = config.features.image
        return default_feature_set(config.features, configured_network(image) if image else None)
    if reference.endswith(SET_SUFFIX):
        return read_set_file(Path(reference))
    raise UserError(f"this command has no database to find the feature set '{reference}' in")
