"""Sees to it that each vector that a transaction refers to is in the log and in the database."""

from collections.abc import Mapping

from infra.store.item_vectors import last_uses
from schemas.timing import VECTOR_USE_NOTED
from streams.runtime.transaction import Transaction
from streams.stages.vector_references import references_in

_MOST_KNOWN = 500_000


class KnownVectors:
    """Remembers which vectors the database has, so that most transactions need not ask."""

    def __init__(self, history: float | None) -> None:
        # A use that is dated back runs out sooner, so that a short history need not keep its vector for long.
        self._dated_back = max(0.0, VECTOR_USE_NOTED - (history or VECTOR_USE_NOTED))
        self._used_at: dict[bytes, float] = {}

    def forget(self) -> None:
        self._used_at = {}

    def provide(self, transaction: Transaction, shown: Mapping[bytes, bytes]) -> None:
        """`shown` are the vectors of its new slates, by reference. Call it once it has all its entries."""
        if len(self._used_at) > _MOST_KNOWN:
            self.forget()
        used_at, since = self._used_at, transaction.step.wall - VECTOR_USE_NOTED
        unsure = [
            each for each in references_in(transaction.entries).union(shown) if used_at.get(each, 0) < since
        ]
        stored = last_uses(transaction.connection, unsure)
        used_at.update(stored)
        transaction.new_vectors = {
            each: shown[each] for each in sorted((shown.keys() & unsure) - stored.keys())
        }
        transaction.used_vectors = [each for each, time in stored.items() if time < since]
        transaction.vectors_used_at = transaction.step.wall - self._dated_back
