"""`slateloop model`."""

from pathlib import Path
from typing import Annotated, Any

import typer
from rich.table import Column, Table

from infra.store.models import StoredModel, live_models
from infra.store.snapshots import snapshots
from schemas.errors import printable
from schemas.times import format_time
from streams.admin import model_control
from streams.admin.model_transfer import export_model, import_model
from streams.cli.logs import configure
from streams.cli.options import ConfigOption, JsonOption, out, print_json, print_line, print_result
from streams.cli.time_options import time_option
from streams.models.snapshots import take_snapshot
from streams.offline.replay.plan import EARLIEST
from streams.servers import connect
from streams.stages.learn import model_version

app = typer.Typer()
group = typer.Typer(help="List, keep, move and roll back models.", no_args_is_help=True)
app.add_typer(group, name="model")

Name = Annotated[str | None, typer.Argument(metavar="[POLICY]", help="Needed where several are configured.")]
Since = Annotated[float | None, time_option("--since", "When the bad decisions began.")]


@group.command("list")
def list_models(name: Name = None, config_file: ConfigOption = None, as_json: JsonOption = False) -> None:
    """Show the live models and their snapshots."""
    with connect(configure(config_file)) as servers:
        wanted = name and model_control.live_model(servers, name).name
        with servers.database.read() as connection:
            stored = [*live_models(connection).values(), *reversed(snapshots(connection))]
    stored = sorted((each for each in stored if wanted in (None, each.name)), key=lambda each: each.name)
    if as_json:
        print_json({"models": [_described(each) for each in stored]})
        return
    table = Table(
        "policy",
        "snapshot",
        "version",
        "impressions",
        Column("rate", min_width=6),
        Column("learned to", min_width=20),
        Column("note", overflow="fold"),
        box=None,
        pad_edge=False,
    )
    for each in stored:
        table.add_row(
            each.name,
            ("paused" if each.paused else "live") if each.live else str(each.id),
            model_version(each.generation, each.sequence),
            f"{each.impressions:,}",
            f"{each.reward / each.impressions:.4f}" if each.impressions else "-",
            format_time(int(each.event_time)) if each.event_time else "-",
            each.note,
        )
    out.print(table, crop=False)


@group.command()
def snapshot(
    name: Name = None,
    note: Annotated[str, typer.Option(metavar="TEXT", help="What it is for.")] = "by hand",
    config_file: ConfigOption = None,
    as_json: JsonOption = False,
) -> None:
    """Keep the model as it stands, until `model delete`."""
    with connect(configure(config_file)) as servers:
        kept = take_snapshot(
            servers.database, model_control.live_model(servers, name), printable(note), pinned=True
        )
    _tell(kept, f"Kept as snapshot {kept.id}", as_json)


@group.command()
def delete(
    snapshot_id: Annotated[int, typer.Argument(metavar="SNAPSHOT")],
    config_file: ConfigOption = None,
    as_json: JsonOption = False,
) -> None:
    """Delete a snapshot."""
    with connect(configure(config_file)) as servers:
        _tell(model_control.delete_snapshot(servers, snapshot_id), f"Deleted snapshot {snapshot_id}", as_json)


@group.command()
def export(
    file: Annotated[Path, typer.Argument(help="Such as main.safetensors.")],
    policy: Annotated[
        str | None, typer.Option(metavar="NAME", help="Needed where several are configured.")
    ] = None,
    snapshot_id: Annotated[
        int | None, typer.Option("--snapshot", metavar="N", help="Instead of the live model.")
    ] = None,
    config_file: ConfigOption = None,
    as_json: JsonOption = False,
) -> None:
    """Write a model and its feature set to one file."""
    with connect(configure(config_file)) as servers:
        chosen = (
            model_control.live_model(servers, policy)
            if snapshot_id is None
            else model_control.find_snapshot(servers, snapshot_id, policy)
        )
        _tell(export_model(servers, chosen, file), f"Wrote {file}", as_json)


@group.command("import")
def import_file(
    file: Annotated[Path, typer.Argument(help="From `model export`.")],
    into: Annotated[
        str | None, typer.Option(metavar="NAME", help="The policy; by default, the file's.")
    ] = None,
    config_file: ConfigOption = None,
    as_json: JsonOption = False,
) -> None:
    """Make a file's model live. The one that it replaces is kept as a snapshot."""
    with connect(configure(config_file)) as servers:
        _tell(import_model(servers, file, into), "Imported", as_json)


@group.command()
def pause(name: Name = None, config_file: ConfigOption = None, as_json: JsonOption = False) -> None:
    """Stop learning. Deciding goes on."""
    with connect(configure(config_file)) as servers:
        _tell(model_control.pause(servers, name), "Paused", as_json)


@group.command()
def rollback(
    name: Name = None,
    to: Annotated[
        int | None, typer.Option(metavar="SNAPSHOT", help="By default, the last one from before --since.")
    ] = None,
    since: Since = None,
    config_file: ConfigOption = None,
    as_json: JsonOption = False,
) -> None:
    """Go back to a snapshot, and leave out the outcomes since. Items, tags and erasures still apply."""
    with connect(configure(config_file)) as servers:
        _tell_restart(model_control.roll_back(servers, name, to, since), "Rolled back", as_json)


@group.command()
def resume(
    name: Name = None,
    since: Since = None,
    until: Annotated[float | None, time_option("--until", "When they ended. By default, now.")] = None,
    learn_all: Annotated[bool, typer.Option("--learn-all", help="The pause's outcomes were sound.")] = False,
    config_file: ConfigOption = None,
    as_json: JsonOption = False,
) -> None:
    """Learn again, leaving out the outcomes of the pause."""
    with connect(configure(config_file)) as servers:
        _tell_restart(
            model_control.resume(servers, name, since, until, learn_all=learn_all), "Resumed", as_json
        )


def _described(stored: StoredModel) -> dict[str, Any]:
    spec = stored.model_spec
    return {
        "id": stored.id,
        "policy": stored.name,
        "live": stored.live,
        "paused": stored.paused,
        "kind": spec.kind,
        "features": spec.features,
        "version": model_version(stored.generation, stored.sequence),
        "checksum": stored.checksum,
        "impressions": stored.impressions,
        "reward": stored.reward,
        "learned_to": format_time(stored.event_time) if stored.event_time else None,
        "saved_at": format_time(stored.saved_at),
        "skips": [[_moment(since), _moment(until)] for since, until in spec.skips],
        "note": stored.note,
    }


def _moment(seconds: float) -> str | None:
    """None for the open start of `replay --since`."""
    return None if seconds == EARLIEST else format_time(seconds)


def _tell(stored: StoredModel, done: str, as_json: bool) -> None:
    about = _described(stored)
    line = f"{done}: {stored.name} at version {about['version']}, with {stored.impressions:,} impressions."
    print_result(about, line, as_json)


def _tell_restart(restart: model_control.Restart, done: str, as_json: bool) -> None:
    _tell(restart.live, done, as_json)
    if restart.skipped and not as_json:
        since, until = map(_moment, restart.skipped)
        print_line(f"It will not learn from decisions made from {since or 'the start'} to {until}.")
    if restart.live.paused and not as_json:
        out.print("It is still paused; `slateloop model resume` goes on.")
