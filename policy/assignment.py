"""Which policy serves a user."""

import math
from collections.abc import Mapping

from xxhash import xxh3_64_intdigest

from schemas.joining import visitor_key


def unit_of(user_id: str | None, session_id: str | None, request_id: str) -> str:
    """What a request is assigned to a policy by."""
    return visitor_key(user_id, session_id) or request_id


def assign(unit: str, shares: Mapping[str, float], salt: str) -> str:
    """Weighted rendezvous hashing of a user id, or of an anonymous request's id.

    Each policy draws an exponential time at the rate of its share, and the earliest wins. So every worker
    agrees, and a user moves only to a policy whose share grew against that of their own.
    """

    def arrival(name: str) -> float:
        uniform = ((xxh3_64_intdigest(f"{salt}\0{name}\0{unit}".encode()) >> 12) + 0.5) / 2**52
        return -math.log(uniform) / shares[name]

    return min((name for name, share in shares.items() if share > 0), key=arrival)
