"""The `slateloop` command."""

import gc
import io
import os
import re
import sys
from importlib import import_module
from importlib.metadata import version
from typing import Annotated

import typer
from threadpoolctl import threadpool_limits

from schemas.errors import UserError, printable

# Each has a module of its name beside this one, with a Typer `app`. Only the one that runs is imported, so what
# `slateloop --help` says of them stands here.
COMMANDS = {
    "demo": "Watch the whole loop learn.",
    "stack": "Run Kafka and Postgres on loopback, without Docker.",
    "init": "Create the topics and migrate the database.",
    "worker": "Decide, join and learn, until it is stopped.",
    "send": "Send files' events to their topics.",
    "tail": "Print topics' events as they come.",
    "pipe": "Run the whole loop on files, without servers.",
    "status": "Show the lag, the counts, the models and the A/B tests.",
    "serve": "Serve the dashboard, the metrics and the HTTP gateway.",
    "explain": "Say why a slate was shown, or why an item is held back.",
    "replay": "Rebuild or train policies from history.",
    "evaluate": "Estimate what a policy would have earned on logged traffic.",
    "export": "Write impressions and their final rewards to Parquet.",
    "simulate": "Compare policies on your own data, or in a made-up world.",
    "tune": "Search a grid of a policy's keys in a simulated world.",
    "features": "Fit, train and fill feature sets, and see to images.",
    "model": "List, keep, move and roll back models.",
    "dead-letters": "See the records that could not be used, and retry them.",
    "purge": "Delete what is no longer needed.",
    "conformance": "Check that a kind of policy behaves as the loop needs.",
}


def _print_version(asked: bool) -> None:
    if asked:
        print(version("slateloop"))
        raise typer.Exit


def _root(
    _: Annotated[bool, typer.Option("--version", callback=_print_version, help="Print the version.")] = False,
) -> None:
    """Slates that learn from each click within seconds, and say why. Start with `slateloop demo`."""


def _import_command(name: str) -> typer.Typer:
    # The matrices are small, and a checksum must not depend on the number of cores. The variable also reaches
    # SciPy's own OpenBLAS, which is loaded later, and the call reaches any other BLAS.
    os.environ["OPENBLAS_NUM_THREADS"] = "1"
    # Modules stay, so the collector would search them in vain, now and again at the end.
    gc.disable()
    try:
        app: typer.Typer = import_module(f"streams.cli.{name.replace('-', '_')}").app
    except KeyboardInterrupt:
        sys.exit(130)
    finally:
        gc.freeze()
        gc.enable()
    threadpool_limits(1, user_api="blas")
    return app


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # as standard error does, for what the locale lacks
    root = typer.Typer(
        callback=_root, add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None
    )
    arguments = sys.argv[1:] or ["--help"]
    named = next((word for word in arguments if not word.startswith("-")), "")
    if named in COMMANDS and arguments[0] != "--help":
        root.add_typer(_import_command(named))
    else:
        for name, summary in COMMANDS.items():
            root.add_typer(typer.Typer(), name=name, help=summary)
    try:
        sys.exit(root(arguments, prog_name="slateloop", standalone_mode=False))
    except UserError as error:
        print(f"slateloop: {printable(str(error))}", file=sys.stderr)
        sys.exit(2)
    except typer.TyperException as error:
        message, advice = error.format_message().rstrip("."), "See --help."
        if misplaced := re.match(r"No such option: --(config|json)(?= |$)", message):
            message, advice = misplaced[0], "It goes last, after the whole command's name."
        print(
            f"slateloop: {printable(message)}{'' if message.endswith('?') else '.'} {advice}", file=sys.stderr
        )
        sys.exit(2)


if __name__ == "__main__":
    main()
