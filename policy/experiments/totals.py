"""All that a comparison needs to know of one policy's users."""

from typing import NamedTuple, Self


class Totals(NamedTuple):
    """Sums over users, where user u has had x_u impressions and a reward of y_u."""

    users: int = 0
    x: float = 0.0
    y: float = 0.0
    xx: float = 0.0
    xy: float = 0.0
    yy: float = 0.0

    @classmethod
    def of_user(cls, x: float, y: float) -> Self:
        return cls(int(x > 0), x, y, x * x, x * y, y * y)

    def plus(self, other: "Totals", times: int = 1) -> "Totals":
        return Totals._make(mine + times * theirs for mine, theirs in zip(self, other, strict=True))

    @property
    def rate(self) -> float:
        """Reward per impression: Σy / Σx."""
        return self.y / self.x

    def scatter(self, rate: float) -> float:
        """Σ (y_u − rate · x_u)²."""
        return max(0.0, self.yy - 2 * rate * self.xy + rate * rate * self.xx)
