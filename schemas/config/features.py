"""How metadata and images become vectors."""

from pydantic import Field

from schemas.config.section import Section


class FeaturesConfig(Section):
    user_size: int = Field(32, ge=8, le=256)
    item_size: int = Field(64, ge=8, le=512)
