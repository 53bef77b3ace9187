import json
import tomllib
from pathlib import Path

from jsonschema import Draft202012Validator

from schemas.json_schemas import FOLDER, schema_files
from schemas.records import Record
from streams.loop import Loop
from streams.offline.pipe import output_events, run_records
from streams.settings import check_config

EXAMPLES = Path(__file__).parents[2] / "examples"


def validator(name):
    schema = json.loads((FOLDER / f"{name}.schema.json").read_text(encoding="utf-8"))
    Draft202012Validator.check_schema(schema)
    return Draft202012Validator(schema)


def test_the_files_are_current():
    stored = {path.name: path.read_text(encoding="utf-8") for path in FOLDER.iterdir()}
    assert stored == schema_files(), "run `python -m schemas.json_schemas`"


def test_what_the_loop_takes_and_gives_fits_them():
    inputs = [
        {
            "type": "item",
            "item_id": 7,
            "tags": ["red"],
            "features": {"a": [1, "b"], "c": None},
            "time": 1.7e9,
        },
        {"type": "item", "item_id": "8"},
        {"type": "user", "user_id": "u", "features": {"age": 30}},
        {"type": "request", "request_id": "r", "user_id": "u"},
        {"type": "request", "request_id": "anonymous"},
        {"type": "tag", "user_id": "u", "item_id": "7", "tags": ["good"]},
        {"type": "click", "request_id": "r", "item_id": "7"},
        {"type": "click", "request_id": "r", "item_id": "8", "time": 1.7e9 + 3600},
        {"type": "click", "request_id": "r", "item_id": "not shown"},
    ]
    config = check_config({"policies": {"main": {"kind": "ucb1"}}})
    records = [Record("file", None, line, json.dumps(each).encode()) for line, each in enumerate(inputs, 1)]
    outputs = [each for done in run_records(Loop(config), config, records) for each in output_events(done)]
    kinds = {each.get("kind", each["type"]) for each in outputs}
    assert kinds == {"decision", "click", "timeout", "correction", "dead_letter"}
    for event in inputs + outputs:
        validator(event["type"]).validate(event)
    assert not validator("click").is_valid({"request_id": "r"})


def test_the_example_configurations_fit_and_a_misspelled_one_does_not():
    paths = list(EXAMPLES.rglob("slateloop.toml"))
    assert paths
    for path in paths:
        validator("config").validate(tomllib.loads(path.read_text(encoding="utf-8")))
    assert not validator("config").is_valid({"slate": {"sise": 3}})
