"""JSON Schemas of the events and the configuration. `python -m schemas.json_schemas` rewrites schemas/json/."""

import json
from pathlib import Path

from pydantic import BaseModel

from schemas.config import Config
from schemas.events import INPUT_TYPES, DeadLetter, Outcome

FOLDER = Path(__file__).with_name("json")
_MODELS: dict[str, type[BaseModel]] = {
    **INPUT_TYPES,
    "outcome": Outcome,
    "dead_letter": DeadLetter,
    "config": Config,
}
_DIALECT = {"$schema": "https://json-schema.org/draft/2020-12/schema"}


def schema_files() -> dict[str, str]:
    """Each file's text, by its name."""
    return {
        f"{name}.schema.json": json.dumps(_DIALECT | model.model_json_schema(), indent=2, ensure_ascii=False)
        + "\n"
        for name, model in _MODELS.items()
    }


if __name__ == "__main__":
    for file_name, text in schema_files().items():
        (FOLDER / file_name).write_text(text, encoding="utf-8")
