"""Independent networks, trained side by side."""

import threading
from collections.abc import Callable, Sequence
from concurrent.futures import FIRST_EXCEPTION, CancelledError, ThreadPoolExecutor, wait
from functools import partial
from typing import TypeVar

from clearprop import gpu
from clearprop.cpu.team import allowed_cores
from clearprop.training.loop import Report
from clearprop.training.progress import ProgressBar

Result = TypeVar("Result")


def side_by_side(
    runs: Sequence[Callable[[Report], Result]],
    threads: int | None,
    progress: bool | None,
    device: str = "cpu",
) -> list[Result]:
    """Call the runs, which train on `device`. An error or Ctrl-C stops them all.

    On the CPU each run gets a core, and when fewer are left than cores they take up the free ones.
    On a GPU they advance in step, and share their launches.
    """
    shares, cancelled, bar = [0.0] * len(runs), threading.Event(), ProgressBar(progress)

    def report(index: int, share: float, loss: float | None = None) -> None:
        if cancelled.is_set():
            raise CancelledError
        shares[index] = share

    def run(index: int) -> Result:
        report(index, 0.0)
        result = runs[index](partial(report, index))
        shares[index] = 1.0
        return result

    def show() -> None:
        bar.update(sum(shares) / len(runs))

    calls = [partial(run, index) for index in range(len(runs))]
    try:
        if device != "cpu":
            return gpu.in_lockstep(calls, show)
        return _on_threads(calls, threads or allowed_cores(), show, cancelled)
    finally:
        bar.close()


def _on_threads(
    calls: Sequence[Callable[[], Result]],
    threads: int,
    show: Callable[[], None],
    cancelled: threading.Event,
) -> list[Result]:
    with ThreadPoolExecutor(threads, "clearprop") as pool:
        try:
            futures = [pool.submit(call) for call in calls]
            waiting = set(futures)
            while waiting:
                finished, waiting = wait(waiting, 0.1, FIRST_EXCEPTION)
                for future in finished:
                    future.result()
                show()
        finally:
            cancelled.set()
    return [future.result() for future in futures]
