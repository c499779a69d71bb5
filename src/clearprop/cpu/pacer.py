"""Finds out whether helper threads pay, by timing slices of work with and without them.

It cannot be known in advance. Passing a cache line between two cores takes 50 ns or 400 ns,
depending on where the system has put them this second, and other programs may want those cores.
Results are the same either way, so the choice can change at any moment.
"""

import math

WINDOW = 5e-4
"""The least seconds of work that make one measurement."""


class Pacer:
    def __init__(self, first_trial: int) -> None:
        """It starts with helpers, and first tries doing without after that many windows."""
        self.together = True
        """Whether the next slice should use helpers."""
        self._rows, self._seconds = 0, 0.0
        self._usual, self._trying, self._windows_left = math.inf, False, max(first_trial, 3)

    def record(self, rows: int, seconds: float) -> None:
        self._rows, self._seconds = self._rows + rows, self._seconds + seconds
        if self._seconds < WINDOW or not self._rows:
            return
        pace, self._rows, self._seconds = self._seconds / self._rows, 0, 0.0
        self._windows_left -= 1
        if not self._trying and self._windows_left < 3:
            self._usual = min(self._usual, pace)
        if self._windows_left:
            return
        if not self._trying:  # Two windows of the other way: the first only refills the caches.
            self.together, self._trying, self._windows_left = not self.together, True, 2
            return
        if pace > self._usual:
            self.together = not self.together
        # The worse the loser, the longer until its next trial, so that trials cost about 1%.
        loss = max(pace, self._usual) / min(pace, self._usual) - 1
        self._usual, self._trying = math.inf, False
        self._windows_left = int(min(20 + 200 * loss, 1000 if self.together else 50))
