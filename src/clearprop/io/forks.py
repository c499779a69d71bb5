"""Polars' threads do not survive a fork, and its readers would wait for them for ever."""

import io
import os
import pickle
import subprocess
import sys
import warnings
from collections.abc import Callable
from functools import wraps
from typing import Any

import polars as pl

_forked = False


def is_forked() -> bool:
    """Whether this process was forked from one that may have used Polars."""
    return _forked


def safe_from_fork[**P, Result](function: Callable[P, Result]) -> Callable[P, Result]:
    """In a forked process, run the function in a new one. It must not change its arguments."""

    @wraps(function)
    def safe(*arguments: P.args, **keywords: P.kwargs) -> Result:
        if not is_forked():
            return function(*arguments, **keywords)
        # Not `multiprocessing`, which lets the workers of a pool start no process.
        command = [sys.executable, "-c", f"from {__name__} import _serve; _serve()"]
        environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
        _Pickler(call := io.BytesIO()).dump((safe, arguments, keywords))
        done = subprocess.run(
            command, input=call.getvalue(), stdout=subprocess.PIPE, env=environment, check=True
        )
        result: Result
        result, error, notes = pickle.loads(done.stdout)
        for note in notes:
            warnings.warn(note, stacklevel=2)
        if error:
            raise error
        return result

    return safe


class _Pickler(pickle.Pickler):
    """Polars' own pickling needs its threads too."""

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, pl.LazyFrame):
            raise ValueError(
                "Polars cannot run a LazyFrame in a forked process; pass a path or a DataFrame, or "
                "start the process with 'spawn'"
            )
        if isinstance(value, pl.DataFrame):
            return pl.DataFrame, (value.get_columns(),)
        if isinstance(value, pl.Series):
            return pl.Series, (value.name, value.to_list(), value.dtype)
        if isinstance(value, io.IOBase):
            return io.BytesIO, (value.read(),)
        return NotImplemented


def _serve() -> None:
    function, arguments, keywords = pickle.load(sys.stdin.buffer)
    outcome: tuple[Any, Exception | None]
    with warnings.catch_warnings(record=True) as caught:
        try:
            outcome = function(*arguments, **keywords), None
        except Exception as error:
            outcome = None, error
    pickle.dump((*outcome, [each.message for each in caught]), sys.stdout.buffer)


def _after_fork() -> None:
    global _forked
    _forked = True


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
