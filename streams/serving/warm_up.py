"""Some kinds compile their arithmetic at first use. A worker has that done before it takes any partition."""

import numpy as np

from policy.base import Query
from policy.candidates import Candidates
from policy.clouds.clouds import CloudRules
from policy.model import Model, ModelSpec
from policy.next_item.layout import WIDENED_FROM
from policy.sampling import sample
from policy.visitor import Visitor
from schemas.config.loop import CloudsConfig
from schemas.log import Interaction, Item, Observation, Tagging, TagUse


def warm_up(spec: ModelSpec, *, to_learn: bool, to_serve: bool) -> None:
    """On a model that is thrown away."""
    model = Model(spec)
    model.apply(Item("item", 0, 0.0, 0.0, tags=["tag"]))
    model.policy.picture_changed("item", np.ones(spec.sizes.item, np.float32))
    _warm_up_next_item(model, to_serve)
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


def _warm_up_next_item(model: Model, to_serve: bool) -> None:
    next_item, ids = model.next_item, ["item", "next"]
    for user in range(WIDENED_FROM):
        for item_id in ids:
            next_item.learn(Interaction(str(user), None, item_id, 0.0, 1.0))
    next_item.learn(Interaction("0", None, "item", 0.0, -1.0))
    if to_serve:
        catalog = Candidates.of(ids, np.eye(2, model.spec.sizes.item, dtype=np.float32))
        profile = next_item.profile(Visitor("0"), 0.0, catalog)
        next_item.score(profile, catalog)
        next_item.because(profile, catalog)
        next_item.neighbours(profile, 1)
        next_item.popular(catalog.index, 1)
