"""`slateloop dead-letters`."""

from typing import Annotated

import typer

from infra.store.dead_letters import StoredLetter, count_dead_letters, find_dead_letters, load_dead_letters
from schemas.errors import UserError, printable
from schemas.records import Rejection
from schemas.times import format_time
from streams.admin.topics.retrying import retry
from streams.cli.options import ConfigOption, JsonOption, print_json
from streams.servers import connect
from streams.settings import load_config

app = typer.Typer()
group = typer.Typer(
    help="See the records that could not be used, and send them again.", rich_markup_mode=None
)
app.add_typer(group, name="dead-letters")

ReasonOption = Annotated[
    str, typer.Option("--reason", metavar="TEXT", help="Only those whose reason holds this text.")
]
_SHORT_ID = 12
_PREVIEW = 200


@group.command("list")
def list_letters(
    reason: ReasonOption = "",
    limit: Annotated[int, typer.Option("--limit", "-n", min=1, max=10_000, help="The latest so many.")] = 50,
    config_file: ConfigOption = None,
    as_json: JsonOption = False,
) -> None:
    """Show the latest dead letters, with their sources and reasons. With --json, their whole records too."""
    with connect(load_config(config_file)) as servers, servers.database.read() as connection:
        total = count_dead_letters(connection)
        letters = load_dead_letters(connection, find_dead_letters(connection, reason, limit))
    if as_json:
        whole = [
            Rejection(each.record, each.reason).dead_letter(most_bytes=None)
            | {"id": each.id, "stored_at": format_time(each.stored_at)}
            for each in letters
        ]
        print_json({"total": total, "dead_letters": whole})
        return
    for letter in letters:
        _print_letter(letter)
    print(f"{len(letters):,} of {total:,} dead letters shown.")


@group.command("retry")
def retry_letters(
    ids: Annotated[list[str] | None, typer.Argument(help="Ids, or their beginnings. All by default.")] = None,
    reason: ReasonOption = "",
    config_file: ConfigOption = None,
    as_json: JsonOption = False,
) -> None:
    """Send each record back to its topic, once. One that fails again becomes a new dead letter."""
    with connect(load_config(config_file)) as servers:
        with servers.database.read() as connection:
            stored = find_dead_letters(connection, reason)
        went, kept = retry(servers, [_named(start, stored) for start in ids] if ids else stored)
    if as_json:
        print_json(
            {"retried": len(went), "kept": [{"id": each, "reason": why} for each, why in kept.items()]}
        )
        return
    for letter_id, why in kept.items():
        print(f"{letter_id[:_SHORT_ID]} stays: {printable(why)}")
    print(f"Sent {len(went):,} back, and kept {len(kept):,}.")


def _named(start: str, stored: list[str]) -> str:
    found = [each for each in stored if each.startswith(start)]
    if len(found) != 1:
        count = "several dead letters have" if found else "no dead letter has"
        raise UserError(f"{count} an id that begins with {start!r}; see `slateloop dead-letters list`")
    return found[0]


def _print_letter(letter: StoredLetter) -> None:
    record, value = letter.record, letter.record.value or b""
    preview = value[:_PREVIEW].decode(errors="replace") + ("…" if len(value) > _PREVIEW else "")
    print(letter.id[:_SHORT_ID], format_time(int(letter.stored_at)), printable(record.place), sep="  ")
    print(f"  {printable(letter.reason)}\n  {printable(preview)}")
