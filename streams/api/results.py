"""What `send` answers, and the errors of the Python API."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from schemas.errors import UserError, printable


class Fault(NamedTuple):
    """An event or a row that cannot be used: where it stands, and why."""

    place: str
    reason: str

    def __str__(self) -> str:
        return printable(f"{self.place}: {self.reason}")


class Receipt(NamedTuple):
    """What became of the events of one `send`."""

    accepted: int
    ignored: int  # feedback of actions that are not in `mapping.actions`
    skipped: list[Fault]  # with `skip_bad=True`


class BadInput(UserError):
    """A request or an event is wrong. The message names the field, and `faults` lists each bad event."""

    def __init__(self, message: str, faults: Sequence[Fault] = ()) -> None:
        super().__init__(message)
        self.faults = list(faults)

    @classmethod
    def of(cls, faults: Sequence[Fault], taken: int = 0) -> "BadInput":
        """The refusal of a `send`, of which the first `taken` events stand."""
        more = f" (and {len(faults) - 1:,} more in `faults`)" if len(faults) > 1 else ""
        effect = f"Only the first {taken:,} events were taken" if taken else "Nothing was taken"
        return cls(f"{faults[0]}{more}. {effect}; skip_bad=True leaves out the bad ones.", faults)


class GatewayError(UserError):
    """The gateway refused a call, or did not answer it in any attempt.

    `status` is the HTTP status, or None where there was no answer. `unsent` has the events that may not have
    arrived, with their ids, so that `client.send(error.unsent)` counts none twice.
    """

    def __init__(self, message: str, status: int | None = None) -> None:
        super().__init__(message)
        self.status = status
        self.unsent: list[dict[str, Any]] = []
