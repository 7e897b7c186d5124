import json
import os
import shutil
import subprocess
import tomllib

import numpy as np
import pillow_heif
import pytest
from helpers import CHOPPING_TOML, ROOT, python, write_folder
from PIL import Image

HOSTILE = '<b>"[red]$x^$'


@pytest.fixture
def workspace(tmp_path, symbols, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_folder(tmp_path / "known", symbols.only(symbols.classes[:20]))
    write_folder(tmp_path / "new", symbols.only(symbols.classes[20:22]).thinned(3))
    (tmp_path / "my.toml").write_text(CHOPPING_TOML)
    return tmp_path


def test_from_fit_to_predict(cli, workspace, symbols):
    first, second = symbols.classes[20:22]
    assert cli("fit", "my.toml", "--data", "known", "-o", "m.safetensors")[:2] == (0, "")
    cli("learn", "m.safetensors", "new", "-o", "m.safetensors")
    cli(
        "learn",
        "m.safetensors",
        f"known/{symbols.classes[0]}/00.png",
        "--forget",
        second,
        "-o",
        "m.safetensors",
    )
    assert cli("show", "m.safetensors")[1].splitlines()[2:] == [
        "  00: 1 example(s)",
        f"  {first}: 3 example(s)",
    ]
    (answer,) = json.loads(cli("predict", "m.safetensors", f"new/{first}/01.png", "--json")[1])
    assert (answer["path"], answer["label"], list(answer["log_bayes_factors"])) == (
        f"new/{first}/01.png",
        first,
        ["00", first],
    )
    matched = json.loads(cli("match", "m.safetensors", *[f"new/{first}/01.png"] * 2, "--json")[1])
    assert matched["same"]
    assert matched["probability"] > 0.5
    assert matched["log_bayes_factor"] > 0
    cli(
        "fit",
        "my.toml",
        "--data",
        "known",
        "--extend",
        "m.safetensors",
        "--set",
        "model.splits=72",
        "-o",
        "more.safetensors",
    )
    assert "2 learned" in cli("show", "more.safetensors")[1]


def test_evaluate_prints_one_document_that_records_its_origin(cli, workspace):
    found = json.loads(
        cli(
            "evaluate",
            "my.toml",
            "--data",
            "known",
            "--json",
            "--repeats",
            2,
            "--shots",
            2,
            "--seed",
            3,
            "--report",
            "a.html",
        )[1]
    )
    assert found["interval"][0] < found["error"] < found["interval"][1]
    assert found["error"] == pytest.approx(sum(found["rows"][0]["errors"]) / 2)
    assert (found["seed"], found["config"]["protocol"]["shots"], "jax" in found["versions"]) == (3, 2, True)
    assert "Reliability" in (workspace / "a.html").read_text()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--data", "nowhere"], "nowhere: no such file or folder"),
        (["--data", "known", "--set", "model.splitz=2"], "Did you mean 'splits'"),
        (["--data", "known", "--set", "model.splits"], "KEY=VALUE"),
        (["--data", "my.toml"], "not a folder or a readable zip"),
        (["--data", "COIL100"], "Did you mean 'coil-100'"),
        (["--data", ""], "path is empty"),
        (["--data", "x" * 300], "too long"),
        (["--data", "known", "--set", "model.splits=0"], "my.toml: model.splits"),
        ([], "--data"),
    ],
)
def test_bad_input_gives_one_message_and_no_file(cli, workspace, arguments, message):
    status, out, err = cli("fit", "my.toml", *arguments, "-o", "m.safetensors")
    assert (status, out, len(err.splitlines())) == (2, "", 1)
    assert message in err
    assert sorted(os.listdir()) == ["known", "my.toml", "new"]


@pytest.mark.parametrize("command", [["fit", "-o", "m.safetensors"], ["evaluate"]])
def test_every_broken_picture_is_named(cli, workspace, command):
    first, *_, middle, last = sorted(workspace.glob("known/*/03.png"))
    first.write_bytes(b"")
    middle.write_bytes(b"")
    last.write_bytes(last.read_bytes()[:80])
    status, _, err = cli(*command, "my.toml", "--data", "known")
    assert status == 2
    assert all(str(path.relative_to(workspace)) in err for path in (first, middle, last))


@pytest.fixture
def contact_sheet(cli, workspace, fitted, unseen):
    fitted.save("m.safetensors")
    Image.fromarray(next(iter(unseen.values()))[0]).save(picture := f"{HOSTILE}\x1b[2J.png")
    cli("learn", "m.safetensors", picture, "--label", HOSTILE, "-o", "m.safetensors")
    return cli("predict", "m.safetensors", picture, "--report", "sheet.html")[1], workspace / "sheet.html"


