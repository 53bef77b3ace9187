import json
import os
import subprocess
import sys
from importlib import import_module

import pytest
import typer

from streams.cli.main import COMMANDS, main

PROGRAM = """
import atexit, json, sys
from streams.cli.main import main

atexit.register(lambda: print(json.dumps([*sys.modules]), file=sys.stderr))
main()
"""
SERVER_CLIENTS = {"sqlalchemy", "psycopg", "confluent_kafka"}
WORKER_ONLY = {"faust", "aiokafka", "aiohttp", "PIL"}
RARE = {"alembic", "matplotlib", "torch", "pandas", "polars"}


def imported_by(*arguments):
    done = subprocess.run(
        [sys.executable, "-c", PROGRAM, *arguments], input="", capture_output=True, text=True, check=True
    )
    return done.stdout, set(json.loads(done.stderr.splitlines()[-1]))


def test_the_list_of_commands_imports_none_of_them():
    printed, modules = imported_by("--help")
    assert all(f"{name} " in printed and summary in printed for name, summary in COMMANDS.items())
    assert not modules & {"numpy", "pydantic", "rich", *SERVER_CLIENTS, *WORKER_ONLY, *RARE}
    assert {name for name in modules if name.startswith("streams.cli.")} == {"streams.cli.main"}


@pytest.mark.parametrize(
    ("arguments", "needless"),
    [
        (["pipe"], SERVER_CLIENTS),
        (["tail", "--help"], {"sqlalchemy", "psycopg"}),
        (["send", "--help"], set()),
        (["status", "--help"], set()),
    ],
)
def test_a_command_imports_only_what_it_needs(arguments, needless):
    assert not imported_by(*arguments)[1] & (needless | WORKER_ONLY | RARE)


@pytest.mark.parametrize("name", COMMANDS)
def test_each_listed_command_is_in_its_module(name):
    root = typer.Typer(callback=lambda: None)
    root.add_typer(import_module(f"streams.cli.{name.replace('-', '_')}").app)
    assert [*typer.main.get_group(root).commands] == [name]


@pytest.mark.parametrize(
    ("line", "said"),
    [("pipee", "Did you mean 'pipe'?"), ("--json pipe", "It goes last"), ("--config x pipe", "It goes last")],
)
def test_a_slip_is_answered_with_the_way_out(line, said, monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", ["slateloop", *line.split()])
    with pytest.raises(SystemExit, match="2"):
        main()
    assert said in capsys.readouterr().err


def test_what_the_locale_cannot_print_is_escaped():
    printed = subprocess.check_output(
        [sys.executable, "-m", "streams.cli.main", "simulate", "--policy", "uniform", "--rounds", "20"],
        env=os.environ | {"PYTHONIOENCODING": "ascii"},
    )
    assert rb"\xb1 standard error" in printed
