"""Matches the configured policies with the stored models."""

import logging
import time
from collections.abc import Mapping
from dataclasses import replace

from sqlalchemy import Connection

from infra.store.ledger import read_ledger
from infra.store.models import StoredModel, copy_model, insert_model, live_models, update_model
from policy.features.base import FeatureSet
from policy.model import Model, ModelSpec
from schemas.errors import UserError
from streams.live.servers import Servers

logger = logging.getLogger(__name__)


def register_models(
    servers: Servers, feature_sets: Mapping[str, FeatureSet], *, adopt_parameters: bool
) -> None:
    """Gives each new policy a blank model, and refuses a stored one that the configuration cannot go on with.

    With `adopt_parameters`, changed learning parameters start a new generation from the model as it stands.
    """
    config = servers.config
    specs = {name: ModelSpec.from_config(config, name, feature_sets[name]) for name in config.policies}
    with servers.database.read() as connection:
        stored = live_models(connection)
    changed = [name for name, spec in specs.items() if name in stored and _differs(stored[name], spec)]
    if specs.keys() <= stored.keys() and not (changed and adopt_parameters):
        return
    with servers.database.write() as connection:
        read_ledger(connection, lock=True)
        stored = live_models(connection, lock=True)
        for name, spec in specs.items():
            if name not in stored:
                insert_model(
                    connection, StoredModel(0, name, True, 1, spec.model_dump_json(), saved_at=time.time())
                )
            elif adopt_parameters and name in changed and _differs(stored[name], spec):
                spec = spec.model_copy(update={"skips": stored[name].model_spec.skips})
                start_generation(connection, stored[name], spec, "new parameters")
                logger.info(
                    "%s has new learning parameters, and starts generation %d.",
                    name,
                    stored[name].generation + 1,
                )


def start_generation(connection: Connection, stored: StoredModel, spec: ModelSpec, note: str) -> StoredModel:
    """Keeps the snapshot that the generation starts from. The caller holds the ledger's lock and the model's."""
    started = replace(stored, generation=stored.generation + 1, spec=spec.model_dump_json())
    update_model(connection, stored, started)
    copy_model(connection, stored.id, replace(started, live=False, saved_at=time.time(), note=note))
    return started


def _differs(stored: StoredModel, spec: ModelSpec) -> bool:
    old = stored.model_spec
    if old == spec.model_copy(update={"skips": old.skips}):
        return False
    if old.kind != spec.kind:
        cause = f"is of kind {old.kind}, not {spec.kind}"
    elif old.features != spec.features:
        cause = f"was learned on the features {old.features}, not {spec.features}"
    elif old.sizes != spec.sizes or Model(old).layout() != Model(spec).layout():
        cause = "has another size than its parameters now ask for"
    else:
        return True
    raise UserError(
        f"the stored model of policies.{stored.name} {cause}; undo the change, "
        "or give the policy a new name and it will learn from the log"
    )
