import os
import shutil

import pytest
from playwright.sync_api import sync_playwright


@pytest.fixture(scope="module")
def browser():
    path = shutil.which("chromium") or shutil.which("chromium-browser")
    if path is None:
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)("Chromium is not on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path)


@pytest.fixture
def visit(browser, tmp_path):
    """Opens HTML as a file, offline. A script error, or any request beyond it, fails the test."""
    context, troubles = browser.new_context(offline=True), []
    context.set_default_timeout(10_000)

    def open_page(html, width=1366):
        file, page = tmp_path / "page.html", context.new_page()
        file.write_text(html, "utf-8")
        page.on("pageerror", troubles.append)
        page.on("console", lambda message: troubles.append(message.text))
        page.on("request", lambda r: r.url.startswith(("file:", "data:")) or troubles.append(r.url))
        page.set_viewport_size({"width": width, "height": 768})
        page.goto(file.as_uri())
        return page

    yield open_page
    context.close()
    assert not troubles
