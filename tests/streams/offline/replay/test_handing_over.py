from policy.base import Sizes
from policy.model import Model, ModelSpec
from schemas.log import LOG_FORMAT, LogRecord, Observation, Tagging, TagUse, User, encode
from streams.stages.learn import Learner

SPEC = ModelSpec(kind="uniform", parameters={}, features="f", sizes=Sizes(8, 8), replayed=(2, 100.0))


def learned(*records):
    learner = Learner(Model(SPEC))
    for sequence, entries in enumerate(records, 1):
        learner.learn(encode(LogRecord(LOG_FORMAT, sequence, entries)))
    return learner.model


def click(time):
    return Observation("r", "u", "main", "click", time, 0.0, ["i"], [1], [time])


def test_a_learner_takes_what_the_replay_left_out_and_all_that_came_after_it():
    assert learned([click(1.0), click(100.0)], [click(2.0)], [click(4.0)]).reward == 104


def test_a_backdated_erasure_still_covers_what_the_replay_left_out():
    tagging = Tagging("u", "i", 150.0, [TagUse("red", "red", 1, 1)])
    assert any("u" in table.index for table in learned([tagging]).state.of("user"))
    assert not any(
        "u" in table.index for table in learned([tagging], [User("u", 50.0, removed=True)]).state.of("user")
    )
