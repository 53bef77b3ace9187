"""Sets Python's collector and its switching between threads for a process that requests wait for."""

import gc
import sys


def collect_seldom() -> None:
    """Call it before loading. A catalogue or a decision is many small objects and no cycle to find."""
    gc.set_threshold(100_000, 10, 10)


def tune_interpreter(*, only_decides: bool) -> None:
    """Call it once all is loaded."""
    # A request waits this long for the interpreter each time that a kernel has let it go. Busy stages in one
    # process would spend too much on switching more often.
    sys.setswitchinterval(0.0005 if only_decides else 0.002)
    # What is loaded by now stays, so the collector need not look at it again.
    gc.freeze()