def test_users_text_stays_text(contact_sheet):
    from oneshot_jax.report import page, plots

    printed, sheet = contact_sheet
    assert printed.count(HOSTILE) == 2
    assert "\x1b" not in printed
    assert "<b>" not in sheet.read_text()
    assert "&lt;b&gt;&#34;[red]" in sheet.read_text()
    assert page.rendered(lambda axes: axes.set_title(plots.plain(HOSTILE))).startswith(b"\x89PNG")


def test_a_browser_shows_the_report(contact_sheet, tmp_path):
    if not (
        browser := next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
    ):
        pytest.skip("needs Chromium on the PATH")
    flags = (
        "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking "
        "--disable-component-update --disable-sync"
    )
    as_root = ["--no-sandbox"] if hasattr(os, "geteuid") and os.geteuid() == 0 else []
    options = [
        *flags.split(),
        *as_root,
        f"--user-data-dir={tmp_path / 'profile'}",
        f"--screenshot={tmp_path / 'shot.png'}",
    ]
    subprocess.run([browser, *options, contact_sheet[1].as_uri()], check=True, capture_output=True, timeout=120)
    assert len(Image.open(tmp_path / "shot.png").convert("L").getcolors()) > 100


def test_show_gives_toml_that_can_be_copied_and_settings_with_their_help(cli):
    assert tomllib.loads(cli("show", "chopping")[1])["model"]["kind"] == "chopping"
    assert "max_iterations = 500" in cli("show", "vbem")[1]
    assert "calibration.folds = 1" in cli("show", "config")[1]
    assert "Did you mean 'vague'" in cli("show", "vage")[2]


@pytest.mark.parametrize("arguments", [["--help"], ["list", "--json"]])
def test_help_and_list_do_not_import_jax(arguments):
    program = (
        "import atexit, sys; atexit.register(lambda: print('jax' in sys.modules)); import oneshot_jax.__main__"
    )
    assert python("-c", program, *arguments).endswith("False\n")


def test_the_framework_never_names_the_zoo_and_changes_no_jax_setting():
    assert not [path for path in (ROOT / "oneshot_jax").rglob("*.py") if "oneshot_zoo" in path.read_text()]
    program = """
import jax; before = dict(jax.config.values)
from oneshot_jax import evaluate, compare
from oneshot_jax.runtime import registry
[registry.load(group, name) for group in registry.GROUPS for name in registry.names(group)]
print([key for key, value in before.items() if jax.config.values[key] != value])"""
    assert python("-c", program) == "[]\n"


def test_several_folders_are_a_class_each(cli, workspace, fitted, symbols):
    fitted.save("m.safetensors")
    first, second = symbols.classes[20:22]
    assert (
        f"{first} (3), {second} (3)"
        in cli("learn", "m.safetensors", f"new/{first}/", f"new/{second}", "-o", "a")[2]
    )
    assert "00 (1), 01 (1), 02 (1)" in cli("learn", "m.safetensors", f"new/{first}", "-o", "a")[2]


@pytest.mark.parametrize("arguments", [["fit", "my.toml", "-o"], ["evaluate", "my.toml", "--report"]])
def test_an_output_never_replaces_a_file_of_another_kind(cli, workspace, arguments):
    status, _, err = cli(*arguments, "my.toml", "--data", "known")
    assert (status, "will not be replaced" in err) == (2, True)
    assert (workspace / "my.toml").read_text() == CHOPPING_TOML


def test_a_report_replaces_only_another_report(cli, workspace, taught):
    taught.save("m")
    (workspace / "index.html").write_text("<p>Mine</p>")
    assert "will not be replaced" in cli("examples", "m", "--report", "index.html")[2]
    assert (workspace / "index.html").read_text() == "<p>Mine</p>"
    assert [cli("examples", "m", "--report", "report.html")[0] for _ in range(2)] == [0, 0]


def test_a_glob_of_alphabets_keeps_classes_apart_and_passes_over_litter(cli, workspace, fitted, symbols):
    fitted.save("m.safetensors")
    for alphabet, label in zip(("Greek", "Latin"), symbols.classes[20:22], strict=True):
        shutil.copytree(f"new/{label}", f"{alphabet}/character01")
    _, _, err = cli("learn", "m.safetensors", "Greek", "Latin", "my.toml", "-o", "m.safetensors")
    assert "Passed over 1 file(s)" in err
    assert "Greek/character01 (3), Latin/character01 (3)" in err


def test_other_weights_are_never_replaced(cli, workspace):
    from safetensors.numpy import save_file

    save_file({"a": np.ones(2)}, "model.safetensors")
    assert "will not be replaced" in cli("fit", "my.toml", "--data", "known", "-o", "model.safetensors")[2]


