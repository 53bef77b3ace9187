"""A visitor's taste, as one request sees it."""

from collections.abc import Sequence
from dataclasses import dataclass

from policy.arrays import Rows, Vectors
from policy.candidates import Candidates
from policy.next_item.signals import Taste


@dataclass(slots=True)
class Profile:
    """What the next-item model knows of one visitor. It holds until the model or the catalogue changes."""

    catalog: Candidates
    # Rows of the catalogue.
    history: Rows  # latest first. For `similar_to`, those items
    disliked: Rows
    query: Vectors  # its product with `NextItem.item_vectors` approximates the priors, up to a constant
    taste: Taste | None = None  # None where there is nothing to go by
    wants_similar: bool = False
    unknown: Sequence[str] = ()  # items of the history that the catalogue lacks

    @property
    def is_personal(self) -> bool:
        return bool(len(self.history) or len(self.disliked))
