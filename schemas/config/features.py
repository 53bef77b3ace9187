"""How metadata and images become vectors."""

from pathlib import Path
from typing import Annotated, Literal
from urllib.parse import urlsplit

from pydantic import AfterValidator, Field, ValidationInfo

from schemas.config.loop import Period
from schemas.config.section import Section

FieldKind = Literal["category", "tags", "number", "binned", "time", "ignore"]


def _beside_the_configuration(path: Path, info: ValidationInfo) -> Path:
    folder: Path = (info.context or {}).get("folder", Path())
    return (folder / path.expanduser()).absolute()


def _host(text: str) -> str:
    parts = urlsplit(f"//{text}")
    if not parts.hostname or parts.netloc != text or "@" in text or "*" in text.removeprefix("*."):
        raise ValueError('write a host alone, such as "cdn.example.com", "*.example.com" or "photos:8080"')
    if parts.port == 0:
        raise ValueError("the port must be from 1 to 65535")
    return text


LocalPath = Annotated[Path, AfterValidator(_beside_the_configuration)]


class ImageConfig(Section):
    model: str = "efficientnet_b0"
    weights: LocalPath | None = None
    root: LocalPath | None = None
    hosts: tuple[Annotated[str, AfterValidator(_host)], ...] = ()
    max_bytes: int = Field(20_000_000, ge=1)
    max_pixels: int = Field(64_000_000, ge=1, le=89_000_000)  # where Pillow's own guard begins
    timeout: Period = 10.0
    batch_size: int = Field(16, ge=1, le=1024)
    device: Annotated[str, Field(pattern=r"^(cpu|mps|cuda(:\d+)?)$")] | None = None
    cache: LocalPath | None = None


class FeaturesConfig(Section):
    user_size: int = Field(32, ge=8, le=256)
    item_size: int = Field(64, ge=8, le=512)
    image: ImageConfig | None = None
    # Kinds that `features fit` takes instead of inferring them.
    user_fields: dict[str, FieldKind] = {}
    item_fields: dict[str, FieldKind] = {}
