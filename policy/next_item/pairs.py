"""Neighbours: bounded counts of the items that people take around one item.

An item's `before` counts what its visitors had taken lately, so one interaction changes one such list. It is read
both ways: a candidate's for the history's items, and theirs for the candidate. Its `after` names its commonest
successors, for retrieval.

Each list is a set-associative table. Where a bucket is full, a newcomer wears down its lightest entry
(after Misra and Gries, 1982). So frequent partners stay, and no cost depends on the list's size.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic
from numpy.typing import NDArray

from policy.arrays import Rows, Vectors
from policy.compiled import inner_kernel, kernel, long_kernel
from policy.next_item.layout import REACH, WIDE_ROW, Arrays, row_of

Serials = NDArray[np.uint32]

SUCCESSORS = 3  # an item is counted in the `after` of this many before it
_WAYS = 8
_WEAR = 0.25
# A pair is counted twice, by how many places apart its items were: broadly, and sharply.
_BY_DISTANCE = (np.arange(1, REACH + 1)[:, None] ** [-0.7, -2.0]).astype(np.float32)
_SLOTS = 2**14  # of the table in which `neighbours` adds up its partners


@inner_kernel
def _bucket(slots: int, serial: int) -> int:
    return ((np.int64(serial) * 2654435761) >> 12) * _WAYS & (slots - 1)  # type: ignore[return-value]


@intrinsic
def _way_of(_: Any, address: Any, serial: Any) -> Any:
    """Which of the `_WAYS` serials at this address is the given one, or `_WAYS`, in one vector comparison."""

    def generate(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        bucket = ir.VectorType(ir.IntType(32), _WAYS)
        stored = builder.load(builder.inttoptr(arguments[0], bucket.as_pointer()), align=4)
        first = builder.insert_element(bucket(None), arguments[1], ir.IntType(32)(0))
        wanted = builder.shuffle_vector(first, first, bucket(None))
        matches = builder.bitcast(builder.icmp_unsigned("==", stored, wanted), ir.IntType(_WAYS))
        return builder.zext(builder.cttz(matches, ir.IntType(1)(0)), ir.IntType(64))

    return types.int64(types.intp, types.uint32), generate


@inner_kernel
def find(serials: Serials, serial: int) -> tuple[Any, Any]:
    """The serial's slot and 1, or 0 and 0."""
    start = _bucket(len(serials), serial)
    way: int = _way_of(np.int64(serials.ctypes.data) + 4 * start, serial)  # type: ignore[call-arg]
    return np.uint64((start + way) * (way < _WAYS)), np.float32(way < _WAYS)


@inner_kernel
def _add(serials: Serials, counts: Vectors, serial: int, weight: float, parts: Vectors) -> None:
    slot, found = find(serials, serial)
    if not found:
        start = slot = np.uint64(_bucket(len(serials), serial))
        for way in range(1, _WAYS):
            if counts[start + np.uint64(way), 0] < counts[slot, 0]:
                slot = start + np.uint64(way)
        if weight * parts[0] < counts[slot, 0]:
            counts[slot, 0] -= _WEAR * weight * parts[0]
            return
        serials[slot] = serial
    for kind in range(counts.shape[1]):
        counts[slot, kind] = found * counts[slot, kind] + weight * parts[kind]


@inner_kernel
def _before(arrays: Arrays, row: int) -> tuple[Serials, Vectors]:
    wide = arrays.links[row, WIDE_ROW]
    if wide:
        return arrays.wide[wide].before[:], arrays.wide[wide].before_counts[:]
    return arrays.items[row].before[:], arrays.items[row].before_counts[:]


@inner_kernel
def count(arrays: Arrays, history: Rows, weights: Vectors, taken: int, weight: float) -> None:
    """Pairs the taken item with the history's."""
    serials, counts = _before(arrays, taken)
    for k in range(min(len(history), REACH)):
        earlier, both = arrays.items[history[k]], weight * weights[k]
        _add(serials, counts, earlier.serial, both, _BY_DISTANCE[k])
        if k < SUCCESSORS:
            _add(earlier.after[:], earlier.after_counts[:], arrays.items[taken].serial, both, _BY_DISTANCE[k])


@kernel
def widen(arrays: Arrays, row: int) -> None:
    """Moves an item's `before` to its new wide row."""
    item, wide = arrays.items[row], arrays.wide[arrays.links[row, WIDE_ROW]]
    for slot in range(len(item.before)):
        if item.before[slot]:
            _add(wide.before[:], wide.before_counts[:], item.before[slot], 1.0, item.before_counts[slot])
            item.before[slot] = 0
            item.before_counts[slot, 0] = 0


@long_kernel
def counts_between(arrays: Arrays, history: Rows, rows: Rows) -> Vectors:
    """(rows, 4, history): how often each followed each of the history, broadly and sharply, and then preceded it."""
    table = np.zeros((len(rows), 4, len(history)), np.float32)
    for side in range(2):
        owners, others = (history, rows) if side else (rows, history)
        partners = np.empty(len(others), np.intp)
        for m in range(len(others)):
            partners[m] = arrays.items[others[m]].serial
        for n in range(len(owners)):
            if owners[n]:
                serials, counts = _before(arrays, owners[n])
                for m in range(len(others)):
                    slot, found = find(serials, partners[m])
                    found *= np.float32(partners[m] > 0)
                    row, k = (m, n) if side else (n, m)
                    table[row, 2 * side, k] = found * counts[slot, 0]
                    table[row, 2 * side + 1, k] = found * counts[slot, 1]
    return table


@kernel
def neighbours(arrays: Arrays, history: Rows, weights: Vectors) -> tuple[Rows, Vectors]:
    """The items that are paired with any of `history`, which has at most 16, and how strongly."""
    places, rows, strengths = (
        np.zeros(_SLOTS, np.intp),
        np.empty(_SLOTS, np.intp),
        np.empty(_SLOTS, np.float32),
    )
    found = 1
    for k in range(len(history)):
        item = arrays.items[history[k]]
        for side in range(2):
            partners, counts = _before(arrays, history[k]) if side else (item.after[:], item.after_counts[:])
            for n in range(len(partners)):
                serial = np.int64(partners[n])
                if serial:
                    slot = (serial * 2654435761 >> 12) & (_SLOTS - 1)
                    while places[slot] and rows[places[slot]] != serial:
                        slot = (slot + 1) & (_SLOTS - 1)
                    if not places[slot]:
                        places[slot], rows[found], strengths[found] = found, serial, 0
                        found += 1
                    strengths[places[slot]] += weights[k] * counts[n, 0]
    for n in range(1, found):
        rows[n] = row_of(arrays, rows[n])
        strengths[n] *= (rows[n] > 0) / np.sqrt(np.sqrt(arrays.items[rows[n]].count + np.float32(2)))
    return rows[1:found], strengths[1:found]
