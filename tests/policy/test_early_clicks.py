"""A busy site's clicks come a whole window before their zeros."""

import numpy as np
import pytest

from policy.bandits.o3ers.rewards import LOGS, REWARDED
from policy.early_clicks import MOST_EARLY
from policy.model import Model
from schemas.events import Click, ItemEvent, Request
from schemas.log import Settlement
from streams.loop import Loop
from streams.settings import check_config

START, WINDOW = 1_700_000_000.0, 600
CLICKS = MOST_EARLY + 10


def clicked_slates(loop, start, rewards=(1,), candidates=("a", "b")):
    """The log's entries for `CLICKS` slates within one window, each with a click for each of `rewards`."""
    entries = []
    for number in range(CLICKS):
        time, request_id = start + number, f"{start}:{number}"
        request = Request(request_id=request_id, user_id=f"u{number}", time=time, candidates=list(candidates))
        clicks = [Click(request_id=request_id, item_id="a", time=time, reward=each) for each in rewards]
        for event in request, *clicks:
            entries += loop.handle(event).entries
    return entries


def close_windows(loop, start):
    return loop.handle(ItemEvent(item_id="c", time=start + 2 * WINDOW)).entries


def tally(model):
    shared = model.state.tables["shared"]
    return shared["tally"][shared.read()]


@pytest.mark.parametrize("candidates", [["a", "b"], ["a"]], ids=["with zeros", "all clicked"])
def test_the_first_clicks_are_learned_at_once_and_the_rest_as_their_windows_close(candidates):
    loop = Loop(check_config({}))
    for turn in range(2):
        start = START + turn * 3 * WINDOW
        clicked_slates(loop, start, candidates=candidates)
        assert tally(loop.models["main"])[REWARDED] == turn * CLICKS + MOST_EARLY
        assert loop.models["main"].reward == (turn + 1) * CLICKS
        close_windows(loop, start)
        assert tally(loop.models["main"])[REWARDED] == loop.models["main"].reward == (turn + 1) * CLICKS
    assert loop.models["main"].impressions == 2 * CLICKS * len(candidates)


def test_a_click_that_waits_is_learned_with_the_reward_that_it_ends_on():
    loop = Loop(check_config({"join": {"rule": "sum"}}))
    clicked_slates(loop, START, rewards=(1, 4))
    close_windows(loop, START)
    early, waited = MOST_EARLY * (np.log(1) + np.log(4)), (CLICKS - MOST_EARLY) * np.log(5)
    assert tally(loop.models["main"])[LOGS] == pytest.approx(early + waited)


def test_other_kinds_learn_nothing_from_settlements():
    loop = Loop(check_config({"policies": {"main": {"kind": "linucb"}}}))
    entries = clicked_slates(loop, START) + close_windows(loop, START)
    outcomes = [entry for entry in entries if not isinstance(entry, Settlement)]
    assert len(entries) - len(outcomes) == CLICKS
    without = Model(loop.models["main"].spec)
    for entry in outcomes:
        without.apply(entry)
    assert list(without.state.rows()) == list(loop.models["main"].state.rows())


def test_clicks_that_are_never_settled_give_up_their_places():
    first, second, later = Loop(check_config({})), Loop(check_config({})), START + 2 * 86_400
    clicked_slates(first, START)
    imported = first.models["main"]
    entries = clicked_slates(second, later) + close_windows(second, later)
    for entry in entries + clicked_slates(second, later + 3 * WINDOW):
        imported.apply(entry)
    assert tally(imported)[REWARDED] == 2 * MOST_EARLY + CLICKS


def test_a_busy_shop_keeps_its_pages_personal_and_follows_a_newcomer_at_once():
    """Each visitor likes one category of 40. A window holds 300 slates."""
    loop, rng, time = Loop(check_config({"slate": {"size": 10}})), np.random.default_rng(0), START
    categories, each, users = 40, 100, 600
    for item in range(categories * each):
        loop.handle(ItemEvent(item_id=str(item), time=time, features={"category": f"c{item % categories}"}))
    for user in rng.integers(users, size=10 * users).tolist():
        item = user % categories + categories * int(each * rng.random() ** 2)
        loop.handle(Click(user_id=str(user), item_id=str(item), time=time))

    def suits(user, request_id):
        slate = loop.handle(Request(request_id=request_id, user_id=str(user), time=time)).answer.trace.shown
        return {item_id: int(item_id) % categories == user % categories for item_id in slate.item_ids}

    suited = []
    for number, user in enumerate(rng.integers(users, size=900).tolist()):
        time += 2
        for item_id, is_liked in suits(user, f"r{number}").items():
            suited.append(is_liked)
            if rng.random() < (0.2 if is_liked else 0.02):
                loop.handle(Click(request_id=f"r{number}", item_id=item_id, time=time))
    assert np.mean(suited[-6000:]) > 0.8

    newcomers = range(users, users + categories)
    for user in newcomers:
        loop.handle(Click(user_id=str(user), item_id=str(user % categories), time=time))
    assert np.mean([list(suits(user, f"n{user}").values()) for user in newcomers]) > 0.5
