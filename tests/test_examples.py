import re
import runpy
import shlex
import sys

import pytest
from helpers import ROOT, write_folder
from PIL import Image

import oneshot_jax as oneshot

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


@pytest.mark.parametrize(
    ("script", "arguments", "expected"),
    [
        ("declare_a_model", [], r"U\+0023/1: U\+0023"),
        ("compare_posteriors", [], r"(?s)VBEM agrees with.*shape_mean_dim_0: 4"),
        ("add_a_prior", [], "favour the first prior"),
        ("demo", ["8"], r"(?s)chopping +pairs +\d+\.\d+%.*demo/pairs\.png"),
    ],
)
def test_scripts_run(script, arguments, expected, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(ROOT / "examples")
    monkeypatch.setattr(sys, "argv", [script, *arguments])
    runpy.run_path(str(ROOT / f"examples/{script}.py"), run_name="__main__")
    assert re.search(expected, capsys.readouterr().out)


def blocks(language):
    return [
        (page, code) for page in PAGES for code in re.findall(rf"```{language}\n(.*?)```", page.read_text(), re.S)
    ]


def test_the_manuals_python_runs(symbols, unseen, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_folder(tmp_path / "known_parts", symbols.only(symbols.classes[:10]))
    for name, picture in zip(("nut", "a", "b"), next(iter(unseen.values())), strict=False):
        Image.fromarray(picture).save(f"{name}.jpg")
    namespaces = {page: {"__name__": "__main__"} for page in PAGES}
    for page, code in blocks("python"):
        exec(compile(code, page.name, "exec"), namespaces[page])
    assert oneshot.load("parts.safetensors").labels == {"hex nut": 1}


def test_the_manuals_whole_configs_are_valid(tmp_path):
    whole = [code for _, code in blocks("toml") if "[features]" in code]
    for code in whole:
        (tmp_path / "a.toml").write_text(code)
        oneshot.load_config(tmp_path / "a.toml")
    assert whole


def test_the_manuals_commands_parse(cli):
    lines = [line for _, code in blocks("sh") for line in code.splitlines() if re.match(r"oneshot \w", line)]
    for line in lines:
        assert cli(*shlex.split(line, comments=True)[1:], "--help")[0] == 0, line
    assert lines


def test_the_manuals_links_lead_somewhere():
    links = [(page, link) for page in PAGES for link in re.findall(r"\]\((?!http)([^)#]+)", page.read_text())]
    assert links
    assert not [link for page, link in links if not (page.parent / link).exists()]
