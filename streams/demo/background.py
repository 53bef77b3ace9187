"""A worker on a thread, so that it can't outlive the demo."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

from schemas.config import Config
from streams.live.worker import Worker

_STOP_WITHIN = 30.0


class BackgroundWorker(threading.Thread):
    def __init__(self, config: Config) -> None:
        super().__init__(name="worker", daemon=True)
        self.worker = Worker(config)
        self._failure: BaseException | None = None

    def run(self) -> None:
        try:
            self.worker.run()
        except BaseException as error:
            self._failure = error

    def check(self) -> None:
        """Raises what stopped the worker."""
        if self._failure:
            raise self._failure


@contextmanager
def background_worker(config: Config) -> Iterator[BackgroundWorker]:
    thread = BackgroundWorker(config)
    thread.start()
    try:
        yield thread
    finally:
        thread.worker.stopping.set()
        thread.join(_STOP_WITHIN)
