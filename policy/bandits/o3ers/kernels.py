"""The default variant's arithmetic, compiled. See `default` for the model and its letters.

A user, and the items, come as tuples of their tables' columns, in the order of `layout`.
"""

import math
from typing import Any

import numpy as np

from policy.bandits.o3ers.layout import (
    APPEAL,
    BASE,
    BIAS,
    BIAS_VARIANCE,
    CLICK_RATE,
    CONFORMITY,
    CONFORMITY_VARIANCE,
    FEATURES,
    KINDRED,
    LAST_LIKED,
    LATENT,
    REWARDED,
    SHOWN,
    SIGNALS,
    TAGGED,
    TASTE,
    TASTE_VARIANCE,
    TASTES,
    WIDTH,
)
from policy.bandits.parts.prefetch import fetch_ahead
from policy.compiled import kernel, long_kernel

_NOISE = 0.8
_DENSE_NOISE = 0.3  # what is left of it when every impression has a reward
_PRODUCT = 0.2  # the share of var(z) var(y) that counts as noise, since z·y is treated as linear in each
# A user's own terms run high while their clicks are in and their zeros are not. The terms that all users
# share see this much of them as unexplained, which keeps that error from spreading.
_UNSHARED = 0.45
_USER_WIDTH = 3.0  # the weight of a user's uncertainty in the bound, reached gradually:
_REGULAR = 10.0  # half of it after this many impressions, so that little is spent on passers-by
_JITTER = 1e-6  # keeps single-precision covariances positive
_TAG_NOISE = 10.0
_SMOOTHING = 2.0  # rewards at the overall rate, which an item's click rate starts from


@kernel
def signals(facts: Any, row: int, likes: float, out: Any) -> None:
    """The item's counts as features. Their weights are learned, so they fit how this catalogue behaves."""
    out[0] = 0.5
    out[1] = 0.14 * math.log(1 + facts[row, SHOWN])
    out[2] = 0.2 * math.log(1 + facts[row, REWARDED]) if facts[row, REWARDED] else 0.0
    out[3] = 0.2 * math.log(1 + facts[row, TAGGED]) if facts[row, TAGGED] else 0.0
    age = max(likes - facts[row, LAST_LIKED], 0.0) if facts[row, LAST_LIKED] else math.inf
    out[4] = 0.25 / (1 + age / 400)
    out[5] = 0.1 / (1 + age / 10_000)


@kernel
def multiply(covariance: Any, vector: Any, out: Any) -> float:
    """Sets `out` to P v, and returns vᵀ P v."""
    place, total = 0, 0.0
    for i in range(len(out)):
        along = 0.0
        for j in range(i):
            along += covariance[place + j] * vector[j]
            out[j] += covariance[place + j] * vector[i]
        out[i] = along + covariance[place + i] * vector[i]
        total += vector[i] * (along + out[i])
        place += i + 1
    return max(total, 0.0)


@kernel
def update(latent: Any, covariance: Any, gain: Any, step: float, shrink: float) -> None:
    """Adds `step` × `gain` to the mean, and takes `shrink` × its square from the covariance."""
    place = 0
    for i in range(len(gain)):
        latent[i] += gain[i] * step
        for j in range(i + 1):
            covariance[place + j] -= gain[i] * gain[j] * shrink
        covariance[place + i] += _JITTER
        place += i + 1


