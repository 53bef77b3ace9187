"""The keys of a policy of kind `o3ers`."""

from typing import Literal, Self

from pydantic import Field, model_validator

from policy.bandits.parts.confidence import Alpha, Regularization
from policy.bandits.parts.forgetting import Forgetful


class O3ersParameters(Forgetful):
    variant: Literal["default", "paper"] = "default"
    dimension: int = Field(10, ge=1, le=64)  # d: of each of m, g, n and h
    alpha: Alpha | None = None  # unset: the variant's own. 0 is the paper's ablation without exploring
    tag_weight: float = Field(1.0, ge=0, le=1000)  # 0 is its ablation without tags
    regularization: Regularization = 1.0

    @model_validator(mode="after")
    def _paper_never_forgets(self) -> Self:
        if self.variant == "paper" and self.half_life:
            raise ValueError("variant 'paper' never forgets; drop half_life, or use the default variant")
        return self
