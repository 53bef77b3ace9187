"""A search for the largest inner products among vectors that keep changing, under any filter.

It is an inverted file whose cells split when they are full, as in SPFresh (Xu et al., 2023). So it is never
trained or rebuilt, and a change costs the same in a catalogue of any size, apart from choosing the cell.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from policy.arrays import Rows, Vectors, grown
from policy.bandits.parts.prefetch import fetch_ahead
from policy.compiled import compiled, kernel, long_kernel
from policy.retrieval import bitmaps
from policy.retrieval.bitmaps import Bitmap

_CELL = 1024  # rows
_TOGETHER = 256  # rows that choose their cells at once
_NO_CELL = 0  # of zero vectors, which are like nothing. No row is listed in it
_MOVED = 0.25  # a vector chooses its cell again when it changes by this share of its squared length
_SPREADS = 2.0  # a cell's best product is expected this many standard deviations above its mean's
_AHEAD = 16  # rows, beyond those of `fetch_ahead`
_CACHED = 2**15  # rows. So few stay in the processor's cache, which fetching ahead would only disturb


class _Rows(NamedTuple):
    """Each row's vector as bytes and a scale, its bias, and where it is listed."""

    codes: NDArray[np.int8]  # (rows, size + 8), with `numbers` at the end so that one fetch brings both
    numbers: Vectors  # (rows, 2): the scale and the bias
    places: NDArray[np.int32]  # (rows, 2): the cell, and the place in it


class _Cells(NamedTuple):
    """The rows of each cell, and their statistics. The last coordinate is the bias."""

    members: NDArray[np.int32]  # (cells, _CELL)
    sizes: NDArray[np.int32]
    means: Vectors  # (cells, size + 1)
    squares: Vectors  # (cells, 2): the mean squared length of the vectors, and of the biases


