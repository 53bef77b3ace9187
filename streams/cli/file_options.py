"""The options of every command that reads users' files."""

import functools
import inspect
from collections.abc import Callable
from typing import Annotated, Any

import typer

from schemas.errors import UserError, suggest
from streams.files.layout import FEATURE, FIELDS, DateOrder, DecimalMark, Layout, RowKind


def with_layout(command: Callable[..., None]) -> Callable[..., None]:
    """Gives a command the options below in place of its keyword parameter `layout`."""
    signature, options = inspect.signature(command), inspect.signature(_layout).parameters

    @functools.wraps(command)
    def run(**arguments: Any) -> None:
        layout = _layout(**{name: arguments.pop(name) for name in options})
        command(**arguments, layout=layout)

    own = [parameter for name, parameter in signature.parameters.items() if name != "layout"]
    run.__signature__ = signature.replace(parameters=[*own, *options.values()])  # type: ignore[attr-defined]
    run.__annotations__ = {each.name: each.annotation for each in (*own, *options.values())}
    return run


def _layout(
    *,
    row_kind: Annotated[
        RowKind | None, typer.Option("--as", help="What the rows are, where the columns don't tell.")
    ] = None,
    column: Annotated[
        list[str] | None,
        typer.Option("--column", metavar="FIELD=HEADER", help="The column of a field, as in item_id=sku."),
    ] = None,
    ignore_column: Annotated[
        list[str] | None, typer.Option("--ignore", metavar="HEADER", help="A column to leave out.")
    ] = None,
    text_column: Annotated[
        list[str] | None,
        typer.Option("--text", metavar="HEADER", help="A column to keep as text, such as postcodes."),
    ] = None,
    list_separator: Annotated[
        str, typer.Option("--list-separator", metavar="TEXT", help="Between the entries of one cell.")
    ] = Layout.list_separator,
    date_order: Annotated[
        DateOrder | None, typer.Option("--date-order", help="How to read a date such as 01/02/2025.")
    ] = None,
    decimal: Annotated[
        DecimalMark | None, typer.Option("--decimal", help="How to read a number such as 1,234.")
    ] = None,
    liked_from: Annotated[
        float | None,
        typer.Option(
            "--liked-from", metavar="N", help="A rating of N or more is a like, and N/2 or less a dislike."
        ),
    ] = None,
    negatives: Annotated[
        int | None,
        typer.Option(
            "--negatives", min=0, max=100, help="Take rows as impressions, with N unclicked items per click."
        ),
    ] = None,
    header: Annotated[
        str | None, typer.Option("--header", metavar="A,B,C", help="The columns of files without a header.")
    ] = None,
) -> Layout:
    if not list_separator:
        raise UserError("--list-separator is empty; give one such as '|' or ';'")
    if header is not None and not header.replace(",", "").strip():
        raise UserError("--header names no column; give one such as user_id,item_id,time")
    return Layout(
        row_kind,
        dict(_named_column(each) for each in column or ()),
        tuple(ignore_column or ()),
        tuple(text_column or ()),
        list_separator,
        date_order,
        decimal,
        liked_from,
        negatives,
        tuple(each.strip() for each in header.split(",")) if header else (),
    )


def _named_column(option: str) -> tuple[str, str]:
    name, _, header = (part.strip() for part in option.partition("="))
    known = {field for fields in FIELDS.values() for field in fields}
    if not header:
        raise UserError(f"--column {option!r}: write FIELD=HEADER, as in item_id=sku")
    if name not in known and not name.startswith(FEATURE):
        raise UserError(f"--column: unknown field {name!r} (ours goes on the left); {suggest(name, known)}")
    return name, header
