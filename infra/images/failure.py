"""Why an image has no embedding."""

from schemas.errors import printable


class ImageError(Exception):
    """An image could not be embedded. `retry` says that it may do better later."""

    def __init__(self, reason: str, *, retry: bool = False) -> None:
        # A reason may quote a file or a server, and must be fit for a terminal and a database.
        self.reason = printable(reason[:300])
        self.retry = retry
        super().__init__(self.reason)