def test_a_picture_scores_the_same_however_it_was_saved(cli, workspace, taught, unseen):
    taught.save("m.safetensors")
    grey, exif = next(iter(unseen.values()))[1], Image.Exif()
    exif[0x0112] = 6
    image, deep = Image.fromarray(grey), Image.fromarray(grey * np.uint16(257))
    os.mkdir("copies")
    for name in ("plain.png", "a.BMP", "a.Gif", "a.pgm", "a.TIFF"):
        image.save(f"copies/{name}")
    for name in ("deep.png", "deep.tif", "deep.pgm"):
        deep.save(f"copies/{name}")
    for mode in ("P", "CMYK", "RGB"):
        image.convert(mode).save(f"copies/{mode}.tif")
    Image.fromarray(np.rot90(grey)).save("copies/turned.webp", exif=exif, lossless=True)
    Image.fromarray(np.dstack([0 * grey, ~grey])).save("copies/transparent.png")
    pillow_heif.from_pillow(image).save("copies/a.HEIC", quality=-1)
    np.save("copies/floats.npy", grey / 255)
    for source in ("copies", shutil.make_archive("copies", "zip", ".", "copies")):
        answers = json.loads(cli("predict", "m.safetensors", source, "--json")[1])
        assert len(answers) == 15
        for answer in answers:
            expected = taught.predict(grey)[0].log_bayes_factors
            assert answer["log_bayes_factors"] == pytest.approx(expected, abs=1e-3), answer["path"]


@pytest.mark.parametrize(
    ("arguments", "messages"),
    [
        (["predict", "cut", "new"], ["cut short"]),
        (["show", "cut"], ["cut short"]),
        (["predict", "my.toml", "new"], ["a config, where a saved model"]),
        (["predict", "new", "m"], ["a folder, where a model"]),
        (["predict", "m", "broken"], ["empty.png", "half.jpg"]),
        (["learn", "m", "broken", "-o", "m"], ["empty.png", "half.jpg"]),
        (["learn", "m", "twice", "-o", "m"], ["twice/a.png", "twice/b.png"]),
        (["learn", "m", "new", "-o", "twice/a.png"], ["will not be replaced"]),
        (["learn", "m", "new", "-o", "absent/m"], ["does not exist"]),
        (["fit", "my.toml", "--data", "new", "-o", "m"], ["at least 4 classes and has 2"]),
        (["evaluate", "my.toml", "--data", "known", "--shots", 12], ["needs 13 pictures", "has 12"]),
    ],
)
def test_a_refusal_names_its_cause_and_leaves_the_model_alone(cli, workspace, taught, arguments, messages):
    taught.save("m")
    before = (workspace / "m").read_bytes()
    (workspace / "cut").write_bytes(before[:-5])
    for name in ("broken/empty.png", "broken/half.jpg", "twice/a.png", "twice/b.png"):
        (workspace / name).parent.mkdir(exist_ok=True)
        Image.linear_gradient("L").save(name)
    os.truncate("broken/empty.png", 0)
    os.truncate("broken/half.jpg", 600)
    status, out, err = cli(*arguments)
    assert (status, out, (workspace / "m").read_bytes()) == (2, "", before)
    assert all(message in err for message in messages), err


def test_a_test_picture_that_was_fitted_on_is_named_with_its_original(cli, workspace, symbols):
    cli("fit", "my.toml", "--data", "known", "-o", "m")
    cli("learn", "m", "new", "-o", "m")
    shutil.copy(f"known/{symbols.classes[0]}/05.png", f"new/{symbols.classes[20]}/0.png")
    assert f"/0.png is {symbols.classes[0]}/05.png" in cli("evaluate", "m", "--data", "new")[2]


@pytest.mark.parametrize("limit", ["PIXELS", "ARCHIVE_BYTES", "MEMORY_BYTES"])
def test_a_limit_names_its_setting(cli, workspace, monkeypatch, limit):
    monkeypatch.setenv(f"ONESHOT_MAX_{limit}", "100")
    status, _, err = cli("fit", "my.toml", "--data", shutil.make_archive("known", "zip", "known"), "-o", "m")
    assert (status, f"limit of 100. ONESHOT_MAX_{limit}" in err) == (2, True)


def test_spaces_and_joiners_in_names_are_printed_as_they_are(cli, workspace, fitted):
    fitted.save("m")
    cli("learn", "m", "new", "--label", label := "9.41\u202fAM 👨\u200d🔧", "-o", "m")
    assert label in cli("show", "m")[1]
