"""The `slateloop` command."""

import os
import sys
from importlib import import_module
from importlib.metadata import version
from typing import Annotated

import typer
from threadpoolctl import threadpool_limits

from schemas.errors import UserError, printable

# Each has a module of its name beside this one, with a Typer `app`. Only the one that runs is imported.
COMMANDS = (
    "demo",
    "stack",
    "init",
    "worker",
    "send",
    "tail",
    "pipe",
    "status",
    "serve",
    "replay",
    "evaluate",
    "simulate",
    "tune",
    "features",
    "model",
    "dead-letters",
    "conformance",
)


def _print_version(asked: bool) -> None:
    if asked:
        print(version("slateloop"))
        raise typer.Exit


def _root(
    _: Annotated[bool, typer.Option("--version", callback=_print_version, help="Print the version.")] = False,
) -> None:
    """Slates that learn from each click within seconds, and say why. Start with `slateloop demo`."""


def main() -> None:
    root = typer.Typer(
        callback=_root, add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None
    )
    arguments = sys.argv[1:] or ["--help"]
    try:
        for name in [arguments[0]] if arguments[0] in COMMANDS else COMMANDS:
            root.add_typer(import_module(f"streams.cli.{name.replace('-', '_')}").app)
    except KeyboardInterrupt:
        sys.exit(130)
    # The matrices are small, and a checksum must not depend on the number of cores.
    threadpool_limits(1, user_api="blas")
    os.environ["OPENBLAS_NUM_THREADS"] = "1"  # for SciPy's own copy, which is loaded with a policy
    try:
        sys.exit(root(arguments, prog_name="slateloop", standalone_mode=False))
    except UserError as error:
        print(f"slateloop: {printable(str(error))}", file=sys.stderr)
        sys.exit(2)
    except typer.TyperException as error:
        message = error.format_message().rstrip(".")
        is_misplaced = message in ("No such option: --config", "No such option: --json")
        advice = "It goes last, after the whole command's name." if is_misplaced else "See --help."
        print(
            f"slateloop: {printable(message)}{'' if message.endswith('?') else '.'} {advice}", file=sys.stderr
        )
        sys.exit(2)


if __name__ == "__main__":
    main()