class VectorIndex:
    """Holds a vector and a bias for each row of a catalogue. A query has a weight for the bias at its end."""

    def __init__(self, size: int) -> None:
        self._size, self._padded = size, -(-size // 4) * 4
        self._rows = self._rows_of(np.zeros((0, self._padded + 8), np.int8), np.zeros((0, 2), np.int32))
        self._cells = _Cells(
            np.zeros((2, _CELL), np.int32),
            np.zeros(2, np.int32),
            np.zeros((2, size + 1), np.float32),
            np.zeros((2, 2), np.float32),
        )
        self._used = 2  # cells
        self._spreads: Vectors | None = None

    def reserve(self, rows: int) -> None:
        """Makes room for rows below this number. Those that were never put are zeros."""
        if rows > len(self._rows.codes):
            room = 1 << (rows - 1).bit_length()
            self._rows = self._rows_of(grown(self._rows.codes, room), grown(self._rows.places, room))

    def put(self, rows: Rows, vectors: Vectors, *, regroup: bool = False) -> None:
        """Sets distinct rows to `vectors`, of shape (n, size + 1). With `regroup`, all choose their cells again."""
        self._spreads = None
        vectors = np.nan_to_num(np.ascontiguousarray(vectors, np.float32), posinf=0, neginf=0)
        loose = _write(self._rows, self._cells, rows, vectors, regroup)
        for first in range(0, len(loose), _TOGETHER):
            some = loose[first : first + _TOGETHER]
            means = self._cells.means[1 : self._used]
            nearness = vectors[some] @ means.T
            nearness -= 0.5 * np.einsum("cd,cd->c", means, means)
            left, cells = rows[some], nearness.argmax(axis=1) + 1
            while (done := _file(self._rows, self._cells, left, cells)) < len(left):
                left, cells = left[done:], cells[done:]
                self._split(int(cells[0]), left, cells)

    def products(self, query: Vectors, rows: Rows) -> Vectors:
        return _products(self._rows, query, rows)

    def near(self, query: Vectors, eligible: Bitmap, most: int) -> Rows:
        """About `most` eligible rows, from the cells that promise the largest products."""
        cells, used = self._cells, self._used
        if self._spreads is None:
            means = cells.means[:used]
            lengths = np.column_stack([np.square(means[:, :-1]).sum(axis=1), np.square(means[:, -1])])
            self._spreads = np.maximum(cells.squares[:used] - lengths, 0)
        weights = np.array([query[:-1] @ query[:-1] / self._size, query[-1] ** 2], np.float32)
        promise = cells.means[:used] @ query + _SPREADS * np.sqrt(self._spreads @ weights)
        return _gather(cells, np.argsort(-promise), eligible, most)

    def _rows_of(self, codes: NDArray[np.int8], places: NDArray[np.int32]) -> _Rows:
        return _Rows(codes, codes.view(np.float32)[:, -2:], places)

    def _split(self, cell: int, waiting: Rows, chosen: Rows) -> None:
        """Halves a full cell across its longest axis. Waiting rows that have `chosen` it go to their side."""
        rows = self._cells.members[cell].astype(np.intp)
        centre = self._cells.means[cell].copy()
        offsets = self._decoded(rows) - centre
        axis = offsets[np.einsum("nd,nd->n", offsets, offsets).argmax()]
        for _ in range(3):
            axis = (offsets @ (axis / (np.abs(axis).max() or 1))) @ offsets
        along = offsets @ axis
        order = np.argsort(along, kind="stable")
        empty = np.flatnonzero(self._cells.sizes[1 : self._used] == 0) + 1
        new = int(empty[0]) if len(empty) else self._used
        self._used = max(self._used, new + 1)
        if self._used > len(self._cells.sizes):
            self._cells = _Cells(*(grown(each, 2 * self._used) for each in self._cells))
        self._cells.sizes[cell] = 0
        _file(self._rows, self._cells, rows[order], np.repeat([cell, new], _CELL // 2))
        undecided = np.flatnonzero(chosen == cell)
        beyond = (self._decoded(waiting[undecided]) - centre) @ axis > along[order[_CELL // 2]]
        chosen[undecided[beyond]] = new

    def _decoded(self, rows: Rows) -> Vectors:
        scales, biases = self._rows.numbers[rows].T
        return np.column_stack([self._rows.codes[rows, : self._size] * scales[:, None], biases])


@kernel
def _count(store: _Rows, cells: _Cells, row: int, cell: int, sign: int) -> None:
    """Adds a row to a cell's statistics, or takes it out."""
    cells.sizes[cell] += sign
    step, mean = np.float32(sign / max(cells.sizes[cell], 1)), cells.means[cell]
    scale, bias, length = store.numbers[row, 0], store.numbers[row, 1], np.float32(0)
    for d in range(len(mean) - 1):
        value = scale * store.codes[row, d]
        mean[d] += step * (value - mean[d])
        length += value * value
    mean[-1] += step * (bias - mean[-1])
    cells.squares[cell, 0] += step * (length - cells.squares[cell, 0])
    cells.squares[cell, 1] += step * (bias * bias - cells.squares[cell, 1])


@kernel
def _write(store: _Rows, cells: _Cells, rows: Rows, vectors: Vectors, regroup: bool) -> Rows:
    """Stores the vectors. Returns the places in `rows` of those that now need a cell."""
    loose, found, size = np.empty(len(rows), np.intp), 0, vectors.shape[1] - 1
    for n, row in enumerate(rows):
        cell, place, vector = store.places[row, 0], store.places[row, 1], vectors[n]
        if cell != _NO_CELL:
            _count(store, cells, row, cell, -1)
        largest, length, change = np.float32(0), np.float32(0), (vector[size] - store.numbers[row, 1]) ** 2
        for d in range(size):
            largest = max(largest, abs(vector[d]))
            length += vector[d] * vector[d]
            change += (vector[d] - store.numbers[row, 0] * store.codes[row, d]) ** 2
        factor = np.float32(127) / max(largest, np.float32(1e-20))
        for d in range(size):
            store.codes[row, d] = np.int8(np.rint(vector[d] * factor))
        store.numbers[row, 0], store.numbers[row, 1] = largest / 127, vector[size]
        if cell != _NO_CELL and largest and not regroup and change <= _MOVED * length:
            _count(store, cells, row, cell, 1)
            continue
        if cell != _NO_CELL:
            last = cells.members[cell, place] = cells.members[cell, cells.sizes[cell]]
            store.places[last, 1], store.places[row, 0] = place, _NO_CELL
        if largest:
            loose[found] = n
            found += 1
    return loose[:found]


@kernel
def _file(store: _Rows, cells: _Cells, rows: Rows, chosen: Rows) -> int:
    """Lists rows in their chosen cells until one of those is full, and says how many it listed."""
    for n, row in enumerate(rows):
        cell, place = chosen[n], cells.sizes[chosen[n]]
        if place == _CELL:
            return n
        cells.members[cell, place], store.places[row, 0], store.places[row, 1] = row, cell, place
        _count(store, cells, row, cell, 1)
    return len(rows)


@compiled()
def _gather(cells: _Cells, order: Rows, eligible: Bitmap, most: int) -> Rows:
    rows, found = np.empty(most + _CELL, np.intp), 0
    for cell in order:
        if found >= most:
            break
        for row in cells.members[cell, : cells.sizes[cell]]:
            rows[found] = row
            found += bitmaps.has(eligible, row)
    return rows[:found]


@long_kernel
def _products(store: _Rows, query: Vectors, rows: Rows) -> Vectors:
    """In whole numbers, of which vector instructions multiply and add four times as many at once."""
    products, codes, size, largest = np.empty(len(rows), np.float32), store.codes, 0, np.float32(1e-20)
    for d in range(len(query) - 1):
        size, largest = d + 1 if query[d] else size, max(largest, abs(query[d]))
    step = largest / np.float32(min(2**15 - 1, 2**24 // (size + 1)))
    weights, is_scattered = np.empty(size, np.int16), len(codes) > _CACHED
    for d in range(size):
        weights[d] = np.int16(np.rint(query[d] / step))
    for n, row in enumerate(rows):
        if is_scattered:
            fetch_ahead(codes, rows, n + _AHEAD)
        total, at = np.int32(0), np.uint64(row)
        for d in range(size):
            total = np.int32(total + np.int32(weights[d]) * np.int32(codes[at, d]))
        products[n] = store.numbers[at, 0] * step * np.float32(total) + store.numbers[at, 1] * query[-1]
    return products
