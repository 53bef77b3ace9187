"""Finds a kind of policy by its name, among ours and those that other packages plug in."""

from functools import cache
from importlib.metadata import EntryPoint, entry_points
from typing import Any

from pydantic import ValidationError

from policy.base import Parameters, Policy
from schemas.config.loop import JoinConfig, PolicyConfig
from schemas.errors import UserError, describe, suggest

ENTRY_POINT_GROUP = "slateloop.policies"

# Loaded on use, so that a worker imports only what its kinds need.
BUILT_IN = {
    "o3ers": "policy.bandits.o3ers:O3ers",
    "linucb": "policy.bandits.linucb:LinUcb",
    "disjoint_linucb": "policy.bandits.disjoint_linucb:DisjointLinUcb",
    "hybrid_linucb": "policy.bandits.hybrid_linucb:HybridLinUcb",
    "neural_ucb": "policy.bandits.neural_ucb:NeuralUcb",
    "linear_epsilon_greedy": "policy.bandits.linear_epsilon_greedy:LinearEpsilonGreedy",
    "epsilon_greedy": "policy.bandits.epsilon_greedy:EpsilonGreedy",
    "thompson": "policy.bandits.thompson:Thompson",
    "ucb1": "policy.bandits.ucb1:Ucb1",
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
    point = kinds()[kind]
    try:
        found = point.load()
    except (ImportError, AttributeError) as error:
        raise UserError(f"cannot load policy kind '{kind}' from {point.value}: {error}") from None
    if not (isinstance(found, type) and issubclass(found, Policy)):
        raise UserError(f"policy kind '{kind}': {point.value} must be a subclass of policy.base.Policy")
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


def check_rewards(name: str, config: PolicyConfig, join: JoinConfig) -> None:
    """Refuses configured rewards that the kind of `[policies.<name>]` has no meaning for."""
    lowest, highest = policy_class(config.kind).reward_range
    for action, reward in join.rewards.items():
        if not lowest <= reward <= highest:
            raise UserError(
                f"policies.{name}: {config.kind} takes rewards from {lowest:g} to {highest:g}, "
                f"but join.rewards gives {reward:g} for {action!r}; scale the rewards, or use another kind"
            )


def epsilon_of(config: PolicyConfig) -> float:
    return policy_class(config.kind).default_epsilon if config.epsilon is None else config.epsilon
