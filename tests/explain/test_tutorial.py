import re
from pathlib import Path

import pytest


@pytest.mark.parametrize("name", ["tutorial", "inspecting"])
def test_the_code_of_the_docs_runs_and_prints_what_they_show(name, tmp_path, monkeypatch, capsys):
    text = (Path(__file__).parents[2] / "docs" / f"{name}.md").read_text("utf-8")
    blocks, names = re.findall(r"(?ms)^```(python|text)\n(.*?)^```", text), {}
    monkeypatch.chdir(tmp_path)
    assert blocks
    for language, block in blocks:
        if language == "python":
            exec(block, names)
            printed = " ".join(capsys.readouterr().out.split())
        else:
            assert " ".join(block.split()) in printed
