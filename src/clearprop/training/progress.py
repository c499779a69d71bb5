"""A progress bar that appears only once a run has proved long."""

import sys
import time
from typing import Any

DELAY = 1.0
"""Seconds before the bar appears."""


class ProgressBar:
    """With `wanted` None, it shows only if standard error is a terminal."""

    def __init__(self, wanted: bool | None) -> None:
        self._wanted, self._due = wanted, time.monotonic() + (0 if wanted else DELAY)
        self._bar: Any = None

    def update(self, done: float, loss: float | None = None) -> None:
        """`done` is a share, from 0 to 1."""
        if self._wanted is False or (now := time.monotonic()) < self._due:
            return
        self._due = now + 0.1
        if self._bar is None:
            if not (self._wanted or (sys.stderr and sys.stderr.isatty())):
                self._wanted = False
                return
            from rich.console import Console
            from rich.progress import Progress

            self._bar = Progress(console=Console(stderr=True), transient=True, auto_refresh=False)
            self._task = self._bar.add_task("Training", total=1)
            self._bar.start()
        text = "Training" if loss is None else f"Training, loss {loss:<9.4g}"
        self._bar.update(self._task, completed=done, description=text, refresh=True)

    def close(self) -> None:
        if self._bar is not None:
            self._bar.stop()