@long_kernel
def terms(
    user: Any, items: Any, rows: Any, kept: Any, prior: Any, shared: Any, c: Any, vectors: Any, widths: bool
) -> Any:
    """(terms, candidates), without the prior and the picture. `kept` is what forgetting leaves of a row.

    Learning needs no `widths`, which cost the most.
    """
    own, taste, user_latent, user_covariance = user
    # A table's columns are strided, which rules out vector instructions. `floats` is its rows, whole.
    facts, floats, latent_at, covariance_at = items
    likes, weights, cross, profile, rate, kindred_weights, centre = shared
    all_vectors, places = vectors
    size, width = len(user_latent), cross.shape[1]
    z, liking = np.empty(size, np.float32), np.empty(width, np.float32)
    own_liking, kindred_liking = np.empty(width, np.float32), np.empty(width, np.float32)
    kindred = np.zeros(TASTES, np.float32)
    for i in range(min(width, TASTES)):  # the rest of a taste is zero
        for j in range(TASTES):
            kindred[j] += taste[i] * kindred_weights[i, j]
    # What a taste makes of the average item says how much the user clicks, and nothing of what they prefer.
    own_level = kindred_level = 0.0
    for j in range(TASTES):
        own_level += taste[j] * centre[j]
        kindred_level += kindred[j] * centre[j]
    for k in range(size):
        z[k] = user_latent[k]
    for j in range(width):
        liking[j], own_liking[j] = weights[j % TASTES], taste[j % TASTES]
        kindred_liking[j] = kindred[j % TASTES]
    for i in range(len(c)):
        for k in range(size):
            z[k] += c[i] * profile[i, k]
        for j in range(width):
            liking[j] += c[i] * cross[i, j]
    # zᵀ P z is the dot product of `pairs` with P's triangle.
    pairs, full = np.empty(len(user_covariance), np.float32), np.empty((size, size), np.float32)
    place, unseen = 0, prior[0]
    for i in range(size if widths else 0):
        for j in range(i + 1):
            pairs[place] = z[i] * z[j] * (1 if i == j else 2)
            full[i, j] = full[j, i] = user_covariance[place]
            place += 1
        unseen += prior[1] * z[i] * z[i]
    regular = _USER_WIDTH * own[SHOWN] / (own[SHOWN] + _REGULAR)
    count = len(rows)
    out, of_item, counts = np.zeros((WIDTH + 1, count)), np.empty(count), np.empty(SIGNALS)
    ys = np.empty((size, count + 16), np.float32)  # padded, or at 1,024 its rows would evict each other
    for n in range(count):
        fetch_ahead(floats, rows, n)
        fetch_ahead(all_vectors, places, n)
        row, left = rows[n], kept[n]
        latent, covariance, x = floats[row, latent_at:], floats[row, covariance_at:], all_vectors[places[n]]
        match = content = own_content = kindred_content = spread = np.float32(0)
        for k in range(size):
            ys[k, n] = left * latent[k]
            match += z[k] * ys[k, n]
        for j in range(width):
            content += liking[j] * x[j]
            own_content += own_liking[j] * x[j]
            kindred_content += kindred_liking[j] * x[j]
        for place in range(len(pairs) if widths else 0):
            spread += pairs[place] * covariance[place]
        signals(facts, row, likes, counts)
        appeal = left * facts[row, BIAS]
        for j in range(1, SIGNALS):
            appeal += weights[TASTES + j] * counts[j]
        out[LATENT, n], out[TASTE, n], out[FEATURES, n] = match, own_content - own_level, content
        out[KINDRED, n] = kindred_content - kindred_level
        expected = left * facts[row, SHOWN] * rate
        out[CLICK_RATE, n] = (left * facts[row, REWARDED] - expected) / (expected + _SMOOTHING)
        out[APPEAL, n] = (1 + own[CONFORMITY]) * appeal
        out[BASE, n] = weights[TASTES] * counts[0] + own[BIAS] + own_level
        of_item[n] = left**2 * (spread + facts[row, BIAS_VARIANCE]) + (1 - left**2) * unseen
    if not widths:
        return out
    of_user = np.zeros(count, np.float32)
    for i in range(size):
        for j in range(i + 1):
            entry = np.float32(full[i, j] * (1 if i == j else 2))
            for n in range(count):
                of_user[n] += entry * ys[i, n] * ys[j, n]
    for n in range(count):
        out[WIDTH, n] = math.sqrt(max(of_item[n] + regular * of_user[n], 0.0))
    return out


