"""How metadata and images become vectors."""

import re
from pathlib import Path
from typing import Annotated, Literal

from pydantic import AfterValidator, Field, ValidationInfo

from schemas.config.section import Section
from schemas.fields import Duration

SET_SUFFIX = ".safetensors"
SET_NAME = r"[\w-][\w.-]{0,63}"

FieldKind = Literal["category", "tags", "number", "binned", "time", "ignore"]


def _beside_the_configuration(path: Path, info: ValidationInfo) -> Path:
    folder: Path = (info.context or {}).get("folder", Path())
    return (folder / path.expanduser()).absolute()


def _host(text: str) -> str:
    match = re.fullmatch(r"((\*\.)?[\w-]+(\.[\w-]+)*|\[[0-9a-fA-F:.]+\])(:(?P<port>[0-9]{1,5}))?", text)
    if not match or int(match["port"] or 0) > 65535:
        raise ValueError('write a host alone, such as "cdn.example.com", "*.example.com" or "photos:8080"')
    return text


def _set_reference(text: str, info: ValidationInfo) -> str:
    if text.endswith(SET_SUFFIX):
        return str(_beside_the_configuration(Path(text), info))
    if not re.fullmatch(rf"{SET_NAME}(@[1-9][0-9]{{0,8}})?", text):
        raise ValueError(f'name a feature set, as in "shop" or "shop@2", or a {SET_SUFFIX} file')
    return text


SetReference = Annotated[str, AfterValidator(_set_reference)]
LocalPath = Annotated[Path, AfterValidator(_beside_the_configuration)]


class ImageConfig(Section):
    """`[features.image]`: the network that embeds pictures, and where they may be fetched from."""

    model: str = "efficientnet_b0"
    weights: LocalPath | None = None
    root: LocalPath | None = None
    hosts: tuple[Annotated[str, AfterValidator(_host)], ...] = ()
    max_bytes: int = Field(default=20_000_000, ge=1)
    max_pixels: int = Field(default=64_000_000, ge=1, le=89_000_000)  # where Pillow's own guard begins
    timeout: Duration = Field(default=10.0, gt=0)
    batch_size: int = Field(default=16, ge=1, le=1024)
    device: Annotated[str, Field(pattern=r"^(cpu|mps|cuda(:\d+)?)$")] | None = None
    cache: LocalPath | None = None


class FeaturesConfig(Section):
    """`[features]`: the sizes of vectors, and what goes into them."""

    user_size: int = Field(default=32, ge=8, le=256)
    item_size: int = Field(default=64, ge=8, le=512)
    image: ImageConfig | None = None
    # Items' features that filters and caps can name, and that no model sees.
    filter_only: tuple[str, ...] = ()
    # Kinds that `features fit` takes instead of inferring them.
    user_fields: dict[str, FieldKind] = Field(default_factory=dict)
    item_fields: dict[str, FieldKind] = Field(default_factory=dict)
