"""The API reference is current, and the manual's links lead somewhere."""

import re
import runpy
from pathlib import Path

import pytest

import clearprop as cp

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def test_the_reference_is_current_and_complete():
    made = runpy.run_path(ROOT / "docs" / "reference.py")["reference"]()
    assert made == (ROOT / "docs" / "api.md").read_text("utf-8"), "run python docs/reference.py"
    assert set(re.findall(r"^### `(\w+)`", made, re.M)) > set(cp.__all__)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_each_link_leads_to_a_file_and_a_heading(page):
    prose = re.sub(r"```.*?```|`.*?`", "", page.read_text("utf-8"), flags=re.S)
    for name, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / name if name else page
        assert target.exists(), name
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8").lower(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", each).replace(" ", "-") for each in headings]
