import re
import runpy
import sys

import pytest
from helpers import ROOT


@pytest.mark.parametrize(
    ("script", "arguments", "expected"),
    [
        ("declare_a_model", [], r"U\+0023/1: U\+0023"),
        ("compare_posteriors", [], r"(?s)VBEM agrees with.*coordinate: 4"),
        ("add_a_prior", [], "favour the config's background-centred"),
        ("demo", ["8"], r"(?s)chopping +pairs +\d+\.\d+%.*demo/pairs\.png"),
    ],
)
def test_scripts_run(script, arguments, expected, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(ROOT / "examples")
    monkeypatch.setattr(sys, "argv", [script, *arguments])
    runpy.run_path(str(ROOT / f"examples/{script}.py"), run_name="__main__")
    assert re.search(expected, capsys.readouterr().out)
