"""`slateloop simulate`."""

from pathlib import Path
from typing import Annotated

import typer
from rich import box
from rich.table import Column, Table

from schemas.errors import UserError
from streams.cli import world_options as options
from streams.cli.options import ConfigOption, JsonOption, err, out, print_json
from streams.offline.simulation.compare import chosen_policies, compare
from streams.offline.simulation.scenario import Scenario, default_world
from streams.settings import load_config

app = typer.Typer()


@app.command()
def simulate(
    world: options.WorldOption = None,
    policy: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME", help="A configured policy or a kind; may repeat. By default all configured."
        ),
    ] = None,
    data: options.DataOption = None,
    posters: options.PostersOption = None,
    click_model: options.ClickModelOption = None,
    features: options.FeaturesOption = "all",
    dimension: options.DimensionOption = None,
    rounds: options.RoundsOption = None,
    delay: options.DelayOption = 0.0,
    tag_sparsity: options.TagSparsityOption = 0.0,
    seeds: options.SeedsOption = 3,
    first_seed: options.FirstSeedOption = 101,
    jobs: options.JobsOption = None,
    html: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write the table and curves here.")
    ] = None,
    config_file: ConfigOption = None,
    json: JsonOption = False,
) -> None:
    """Compare policies in a world whose truth is known."""
    config = load_config(config_file)
    world = world or default_world(data, click_model)
    scenario = Scenario(world, data, posters, click_model, features, dimension, rounds, delay, tag_sparsity)
    policies = chosen_policies(config, policy or [])
    if html and (html.is_dir() or not html.parent.is_dir()):
        raise UserError(f"--html: cannot write {html}; name a file in a folder that exists")
    report = compare(scenario, config, policies, list(range(first_seed, first_seed + seeds)), jobs)
    if json:
        print_json(report.json())
    else:
        out.print(report.caption, soft_wrap=True)
        _print_table(*report.table())
    if html:
        try:
            html.write_text(report.html(), encoding="utf-8")
        except OSError as error:
            raise UserError(f"--html: cannot write {html}: {error.strerror}") from None
        err.print(f"Wrote {html}", soft_wrap=True)


def _print_table(header: list[str], *rows: list[str]) -> None:
    table = Table(header[0], *(Column(name, justify="right") for name in header[1:]), box=box.SIMPLE_HEAD)
    for row in rows:
        table.add_row(*row)
    # A narrow terminal would have figures cut short.
    table.width = out.measure(table, options=out.options.update_width(100_000)).maximum
    out.print(table, crop=False)
