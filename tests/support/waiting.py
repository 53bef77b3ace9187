"""Waiting on a condition."""

import time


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
