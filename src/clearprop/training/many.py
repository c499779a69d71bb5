"""Independent networks, trained side by side."""

import threading
from collections.abc import Callable, Sequence
from concurrent.futures import FIRST_EXCEPTION, CancelledError, ThreadPoolExecutor, wait
from functools import partial

from clearprop import gpu
from clearprop.cpu.threads import allowed_cores, is_confined
from clearprop.parallel.cluster import current_client, spread
from clearprop.training.loop import Report
from clearprop.training.progress import ProgressBar


def side_by_side[Result](
    runs: Sequence[Callable[[Report], Result]],
    threads: int | None,
    progress: bool | None,
    device: str = "cpu",
    finished: Callable[[int, Result], None] | None = None,
    here: bool = False,
) -> list[Result]:
    """Call the runs, which train on `device`. An error or Ctrl-C stops them all.

    On the CPU each run gets a core, and when fewer are left than cores they take up the free ones.
    On a GPU they advance in step, and share their launches. With a Dask client they are pickled
    and go to its workers, unless they must stay `here`, so only what they return comes back.

    `finished` is told each run's number and result as it ends, on the caller's thread.
    """
    shares, cancelled, bar = [0.0] * len(runs), threading.Event(), ProgressBar(progress)
    results: dict[int, Result] = {}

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

    def keep(index: int, result: Result) -> None:
        results[index], shares[index] = result, 1.0
        if finished:
            finished(index, result)
        show()

    calls = [partial(run, index) for index in range(len(runs))]
    try:
        if device != "cpu":
            gpu.in_lockstep(calls, show, keep)
        elif is_confined():
            for index, call in enumerate(calls):
                keep(index, call())
        elif not here and (client := current_client()):
            spread(client, runs, keep)
        else:
            _on_threads(calls, threads or allowed_cores(), show, keep, cancelled)
    finally:
        bar.close()
    return [results[index] for index in range(len(runs))]


def _on_threads[Result](
    calls: Sequence[Callable[[], Result]],
    threads: int,
    show: Callable[[], None],
    keep: Callable[[int, Result], None],
    cancelled: threading.Event,
) -> None:
    with ThreadPoolExecutor(threads, "clearprop") as pool:
        try:
            waiting = {pool.submit(call): index for index, call in enumerate(calls)}
            while waiting:
                for future in wait(waiting, 0.1, FIRST_EXCEPTION).done:
                    keep(waiting.pop(future), future.result())
                show()
        finally:
            cancelled.set()
