import pytest

from benchmarks.papers.lab import COUNTS, Experiment, Lab
from benchmarks.papers.page import Page, verdict
from benchmarks.papers.scaled import Part
from streams.offline.simulation.scenario import Scenario
from tests.support.films import write_films


def test_a_claim_is_reproduced_only_if_it_holds_with_every_seed():
    assert verdict([True, True, True]) == "**Yes**"
    assert verdict([True, False, True]) == "Unclear: 2 of 3 seeds"
    assert verdict([False, False, False]) == "**No**"


def test_a_table_replaces_its_block_and_keeps_the_prose(tmp_path):
    file = tmp_path / "page.md"
    file.write_text("Before\n<!-- a -->\nold\n<!-- end -->\n<!-- b -->\nother\n<!-- end -->\n")
    Page(file).table("a", ["x"], [["1"]])
    table = "\n| x |\n| --- |\n| 1 |\n\n"
    assert file.read_text() == f"Before\n<!-- a -->\n{table}<!-- end -->\n<!-- b -->\nother\n<!-- end -->\n"
    with pytest.raises(LookupError):
        Page(file).table("c", ["x"], [])


def test_kept_runs_are_reused_until_their_kind_is_rerun(tmp_path):
    world = Scenario("recipes", rounds=10)
    experiments = {"counts": Experiment(world, COUNTS), "linucb": Experiment(world, {"kind": "linucb"})}

    def files(**options):
        Lab(tmp_path, jobs=1, **options).run(experiments)
        return {file.name: file.stat().st_ino for file in tmp_path.iterdir()}

    first = files()
    assert len(first) == 6
    assert files() == first
    replaced = [name for name, inode in files(rerun=("linucb",)).items() if inode != first[name]]
    assert [name.split("-")[0] for name in replaced] == ["linucb"] * 3
    assert len(files(scale=2)) == 12


def test_the_papers_own_clouds_are_scored_on_a_part_of_a_data_set(tmp_path):
    part = Part("1+24", write_films(tmp_path / "films"), one_in=2, of="user")
    printed = Experiment(part, {"kind": "o3ers", "variant": "paper"}, clouds=True).trial(1, scale=1).run()
    # Every other user has 15 likes and 5 taggings, all with one tag, which is known from the second on.
    assert (printed.totals["rounds"][-1], printed.totals["clouds"][-1]) == (150, 50)
    assert printed.value("recall") == pytest.approx(49 / 50)
