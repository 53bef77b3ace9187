"""The sampled softmax by which the embeddings and the blend learn: the taken item against a sample of rivals.

Scores are corrected for how the sample was drawn (Bengio and Senécal, 2008). Random numbers come from the
count of interactions, so a replay draws the same.
"""

import numpy as np

from policy.arrays import Rows, Vectors
from policy.compiled import inner_kernel, kernel
from policy.next_item import pairs, trends
from policy.next_item.history import History, may_have_had
from policy.next_item.layout import SAMPLE, Arrays, row_of
from policy.next_item.vectors import contains, random

DRAWS = 40
_SOURCES = 4  # successors are drawn from this many of the latest items


@kernel
def draw(arrays: Arrays, visitor: History, history: Rows, taken: int) -> tuple[Rows, Vectors]:
    """The taken item and then its rivals; and for each, how many times it was expected to be drawn.

    Of every four draws, one is uniform, two follow the trend, and one is a successor of the history.
    The visitor's own items are no rivals of a new one, since they were not passed over for lack of appeal.
    """
    totals = arrays.totals[0]
    now, sources = totals.interactions, min(len(history), _SOURCES)
    rows, expected = np.empty(DRAWS + 1, np.intp), np.empty(DRAWS + 1, np.float32)
    rows[0], expected[0], count = taken, 1, 1
    by_trend = 2 / trends.total(trends.SAMPLED, now)
    is_new = not may_have_had(visitor, arrays.items[taken].serial)
    for number in range(DRAWS):
        chance, serial = random(now, 2 + number), 0
        if number % 4 == 0:
            serial = 1 + int(chance * totals.serials)
        elif number % 4 < 3:
            serial = totals.sample[int(chance * min(now, SAMPLE))]
        elif sources:
            after = arrays.items[history[number // 4 % sources]].after
            serial = after[int(chance * len(after))]
        row = row_of(arrays, serial)
        if row and row != taken and not (may_have_had(visitor, serial) if is_new else contains(history, row)):
            chance = 1 / totals.serials + by_trend * trends.faded(arrays.items[row], trends.SAMPLED, now)
            for k in range(sources):
                after = arrays.items[history[k]].after
                chance += pairs.find(after[:], serial)[1] / (len(after) * sources)
            rows[count], expected[count] = row, chance * DRAWS / 4
            count += 1
    return rows[:count], expected[:count]


@inner_kernel
def to_errors(scores: Vectors, expected: Vectors, items: int, penalty: float) -> None:
    """Replaces the scores of `draw`'s items by the slopes of the loss.

    `penalty` draws the mean of e^score over all items towards one (Devlin et al., 2014). A score is then a log
    probability without a sum over the catalogue.
    """
    top, total = scores[0], 0.0
    for n in range(len(scores)):
        top = max(top, scores[n])
    for n in range(len(scores)):
        scores[n] = np.exp(max(scores[n] - top, np.float32(-30))) / expected[n]
        total += scores[n]
    pull = 1 + penalty * min(max(np.log(total / items) + top, -3.0), 3.0)
    for n in range(len(scores)):
        scores[n] *= pull / total
    scores[0] -= 1
