"""Writes api.md from the signatures and the docstrings: `python docs/reference.py`."""

import inspect
import re
import textwrap
from collections.abc import Iterator
from pathlib import Path

import clearprop as cp
from clearprop import postgres
from clearprop.explain.check import GradientCheck
from clearprop.explain.diagnosis import Diagnosis
from clearprop.explain.page import Page
from clearprop.explain.trace import Trace
from clearprop.training.replay import Replay

PAGE = Path(__file__).with_name("api.md")
OPTIMIZERS = [cp.SGD, cp.Adam, cp.AdamW, cp.RPROP, cp.LBFGS]
SECTIONS = {
    ("Networks", "network"): [
        cp.Network,
        cp.train_many,
        *OPTIMIZERS,
        cp.History,
        cp.DivergenceError,
    ],
    ("scikit-learn's MLP", "scikit-learn"): [cp.MLPClassifier, cp.MLPRegressor, cp.SearchCV],
    ("Tables", "tables"): [cp.TableClassifier, cp.TableRegressor, cp.read_table],
    ("Inspecting", "inspecting"): [Trace, GradientCheck, Diagnosis, Page, Replay],
    ("Saving and exporting", "export"): [
        cp.save,
        cp.load,
        cp.load_predictor,
        cp.to_onnx,
        cp.to_sql,
    ],
    ("PostgreSQL", "postgresql"): [getattr(postgres, name) for name in postgres.__all__],
}
RETURNED = [Trace, GradientCheck, Diagnosis, Page, Replay, cp.History, cp.DivergenceError]
"""Users get these, and do not make them."""
INTERNAL = {"around", "divisor", "end", "of", "take", "title", "to_model", "update"}


def call(name: str, function: object) -> str:
    """The signature without its annotations, which name private types."""
    given = inspect.signature(function).parameters.values()
    kept = [each.replace(annotation=each.empty) for each in given if each.name != "self"]
    line = textwrap.fill(f"{name}{inspect.Signature(kept)}", 100, subsequent_indent="    ")
    return f"```text\n{line}\n```"


def prose(docstring: str | None) -> str:
    """A docstring as Markdown: its arguments become a list."""
    text = re.sub(r"\n {8}", " ", inspect.cleandoc(docstring or ""))
    text = re.sub(r"^Args:\n", "", text, flags=re.M).replace("Raises:\n", "It raises:\n\n")
    return re.sub(r"^ {4}([\w, ]+): ", r"- `\1`: ", text, flags=re.M)


def members(owner: type, told: dict[object, str]) -> Iterator[str]:
    """One that an earlier class shares is described only there."""
    shared: dict[str, list[str]] = {}
    for name, member in inspect.getmembers_static(owner):
        is_property = isinstance(member, property)
        function = member.fget if is_property else getattr(owner, name, None)
        public = name == "__call__" or not (name.startswith("_") or name in INTERNAL)
        module = getattr(function, "__module__", None) or ""
        if not (public and callable(function) and module.startswith("clearprop")):
            continue
        if (first := told.setdefault(member, owner.__name__)) != owner.__name__:
            shared.setdefault(first, []).append(f"`{name}`")
        elif function.__doc__:
            yield f"#### `{owner.__name__}.{name}`"
            yield from [] if is_property else [call(name, function)]
            yield prose(function.__doc__)
    for first, names in shared.items():
        yield f"As on `{first}`: {', '.join(names)}."


def blocks() -> Iterator[str]:
    yield "# API reference"
    yield "Made from the docstrings by `python docs/reference.py`. `cp` is `clearprop`."
    told: dict[object, str] = {}
    for (title, guide), entries in SECTIONS.items():
        yield f"## {title}"
        yield f"The guide is [{guide}.md]({guide}.md)."
        for entry in entries:
            home = "cp" if entry.__name__ in cp.__all__ else "clearprop.postgres"
            yield f"### `{entry.__name__}`"
            yield from [] if entry in RETURNED else [call(f"{home}.{entry.__name__}", entry)]
            yield prose(entry.__doc__)
            yield from members(entry, told) if inspect.isclass(entry) else ()


def reference() -> str:
    return "\n\n".join(blocks()) + "\n"


if __name__ == "__main__":
    PAGE.write_text(reference(), encoding="utf-8")