@kernel
def tag_fit(z: Any, items: Any, item_rows: Any, tags: Any, tag_rows: Any) -> Any:
    """Equation 10, for each pair of an item and a tag."""
    d, fit = len(z) // 2, np.zeros(len(tag_rows))
    for n in range(len(fit)):
        for k in range(d):
            fit[n] += tags[tag_rows[n], k] * z[k] + tags[tag_rows[n], d + k] * items[item_rows[n], k]
    return fit


@kernel
def learn(
    user: Any,
    items: Any,
    rows: Any,
    shared: Any,
    variances: Any,
    seen: Any,
    rate: float,
    regularization: float,
    correction: bool,
    tastes: int,
) -> Any:
    """One extended Kalman step for each impression. A correction moves the means by its difference alone.

    `offsets` are the weighted priors and pictures, so that these terms learn what those leave unexplained. An
    impression whose position is examined a share e of the time is e of an observation of reward / e.
    Only the first `tastes` places of a folded vector may be other than zero, so the other weights stand still.
    Returns each impression's error, and its variance.
    """
    own, taste, user_latent, user_covariance = user
    facts, latents, covariances = items
    likes, weights, cross, profile = shared
    weight_covariance, cross_variance, profile_variance = variances
    c, vectors, rewards, offsets, examination, limit = seen
    size, width, count = len(user_latent), cross.shape[1], len(weights)
    z, y, user_gain, item_gain = np.empty(size), np.empty(size), np.empty(size), np.empty(size)
    f, gain, counts = np.empty(count), np.empty(count), np.empty(SIGNALS)
    errors, totals = np.empty(len(rows)), np.empty(len(rows))
    for n in range(len(rows)):
        row, x = rows[n], vectors[n]
        # The prediction, and `total`: the variance that each block of parameters adds to its error.
        for j in range(TASTES):
            f[j] = 0.0
        for j in range(width):
            f[j % TASTES] += x[j]
        signals(facts, row, likes, counts)
        appeal = facts[row, BIAS]
        for j in range(SIGNALS):
            f[TASTES + j] = counts[j]
            appeal += weights[TASTES + j] * counts[j] if j else 0.0
        personal, length = own[BIAS] + own[CONFORMITY] * appeal, 0.0
        for j in range(TASTES):
            personal += taste[j] * f[j]
            length += f[j] * f[j]
        mean = personal + facts[row, BIAS] + offsets[n]
        total = own[BIAS_VARIANCE] + facts[row, BIAS_VARIANCE]
        total += own[TASTE_VARIANCE] * length + own[CONFORMITY_VARIANCE] * appeal**2
        for i in range(count):
            along = 0.0
            for j in range(0 if tastes <= i < TASTES else count):
                along += weight_covariance[i, j] * f[j]
            gain[i] = along
            mean += weights[i] * f[i]
            total += along * f[i]
        for k in range(size):
            z[k], y[k] = user_latent[k], latents[row, k]
        for i in range(len(c)):
            if c[i]:
                along_cross = spread = np.float32(0)
                for j in range(width):
                    along_cross += cross[i, j] * x[j]
                    spread += cross_variance[i, j] * x[j] * x[j]
                mean += c[i] * along_cross
                total += c[i] ** 2 * spread
                for k in range(size):
                    z[k] += c[i] * profile[i, k]
                    total += profile_variance[i, k] * (c[i] * y[k]) ** 2
        total += multiply(user_covariance, y, user_gain) + multiply(covariances[row], z, item_gain)
        for k in range(size):
            mean += z[k] * y[k]
            total += _PRODUCT * abs(user_covariance[k * (k + 3) // 2] * covariances[row, k * (k + 3) // 2])
        # Rare rewards are noisy beside their mean, and noisier where they are likelier.
        noise = _NOISE * (1 / rate - 1 + _DENSE_NOISE) * min(max(mean, 0.3), 3.0) ** (1 - rate)
        examined = examination[n]
        total += regularization * noise / examined

        reward = min(max(rewards[n], -limit), limit) / examined
        if correction:
            step = shared_step = reward / total
            shrink = 0.0
        else:
            step = min(max(reward - mean, -2 * limit / examined), 2 * limit / examined) / total
            shared_step = step + _UNSHARED * personal / total
            shrink = 1 / total
            own[SHOWN] += examined
            facts[row, SHOWN] += examined
        errors[n], totals[n] = step * total, total
        if reward > 0:
            facts[row, REWARDED] += 1
            facts[row, LAST_LIKED] = likes

        update(user_latent, user_covariance, user_gain, step, shrink)
        update(latents[row], covariances[row], item_gain, step, shrink)
        own[BIAS] += own[BIAS_VARIANCE] * step
        own[BIAS_VARIANCE] -= own[BIAS_VARIANCE] ** 2 * shrink
        own[CONFORMITY] += own[CONFORMITY_VARIANCE] * appeal * step
        own[CONFORMITY_VARIANCE] -= (own[CONFORMITY_VARIANCE] * appeal) ** 2 * shrink
        for j in range(TASTES):
            taste[j] += own[TASTE_VARIANCE] * f[j] * step
        own[TASTE_VARIANCE] -= own[TASTE_VARIANCE] ** 2 * length / TASTES * shrink
        facts[row, BIAS] += facts[row, BIAS_VARIANCE] * shared_step
        facts[row, BIAS_VARIANCE] -= facts[row, BIAS_VARIANCE] ** 2 * shrink
        root = math.sqrt(shrink)
        for i in range(count):
            weights[i] += gain[i] * shared_step
            gain[i] *= root  # so that the covariance stays exactly symmetric
        for i in range(count):
            along = gain[i]
            for j in range(0 if tastes <= i < TASTES else count):
                weight_covariance[i, j] -= along * gain[j]
        for i in range(len(c)):
            if c[i]:
                moved, shrunk = np.float32(c[i] * shared_step), np.float32(c[i] ** 2 * shrink)
                for j in range(width):
                    pull = cross_variance[i, j] * x[j]
                    cross[i, j] += pull * moved
                    cross_variance[i, j] -= pull * pull * shrunk
                for k in range(size):
                    push = profile_variance[i, k] * c[i] * y[k]
                    profile[i, k] += push * step
                    profile_variance[i, k] -= push * push * shrink
    return errors, totals


@kernel
def learn_tags(user: Any, item: Any, tags: Any, rows: Any, reward: float, weight: float) -> None:
    """The same step for Equation 2, which moves s of each tag, and by `weight` m of the user and n of the item."""
    (z, user_covariance), (y, item_covariance), (latents, variances) = user, item, tags
    size, d = len(z), len(z) // 2
    s_user, s_item, pair = np.zeros(size), np.zeros(size), np.empty(size)
    user_gain, item_gain = np.empty(size), np.empty(size)
    for row in rows:
        for k in range(d):
            s_user[k], s_item[k], pair[k], pair[d + k] = latents[row, k], latents[row, d + k], z[k], y[k]
        total = multiply(user_covariance, s_user, user_gain) + multiply(item_covariance, s_item, item_gain)
        error, own = reward, 0.0
        for k in range(size):
            error -= pair[k] * latents[row, k]
            own += variances[row, k] * pair[k] ** 2
        # A tag learns at full speed. How far it may move users and items is what `weight` sets.
        for k in range(size):
            gain = variances[row, k] * pair[k] / (1 + own)
            latents[row, k] += gain * error
            variances[row, k] *= 1 - gain * pair[k]
        if weight:
            total += own + _TAG_NOISE / weight
            update(z, user_covariance, user_gain, error / total, 1 / total)
            update(y, item_covariance, item_gain, error / total, 1 / total)
