"""A long fit's finished work, kept in a file from which another process can carry on."""

import json
import os
import time
from collections.abc import Mapping
from importlib.metadata import version
from pathlib import Path
from typing import Self

import numpy as np
import safetensors.numpy
from safetensors import SafetensorError, safe_open

from clearprop.core.arrays import Array
from clearprop.core.messages import InputError, Option
from clearprop.storage.atomic import FilePath, replacing, require_writable

INTERVAL = 2.0
"""The fewest seconds between writes."""
_MOST_TIME = 0.02
"""The share of the time that writing may take."""
_WORTH_KEEPING = 60.0
"""The seconds of work from which a checkpoint is never replaced by a fit that starts afresh."""
_FORMAT, _VERSION = "clearprop checkpoint", "version of clearprop"


class Checkpoint:
    """A `Checkpointer` that uses a safetensors file, which is first written after a while."""

    def __init__(self, path: FilePath, resume: bool) -> None:
        """Without `resume`, a brief fit's checkpoint is ignored. No other file is ever replaced."""
        self.path = Path(path).expanduser()
        require_writable(self.path)
        self._facts: dict[str, str] = {}
        self._entries: dict[str, dict[str, Array]] = {}
        self._began = time.monotonic()
        self._due = self._began + INTERVAL
        if self.path.exists():
            facts, entries, seconds = self._read()
            if resume:
                self._facts, self._entries, self._began = facts, entries, self._began - seconds
            elif seconds >= _WORTH_KEEPING:
                raise InputError(
                    t"{self.path} holds {seconds / 60:,.0f} min of an unfinished fit; "
                    t"carry on with {Option('resume')}, or delete that file to start afresh"
                )
        self.require({_VERSION: version("clearprop")})

    def require(self, facts: Mapping[str, object]) -> None:
        """Tie it to these facts, and refuse to carry on from a fit that had others."""
        for name, value in facts.items():
            now = json.dumps(value, default=str)
            if (then := self._facts.setdefault(name, now)) != now:
                what = f"its {name}" if name in ("table", _VERSION) else Option(name)
                values = "" if name == "table" else f" ({then}, not {now})"
                raise InputError(
                    t"{self.path} is from a fit that differs in {what}{values}; "
                    t"give the same, or delete that file to start afresh"
                )

    def get(self, name: str) -> dict[str, Array] | None:
        return self._entries.get(name)

    def put(self, name: str, arrays: Mapping[str, Array]) -> None:
        self._entries[name] = {key: np.array(values, order="C") for key, values in arrays.items()}
        if (started := time.monotonic()) >= self._due:
            self._write()
            self._due = started + max(INTERVAL, (time.monotonic() - started) / _MOST_TIME)

    def __enter__(self) -> Self:
        """The file is removed if the block succeeds, and written at once if a cluster is lost."""
        return self

    def __exit__(self, _: object, error: BaseException | None, __: object) -> None:
        if error is None:
            self.path.unlink(missing_ok=True)
        elif type(error) is ConnectionError:
            self._write()
            raise ConnectionError(f"{error}; the fit can be resumed from {self.path}") from error

    def _write(self) -> None:
        tensors = {
            f"{name}/{key}": values
            for name, arrays in self._entries.items()
            for key, values in arrays.items()
        }
        with replacing(self.path) as file:
            metadata = {"format": _FORMAT, "facts": json.dumps(self._facts)}
            metadata["seconds"] = str(time.monotonic() - self._began)
            file.write(safetensors.numpy.save(tensors, metadata))

    def _read(self) -> tuple[dict[str, str], dict[str, dict[str, Array]], float]:
        entries: dict[str, dict[str, Array]] = {}
        try:
            with safe_open(os.fspath(self.path), "numpy") as file:
                if (metadata := file.metadata() or {}).get("format") != _FORMAT:
                    raise ValueError("it is another kind of file")
                for tensor in file.offset_keys():
                    name, _, key = tensor.rpartition("/")
                    entries.setdefault(name, {})[key] = file.get_tensor(tensor)
            return json.loads(metadata.get("facts", "")), entries, float(metadata.get("seconds", 0))
        except (SafetensorError, ValueError) as error:
            raise ValueError(
                f"{self.path} is not a sound checkpoint ({error}); move or delete it"
            ) from None
