"""A program that was written against a release goes on working."""

import inspect
import re
from pathlib import Path
from pkgutil import resolve_name

import numpy as np
import pytest

from tests.support.plugins import plugged_in

HERE = Path(__file__).parent
MEMBER = re.compile(r"([\w.:]+)(?:\((.*?)\))?")


def listed():
    """Each name, with its parameters and the text of its members."""
    text = re.sub(r"(?m)^#.*", "", (HERE / "api-0.1.0.txt").read_text(encoding="utf-8"))
    for head, members in re.findall(r"(?m)^(\S.*)((?:\n +.*)*)", text):
        name, parameters = MEMBER.fullmatch(head).groups()
        yield pytest.param(name, parameters, members, id=name)


@pytest.fixture(scope="module")
def instances():
    """By class, for attributes that only an instance has."""
    config = resolve_name("streams.settings:load_config")()
    loop = resolve_name("streams.loop:Loop")(config)
    model, world = loop.models["main"], resolve_name("policy.worlds.recipes:Recipes")(1)
    return [
        loop,
        loop.decider,
        model,
        model.policy,
        model.state,
        model.state.tables["totals"],
        world,
        list(world.events(1))[-1],
        resolve_name("policy.conformance:Sandbox")("uniform", {"a": [1]}),
        resolve_name("streams.web.server:Server")(config),
        resolve_name("streams.live.worker:Worker")(config),
    ]


def assert_takes(function, parameters):
    """Every call that the old parameters allowed still binds, each argument to the same parameter."""
    old = [each for each in parameters.split(", ") if each]
    names = [each.rstrip("=") for each in old]
    positional = names[: names.index("*")] if "*" in names else names
    named = [each for each in names if each[0] != "*"]
    signature = inspect.signature(function)
    signature = signature.replace(parameters=[p for p in signature.parameters.values() if p.name != "self"])
    required = [each for each in named if each in old]
    signature.bind(**dict.fromkeys(named))
    signature.bind(**dict.fromkeys(required))
    positional = [each for each in positional if each[0] != "*"]
    assert list(signature.parameters)[: len(positional)] == positional
    signature.bind_partial(*positional)


@pytest.mark.parametrize(("name", "parameters", "members"), [*listed()])
def test_a_public_name_keeps_its_path_its_parameters_and_its_members(name, parameters, members, instances):
    found = resolve_name(name)
    if parameters is not None:
        assert_takes(found, parameters)
    for member in MEMBER.finditer(members):
        owner = next((each for each in instances if isinstance(each, found)), found)
        if member[2] is not None:
            assert_takes(getattr(owner, member[1]), member[2])
        else:
            declared = owner is found and any(member[1] in inspect.get_annotations(c) for c in found.__mro__)
            assert declared or hasattr(owner, member[1]), f"{name} has lost {member[1]}"


def test_a_program_drives_the_loop_and_moves_its_model(tmp_path):
    from schemas.events import Click, ItemEvent, Request
    from streams.features.binding import bind_feature_sets
    from streams.loop import Loop
    from streams.models.file import Description, ModelFile, read_model_file, write_model_file
    from streams.settings import load_config

    config = load_config()
    sets = bind_feature_sets(config, None)
    loop = Loop(config, sets)
    loop.handle(ItemEvent(item_id="mug", time=1))
    answer, _, _ = loop.handle(Request(request_id="r", user_id="ada", time=2))
    event, trace = answer
    assert [item["item_id"] for item in event["items"]] == trace.shown.item_ids == ["mug"]
    loop.handle(Click(request_id="r", item_id="mug", time=3))
    loop.finish()
    model = loop.models["main"]
    assert (model.impressions, model.reward, loop.tally.orphans) == (1, 1, 0)

    model.state.checkpoint()
    places = {"event_time": 3, "log_id": "", "sequence": 0, "next_offset": 0}
    description = Description(
        name="main", release="0.1.0", spec=model.spec, checksum=model.checksum, **places
    )
    write_model_file(tmp_path / "main.safetensors", ModelFile(description, model, sets["main"]))
    described, copy, features = read_model_file(tmp_path / "main.safetensors")
    assert (described.name, copy.checksum, features.key) == ("main", model.checksum, sets["main"].key)


def test_the_simulation_of_the_manual_runs():
    from policy.worlds.recipes import Recipes
    from streams.settings import load_config
    from streams.simulation.run import simulate, simulate_baseline

    for run in (simulate, simulate_baseline):
        assert np.isfinite(run(Recipes(seed=1), load_config(), 30).measures["regret"])


def test_the_example_plug_in_as_released_conforms(tmp_path):
    from policy.conformance import CHECKS, Subject

    with plugged_in(tmp_path, {"released": "tests.released.slateloop_favourites:Favourites"}):
        for check in CHECKS:
            check(Subject("released", updates=1_000))
