"""Works out the footprint of a join's transaction from what it changed."""

import math
from collections.abc import Collection, Iterator

from schemas.footprint import digest_of
from schemas.joining import PendingClick, Signal, Slate, session_key
from schemas.log import DecisionRecord
from streams.runtime.transaction import Transaction
from streams.stages.join_state import JoinState


def note_footprint(
    transaction: Transaction,
    state: JoinState,
    opened: Collection[Slate],
    replaced: Collection[Slate],
    waiting: Collection[PendingClick],
    taken: Collection[int],
) -> None:
    """`waiting` are the clicks that it leaves, and `taken` the numbers of the stored ones that it changed."""
    footprint, changes = transaction.footprint, state.changes
    footprint.held = {
        *(digest_of("shard", each) for each in (*state.shards, *(slate.shard for slate in replaced))),
        *(digest_of("input", topic, partition) for topic, partition, *_ in transaction.step.ranges),
        *(digest_of("click", number) for number in taken),
        *(digest_of("tagger", user_id) for user_id in changes.taggers),
    }
    footprint.linked = {digest_of(each) for each in changes.linked}
    footprint.anonymous = {digest_of(each) for each in changes.anonymous}
    for slate in opened:
        for visitor in _visitors(slate.shown):
            footprint.shown[visitor] = min(slate.shown.time, footprint.shown.get(visitor, math.inf))
    for signal in changes.resolved:
        for visitor in _visitors(signal):
            footprint.resolved[visitor] = max(signal.time, footprint.resolved.get(visitor, -math.inf))
    new = {digest_of(slate.shown.request_id): slate.shown.request_id for slate in opened}
    awaited = {
        digest_of(click.request_id): click.request_id
        for click in waiting
        if click.request_id and click.handed_to is None
    }
    footprint.opened, footprint.awaited, transaction.request_ids = set(new), set(awaited), new | awaited


def _visitors(named: DecisionRecord | Signal) -> Iterator[int]:
    for key in (named.user_id, named.session_id and session_key(named.session_id)):
        if key:
            yield digest_of(key)
