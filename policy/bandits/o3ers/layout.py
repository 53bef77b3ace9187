"""What the default variant keeps of users, items and tags, and what it believes before any feedback.

Variances are in units of the mean reward (see `rewards`). A covariance matrix is kept as its lower
triangle, row by row.
"""

from typing import Any

import numpy as np

from policy.bandits.o3ers.starts import centred_start
from policy.base import Sizes

TASTES = 64  # longer item vectors are folded to this, which keeps a user's row small
SIGNALS = 6  # what an item's counts say of it; see `kernels.signals`

# The places in a user's or an item's `facts`.
BIAS, BIAS_VARIANCE, SHOWN = range(3)
CONFORMITY, CONFORMITY_VARIANCE, TASTE_VARIANCE = range(3, 6)  # a user's
REWARDED, TAGGED, LAST_LIKED = range(3, 6)  # an item's

# The terms of a score, which `blend` weighs. WIDTH is the uncertainty, and no part of the mean.
PRIOR, LATENT, TASTE, FEATURES, APPEAL, BASE, PICTURE, CLICK_RATE, SURPRISE, KINDRED, WIDTH = range(11)

# Of a whole latent vector. They start near zero, with room to grow.
_USER_VARIANCE, _USER_START = 12.0, 0.3
_ITEM_VARIANCE, _ITEM_START = 8.0, 0.1
_TAG_VARIANCE = 1.0
# Of one weight.
_FEATURE_VARIANCE = 0.03
_CROSS_VARIANCE = 0.05
# Of the latent vector that a user's features imply. Items need it to start at random, to tell groups apart.
_PROFILE_VARIANCE, _PROFILE_START = 0.6, 0.65

Blank = dict[str, Any]


def user(d: int) -> Blank:
    facts = np.zeros(6, np.float32)
    facts[[BIAS_VARIANCE, CONFORMITY_VARIANCE, TASTE_VARIANCE]] = 0.09, 0.17, 2.0
    return {"facts": facts, "taste": np.zeros(TASTES, np.float32), **_latent(d, _USER_VARIANCE)}


def item(d: int) -> Blank:
    facts = np.zeros(6)
    facts[BIAS_VARIANCE] = 0.08
    return {"facts": facts, **_latent(d, _ITEM_VARIANCE)}


def tag(d: int) -> Blank:
    """`latent` is (sᵘ, sᵃ), and `variances` the diagonal of its covariance."""
    variances = np.full(2 * d, _TAG_VARIANCE, np.float32)
    return {"uses": 0, "latent": np.zeros(2 * d, np.float32), "variances": variances}


def shared(d: int, sizes: Sizes) -> Blank:
    profile = centred_start("shared", "profile", sizes.user * 2 * d) * _PROFILE_START / np.sqrt(2 * d)
    return {
        "tally": np.zeros(4),
        "likes": 0.0,  # rewards and taggings so far: the clock by which an item's last one ages
        "weights": np.zeros(TASTES + SIGNALS),
        "cross": np.zeros(sizes, np.float32),
        "profile": profile.reshape(sizes.user, 2 * d).astype(np.float32),
    }


def shared_variances(d: int, sizes: Sizes) -> Blank:
    return {
        "weights": np.diag([_FEATURE_VARIANCE] * TASTES + [1.0] * SIGNALS),
        "cross": np.full(sizes, _CROSS_VARIANCE, np.float32),
        "profile": np.full((sizes.user, 2 * d), _PROFILE_VARIANCE / (2 * d), np.float32),
    }


def start(table: str, key: str, d: int) -> Any:
    length = _USER_START if table == "users" else _ITEM_START
    return centred_start(table, key, 2 * d) * (length / np.sqrt(2 * d))


def _latent(d: int, variance: float) -> Blank:
    """(m, g) of a user, or (n, h) of an item."""
    covariance = (np.eye(2 * d, dtype=np.float32) * (variance / (2 * d)))[np.tril_indices(2 * d)]
    return {"latent": np.zeros(2 * d, np.float32), "covariance": covariance}
