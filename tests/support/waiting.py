"""Waiting on a condition, and working meanwhile."""

import threading
import time
from contextlib import contextmanager


def wait_until(condition, what="the condition", timeout=90):
    """The first true value of `condition()`. An assertion that fails inside it counts as not yet."""
    deadline, pause, failure = time.monotonic() + timeout, 0.01, None
    while True:
        try:
            if value := condition():
                return value
        except AssertionError as error:
            failure = error
        if time.monotonic() > deadline:
            raise AssertionError(f"gave up waiting for {what} after {timeout} s") from failure
        time.sleep(pause)
        pause = min(pause * 1.5, 0.25)


@contextmanager
def in_the_background(work):
    """Runs `work(stopping)` on a thread. Leaving sets that event, and waits for the thread."""
    stopping = threading.Event()
    thread = threading.Thread(target=work, args=[stopping])
    thread.start()
    try:
        yield
    finally:
        stopping.set()
        thread.join()
