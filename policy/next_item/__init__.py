"""The next-item model: what a visitor is likely to want, learned online from all that people do."""

from policy.next_item.model import NextItem
from policy.next_item.profile import Profile

__all__ = ["NextItem", "Profile"]
