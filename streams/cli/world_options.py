"""The options that `simulate` and `tune` share."""

import math
from pathlib import Path
from typing import Annotated

import typer

from schemas.times import parse_duration
from streams.offline.simulation.scenario import KnownFeatures, WorldName


def _duration(text: str) -> float:
    try:
        return parse_duration(text)
    except ValueError as error:
        raise typer.BadParameter(f"{error}.") from None


def _share(given: str | float) -> float:
    text = str(given)
    try:
        share = float(text.removesuffix("%")) / (100 if text.endswith("%") else 1)
    except ValueError:
        share = math.nan
    if not 0 <= share <= 1:
        raise typer.BadParameter("write a share from 0 to 1, or one such as 30%.")
    return share


WorldOption = Annotated[WorldName | None, typer.Option(help="By default recipes, or with --data 1+24.")]
DataOption = Annotated[Path | None, typer.Option(help="A MovieLens, HetRec or Delicious folder or zip.")]
PostersOption = Annotated[Path | None, typer.Option(help="A folder of images named by item id.")]
ClickModelOption = Annotated[
    Path | None, typer.Option(metavar="FILE", help="A trained feature set, whose clicks the feed takes.")
]
FeaturesOption = Annotated[KnownFeatures, typer.Option(help="What policies are told of users and items.")]
DimensionOption = Annotated[
    int | None, typer.Option(min=1, max=1000, help="Of the latent world's true vectors; 10 by default.")
]
RoundsOption = Annotated[
    int | None,
    typer.Option(min=1, max=10_000_000, help="Visits in a run; by default the world's own number, or 4,000."),
]
DelayOption = Annotated[
    float, typer.Option(parser=_duration, metavar="DURATION", help="The mean delay of feedback, such as 30m.")
]
TagSparsityOption = Annotated[
    float, typer.Option(parser=_share, metavar="SHARE", help="The share of taggings that is lost.")
]
SeedsOption = Annotated[int, typer.Option(min=1, max=1000, help="How many seeds to run.")]
FirstSeedOption = Annotated[int, typer.Option(min=0, max=2**32, help="The seeds count up from this one.")]
JobsOption = Annotated[int | None, typer.Option(min=1, max=1024, help="Processes; by default one a core.")]
