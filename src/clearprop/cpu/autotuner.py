"""Finds out whether helper threads pay, by timing slices of work with and without them.

It cannot be known in advance. Passing a cache line between two cores takes 50 ns or 400 ns,
depending on where the system has put them this second, and other programs may want those cores.
Results are the same either way, so the choice can change at any moment.
"""

import math

WINDOW = 5e-4
"""The least seconds of work that make one measurement."""
WAKING = 6e-3
"""Seconds that helpers have to show their worth. An idle virtual core takes up to 4 ms to wake."""


class Autotuner:
    def __init__(self, first_trial: int) -> None:
        """It starts with helpers, and first tries doing without after that many windows."""
        self.use_helpers = True
        """Whether the next slice should use helpers."""
        self._rows, self._seconds, self._since_change = 0, 0.0, 0.0
        self._usual, self._until_trial, self._tried = math.inf, max(first_trial, 3), 0

    def record(self, rows: int, seconds: float) -> None:
        self._rows, self._seconds = self._rows + rows, self._seconds + seconds
        self._since_change += seconds
        if self._seconds < WINDOW or not self._rows:
            return
        pace, self._rows, self._seconds = self._seconds / self._rows, 0, 0.0
        winning = not self._until_trial and pace < self._usual
        if self.use_helpers and self._since_change < WAKING and not winning:
            return
        if self._until_trial:
            self._carry_on(pace)
        else:
            self._judge(pace)

    def _change(self) -> None:
        self.use_helpers, self._since_change = not self.use_helpers, 0.0

    def _carry_on(self, pace: float) -> None:
        self._until_trial -= 1
        if self._until_trial < 3:
            self._usual = min(self._usual, pace)
        if not self._until_trial:
            self._change()

    def _judge(self, pace: float) -> None:
        """Take in a window of the other way. The first only refills the caches."""
        self._tried += 1
        if self._tried == 1:
            return
        # The worse the loser, the longer until its next trial, so that trials cost little.
        loss = max(pace, self._usual) / min(pace, self._usual) - 1
        if pace > self._usual:
            self._change()
        self._until_trial = int(min(20 + 200 * loss, 1000 if self.use_helpers else 100))
        self._usual, self._tried = math.inf, 0
