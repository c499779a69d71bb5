"""Every block of Python, commands or SQL in the manual runs, and prints what the manual shows.

A page's blocks run in order, in a folder of made-up files with the names that the manual uses.
CLEARPROP_DOCS names another checkout, whose README.md and docs/ are then run against this code.
"""

import os
import re
import shlex
import shutil
import signal
import socket
import subprocess
import sys
import tomllib
from contextlib import ExitStack
from datetime import date, timedelta
from pathlib import Path

import numpy as np
import polars as pl
import psycopg
import pytest
from databases import create_table, programs
from needs import need_onnxruntime

from clearprop.cli import main

ROOT = Path(__file__).parents[2]
MANUAL = Path(os.environ.get("CLEARPROP_DOCS", ROOT))
BLOCK = re.compile(r"(?ms)^```(\w*)\n(.*?)^```")
PAGES = [
    page
    for page in [MANUAL / "README.md", *sorted((MANUAL / "docs").glob("*.md"))]
    if {language for language, _ in BLOCK.findall(page.read_text("utf-8"))} - {"text"}
]
SCHEDULER, ROWS = "tcp://head:8786", 300


def customers(seed):
    rng = np.random.default_rng(seed)
    months, plan = rng.integers(1, 60, ROWS), rng.choice(["basic", "plus", "family"], ROWS)
    leaves = months + 20 * (plan == "family") + rng.normal(0, 8, ROWS) < 30
    return pl.DataFrame(
        {
            "customer": [f"c{seed}-{at}" for at in range(ROWS)],
            "months": months,
            "plan": plan,
            "fee": rng.uniform(10, 90, ROWS).round(2),
            "left": np.where(leaves, "yes", "no"),
        }
    )


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """The working folder, with the tables that the manual names."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    customers(0).write_csv("churn.csv")
    customers(1).write_csv("june.csv")
    customers(2).drop("left").with_columns(active=True).write_csv("new.csv")
    clicks = customers(3).drop("customer").rename({"left": "bought"})
    clicks.write_parquet("clicks.parquet")
    Path("clicks").mkdir()
    for at, part in enumerate(clicks.iter_slices(ROWS // 2)):
        part.write_parquet(f"clicks/{at}.parquet")
    rng = np.random.default_rng(0)
    price, days = rng.uniform(2, 5, ROWS).round(2), map(timedelta, range(ROWS))
    sales = pl.DataFrame(
        {
            "day": [date(2024, 1, 1) + each for each in days],
            "shop": rng.choice(["Oslo", "Rome"], ROWS),
            "price": price,
            "units": rng.poisson(100 / price),
        }
    )
    sales.write_csv("sales.csv")
    sales.write_csv("sales.txt", separator="\t", date_format="%d/%m/%Y")
    return tmp_path


@pytest.fixture
def shop(address, monkeypatch):
    """A connection to the database `shop`, on the server that libpq now finds by default."""
    place = psycopg.conninfo.conninfo_to_dict(address)
    for key in "host", "port", "user":
        monkeypatch.setenv(f"PG{key.upper()}", place[key])
    monkeypatch.setenv("PATH", str(programs()), prepend=os.pathsep)
    monkeypatch.setenv("PSQLRC", "psqlrc")
    Path("psqlrc").write_text("\\set ON_ERROR_STOP on\n")
    with psycopg.connect(address, autocommit=True) as admin:
        admin.execute("DROP DATABASE IF EXISTS shop")
        admin.execute("CREATE DATABASE shop")
    ids = pl.int_range(pl.len())
    table = customers(0).rename({"left": "churned"}).with_columns(id=ids, active=ids % 3 > 0)
    length, width = np.random.default_rng(0).normal(size=(2, 60))
    species = np.where(length > width, "setosa", "virginica")
    flowers = pl.DataFrame({"length": length, "width": width, "species": species})
    with psycopg.connect(address, dbname="shop", autocommit=True) as connection:
        create_table(connection, "customers", table)
        create_table(connection, "flowers", flowers.with_columns(id=ids))
        yield connection


def start_cluster(text, stack):
    """Run the page's commands for `head` and `each` on this machine, and give the address."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    address, local = f"tcp://127.0.0.1:{port}", "--host 127.0.0.1 --dashboard-address 127.0.0.1:0"
    more = {"head": f"--port {port}", "each": "--nworkers 1"}
    for machine, command in re.findall(r"(?m)^(head|each)\$ (.*)", text):
        words = shlex.split(f"{command.replace(SCHEDULER, address)} {local} {more[machine]}")
        process = stack.enter_context(subprocess.Popen(words, start_new_session=True))
        stack.callback(os.killpg, process.pid, signal.SIGKILL)
    import distributed

    with distributed.Client(address, timeout=120) as client:
        client.wait_for_workers(1, timeout=120)
    return address


def run_command(command):
    words = shlex.split(command, comments=True)
    if words[0] == "make":  # CI runs these for real, around the tests.
        dry_run = [*words, "--dry-run", f"PYTHON={sys.executable}"]
        subprocess.run(dry_run, cwd=ROOT, check=True, stdout=subprocess.DEVNULL)
    elif words[:2] == ["pip", "install"]:  # As it does this, with every extra.
        project = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
        extras = re.fullmatch(r"\.(?:\[(.*)\])?", words[2])[1] or ""
        assert set(re.findall(r"[\w-]+", extras)) <= set(project["optional-dependencies"])
    else:
        subprocess.run(["bash", "-o", "pipefail", "-c", command], check=True)


def commands(language, block):
    lines = block.replace("\\\n", " ").splitlines()
    if language == "console":  # Other lines are output, or are run by `start_cluster`.
        return [line[2:] for line in lines if line.startswith("$ ")]
    return [line for line in lines if line.strip() and not line.startswith("#")]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_examples_run(page, folder, request, capfd):
    text = page.read_text("utf-8").replace("/data/clicks/", "clicks/")
    if not shutil.which("nvidia-smi"):
        text = text.replace('device="cuda"', 'device="cpu"').replace("range(1000)", "range(8)")
    code = "".join(block for language, block in BLOCK.findall(text) if language != "text")
    if "churn.safetensors" in code and not re.search(r"fit churn\.csv|save\(.*churn\.s", code):
        main(["fit", "churn.csv", "--target", "left", "--epochs", "2"])
    if re.search(r"psql |postgresql:|dbname=", code):
        request.getfixturevalue("shop")
    hosts = set(re.findall(r"\w+://(?!127\.0\.0\.1|localhost)[^/\s\"]+", code))
    assert hosts <= {SCHEDULER}, "an example may reach only servers that this test starts"

    with ExitStack() as stack:
        if hosts:
            text = text.replace(SCHEDULER, start_cluster(text, stack))
        names, printed = {"__name__": "example"}, None
        for language, block in BLOCK.findall(text):
            if language == "text":  # It is output if it follows Python.
                assert printed is None or " ".join(block.split()) in printed
                continue
            capfd.readouterr()
            if language == "python":
                if "onnxruntime" in block:
                    need_onnxruntime()
                exec(block, names)
            elif language == "sql":
                assert request.getfixturevalue("shop").execute(block).fetchall()
            else:
                assert language in ("sh", "console", "")
                for command in commands(language, block):
                    run_command(command)
            printed = " ".join(capfd.readouterr().out.split()) if language == "python" else None
