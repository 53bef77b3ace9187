"""What one interaction does to the tables."""

from policy.arrays import Rows, Vectors
from policy.compiled import kernel
from policy.next_item import blend, embeddings, history, pairs, rivals, signals, trends
from policy.next_item.embeddings import Steps
from policy.next_item.history import WEIGHT_UNIT, Histories, History
from policy.next_item.layout import EMBEDDED_FROM, FEATURES_ROW, REACH, WIDENED_FROM, Arrays
from policy.next_item.tables import Tables
from policy.next_item.vectors import log
from schemas.log import Interaction

_HEAVIEST = 4.0  # an interaction weighs its reward over the usual reward, within this factor of one
_LATEST_TIME = 2**32 - 1


class Learner:
    """Learns interactions one at a time: it predicts each from the tables as they stand, and then counts it."""

    def __init__(self, tables: Tables, histories: Histories) -> None:
        self._tables, self._histories, self._steps = tables, histories, Steps.empty()

    def learn(self, interaction: Interaction) -> None:
        tables, item_id = self._tables, interaction.item_id
        items, totals, row = tables.items, tables.totals.touch(), tables.items.touch(item_id)
        if not (serial := int(items["serial"][row])):
            tables.totals["serials"][totals] += 1
            serial = items["serial"][row] = int(tables.totals["serials"][totals])
        visitor = self._histories.touch(interaction.user_id, interaction.session_id)
        if interaction.reward < 0:
            items["dislikes"][row] += history.dislike(visitor, serial)
            return

        count = float(items["count"][row])
        self._grow(item_id, row, count + 1)
        tables.weights.touch()
        arrays = tables.arrays()
        rows, weights, pause = history.recall(arrays, visitor)
        # One visitor's clicks on one item, however many, say no more about it than the first.
        is_repeat, steps = row in rows.tolist(), 0
        if not is_repeat:
            items.touch_rows(rows[: pairs.SUCCESSORS])
            if count:
                drawn, expected = rivals.draw(arrays, visitor, rows, row)
                if _blend_is_due(int(tables.totals["interactions"][totals])):
                    blend.teach(arrays, self._signals(visitor, rows, weights, pause, drawn), expected)
                if len(rows):
                    steps = embeddings.plan_steps(arrays, rows, weights, drawn, expected, self._steps)
                    tables.embeddings.touch_rows(self._steps.rows[:steps])
        time = int(min(max(interaction.time, 0), _LATEST_TIME))
        _count(arrays, visitor, rows, weights, row, is_repeat, time, interaction.reward, self._steps, steps)

    def _signals(self, visitor: History, rows: Rows, weights: Vectors, pause: float, drawn: Rows) -> Vectors:
        arrays, features = self._tables.arrays(), self._tables.features["vector"]
        described = arrays.links[:, FEATURES_ROW]
        own = features[described[rows[:REACH]]]
        taste = signals.taste_of(arrays, rows, weights, own, int(visitor["taken"][0]), pause)
        return signals.signals_of(arrays, taste, drawn, features[described[drawn]])[0]

    def _grow(self, item_id: str, row: int, count: float) -> None:
        """Gives an item the rows that its count has earned, and touches the wide one."""
        tables = self._tables
        if count >= EMBEDDED_FROM and not tables.embeddings.find(item_id):
            tables.embeddings.touch(item_id)
            embeddings.start(tables.arrays(), row)
        if count >= WIDENED_FROM:
            is_new = not tables.wide.find(item_id)
            tables.wide.touch(item_id)
            if is_new:
                pairs.widen(tables.arrays(), row)


def _blend_is_due(interactions: int) -> bool:
    """The blend has few parameters and a costly step. So it learns from each interaction at first, later from fewer."""
    return interactions % min(1 + interactions // 15_000, 16) == 0


@kernel
def _count(
    arrays: Arrays,
    visitor: History,
    rows: Rows,
    weights: Vectors,
    taken: int,
    is_repeat: bool,
    time: int,
    reward: float,
    steps: Steps,
    step_count: int,
) -> None:
    totals, item = arrays.totals[0], arrays.items[taken]
    usual = totals.reward if totals.reward else reward
    weight = min(max(reward / usual, 1 / _HEAVIEST), _HEAVIEST)
    totals.reward = usual * (1 + (weight - 1) * max(1 / (totals.interactions + 2), 1e-4))
    totals.returning += len(rows) > 0
    totals.repeats += is_repeat
    if not is_repeat:
        embeddings.take_steps(arrays, steps, step_count)
        pairs.count(arrays, rows, weights, taken, weight)
        if item.count == 0:
            item.first = totals.interactions
        item.count += weight
        item.depth += (0.5 * log(visitor[0].taken + 1) - 1 - item.depth) * weight / item.count
        trends.count(item, totals)
    history.add(visitor, int(item.serial), time, int(weight * WEIGHT_UNIT + 0.5))
