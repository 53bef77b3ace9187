"""`slateloop purge`."""

from typing import Annotated

import typer

from streams.admin.retention import purging
from streams.cli.logs import configure
from streams.cli.options import ConfigOption, JsonOption, print_result
from streams.cli.time_options import duration_option
from streams.servers import connect

app = typer.Typer()
group = typer.Typer(help="Delete what is no longer needed. It can't be undone.", no_args_is_help=True)
app.add_typer(group, name="purge")

_MONTH = 30 * 86400.0


@group.command("dead-letters")
def dead_letters(
    older_than: Annotated[
        float | None, duration_option("--older-than", "Such as 7d. By default, all.")
    ] = None,
    reason: Annotated[
        str, typer.Option(metavar="TEXT", help="Only those whose reason holds this text.")
    ] = "",
    config_file: ConfigOption = None,
    as_json: JsonOption = False,
) -> None:
    """Delete dead letters."""
    with connect(configure(config_file)) as servers:
        _tell(purging.purge_dead_letters(servers, older_than or 0.0, reason), "Dead letters deleted", as_json)


@group.command()
def items(
    older_than: Annotated[
        float | None, duration_option("--older-than", "How long they have been unchanged. 30d by default.")
    ] = None,
    config_file: ConfigOption = None,
    as_json: JsonOption = False,
) -> None:
    """Forget removed items. A later event about one starts it afresh."""
    with connect(configure(config_file)) as servers:
        purged = purging.purge_items(servers, _MONTH if older_than is None else older_than)
    _tell(purged, "Removed items forgotten", as_json)


@group.command()
def taggings(
    older_than: Annotated[
        float | None,
        duration_option("--older-than", "Instead, all that were given this long ago, on any item."),
    ] = None,
    config_file: ConfigOption = None,
    as_json: JsonOption = False,
) -> None:
    """Withdraw users' tags on removed or unknown items."""
    with connect(configure(config_file)) as servers:
        _tell(purging.purge_taggings(servers, older_than), "Withdrawals sent to the join", as_json)


@group.command()
def erasures(
    older_than: Annotated[
        float, duration_option("--older-than", "Longer than you keep any events, exports or model files.")
    ],
    config_file: ConfigOption = None,
    as_json: JsonOption = False,
) -> None:
    """Forget complete erasures. Those users' old events then count again, if they are sent."""
    with connect(configure(config_file)) as servers:
        _tell(purging.purge_erasures(servers, older_than), "Erasures forgotten", as_json)


@group.command()
def policy(
    name: Annotated[str, typer.Argument(metavar="POLICY")],
    config_file: ConfigOption = None,
    as_json: JsonOption = False,
) -> None:
    """Delete the models of a policy that is no longer configured."""
    with connect(configure(config_file)) as servers:
        _tell(purging.purge_policy(servers, name), "Models and snapshots deleted", as_json)


@group.command()
def monitor(config_file: ConfigOption = None, as_json: JsonOption = False) -> None:
    """Stop keeping the log for a `serve` that no longer runs."""
    with connect(configure(config_file)) as servers:
        _tell(purging.purge_monitor(servers), "The monitor no longer holds the log. Rows deleted", as_json)


@group.command()
def images(config_file: ConfigOption = None, as_json: JsonOption = False) -> None:
    """Empty the cache of pictures' embeddings. Items keep their own."""
    with connect(configure(config_file)) as servers:
        _tell(purging.purge_images(servers), "Cached embeddings deleted", as_json)


def _tell(count: int, what: str, as_json: bool) -> None:
    print_result({"purged": count}, f"{what}: {count:,}.", as_json)
