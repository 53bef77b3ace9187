"""Which policy serves a user."""

import math
from collections.abc import Mapping

from xxhash import xxh3_64_intdigest


def assign(unit: str, shares: Mapping[str, float], salt: str) -> str:
    """Weighted rendezvous hashing of a user id, or of an anonymous request's id.

    Each policy draws an exponential time at the rate of its share, and the earliest wins. So every worker
    agrees, and a user moves only to a policy whose share grew against that of their own.
    """

    def arrival(name: str) -> float:
        uniform = ((xxh3_64_intdigest(f"{salt}\0{name}\0{unit}".encode()) >> 12) + 0.5) / 2**52
        return -math.log(uniform) / shares[name]

    return min((name for name, share in shares.items() if share > 0), key=arrival)
