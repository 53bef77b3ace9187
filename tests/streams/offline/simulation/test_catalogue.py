import math

import pytest

from schemas.errors import UserError
from schemas.events import ItemEvent
from streams.offline.simulation.catalogue.accuracy import measure
from streams.offline.simulation.catalogue.protocols import Question, in_time_order, last_out
from streams.offline.simulation.catalogue.recommenders import Popularity
from streams.offline.simulation.catalogue.stream import Taken, prepared


def stream_of(text):
    """From words such as `a1`: a user, and an item."""
    return [Taken(user, None, item, time) for time, (user, item) in enumerate(text.split())]


def spelled(script):
    return " ".join(
        f"{step.next.user_id}{step.next.item_id}?{''.join(step.earlier)}"
        if isinstance(step, Question)
        else f"{step.user_id}{step.item_id}"
        for step in script
    )


def test_in_time_order_the_last_fifth_is_asked_for_before_it_is_sent():
    script = in_time_order(stream_of("a1 b1 a2 b3 c1 c2 c3 c4 a3 d1"), 10)
    assert spelled(script) == "a1 b1 a2 b3 c1 c2 c3 c4 a3?12 a3 d1? d1"


def test_last_out_never_sends_what_it_asks_for():
    assert spelled(last_out(stream_of("a1 b1 a2 c5 b3 a3"), 10)) == "a1 b1 a2 c5 a3?12 b3?1"


def test_a_pair_counts_once_the_catalogue_comes_first_and_equal_times_are_shuffled():
    events = [Taken("a", None, str(item % 20), 5.0) for item in range(40)]
    stream = prepared(events, seed=1)
    assert [type(event) for event in stream] == [ItemEvent] * 20 + [Taken] * 20
    assert sorted(stream[20:]) == sorted(events[:20])
    assert events[:20] != stream[20:] != prepared(events, seed=2)[20:]


def test_a_catalogue_that_has_none_of_the_clicked_items_is_refused():
    with pytest.raises(UserError, match="check the columns of ids"):
        prepared([ItemEvent(item_id="other", time=0), *stream_of("a1 a2")], seed=1)


def test_hits_are_counted_and_discounted_by_their_position():
    script = last_out(prepared(stream_of("x1 y1 z2 a3 b3 a2 b9"), seed=1), 10)
    # Both are shown 1 and then 2.
    result = measure("", Popularity(), script)
    assert (result.hit_rate.mean, result.coverage) == (0.5, 0.5)
    assert result.ndcg.mean == pytest.approx(0.5 / math.log2(3))
