"""Why an image has no embedding."""


class ImageError(Exception):
    """`retry` says that the same image may do better later."""

    def __init__(self, reason: str, *, retry: bool = False) -> None:
        # A reason may quote a file or a server, and must be fit for a terminal and a database.
        self.reason = "".join(c if c.isprintable() else " " for c in reason[:300])
        self.retry = retry
        super().__init__(self.reason)
