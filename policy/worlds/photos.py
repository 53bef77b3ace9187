"""The feed's built-in audience: a photo site with a logistic click model."""

import numpy as np

from policy.arrays import Floats, Rows
from policy.worlds.feed import Audience
from schemas.events import ItemEvent, UserEvent

SUBJECTS = ("landscape", "portrait", "street", "wildlife", "macro", "architecture", "night", "sport")
CAMERAS = ("phone", "compact", "mirrorless", "reflex")
REGIONS = ("africa", "americas", "asia", "europe", "oceania")
LEVELS = ("beginner", "hobbyist", "professional")
EMBEDDING = 16

# The click's logit is the base plus independent effects, with these standard deviations.
BASE = -2.6
METADATA = 0.4  # of the subject and the camera, for everyone
PICTURE = 0.5  # of the embedding, for everyone
UNSEEN = 0.3  # of the item itself, which only its clicks reveal
METADATA_TASTE = 0.5  # of the subject, by the user's region and level
PICTURE_TASTE = 0.4  # of the embedding, by the same
EAGERNESS = 0.3  # of the user, for every item


def _scaled(effect: Floats, deviation: float) -> Floats:
    return np.asarray((effect - effect.mean()) * deviation / effect.std())


def photo_audience(seed: int, users: int = 500, items: int = 5_000) -> Audience:
    rng = np.random.default_rng([seed, 5])
    region, level = rng.integers(len(REGIONS), size=users), rng.integers(len(LEVELS), size=users)
    subject, camera = rng.integers(len(SUBJECTS), size=items), rng.integers(len(CAMERAS), size=items)
    embedding = rng.normal(size=(items, EMBEDDING)).round(3)

    def taste(size: int) -> Floats:
        return rng.normal(size=(len(REGIONS), size))[region] + rng.normal(size=(len(LEVELS), size))[level]

    metadata = rng.normal(size=len(SUBJECTS))[subject] + rng.normal(size=len(CAMERAS))[camera]
    logits = (  # (users, items)
        BASE
        + _scaled(metadata, METADATA)
        + _scaled(embedding @ rng.normal(size=EMBEDDING), PICTURE)
        + rng.normal(0, UNSEEN, items)
        + _scaled(taste(len(SUBJECTS))[:, subject], METADATA_TASTE)
        + _scaled(taste(EMBEDDING) @ embedding.T, PICTURE_TASTE)
        + rng.normal(0, EAGERNESS, (users, 1))
    )
    table = 1 / (1 + np.exp(-logits))

    def chances(user: int, rows: Rows) -> Floats:
        return np.asarray(table[user, rows])

    return Audience(
        [
            UserEvent(user_id=f"visitor-{n}", features={"region": REGIONS[r], "level": LEVELS[v]})
            for n, (r, v) in enumerate(zip(region, level, strict=True))
        ],
        [
            ItemEvent(item_id=str(n), features={"subject": SUBJECTS[s], "camera": CAMERAS[c]}, embedding=e)
            for n, (s, c, e) in enumerate(zip(subject, camera, embedding.tolist(), strict=True))
        ],
        chances,
    )
