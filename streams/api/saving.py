"""A loop in the process as a model file, with what a live installation would keep in its database attached."""

from importlib.metadata import version
from pathlib import Path

import msgspec

from policy.features.base import FeatureSet
from schemas.config import Config
from schemas.config.loop import PolicyConfig
from schemas.errors import UserError
from schemas.joining import Cooldown
from schemas.log import Item, Stored, User, encode
from streams.loop import Loop
from streams.models.file import Description, ModelFile, read_attachment, read_model_file, write_model_file

_CATALOGUE = "catalogue"


class _Catalogue(Stored):
    """What a decider needs besides its model."""

    items: list[Item]
    users: list[User]
    cooldowns: list[Cooldown]


def save(path: Path, loop: Loop, policy: str, features: FeatureSet) -> None:
    model = loop.models[policy]
    model.state.checkpoint()
    description = Description(
        name=policy,
        release=version("slateloop"),
        spec=model.spec,
        checksum=model.checksum,
        event_time=model.state.now,
        log_id="",
        sequence=0,
        next_offset=0,
    )
    catalogue = _Catalogue(
        list(loop.items.values()),
        list(loop.users.values()),
        list(loop.decider.user_cache.cooldowns()),
    )
    write_model_file(path, ModelFile(description, model, features), {_CATALOGUE: encode(catalogue)})


def restore(path: Path, config: Config) -> tuple[Config, dict[str, FeatureSet], Loop]:
    """The configuration with the file's policy in it, its feature set, and a loop that goes on from the file."""
    # It brings the database's libraries, which a first slate should not wait for.
    from streams.models.generations import misfit

    description, saved, features = read_model_file(path)
    name, spec = description.name, saved.spec
    if "policies" not in config.model_fields_set:
        own = {"kind": spec.kind, "evict_after": spec.evict_after, "position_bias": spec.position_bias}
        config = config.model_copy(
            update={"policies": {name: PolicyConfig.model_validate(spec.parameters | own)}}
        )
    if len(config.policies) > 1:
        raise UserError(f"{path} holds one model, so declare one policy or none")
    [name] = config.policies
    loop = Loop(config, {name: features})
    model = loop.models[name]
    if cause := misfit(spec, model.spec):
        raise UserError(f"for policies.{name}, the model in {path} {cause}")
    for row in saved.state.rows():
        model.state.restore(row)
    if attached := read_attachment(path, _CATALOGUE):
        try:
            _restore_catalogue(loop, msgspec.msgpack.decode(attached, type=_Catalogue))
        except msgspec.DecodeError:
            raise UserError(f"{path}: its catalogue is damaged; copy or save it again") from None
    return config, {name: features}, loop


def _restore_catalogue(loop: Loop, catalogue: _Catalogue) -> None:
    decider = loop.decider
    for item in catalogue.items:
        loop.items[item.item_id] = item
        decider.catalog.put(item)
    loop.tally.items = len(catalogue.items)
    loop.tally.implied = sum(item.implied for item in catalogue.items)
    for user in catalogue.users:
        loop.users[user.user_id] = user
        decider.user_cache.put(user)
    for cooldown in catalogue.cooldowns:
        decider.user_cache.start_cooldown(cooldown)
