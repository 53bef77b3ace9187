"""Some kinds compile their arithmetic at first use. A worker has that done before it takes any partition."""

import numpy as np

from policy.base import Query
from policy.candidates import Candidates
from policy.clouds.clouds import CloudRules
from policy.model import Model, ModelSpec
from policy.sampling import sample
from schemas.config.loop import CloudsConfig
from schemas.log import Item, Observation, Tagging, TagUse


def warm_up(spec: ModelSpec, *, to_learn: bool, to_serve: bool) -> None:
    """On a model that is thrown away."""
    model = Model(spec)
    model.apply(Item("item", 0, 0.0, 0.0, tags=["tag"]))
    model.policy.picture_changed("item", np.ones(spec.sizes.item, np.float32))
    if to_learn:
        policy = spec.only_policy or ""
        model.apply(Observation("request", "user", policy, "click", 0, 0, ["item"], [2], [1.0], priors=[0.0]))
        model.apply(Tagging("user", "item", 0.0, [TagUse("tag", "tag", 1, 1)]))
    if to_serve:
        rng = np.random.default_rng(0)
        sample(np.arange(2), 1, np.arange(1), rng)
        user = np.zeros(spec.sizes.user, np.float32)
        candidates = Candidates.of(["item", "new"], np.eye(2, spec.sizes.item, dtype=np.float32))
        model.policy.score(Query("user", user, candidates, rng, np.zeros(2)))
        model.clouds.explain("user", user, candidates, 1, CloudRules(CloudsConfig()))
