"""The options and the output that all commands share."""

import re
import sys
from pathlib import Path
from typing import Annotated, Any

import msgspec
import typer
from rich.console import Console

from schemas.config import Config
from schemas.config.operations import LogFormat
from schemas.errors import printable

ConfigOption = Annotated[
    Path | None, typer.Option("--config", metavar="FILE", help="The TOML configuration.")
]
JsonOption = Annotated[bool, typer.Option("--json", help="Print one JSON object and nothing else.")]
LogFormatOption = Annotated[LogFormat | None, typer.Option(help="How log lines look. Text by default.")]

# Users' text is printed as it is, never read as markup.
out = Console(markup=False, emoji=False, highlight=False)
err = Console(markup=False, emoji=False, highlight=False, stderr=True)
# JSON lets these by, and a terminal obeys them: the C1 controls, and those that turn the direction of text.
_CONTROLS = re.compile(rb"\xc2[\x80-\x9f]|\xe2\x80[\xaa-\xae]|\xe2\x81[\xa6-\xa9]")


def json_line(value: Any) -> bytes:
    line = msgspec.json.encode(value) + b"\n"
    return line if line.isascii() else _CONTROLS.sub(lambda found: b"\\u%04x" % ord(found[0].decode()), line)


def print_json(value: Any) -> None:
    sys.stdout.buffer.write(json_line(value))
    sys.stdout.buffer.flush()


def print_line(text: str) -> None:
    out.print(printable(text), soft_wrap=True)


def print_result(value: Any, line: str, as_json: bool) -> None:
    if as_json:
        print_json(value)
    else:
        print_line(line)


def overridden(config: Config, table: str, **options: Any) -> Config:
    """The options that were given win over the keys of that table."""
    given = {key: value for key, value in options.items() if value is not None}
    return config.model_copy(update={table: getattr(config, table).model_copy(update=given)})
