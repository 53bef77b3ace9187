"""How workers and the web server run."""

from typing import Literal

from pydantic import Field

from schemas.config.loop import Period
from schemas.config.section import Section


class WorkerConfig(Section):
    log_format: Literal["text", "json"] = "text"
    cached_users: int = Field(100_000, ge=1)
    checkpoint_every: Period = 0.4
    session_timeout: Period = 10.0
