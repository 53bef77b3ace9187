"""The base of every table in the configuration."""

from typing import Any

from pydantic import BaseModel, ConfigDict, model_validator

from schemas.errors import suggest

__all__ = ["Section"]


class Section(BaseModel):
    """Frozen, and an unknown key is an error that suggests the nearest one."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, hide_input_in_errors=True)

    @model_validator(mode="before")
    @classmethod
    def _refuse_unknown_keys(cls, data: Any) -> Any:
        if isinstance(data, dict) and cls.model_config["extra"] == "forbid":
            known = [field.alias or name for name, field in cls.model_fields.items()]
            for key in data:
                if key not in known:
                    raise ValueError(f"unknown key '{key}'; {suggest(key, known)}")
        return data
