"""Makes a plug-in package visible as an installed one is, without touching the environment."""

import tomllib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

import pytest

from policy.bandits.registry import ENTRY_POINT_GROUP, kinds

ROOT = Path(__file__).parents[2]


def declared_by(project: Path) -> dict[str, str]:
    settings = tomllib.loads((project / "pyproject.toml").read_text(encoding="utf-8"))
    return settings["project"]["entry-points"][ENTRY_POINT_GROUP]


@contextmanager
def plugged_in(site: Path, points: Mapping[str, str], source: Path | None = None) -> Iterator[None]:
    """Writes a distribution's metadata into `site`, and puts that and `source` on the path."""
    info = site / "plugged_in-1.dist-info"
    info.mkdir()
    (info / "METADATA").write_text("Metadata-Version: 2.1\nName: plugged-in\nVersion: 1\n")
    lines = [f"[{ENTRY_POINT_GROUP}]", *(f"{name} = {target}" for name, target in points.items())]
    (info / "entry_points.txt").write_text("\n".join(lines))
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(source or site)
        patch.syspath_prepend(site)
        kinds.cache_clear()
        try:
            yield
        finally:
            kinds.cache_clear()
