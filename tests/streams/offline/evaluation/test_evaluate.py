import json
import random

import numpy as np
import pytest
from pyarrow import parquet

from schemas.errors import UserError
from schemas.events import Click, ItemEvent, Request
from schemas.progress import quietly
from streams.features.binding import bind_feature_sets
from streams.files.lines import json_record
from streams.loop import Loop
from streams.offline.evaluation.evaluator import Evaluator, Logged
from streams.offline.evaluation.run import evaluate
from streams.offline.export.run import export
from streams.settings import check_config
from tests.support.live import Live

START = 1_700_000_000
HEADER = ",timestamp,item_id,position,click,propensity_score," + ",".join(
    f"user_feature_{n}" for n in range(4)
)


def campaign(folder, rows):
    items = "".join(f"{n},{n},0.{n},a,b,c\n" for n in range(4))
    (folder / "item_context.csv").write_text(
        ",item_id," + ",".join(f"item_feature_{n}" for n in range(4)) + "\n" + items
    )
    lines = (
        f"{n},2019-11-24 00:01:03.{n:06}+00:00,{','.join(map(str, row))},w,x,y,z"
        for n, row in enumerate(rows)
    )
    (folder / "men.csv").write_text("\ufeff" + "\r\n".join([HEADER, *lines]), encoding="utf-8")
    return folder


def on(data, *names, config=None, since=None):
    return evaluate(config or check_config({}), list(names), data, (since, None), None, quietly)


def test_a_campaign_gives_the_weighted_means_and_a_ranking(tmp_path):
    rng, chances = np.random.default_rng(0), np.array([0.4, 0.3, 0.2, 0.1])
    items = rng.choice(4, 2500, p=chances)
    clicks = (rng.random(2500) < np.array([0.05, 0.1, 0.6, 0.1])[items]).astype(int)
    report = on(
        campaign(tmp_path, zip(items, [1] * 2500, clicks, chances[items], strict=True)), "uniform", "ucb1"
    )
    weights = 0.25 / chances[items]
    assert report["estimates"]["ips"]["value"] == pytest.approx(np.mean(weights * clicks))
    assert report["estimates"]["snips"]["value"] == pytest.approx(np.average(clicks, weights=weights))
    assert report["estimates"]["dm"]["value"] == pytest.approx(0.2125, abs=0.04)
    assert report["ranking"] == ["ucb1", "uniform"]
    assert "candidates (4 on average)" in report["conditional_on"]


def test_a_log_without_exploration_ranks_nothing(tmp_path):
    report = on(campaign(tmp_path, [(0, 1, n % 2, 1.0) for n in range(300)]), "uniform", "ucb1")
    assert (report["ranking"], report["reliable"], report["mean_weight"]) == (None, False, 0.25)


@pytest.mark.parametrize(
    ("row", "cause"), [((0, 1, 1, 0), "propensity"), ((9, 1, 1, 0.5), "item 9"), ((0, 0, 1, 0.5), "position")]
)
def test_a_bad_row_is_named_by_its_line(tmp_path, row, cause):
    with pytest.raises(UserError, match=f"line 3: the {cause}"):
        on(campaign(tmp_path, [(0, 1, 1, 0.5), row]), "uniform")


@pytest.mark.parametrize(
    "fields",
    [
        {"user_id": "u"},
        {"session_id": "s", "recent_items": [3], "pinned": [{"item_id": 5, "position": 2}]},
        {"user_id": "u", "similar_to": [4], "item_filter": {"shelf": {"$ne": "s1"}}},
        {
            "user_id": "u",
            "candidates": [1, 2, 8, 15, 22, "new"],
            "pinned": [{"item_id": "ad", "position": 1}],
        },
    ],
)
def test_the_serving_policy_is_given_its_logged_chances_and_others_every_candidate(fields):
    policies = {"main": {"epsilon": 0.3}, "uniform": {"kind": "uniform", "share": 0}}
    config = check_config({"slate": {"size": 3, "candidates": 20, "max_per_author": 1}, "policies": policies})
    loop, evaluator = Loop(config), Evaluator(config, bind_feature_sets(config, None))
    events = [
        *(ItemEvent(item_id=n, time=0, author_id=n % 4, features={"shelf": f"s{n % 7}"}) for n in range(60)),
        *(
            Click(item_id=n * 7, time=1, **who)
            for n in range(4)
            for who in ({"user_id": "u"}, {"session_id": "s"})
        ),
    ]
    for entry in (entry for event in events for entry in loop.handle(event).entries):
        evaluator.learn(entry)
    for number in range(20):
        decision, trace = loop.decider.decide(Request(request_id=number, time=2, **fields))
        logged = [each["probability"] for each in decision["items"]]
        chances = evaluator.judge(Logged(trace, logged, dict.fromkeys(trace.shown.item_ids, 0.0)))
        ids = trace.candidate_ids or [str(n) for n in np.frombuffer(trace.candidate_numbers, np.uint32)]
        places = [ids.index(each) for each in trace.shown.item_ids]
        assert chances["main"][range(3), places] == pytest.approx(logged)
        assert len(ids) in (7, 20, 21) and ({"pinned", "similar_to"} & {*fields} or chances["uniform"].all())


