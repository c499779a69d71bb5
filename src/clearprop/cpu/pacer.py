"""Finds out whether helper threads pay, by timing slices of work with and without them.

It cannot be known in advance. Passing a cache line between two cores takes 50 ns or 400 ns,
depending on where the system has put them this second, and other programs may want those cores.
Results are the same either way, so the choice can change at any moment.
"""

import math

WINDOW = 5e-4
"""The least seconds of work that make one measurement."""
WAKING = 12
"""Windows that helpers may take to show their worth. An idle virtual core needs up to 4 ms."""
HOPELESS = 1.6
"""A trial that is this many times slower than usual is not just waking."""


class Pacer:
    def __init__(self, first_trial: int) -> None:
        """It starts with helpers, and first tries doing without after that many windows."""
        self.together = True
        """Whether the next slice should use helpers."""
        self._rows, self._seconds = 0, 0.0
        self._usual, self._until_trial, self._tried = math.inf, max(first_trial, WAKING), 0

    def record(self, rows: int, seconds: float) -> None:
        self._rows, self._seconds = self._rows + rows, self._seconds + seconds
        if self._seconds < WINDOW or not self._rows:
            return
        pace, self._rows, self._seconds = self._seconds / self._rows, 0, 0.0
        if self._until_trial:
            self._carry_on(pace)
        else:
            self._judge(pace / self._usual)

    def _carry_on(self, pace: float) -> None:
        self._until_trial -= 1
        if self._until_trial < 3:
            self._usual = min(self._usual, pace)
        if not self._until_trial:
            self.together = not self.together

    def _judge(self, slowdown: float) -> None:
        """Take in a window of the other way. The first only refills the caches."""
        self._tried += 1
        waking = self.together and 1 < slowdown < HOPELESS and self._tried < WAKING
        if self._tried == 1 or waking:
            return
        if slowdown > 1:
            self.together = not self.together
        # The worse the loser, the longer until its next trial, so that trials cost about 1%.
        loss = self._tried * (max(slowdown, 1 / slowdown) - 1)
        self._until_trial = int(min(20 + 100 * loss, 1000 if self.together else 200))
        self._usual, self._tried = math.inf, 0
