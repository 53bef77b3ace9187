import pytest

from policy.attribution import Attribution
from policy.state import State
from schemas.config import Config
from schemas.events import Click, ItemEvent, Request
from schemas.log import Interaction
from streams.loop import Loop

ORGANIC = Interaction("ada", None, "a", 0, 1)
NAMED = Interaction("ada", None, "a", 0, 1, policy="main")
PRESUMED = Interaction("ada", None, "a", 0, 1, policy="main", is_presumed=True)


@pytest.mark.parametrize(
    ("clicks", "earned"),
    [
        ([], 1),
        ([NAMED, *[ORGANIC] * 9] * 20, 1),
        ([PRESUMED] * 200, 1),
        ([PRESUMED, *[ORGANIC] * 9] * 20, 0.1),
        ([ORGANIC] * 10_000 + [PRESUMED] * 10_000, 1),
    ],
)
def test_presumed_clicks_count_as_far_as_such_clicks_find_a_slate(clicks, earned):
    attribution = Attribution(State())
    for click in clicks:
        attribution.learn(click)
    assert attribution.earned == pytest.approx(earned, abs=0.01)


def test_the_join_says_which_clicks_were_presumed():
    loop = Loop(Config())
    for item_id in "ab":
        loop.handle(ItemEvent(item_id=item_id, time=0))
    loop.handle(Request(request_id="r", user_id="ada", time=1))
    clicks = [
        Click(item_id="a", request_id="r", time=2),
        Click(item_id="b", user_id="ada", time=3),
        Click(item_id="b", user_id="ben", time=4),
    ]
    entries = [
        each for click in clicks for each in loop.handle(click).entries if isinstance(each, Interaction)
    ]
    assert [(each.policy, each.is_presumed) for each in entries] == [
        ("main", False),
        ("main", True),
        (None, False),
    ]
