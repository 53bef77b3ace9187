"""`slateloop features`."""

import time
from pathlib import Path
from typing import Annotated

import typer
from rich.progress import Progress

from infra.store import images as image_store
from infra.store.commits import read_last_commit
from infra.store.feature_sets import load_set, stored_sets
from infra.store.models import live_models
from policy.features.base import FeatureSet
from schemas.config import Config
from schemas.times import format_time
from streams.cli.feature_making import commands
from streams.cli.feature_tables import details, print_set, print_table, summary
from streams.cli.logs import configure
from streams.cli.options import ConfigOption, JsonOption, err, print_json, print_result
from streams.features.files import check_writable, read_set_file, write_set_file
from streams.features.references import described_set, name_of
from streams.features.stored_binding import keep_set, resolve
from streams.runtime import backfill as filling
from streams.servers import connect

app = typer.Typer()
group = typer.Typer(help="Fit, train and fill feature sets, and see to images.", no_args_is_help=True)
group.add_typer(commands)
app.add_typer(group, name="features")

KnownSet = Annotated[str, typer.Argument(metavar="SET", help="As in shop, shop@2 or shop.safetensors.")]


@group.command("list")
def list_sets(config_file: ConfigOption = None, as_json: JsonOption = False) -> None:
    """The database's sets, and the policies on each."""
    with connect(configure(config_file)) as servers, servers.database.read() as connection:
        bound = {name: model.model_spec.features for name, model in live_models(connection).items()}
        sets = [
            summary(load_set(connection, key))
            | {
                "state": each.state,
                "created": format_time(int(each.created_at)),
                "policies": [name for name in bound if bound[name] == key],
            }
            for key, each in stored_sets(connection).items()
        ]
    if as_json:
        print_json({"sets": sets})
        return
    print_table(
        ["Set", "Kind", "Sizes", "Network", "State", "Policies"],
        (
            [
                each["key"],
                each["kind"],
                f"{each['user_size']}, {each['item_size']}",
                each["network"] or "",
                each["state"],
                ", ".join(each["policies"]),
            ]
            for each in sets
        ),
    )


@group.command()
def show(reference: KnownSet, config_file: ConfigOption = None, as_json: JsonOption = False) -> None:
    """A set's fields and vocabularies."""
    features = _found(reference, configure(config_file))
    if as_json:
        print_json(details(features))
    else:
        print_set(features)


@group.command()
def backfill(reference: KnownSet, config_file: ConfigOption = None, as_json: JsonOption = False) -> None:
    """Give the known items vectors in a set, and queue the images that it needs."""
    with (
        connect(configure(config_file)) as servers,
        Progress(console=err, transient=True, disable=not err.is_terminal) as bar,
    ):
        key, task = resolve(reference, servers.config, servers.database), bar.add_task("Filling")
        done = filling.backfill(
            servers, key, lambda items, total: bar.update(task, completed=items, total=total)
        )
    waiting = (
        f"; {done.images_pending:,} images wait for a worker's role images" if done.images_pending else ""
    )
    print_result(
        {"key": key, **done._asdict()},
        f"{key}: filled {done.filled:,} of {done.items:,} items{waiting}",
        as_json,
    )


@group.command()
def retire(reference: KnownSet, config_file: ConfigOption = None, as_json: JsonOption = False) -> None:
    """Stop computing a set's vectors. A backfill brings it back."""
    with connect(configure(config_file)) as servers:
        key = resolve(reference, servers.config, servers.database)
        filling.retire(servers, key)
    print_result({"key": key}, f"{key} is retired", as_json)


@group.command()
def export(
    reference: KnownSet, file: Path, config_file: ConfigOption = None, as_json: JsonOption = False
) -> None:
    """Write a set to a .safetensors file."""
    check_writable(file)
    features = _found(reference, configure(config_file))
    write_set_file(features, file)
    print_result(summary(features), f"Wrote {features.key} to {file}", as_json)


@group.command("import")
def import_set(
    file: Path,
    name: Annotated[str | None, typer.Option(help="The file's by default.")] = None,
    config_file: ConfigOption = None,
    as_json: JsonOption = False,
) -> None:
    """Store a set from a file, as a name's next version."""
    features = read_set_file(file)
    with connect(configure(config_file)) as servers:
        features.key = keep_set(name or name_of(str(file)), features, servers.config, servers.database)
    print_result(summary(features), f"Stored {file} as {features.key}", as_json)


@group.command()
def images(
    retry: Annotated[bool, typer.Option("--retry", help="Try every failed image again now.")] = False,
    limit: Annotated[int, typer.Option(min=0, max=10**9, help="List at most this many failures.")] = 50,
    config_file: ConfigOption = None,
    as_json: JsonOption = False,
) -> None:
    """How many images wait, and why others failed."""
    with connect(configure(config_file)) as servers:
        if retry:
            with servers.database.write() as connection:
                read_last_commit(connection, lock=True)
                image_store.retry_failures(connection, time.time())
        with servers.database.read() as connection:
            counts, jobs = image_store.count_jobs(connection), image_store.failures(connection, limit)
    failures = [
        {
            "item_id": job.item_id,
            "image": job.image,
            "network": job.network,
            "reason": job.reason,
            "attempts": job.attempts,
        }
        | {"next_attempt": job.due_at and format_time(int(job.due_at))}
        for job in jobs
    ]
    if failures and not as_json:
        rows = (
            [each["item_id"], each["image"], each["reason"], each["next_attempt"] or "none"]
            for each in failures
        )
        print_table(["Item", "Image", "Reason", "Next attempt"], rows)
    line = f"{counts.pending:,} pending, {counts.retrying:,} to be retried, {counts.failed:,} given up"
    print_result(counts._asdict() | {"failures": failures}, line, as_json)


def _found(reference: str, config: Config) -> FeatureSet:
    if features := described_set(reference, config.features):
        return features
    with connect(config) as servers:
        key = resolve(reference, config, servers.database)
        with servers.database.read() as connection:
            return load_set(connection, key)
