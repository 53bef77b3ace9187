"""How far slates' rewards were earned by the slates, and would not have come anyway.

A click that names no request goes to its visitor's latest impression of the item. Where most such clicks find
no impression, people are finding their own way, and the few that do find one mostly coincide with it.
"""

from policy.state import State
from schemas.log import Interaction

_MEMORY = 2000  # clicks


class Attribution:
    """Fading counts of the clicks that named their slate, were presumed to come from one, or were organic."""

    def __init__(self, state: State) -> None:
        self._counts = state.table("attribution", "shared", {"named": 0.0, "presumed": 0.0, "organic": 0.0})

    def learn(self, click: Interaction) -> None:
        counts, row = self._counts, self._counts.touch()
        kind = "organic" if click.policy is None else "presumed" if click.is_presumed else "named"
        for name in ("named", "presumed", "organic"):
            counts[name][row] = counts[name][row] * (1 - 1 / _MEMORY) + (name == kind)

    @property
    def earned(self) -> float:
        """The share of slates' recent clicks that they earned, from 0 to 1."""
        row = self._counts.read()
        named, presumed, organic = (
            float(self._counts[name][row]) for name in ("named", "presumed", "organic")
        )
        if not presumed:
            return 1.0
        return (named + presumed * presumed / (presumed + organic)) / (named + presumed)
