"""Which network embeds a feature set's images."""

from pydantic import BaseModel, ConfigDict


class NetworkSpec(BaseModel):
    """An image network and its weights."""

    model_config = ConfigDict(frozen=True)

    model: str  # torchvision's name
    digest: str | None = None  # of the weights file; none for torchvision's own weights
    weights: str | None = None  # where that file was last seen, which is no part of the meaning

    @property
    def name(self) -> str:
        """The key of its embeddings, in items and in caches."""
        return f"{self.model}:{self.digest}" if self.digest else self.model
