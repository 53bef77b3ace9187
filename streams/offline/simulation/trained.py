"""The feed's audience as a trained click model sees it."""

import math
from pathlib import Path

import numpy as np

from infra.datasets.load import load_dataset
from policy.arrays import Floats, Rows
from policy.features.fitted import FittedFeatures
from policy.worlds.base import START
from policy.worlds.feed import Audience
from schemas.config import Config
from schemas.errors import UserError
from schemas.events import ItemEvent, UserEvent
from streams.features.files import read_set_file
from streams.files.read import read_records
from streams.loop import LocalJoin
from streams.stages.intake import BadRecord, Intake

EVENT_FILES = (".jsonl", ".ndjson", ".json")


def trained_audience(click_model: Path, data: Path, posters: Path | None, config: Config) -> Audience:
    """`data` is a data set, or JSON Lines with the platform's item and user events."""
    fitted = read_set_file(click_model)
    if not isinstance(fitted, FittedFeatures) or (model := fitted.click_model) is None:
        raise UserError(f"{click_model} has no click model; make one with `slateloop features train`")
    # The real stages merge the events and embed the images.
    loop = LocalJoin(config, [fitted])
    if data.suffix.lower() in EVENT_FILES:
        _read_events(data, config, loop)
    else:
        dataset = load_dataset(data, posters)
        events: list[ItemEvent | UserEvent] = [*dataset.items, *dataset.users]
        for event in events:
            loop.handle(event.model_copy(update={"time": START}))
    items, users = [item for item in loop.items.values() if not item.removed], list(loop.users.values())
    if not items or not users:
        raise UserError(f"{data} has no {'user' if items else 'item'} events; the feed needs items and users")
    item_vectors = np.stack([fitted.item(item) for item in items])
    user_vectors = [fitted.user(user.features, {}, START) for user in users]

    def chances(user: int, rows: Rows) -> Floats:
        return np.asarray(model.probability(user_vectors[user], item_vectors[rows]), dtype=float)

    return Audience(
        [UserEvent(user_id=user.user_id, features={**user.features}) for user in users],
        [
            ItemEvent(
                item_id=item.item_id,
                author_id=item.author_id,
                features={**item.features},
                tags=item.tags,
                embedding=None if (embedding := fitted.embedding(item)) is None else embedding.tolist(),
            )
            for item in items
        ],
        chances,
    )


def _read_events(path: Path, config: Config, loop: LocalJoin) -> None:
    intake = Intake(config)
    for record in read_records([path]):
        try:
            event = intake.read(record, None, math.inf)
            if isinstance(event, ItemEvent | UserEvent):
                loop.handle(event.model_copy(update={"time": START}))
        except BadRecord as error:
            raise UserError(f"{path}, line {record.offset}: {error}; correct or remove the line") from None
