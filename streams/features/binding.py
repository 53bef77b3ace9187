"""Which feature set each policy uses. A stored model stays on the key that it was made with."""

from typing import TYPE_CHECKING

from policy.features.base import FeatureSet
from policy.features.hashed import DEFAULT_NAME
from schemas.config import Config
from schemas.config.features import SET_SUFFIX
from schemas.errors import UserError
from streams.features.references import described_set

if TYPE_CHECKING:
    from infra.store.database import Database

__all__ = ["bind_feature_sets"]


def bind_feature_sets(config: Config, database: "Database | None") -> dict[str, FeatureSet]:
    """By policy. Policies on one set share one object."""
    if database is not None:
        # Commands without servers start sooner without the database's libraries.
        from streams.features.stored_binding import bind_stored

        return bind_stored(config, database)
    wanted = {name: policy.features or DEFAULT_NAME for name, policy in config.policies.items()}
    sets = {reference: described_set(reference, config.features) for reference in set(wanted.values())}
    for name, reference in wanted.items():
        if sets[reference] is None:
            raise UserError(
                f"policies.{name}.features: this command has no database to find '{reference}' in; run "
                f"`slateloop features export {reference} FILE{SET_SUFFIX}` and name that file instead"
            )
    return {name: features for name, reference in wanted.items() if (features := sets[reference])}
