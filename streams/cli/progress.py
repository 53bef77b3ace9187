"""Progress bars on standard error."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

from rich import progress as bars

from streams.cli.options import err
from streams.log.reader import Progress

_REDRAW_EVERY = 0.1


@contextmanager
def progress_bars() -> Iterator[Progress]:
    """Where standard error is no terminal, they are drawn once, at the end."""
    columns = *bars.Progress.get_default_columns()[:2], bars.MofNCompleteColumn(), bars.TimeRemainingColumn()
    shown = bars.Progress(*columns, console=err, redirect_stdout=False)
    tasks: dict[str, bars.TaskID] = {}
    drawn_at = 0.0

    def progress(task: str, done: int, total: int | None) -> None:
        nonlocal drawn_at
        if task not in tasks:
            tasks[task] = shown.add_task(task, total=total)
        if done == total or time.monotonic() > drawn_at + _REDRAW_EVERY:
            drawn_at = time.monotonic()
            shown.update(tasks[task], completed=done, total=total)

    shown.start()
    try:
        yield progress
    except BaseException:
        # The error is to be the one line.
        shown.live.transient = True
        shown.live.stop()
        raise
    shown.stop()
