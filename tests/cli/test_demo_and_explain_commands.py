import json
import re

import numpy as np
import polars as pl
import pytest

import clearprop as cp
from clearprop.cli import main


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)

    def command(line, code=0):
        try:
            main(line.split())
        except SystemExit as stop:
            found = stop.code
        else:
            found = 0
        out, err = capsys.readouterr()
        assert found == code, err
        return out + err

    return command


def page_of(visit, path):
    with open(path, encoding="utf-8") as file:
        return visit(file.read())


def test_the_seven_segment_demo_learns_or_says_which_neuron_stalled(run):
    outcomes = set()
    for seed in range(25):
        text = run(f"demo seven-segment --seed {seed}")
        before, after = map(float, re.findall(r"Summed absolute error: (\S+)", text))
        assert after < before / 5
        assert after > 1 or "Nothing looks wrong" in text
        outcomes.add("has stalled" in text)
    assert outcomes == {False, True}


def test_the_pixel_digits_demo_reaches_its_bound(run):
    text = run("demo pixel-digits")
    assert "the cost is below 0.1" in text
    assert "32 of 32 are read correctly" in text


def test_the_digits_demo_is_accurate(run):
    assert float(re.search(r"accuracy: (\S+)%", run("demo digits"))[1]) > 96


@pytest.mark.parametrize("name", ["seven-segment", "pixel-digits", "digits"])
def test_each_demo_writes_a_page_with_a_replay(run, visit, name):
    run(f"demo {name} --page demo.html")
    page = page_of(visit, "demo.html")
    page.fill("#frame", "0")
    assert page.inner_text("#moment") == "before the first epoch"


@pytest.fixture
def melons(run):
    weight = np.random.default_rng(0).normal(size=80)
    labels = ["好瓜" if each > 0 else "坏瓜" for each in weight]
    table = pl.DataFrame({"</script><b>": weight, "kind": [None, "unheard of", *labels[2:]]})
    table[2:].write_csv("train.csv")
    table.write_csv("all.csv")
    table.drop("kind").write_csv("new.csv")
    run("fit train.csv --target kind -o melons.model --report report.html")
    return table


def test_explain_follows_the_row_of_the_file_that_was_asked_for(run, visit, melons):
    assert "melons-explained.html" in run("explain melons.model all.csv --row 5")
    page, fitted = page_of(visit, "melons-explained.html"), cp.load("melons.model")
    assert page.locator("#row option:checked").inner_text().startswith("Row 5")
    layer = fitted.trace(melons.drop("kind").row(5, named=True), melons["kind"][5]).layers[-1]
    page.click(f"#neuron{len(fitted.to_model().networks[0].weights) - 1}-0")
    delta = page.inner_text('[data-quantity="δ"]').replace("−", "-")
    assert float(delta) == pytest.approx(layer.delta[0], rel=1e-2)
    assert "好瓜" in page.text_content("#diagram")
    assert "</script><b>" in page.text_content("#diagram")
    assert "好瓜" in page_of(visit, "report.html").inner_text("table")


def test_explain_goes_only_forward_without_an_answer(run, melons, tmp_path):
    for arguments in ("", "new.csv", "all.csv --row 0", "all.csv --row 1"):
        run(f"explain melons.model {arguments} -o page.html")
        assert "no backward pass" in (tmp_path / "page.html").read_text("utf-8")


def test_explain_refuses_what_is_not_there_and_spares_its_inputs(run, melons):
    assert "no row 80" in run("explain melons.model all.csv --row 80", 1)
    assert "no member 99" in run("explain melons.model --member 99", 1)
    assert "need a FILE" in run("explain melons.model --row 3", 1)
    assert "also read" in run("explain melons.model all.csv -o all.csv", 1)


def test_explain_takes_a_plain_network_and_a_file_of_numbers(run, tmp_path):
    cp.save(cp.Network(2, 3, 1, seed=0), "xor.model")
    (tmp_path / "xor.csv").write_text("0,0,0\n0,1,1\n1,0,1\n1,1,0\n")
    run("explain xor.model xor.csv --row 3")
    assert '"backward":true' in (tmp_path / "xor-explained.html").read_text("utf-8")


def test_a_page_about_one_row_holds_no_other(run, visit, tmp_path):
    cp.save(cp.Network(2, 1, seed=0), "net.model")
    (tmp_path / "rows.csv").write_text("a,b,y\n0.5,0,0\n0,1,1\n1,0,1\n")
    for option, rows, surfaces in ("", 3, 1), ("--row 0", 1, 0), ("--row 1", 1, 0):
        run(f"explain net.model rows.csv {option}")
        page = page_of(visit, "net-explained.html")
        data = json.loads(page.text_content("#data"))
        assert (len(data["views"][0]), bool(data["surface"])) == (rows, surfaces)