def test_our_topics_and_their_export_give_the_estimate_that_decisions_and_outcomes_add_up_to(
    real_tables, tmp_path
):
    tables = {
        "slate": {"size": 2, "candidates": 4, "cooldown": 0},
        "policies": {"main": {"kind": "linucb", "epsilon": 0.5}},
    }
    rng = random.Random(0)
    with Live(tmp_path, real_tables, tables) as live:
        live.send(*({"type": "item", "item_id": n, "features": {"n": str(n)}} for n in range(9)))
        live.send(
            *({"type": "request", "request_id": n, "user_id": n % 5, "time": START + n} for n in range(400))
        )
        live.start_worker()
        live.caught_up()
        decisions = live.read("decisions")
        clicked = [(each, item) for each in decisions for item in each["items"] if rng.random() < 0.3]
        # Every other one is late. The clock then passes all windows but the last request's.
        live.send(
            *(
                {
                    "type": "click",
                    "request_id": each["request_id"],
                    "item_id": item["item_id"],
                    "time": START + 400 + n % 2 * 900,
                }
                for n, (each, item) in enumerate(clicked)
            ),
            {"type": "request", "request_id": "open", "time": START + 1300},
            {"type": "decision", "request_id": "theirs", "time": START, "items": [{"item_id": 1}]},
        )
        live.wait_for(
            lambda status: (status["lag"], status["open_slates"]) == (0, 1), "all but one window to close"
        )
        result = live.run("evaluate", "--policy", "uniform", "--policy", "main", "--json")
        assert on(None, "uniform", config=live.config, since=START + 300)["decisions"] == 100
        exported = json.loads(live.run("export", str(tmp_path / "all.parquet"), "--json").stdout)
        assert (
            export(live.config, tmp_path / "some.parquet", (START + 10, START + 30), quietly)["decisions"]
            == 20
        )
    report = json.loads(result.stdout)
    assert report["estimates"]["ips"]["value"] == pytest.approx(
        sum(0.25 / item["probability"] for _, item in clicked) / 800
    )
    assert (report["impressions"], report["logged_reward_rate"]) == (800, len(clicked) / 800)
    assert sorted(report["left_out"].values()) == [1, 1]
    assert sorted(report["ranking"]) == ["main", "uniform"]

    rows = parquet.read_table(tmp_path / "all.parquet").to_pylist()
    theirs, ours = (
        [row for row in rows if row["request_id"] == "theirs"],
        [row for row in rows if row["policy"] == "main"],
    )
    assert (exported["impressions"], [*exported["left_out"].values()], theirs[0]["probability"]) == (
        801,
        [1],
        None,
    )
    assert {
        (row["request_id"], row["item_id"]): (row["position"], row["probability"], row["reward"])
        for row in ours
    } == {
        (each["request_id"], item["item_id"]): (
            item["position"],
            item["probability"],
            (each, item) in clicked,
        )
        for each in decisions
        for item in each["items"]
    }
    assert [row["time"].timestamp() for row in ours[::2]] == [START + n for n in range(400)]
    # An analyst's tools may give the rows back in any order.
    parquet.write_table(
        parquet.read_table(tmp_path / "all.parquet").sort_by("item_id"), tmp_path / "sorted.parquet"
    )
    items = [
        json_record("items", n, {"type": "item", "item_id": n, "features": {"n": str(n)}}) for n in range(9)
    ]
    again = evaluate(
        live.config, ["uniform", "main"], tmp_path / "sorted.parquet", (None, None), None, quietly, items
    )
    for name in "uniform", "main":
        for estimator in "ips", "dr":
            assert again["policies"][name]["estimates"][estimator] == pytest.approx(
                report["policies"][name]["estimates"][estimator]
            )


def test_an_export_takes_no_name_of_another_format(tmp_path):
    (path := tmp_path / "items.csv").write_text("item_id\n")
    with pytest.raises(UserError, match=r"the export is Parquet; name it items\.parquet"):
        export(check_config({}), path, (None, None), quietly)
    assert path.read_text() == "item_id\n"
