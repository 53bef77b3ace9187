"""`slateloop export`."""

import signal
import sys
from pathlib import Path
from typing import Annotated

import typer

from streams.cli.logs import configure
from streams.cli.options import ConfigOption, JsonOption, print_json, print_line
from streams.cli.progress import progress_bars
from streams.cli.time_options import time_option
from streams.offline.export.run import export as run_export

app = typer.Typer()


@app.command()
def export(
    file: Annotated[Path, typer.Argument(help="The Parquet file to write.")] = Path("impressions.parquet"),
    since: Annotated[float | None, time_option("--since", "Only decisions from then on.")] = None,
    until: Annotated[float | None, time_option("--until", "Only decisions before then.")] = None,
    config_file: ConfigOption = None,
    as_json: JsonOption = False,
) -> None:
    """Write impressions with their final rewards as a Parquet table."""
    config = configure(config_file)
    # So that the unfinished file is removed.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    with progress_bars() as progress:
        report = run_export(config, file, (since, until), progress)
    if as_json:
        print_json(report)
        return
    print_line(f"Wrote {report['impressions']:,} impressions of {report['decisions']:,} decisions to {file}.")
    for why, count in report["left_out"].items():
        print_line(f"{count:,} decisions are left out, as {why}.")
