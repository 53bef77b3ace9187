"""`slateloop stack`."""

import logging
from pathlib import Path
from typing import Annotated

import typer

from infra.stack.local import Stack
from streams.cli.options import ConfigOption, JsonOption, print_json
from streams.settings import load_config

app = typer.Typer()
group = typer.Typer(help="Real Apache Kafka and Postgres on loopback, without Docker.")
app.add_typer(group, name="stack")

FolderOption = Annotated[Path, typer.Option("--dir", metavar="DIR", help="Where the data and logs are kept.")]
FOLDER = Path(".slateloop")


@group.command()
def up(folder: FolderOption = FOLDER, config: ConfigOption = None, json: JsonOption = False) -> None:
    """Start both servers, and print the variables that point Slateloop at them."""
    logging.basicConfig(level=logging.INFO, format="%(message)s")
    stack = _open(folder, config)
    stack.up()
    _report(stack, json)


@group.command()
def down(folder: FolderOption = FOLDER, config: ConfigOption = None, json: JsonOption = False) -> None:
    """Stop both servers. Their data stays."""
    stack = _open(folder, config)
    stack.down()
    _report(stack, json)


@group.command()
def status(folder: FolderOption = FOLDER, config: ConfigOption = None, json: JsonOption = False) -> None:
    """Say which servers run, and where."""
    _report(_open(folder, config), json)


def _open(folder: Path, config: Path | None) -> Stack:
    # Every command takes the file, and reports its mistakes. Nothing in it concerns the stack.
    if config:
        load_config(config)
    return Stack(folder)


def _report(stack: Stack, json: bool) -> None:
    kafka = stack.kafka.address if stack.kafka.running else None
    database_url = stack.postgres.url if stack.postgres.running else None
    if json:
        running = bool(kafka and database_url)
        print_json({"running": running, "kafka": kafka, "database_url": database_url})
        return
    # The whole output is fit for `eval`; `repr` keeps a folder's name on its comment's line.
    where = repr(str(stack.folder))
    for name, variable, value in (
        ("Kafka", "SLATELOOP_KAFKA", kafka),
        ("Postgres", "SLATELOOP_DATABASE_URL", database_url),
    ):
        print(f"export {variable}={value}" if value else f"# {name} is not running in {where}")
