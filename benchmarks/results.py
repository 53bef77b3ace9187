"""Remakes the tables and plots of docs/results.md: python -m benchmarks.results --data FOLDER"""

import os
import sys
from pathlib import Path
from typing import Annotated

import typer

from benchmarks.papers import execution_time, o3ers, survey, tags
from benchmarks.papers.lab import SEEDS, Lab
from benchmarks.papers.page import Page
from schemas.errors import UserError, suggest

PAGE = Path(__file__).parents[1] / "docs" / "results.md"
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "slateloop" / "results"
SIMULATED = {"table-4.2": survey.table_4_2, "figure-3": o3ers.figure_3, "regret": tags.regret}
ON_DATA = {
    "figure-4": o3ers.figure_4,
    "figure-5": o3ers.figure_5,
    "table-3": o3ers.table_3,
    "figure-7": execution_time.figure_7,
    "clouds": tags.clouds,
    "guesses": tags.guesses,
    "hidden-tags": tags.hidden_tags,
}


def main(
    data: Annotated[Path | None, typer.Option(help=f"A folder with {', '.join(o3ers.DATA_SETS)}.")] = None,
    only: Annotated[list[str] | None, typer.Option(help=f"Of {', '.join(SIMULATED | ON_DATA)}.")] = None,
    rerun: Annotated[list[str] | None, typer.Option(help="A kind whose code has changed, or all.")] = None,
    scale: Annotated[float, typer.Option(min=0.001, help="Multiplies the length of every run.")] = 1.0,
    seeds: Annotated[int, typer.Option(min=1, max=len(SEEDS))] = len(SEEDS),
    jobs: Annotated[int | None, typer.Option(min=1)] = None,
    cache: Annotated[Path, typer.Option(help="Where finished runs are kept.")] = CACHE,
    page: Annotated[Path, typer.Option(exists=True, help="The page to fill in.")] = PAGE,
) -> None:
    parts = SIMULATED | ON_DATA
    for name in only or []:
        if name not in parts:
            raise UserError(f"--only: unknown part {name!r}; {suggest(name, parts)}")
    lab, results = Lab(cache, scale, tuple(rerun or ()), jobs, seeds), Page(page)
    for name in only or parts:
        if name in SIMULATED:
            SIMULATED[name](lab, results)
        elif data:
            ON_DATA[name](lab, results, data.resolve())
        else:
            print(f"{name}: left as it is, since it needs --data")
            continue
        print(
            f"{name}: written. Runs so far, kept ones too: {sum(lab.cpu_seconds.values()):,.0f} CPU-seconds"
        )


if __name__ == "__main__":
    try:
        typer.run(main)
    except UserError as error:
        print(error, file=sys.stderr)
        sys.exit(2)
