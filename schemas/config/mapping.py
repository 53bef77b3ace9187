"""A platform's own field names."""

from pydantic import ValidationInfo, field_validator

from schemas.config.section import Section
from schemas.errors import suggest
from schemas.events import INPUT_TYPES

# Our field's name, to the dotted path of the platform's. `features` and `context` take a table of paths.
FieldMapping = dict[str, str | dict[str, str]]


class MappingConfig(Section):
    item: FieldMapping = {}
    user: FieldMapping = {}
    request: FieldMapping = {}
    decision: FieldMapping = {}
    click: FieldMapping = {}
    tag: FieldMapping = {}

    @field_validator("*")
    @classmethod
    def _known_fields(cls, mapping: FieldMapping, info: ValidationInfo) -> FieldMapping:
        known = INPUT_TYPES[str(info.field_name)].model_fields
        for name in mapping:
            if name not in known:
                raise ValueError(f"unknown key '{name}'; {suggest(name, known)}")
        return mapping
