"""The manual's examples, run as a reader would run them.

A page that holds the comment `<!-- tested -->` has its blocks run in order, in this process, in a folder of sample
pictures: Python, and the `oneshot` lines of `sh`. A comment on the line above a block changes that:

    <!-- file: NAME -->    the block is saved under that name
    <!-- output -->        the block is what the one before it printed, but for its numbers
    <!-- not run: WHY -->  for what needs a download or minutes; its commands are still parsed
"""

import re
import runpy
import shlex
import sys
from pathlib import Path

import pytest
import typer.main
from helpers import ROOT, write_folder

import oneshot_jax as oneshot
from oneshot_jax.cli.commands import app
from oneshot_jax.config import shipped

PAGES = {page.name: page for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]}


def blocks(name):
    return re.findall(r"(?:<!-- ([^\n]*) -->\n)?```(\w*)\n(.*?)```", PAGES[name].read_text("utf-8"), re.S)


def commands(code):
    lines = (shlex.split(line, comments=True) for line in code.replace("\\\n", " ").splitlines())
    return [words[1:] for words in lines if words[:1] == ["oneshot"]]


def words(text):
    return re.sub(r"[\d.]+", "0", text).split()


@pytest.fixture
def samples(tmp_path, monkeypatch, symbols, fitted):
    """Symbols stand in for the reader's pictures, and a small model for each shipped one."""
    monkeypatch.chdir(tmp_path)
    write_folder(tmp_path / "known_parts", symbols.only(symbols.classes[:10]))
    for folder in ("things", "new", *(f"labelled/{name}" for name in ("bolt", "screw", "washer"))):
        Path(folder).mkdir(parents=True)
    for name, label in zip(("bolt", "screw", "washer"), symbols.classes[20:], strict=False):
        paths = [f"things/{name}.png", f"new/{name}.png", f"labelled/{name}/1.png", f"labelled/{name}/2.png"]
        for path, picture in zip(paths, symbols.only([label]).pictures, strict=False):
            picture.image().save(path)
    for path, picture in zip(
        ("nut.jpg", "a.jpg", "b.jpg"), symbols.only(symbols.classes[23:]).pictures, strict=False
    ):
        picture.image().save(path)
    fitted.save(stand_in := tmp_path / ".fitted.safetensors")
    models = dict.fromkeys(shipped.fitted_models(), stand_in)
    monkeypatch.setattr(shipped, "fitted_models", lambda: models)
    monkeypatch.syspath_prepend(tmp_path)
    yield
    for module in tmp_path.glob("*.py"):
        sys.modules.pop(module.stem, None)


@pytest.mark.parametrize(
    "name", [name for name, page in PAGES.items() if "<!-- tested -->" in page.read_text("utf-8")]
)
def test_a_pages_examples_run(name, samples, cli, capsys):
    namespace, printed = {"__name__": "__main__"}, None
    for comment, language, code in blocks(name):
        if comment.startswith("file: "):
            (path := Path(comment.removeprefix("file: "))).write_text(code, "utf-8")
            sys.modules.pop(path.stem, None) if path.suffix == ".py" else None
        elif comment == "output":
            assert words(printed) == words(code), printed
        elif language == "python" and not comment.startswith("not run: "):
            exec(compile(code, name, "exec"), namespace)
            printed = capsys.readouterr().out
        elif language == "sh" and not comment.startswith("not run: "):
            printed = ""
            for arguments in commands(code):
                arguments, target = (arguments[:-2], arguments[-1]) if ">" in arguments else (arguments, None)
                status, out, err = cli(*arguments)
                assert status == 0, f"oneshot {shlex.join(arguments)}: {err}"
                printed += out
                if target:
                    Path(target).write_text(out, "utf-8")
    assert printed is not None, "nothing was run"


def test_every_command_has_only_options_that_exist():
    group = typer.main.get_command(app)
    found = [
        line for name in PAGES for _, language, code in blocks(name) if language == "sh" for line in commands(code)
    ]
    for arguments in found:
        name, *rest = group.make_parser(typer.Context(group)).parse_args(arguments)[1]
        group.commands[name].make_parser(typer.Context(group.commands[name])).parse_args(rest)
    assert found


def test_every_whole_config_is_valid(tmp_path):
    whole = [
        code
        for name in PAGES
        for _, language, code in blocks(name)
        if language == "toml" and "[features]" in code and "[model]" in code
    ]
    for code in whole:
        if not re.search(r'"\w+:\w+"', code):  # One that names a module is tried by the page that writes it.
            (tmp_path / "a.toml").write_text(code, "utf-8")
            oneshot.load_config(tmp_path / "a.toml")
    assert whole


def test_every_link_leads_to_a_file_and_a_heading():
    def leads_somewhere(page, file, heading):
        target = page.parent / file if file else page
        if not heading or not target.exists():
            return target.exists()
        titles = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.M)
        return heading in [re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in titles]

    pattern = r"\]\((?!http)([^)#\s]*)#?([^)\s]*)\)"
    prose = {page: re.sub(r"```.*?```", "", page.read_text("utf-8"), flags=re.S) for page in PAGES.values()}
    links = [(page, *link) for page, text in prose.items() for link in re.findall(pattern, text)]
    assert links
    assert [link for link in links if not leads_somewhere(*link)] == []


def test_the_reference_is_current():
    built = runpy.run_path(str(ROOT / "docs/build_reference.py"))["text"]()
    assert PAGES["reference.md"].read_text("utf-8") == built, "Run: python docs/build_reference.py"
