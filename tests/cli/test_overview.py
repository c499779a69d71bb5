import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

import clearprop as cp
from clearprop.cli import main


def test_the_version_is_the_projects():
    project = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text("utf-8"))
    printed = subprocess.check_output([sys.executable, "-m", "clearprop", "--version"], text=True)
    assert printed.split() == ["clearprop", project["project"]["version"]]
    assert cp.__version__ == project["project"]["version"]


@pytest.mark.parametrize(
    "command", ["fit", "predict", "evaluate", "explain", "export", "pg-train", "demo"]
)
def test_each_command_has_help(command, capsys):
    main([command, "-h"])
    assert f"clearprop {command}" in capsys.readouterr().out


def test_a_list_of_choices_is_one_plain_line(capsys):
    with pytest.raises(SystemExit):
        main(["demo"])
    assert capsys.readouterr().err.endswith("from: seven-segment, pixel-digits, digits\n")
