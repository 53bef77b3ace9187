"""The types of the parameters that the upper-confidence kinds share."""

from typing import Annotated

from pydantic import Field

from schemas import limits

Alpha = Annotated[float, Field(ge=0, le=limits.REWARD)]  # the survey's δ: the weight of the width
Regularization = Annotated[float, Field(ge=1e-6, le=1e9)]  # λ
