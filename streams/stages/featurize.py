"""The featurize stage: merges item and user events into what is known, and makes items' vectors."""

from collections.abc import Collection, Iterable, Mapping

import numpy as np
from msgspec.structs import replace

from policy.features.base import FeatureSet
from schemas import limits
from schemas.events import ItemEvent, UserEvent
from schemas.fields import FeatureValue
from schemas.joining import Tally
from schemas.log import DecisionRecord, Item, SlateFeedback, User
from streams.stages.intake import BadRecord, present


class Featurizer:
    """Turns item and user events into entries of the log, with a vector for each feature set."""

    def __init__(self, feature_sets: Iterable[FeatureSet]) -> None:
        self.feature_sets = {features.key: features for features in feature_sets}

    def merge_item(
        self,
        known: Item | None,
        event: ItemEvent,
        tally: Tally,
        *,
        tombstone: bool = False,
        filter_only: Collection[str] = (),
    ) -> Item:
        assert event.time is not None
        if known is None or known.deleted or tombstone or (known.implied and not known.removed):
            number = tally.items if known is None else known.number
            item = Item(event.item_id, number, event.time, first_seen=event.time, deleted=tombstone)
        else:
            item = replace(known, time=event.time)
        given = event.model_fields_set
        merged = _merge_features(item.features | item.attributes, event)
        item.attributes = {name: merged.pop(name) for name in filter_only if name in merged}
        item.features = merged
        if "image" in given and event.image != item.image:
            item.image_embeddings = {}
        for name in given & {"published", "title", "author_id", "image"}:
            setattr(item, name, getattr(event, name))
        if "tags" in given:
            item.tags = event.tags or []
        if "embedding" in given:
            item.embedding = np.array(event.embedding, np.float32).tobytes() if event.embedding else None
        if "removed" in given:
            item.removed = bool(event.removed)
        # Taking out or restoring an item that no catalogue has described does not make a catalogue.
        is_switch = "removed" in given and given <= {"type", "item_id", "time", "removed"}
        was_removed = bool(known and known.removed)
        item.implied = is_switch and (known is None or known.implied) and (item.removed or was_removed)
        tally.items += known is None
        tally.implied += item.implied - bool(known and known.implied)
        return self.with_vectors(item)

    def implied_item(self, item_id: str, time: float, tally: Tally) -> Item:
        """A new item that only an interaction has named."""
        tally.items += 1
        tally.implied += 1
        return self.with_vectors(Item(item_id, tally.items - 1, time, first_seen=time, implied=True))

    def merge_user(self, known: User | None, event: UserEvent) -> User:
        assert event.time is not None
        if event.removed:
            return User(event.user_id, event.time, removed=True)
        return User(event.user_id, event.time, _merge_features(known.features if known else {}, event))

    def with_vectors(self, item: Item) -> Item:
        """The item with a fresh vector in each feature set. Those of other sets would be stale, and go."""
        return replace(
            item, vectors={key: each.item(item).tobytes() for key, each in self.feature_sets.items()}
        )

    def add_vectors(
        self, shown: DecisionRecord | SlateFeedback, user: User | None, items: Mapping[str, Item]
    ) -> None:
        """Gives a decision that came without vectors, as a platform's own do, those that hold now."""
        time = shown.time if isinstance(shown, DecisionRecord) else shown.decided_at
        for key, features in self.feature_sets.items():
            if key not in shown.vectors:
                blank = bytes(4 * features.sizes.item)
                vectors = (
                    items[each].vectors.get(key, blank) if each in items else blank for each in shown.item_ids
                )
                user_vector = features.user(user.features if user else {}, shown.context, time)
                shown.vectors[key] = (user_vector.tobytes(), b"".join(vectors))


def _merge_features(known: dict[str, FeatureValue], event: ItemEvent | UserEvent) -> dict[str, FeatureValue]:
    if "features" not in event.model_fields_set:
        return known
    merged = {} if event.features is None else present({**known, **event.features})
    if len(merged) > limits.FEATURES:
        raise BadRecord(f"features: with those known already there are more than {limits.FEATURES}")
    if len(str(merged)) > limits.RECORD_BYTES:
        raise BadRecord(
            f"features: with those known already they take more than {limits.RECORD_BYTES:,} characters"
        )
    return merged
