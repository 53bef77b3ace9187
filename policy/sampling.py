"""Seeding, and a uniform sample of the pool at a cost that follows the sample and not the pool."""

import numpy as np
from xxhash import xxh3_128_intdigest

from policy.arrays import Floats, Rows
from policy.compiled import compiled


def seeded(rng: np.random.Generator, name: str) -> np.random.Generator:
    """Seeds `rng` from a name and returns it, in a tenth of the time of making a new generator."""
    state = {"state": xxh3_128_intdigest(name.encode()), "inc": 1}
    rng.bit_generator.state = {"bit_generator": "PCG64", "state": state, "has_uint32": 0, "uinteger": 0}
    return rng


def sample(pool: Rows, count: int, blocked: Rows, rng: np.random.Generator) -> Rows:
    """`count` of the pool's rows that are not `blocked`, or all of them where there are fewer."""
    # Enough are drawn to spare the blocked ones, and the surplus then goes at random.
    rows: Rows = _draw(pool, blocked, rng.random(min(len(pool), count + len(blocked))))
    for kept, uniform in zip(range(len(rows), count, -1), rng.random(len(blocked)).tolist(), strict=False):
        rows[min(int(uniform * kept), kept - 1)] = rows[kept - 1]
    return rows[:count]


@compiled()
def _draw(pool: Rows, blocked: Rows, uniforms: Floats) -> Rows:
    """Floyd's algorithm, one row for each uniform number, less those that are blocked."""
    size, wanted = len(pool), len(uniforms)
    is_taken = np.zeros(size // 8 + 1, np.uint8)
    is_blocked = np.zeros(blocked.max() // 8 + 2 if len(blocked) else 1, np.uint8)
    for row in blocked:
        is_blocked[row >> 3] |= 1 << (row & 7)
    rows, kept = np.empty(wanted, np.intp), 0
    for draw in range(wanted):
        last = size - wanted + draw
        place = min(int(uniforms[draw] * (last + 1)), last)
        if wanted == size or is_taken[place >> 3] & (1 << (place & 7)):
            place = last
        is_taken[place >> 3] |= 1 << (place & 7)
        row = pool[place]
        if not is_blocked[min(row >> 3, len(is_blocked) - 1)] & (1 << (row & 7)):
            rows[kept] = row
            kept += 1
    return rows[:kept]
