import os
import shutil
import signal
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings
from needs import need

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=HealthCheck
)
settings.load_profile("seeded")

# A background job starts deaf to Ctrl-C, and so would its children. Several tests send it.
signal.signal(signal.SIGINT, signal.default_int_handler)

MAY_HAVE_GPU = shutil.which("nvidia-smi") and find_spec("torch")
if not (MAY_HAVE_GPU and import_module("torch").cuda.is_available()):
    os.environ["TRITON_INTERPRET"] = "1"  # The GPU's kernels then run in Triton's interpreter.


@pytest.fixture(scope="session")
def shared():
    """The folder of public data, which is not part of the repository."""
    folder = Path(os.environ.get("CLEARPROP_SHARED", Path(__file__).parents[2] / "shared"))
    need(folder.is_dir(), f"no public data at {folder}; set CLEARPROP_SHARED")
    return folder


@pytest.fixture(scope="session")
def address():
    """The address of a PostgreSQL database, for a role that is no superuser."""
    from databases import programs, running_server

    need(programs(), "PostgreSQL's server programs are not installed")
    with running_server() as address:
        yield address


@pytest.fixture
def postgres(address):
    """A connection to that database, emptied."""
    import psycopg

    with psycopg.connect(address, autocommit=True) as connection:
        connection.execute("DROP SCHEMA public CASCADE; CREATE SCHEMA public")
        yield connection


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    path = shutil.which("chromium") or shutil.which("chromium-browser")
    need(path, "Chromium is not on PATH")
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
