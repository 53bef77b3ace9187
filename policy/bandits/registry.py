"""Finds a kind of policy by its name, among ours and those that other packages plug in."""

from functools import cache
from importlib.metadata import EntryPoint, entry_points
from typing import Any

from pydantic import ValidationError

from policy.base import Parameters, Policy
from schemas.config.loop import PolicyConfig
from schemas.errors import UserError, describe, suggest

ENTRY_POINT_GROUP = "slateloop.policies"

# Loaded on use, so that a worker imports only what its kinds need.
BUILT_IN = {
    "o3ers": "policy.bandits.o3ers:O3ers",
    "linucb": "policy.bandits.linucb:LinUcb",
    "uniform": "policy.bandits.uniform:Uniform",
    # The platform ranks. Our model only counts what that earned.
    "external": "policy.bandits.uniform:Uniform",
}


@cache
def kinds() -> dict[str, EntryPoint]:
    plugged_in = {point.name: point for point in entry_points(group=ENTRY_POINT_GROUP)}
    return plugged_in | {name: EntryPoint(name, path, ENTRY_POINT_GROUP) for name, path in BUILT_IN.items()}


def policy_class(kind: str) -> type[Policy[Any]]:
    if kind not in kinds():
        raise UserError(f"unknown policy kind '{kind}'; {suggest(kind, kinds())}")
    found: type[Policy[Any]] = kinds()[kind].load()
    return found


def parameters_of(name: str, config: PolicyConfig) -> Parameters:
    """The checked parameters of the table `[policies.<name>]`."""
    parameters_type = policy_class(config.kind).parameters_type
    known = [*PolicyConfig.model_fields, *parameters_type.model_fields]
    for key in config.parameters:
        if key not in known:
            raise UserError(f"policies.{name}: unknown key '{key}' for {config.kind}; {suggest(key, known)}")
    try:
        return parameters_type.model_validate(config.parameters)
    except ValidationError as error:
        raise UserError(describe(error, "policies", name)) from None


def epsilon_of(config: PolicyConfig) -> float:
    return policy_class(config.kind).default_epsilon if config.epsilon is None else config.epsilon
