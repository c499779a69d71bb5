"""Takes over the fits of a scikit-learn search, which offers no hook but joblib's backend."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from joblib import ParallelBackendBase, parallel_config

Call = tuple[tuple[Any, ...], dict[str, Any]]
"""A call's arguments and keywords."""


@contextmanager
def gathered(run_all: Callable[[list[Call]], list[Any]]) -> Iterator[None]:
    """The first `joblib.Parallel` inside hands all its calls at once to `run_all`."""
    backend = _Gathering(run_all)
    backend.config = parallel_config(backend)
    with backend.config:
        yield


class _Gathering(ParallelBackendBase):  # type: ignore[misc]
    def __init__(self, run_all: Callable[[list[Call]], list[Any]]) -> None:
        super().__init__()
        self._run_all = run_all
        self._calls: list[Call] = []
        self._results: list[Any] = []

    def configure(self, n_jobs: int, parallel: Any, **_: Any) -> int:
        self.config.unregister()  # Any later `Parallel` belongs to an estimator.
        parallel.pre_dispatch = "all"
        return self.effective_n_jobs(n_jobs)

    def effective_n_jobs(self, n_jobs: int) -> int:
        return 2  # With one, joblib would make the calls itself.

    def submit(self, func: Any, callback: Callable[[], None]) -> slice:
        first = len(self._calls)
        self._calls += [(arguments, keywords) for _, arguments, keywords in func.items]
        callback()
        return slice(first, len(self._calls))

    def retrieve_result(self, out: slice, timeout: float | None = None) -> list[Any]:
        if self._calls:
            self._results, self._calls = self._run_all(self._calls), []
        return self._results[out]
