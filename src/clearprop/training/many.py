"""Independent networks, trained side by side."""

import threading
from collections.abc import Callable, Sequence
from concurrent.futures import FIRST_EXCEPTION, CancelledError, ThreadPoolExecutor, wait
from functools import partial

from clearprop.cpu.team import allowed_cores
from clearprop.training.history import History
from clearprop.training.loop import Report
from clearprop.training.progress import ProgressBar


def side_by_side(
    runs: Sequence[Callable[[Report], History]], threads: int | None, progress: bool | None
) -> list[History]:
    """Give each run a core. When fewer runs are left than cores, they take up the free ones.

    An error or Ctrl-C stops them all.
    """
    shares, cancelled, bar = [0.0] * len(runs), threading.Event(), ProgressBar(progress)

    def report(index: int, share: float, loss: float | None = None) -> None:
        if cancelled.is_set():
            raise CancelledError
        shares[index] = share

    def run(index: int) -> History:
        report(index, 0.0)
        history = runs[index](partial(report, index))
        shares[index] = 1.0
        return history

    with ThreadPoolExecutor(threads or allowed_cores(), "clearprop") as pool:
        try:
            futures = [pool.submit(run, index) for index in range(len(runs))]
            waiting = set(futures)
            while waiting:
                finished, waiting = wait(waiting, 0.1, FIRST_EXCEPTION)
                for future in finished:
                    future.result()
                bar.update(sum(shares) / len(runs))
        finally:
            cancelled.set()
            bar.close()
    return [future.result() for future in futures]
