import json
import random
import subprocess
import sys

import pytest

from schemas.errors import UserError
from streams.cli import pipe
from streams.features.files import read_set_file
from tests.support.feature_commands import run
from tests.support.live import COMMAND, Live
from tests.support.pictures import COLOURS, image_table, picture
from tests.support.servers import write_config

ITEMS = [
    {"type": "item", "item_id": n, "features": {"shelf": "ab"[n % 2], "price": 1.5 * n}} for n in range(20)
]
USERS = [{"type": "user", "user_id": n, "features": {"likes": "ab"[n % 2]}} for n in range(10)]


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def lines(path, events):
    path.write_text("".join(json.dumps(event) + "\n" for event in events))
    return path


def traffic():
    """A platform's own log, in which users mostly click the shelf that they like."""
    rng = random.Random(0)
    for number in range(300):
        user, shown = rng.randrange(10), rng.sample(range(20), 6)
        common = {"request_id": number, "user_id": user, "time": 1_700_000_000 + 900 * number}
        yield {"type": "decision", "items": [{"item_id": each} for each in shown], **common}
        for each in shown:
            if rng.random() < (0.6 if each % 2 == user % 2 else 0.03):
                yield {"type": "click", "item_id": each, **common}


def test_fit_shows_the_fields_and_freezes_them(tmp_path):
    odd = {"type": "item", "item_id": "odd", "features": {"\x1b[2J[bold]": "x", "look": [0.5, 0.25]}}
    events = lines(tmp_path / "events.jsonl", [*ITEMS, *USERS, odd])
    config = write_config(tmp_path / "a.toml", {"features": {"item_fields": {"price": "binned"}}})
    printed = run("fit", "shop.safetensors", events, "--config", config)
    assert "\\x1b[2J[bold]" in printed and "ignored" in printed
    shown = json.loads(run("show", "shop.safetensors", "--json"))
    kinds = {field["name"]: field["kind"] for field in shown["user_fields"] + shown["item_fields"][1:]}
    assert kinds == {"@time": "time", "likes": "category", "price": "binned", "shelf": "category"}
    assert (
        json.loads(run("fit", "shop", events, "--config", config, "--dry-run", "--json"))["digest"]
        == shown["digest"]
    )


def test_mistakes_are_named_and_overwrite_nothing(tmp_path):
    items, users = lines(tmp_path / "items.jsonl", ITEMS), lines(tmp_path / "users.jsonl", USERS)
    (tmp_path / "weights.safetensors").write_text("precious")
    for arguments, message in [
        (("fit", items.name, users), "give the new set's name first"),
        (("fit", "default", items), "choose another name"),
        (("fit", "shop@2", items), "cannot name a feature set"),
        (("fit", "weights.safetensors", items), "is not a feature set"),
        (("fit", "absent/shop.safetensors", items), "folder that exists"),
        (("fit", "shop.safetensors", users), "no items"),
        (("export", "default", items), "name a .safetensors file"),
        (("show", "weights.safetensors"), "not a feature set"),
    ]:
        with pytest.raises(UserError, match=message):
            run(*arguments)
    assert (tmp_path / "weights.safetensors").read_text() == "precious"


def test_trained_encoders_serve_without_torch(tmp_path, torch):
    events = lines(tmp_path / "events.jsonl", [*ITEMS, *USERS, *traffic()])
    report = json.loads(run("train", "shop.safetensors", events, "--epochs", 12, "--json"))
    assert sum(report["impressions"].values()) == 1800 and report["kind"] == "trained" and report["auc"] > 0.7
    assert "Recalibrated" in run("train", "again.safetensors", events, "--epochs", 12)
    assert read_set_file(tmp_path / "again.safetensors").key == f"again@{report['digest']}"

    config = write_config(
        tmp_path / "a.toml", {"policies": {"main": {"kind": "linucb", "features": "shop.safetensors"}}}
    )
    requests = lines(tmp_path / "requests.jsonl", [*ITEMS, {"type": "request", "request_id": "r"}])
    command = [sys.executable, "-X", "importtime", *COMMAND[1:], "pipe", requests, "--config", config]
    served = subprocess.run(command, capture_output=True, text=True, check=True, cwd=tmp_path)
    assert len(json.loads(served.stdout.splitlines()[0])["items"]) == 14
    imported = {line.rpartition("|")[2].strip() for line in served.stderr.splitlines()}
    assert "numpy" in imported and "torch" not in imported


def test_train_reads_the_log_and_a_set_moves_through_a_file(any_tables, tmp_path, torch):
    with Live(
        tmp_path, any_tables, {"join": {"window": "2s"}, "policies": {"main": {"kind": "external"}}}
    ) as live:
        config = "--config", live.config_file, "--json"
        live.send(*ITEMS, *USERS)
        live.start_worker()
        live.caught_up()
        live.send(*traffic())
        live.settled()
        report = json.loads(run("train", "shop", "--epochs", 12, *config))
        assert (report["key"], sum(report["impressions"].values())) == ("shop@1", 1800) and report[
            "auc"
        ] > 0.7
        run("export", "shop", "copy.safetensors", *config)
        imported = json.loads(run("import", "copy.safetensors", *config))
        assert (imported["key"], imported["digest"]) == ("copy@1", report["digest"])


def test_pipe_embeds_an_image_before_the_next_event(tmp_path, torch, caplog):
    looks = {"clicked": "red", "ignored": "blue", "new-red": "red", "new-blue": "blue"}
    for seed, (name, colour) in enumerate(looks.items()):
        picture(seed, COLOURS[colour]).save(tmp_path / f"{name}.png")
    items = [{"type": "item", "item_id": name, "image": f"{name}.png"} for name in [*looks, "missing"]]
    events = [
        *items[:2],
        {"type": "request", "request_id": "r", "user_id": "u"},
        {"type": "click", "request_id": "r", "item_id": "clicked"},
        *items[2:],
        {
            "type": "request",
            "request_id": "s",
            "user_id": "u",
            "candidates": ["missing", "new-blue", "new-red"],
        },
    ]
    tables = {
        "features": {"image": image_table(tmp_path)},
        "policies": {"main": {"kind": "linucb", "alpha": 0.01}},
    }
    arguments = [
        lines(tmp_path / "events.jsonl", events),
        "--config",
        write_config(tmp_path / "a.toml", tables),
        "--json",
    ]
    slate = json.loads(run(*arguments, app=pipe.app, command=()))["decisions"][1]["items"]
    assert [item["item_id"] for item in slate] == ["new-red", "new-blue", "missing"]
    assert "'missing' was not embedded: cannot read the file" in caplog.text
    fitted = json.loads(run("fit", "shop.safetensors", *arguments))
    assert fitted["embeddings"] == 4 and fitted["network"].startswith("squeezenet1_1:")
