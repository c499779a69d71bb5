"""A self-contained HTML page, and the templates in pages/ that it is made from."""

import html
from dataclasses import dataclass
from functools import cache
from typing import TYPE_CHECKING, Any

from clearprop.explain.text import number
from clearprop.storage.atomic import FilePath, replacing

if TYPE_CHECKING:
    from jinja2 import Environment


@dataclass(frozen=True, repr=False)
class Page:
    """One self-contained HTML page. A notebook shows it inline, and `save(path)` writes it."""

    html: str

    def save(self, path: FilePath) -> None:
        with replacing(path) as file:
            file.write(self.html.encode())

    def _repr_html_(self) -> str:
        """In a frame, so that the page's styles and the notebook's stay apart."""
        return (
            '<iframe title="A network, step by step" sandbox="allow-scripts" '
            f'style="width: 100%; height: 820px; border: 0" srcdoc="{html.escape(self.html)}">'
            "</iframe>"
        )

    def __repr__(self) -> str:
        return f"<Page of {len(self.html):,} characters: save(path) writes it>"


def render(template: str, **values: Any) -> str:
    """Every value is escaped, so users' text stays text."""
    return _environment().get_template(template).render(values)


def _score(value: float, name: str) -> str:
    if name == "accuracy":
        return f"{value:.1%}"
    return f"{value:,.0f}" if abs(value) >= 1000 else number(round(value, 12))


@cache
def _environment() -> Environment:
    from jinja2 import Environment, PackageLoader, StrictUndefined

    environment = Environment(
        loader=PackageLoader("clearprop.explain", "pages"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["score"] = _score
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}  # Keys stay in order.
    return environment
