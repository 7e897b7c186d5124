"""Spreadsheets, mending and vectors, from the command line down."""

import csv
import json
import os
import shutil
from pathlib import Path

import numpy as np
import pandas
import pytest
from helpers import factors, write_folder
from PIL import Image

import oneshot_jax as oneshot
from oneshot_jax.cli import answering
from oneshot_jax.data.dataset import Dataset


@pytest.fixture
def shop(tmp_path, monkeypatch, symbols, fitted):
    """`m` has learned three pictures each of a, b and c. `new` has four others of each, and of d."""
    monkeypatch.chdir(tmp_path)
    some = symbols.only(symbols.classes[20:])
    some = Dataset(some.pictures, ["abcd"[number] for number in some.class_numbers])
    write_folder(
        tmp_path / "things", some.select(row for rows in some.rows.values() for row in rows[:3]).without("d")
    )
    write_folder(tmp_path / "new", some.select(row for rows in some.rows.values() for row in rows[3:7]))
    fitted.save("empty")
    (recognizer := fitted.learn_many("things")).save("m")
    return recognizer


def test_answers_go_to_json_and_a_spreadsheet_alike(cli, shop):
    answers = json.loads(cli("predict", "m", "new", "--json", "--top", 2, "--csv", "out.csv")[1])
    rows = list(csv.DictReader(Path("out.csv").read_text().splitlines()))
    for answer, row, prediction in zip(answers, rows, shop.predict("new"), strict=True):
        ranked = sorted(prediction.probabilities.items(), key=lambda item: -item[1])[:2]
        assert [(one["label"], one["probability"]) for one in answer["top"]] == ranked
        assert (row["path"], row["label"] or None, float(row["probability_2"])) == (
            answer["path"],
            ranked[0][0],
            ranked[1][1],
        )
    raw = shop.scorer.raw(shop.lessons["b"].posterior, shop.scorer.codes([prediction.picture]))[0]
    assert answer["raw_log_bayes_factors"]["b"] == pytest.approx(raw, abs=1e-3)
    assert raw != pytest.approx(answer["log_bayes_factors"]["b"], abs=1e-2)
    assert cli("predict", "m", "new", "--top", 9)[1].split("\n")[0].endswith("answer_4         probability_4")


def test_broken_files_can_be_skipped_in_place(cli, shop):
    expected = [prediction.label for prediction in shop.predict("new")]
    os.truncate("new/a/01.png", 40)
    status, out, err = cli("predict", "m", "new", "--json", "--skip-broken", "--csv", "a.csv", "--report", "a.html")
    first, broken, *rest = json.loads(out)
    assert (status, list(broken), broken["path"]) == (0, ["path", "error"], "new/a/01.png")
    assert [answer["label"] for answer in (first, *rest)] == expected[:1] + expected[2:]
    assert "no such file" in shop.predict(["new/a/00.png", "gone.png"], skip_broken=True)[1].error
    assert all(broken["error"] in text for text in (err, Path("a.csv").read_text(), Path("a.html").read_text()))


def test_pictures_are_taken_only_as_they_are_needed_and_one_error_names_every_broken_one(shop):
    frames = iter(np.zeros((100, 28, 28), np.uint8))
    next(shop.predict_iter(frames, batch=8))
    assert len(list(frames)) == 92
    for name in ("new/b/00.png", "new/d/03.png"):
        os.truncate(name, 0)
    with pytest.raises(oneshot.OneshotError, match=r"(?s)b/00\.png.*d/03\.png"):
        list(shop.predict_iter("new", batch=3))


def test_the_report_puts_doubtful_answers_first_beside_their_nearest_example(cli, shop):
    cli("learn", "m", "things", "--thumbnails", "-o", "m")
    cli("predict", "m", "new", "things/b/01.png", "--report", "a.html")
    page, by_doubt = Path("a.html").read_text(), sorted(shop.predict("new"), key=lambda one: one.probability)
    places = [page.index(prediction.path) for prediction in by_doubt]
    assert (places, page.count("data:image"), "runner-up" in page) == (sorted(places), 2 * 17, True)
    assert "b: 01.png" in page.partition("things/b/01.png")[2].partition("</tr>")[0]


def test_evaluate_counts_which_class_is_taken_for_which(cli, shop):
    from sklearn.metrics import confusion_matrix

    answers = shop.predict("new")
    truth = [Path(one.path).parent.name for one in answers]
    expected = confusion_matrix(truth, [one.label or "d" for one in answers], labels=list("abcd"))
    shutil.copytree("new", "nested/sort")
    for data in ("--data=new", "--data=nested", "--set=data.source=new"):
        found = json.loads(cli("evaluate", "m", data, "--json")[1])
        assert found["confusion"] == {"labels": ["a", "b", "c", None], "counts": expected.tolist()}
    assert sum(one["wrong"] for one in found["classes"]) == 16 - expected.trace() == round(16 * found["error"])
    assert "taken for" in cli("evaluate", "m", "--data", "new", "--report", "a.html")[1]
    assert "confusion matrix" in Path("a.html").read_text()


def test_a_mislabelled_example_is_found_and_moved(cli, shop):
    cli("learn", "m", "new", "--forget", "a", "-o", "right")
    cli("learn", "right", "--move", "things/b/00.png", "c", "-o", "wrong")
    suspect = json.loads(cli("examples", "wrong", "--json", "--report", "a.html")[1])[0]
    assert (suspect["label"], suspect["name"], suspect["looks_like"]) == ("c", "00.png", "b")
    cli("learn", "wrong", "--move", suspect["id"], "b", "-o", "mended")
    assert (factors(oneshot.load("mended"), "things") == factors(oneshot.load("right"), "things")).all()


def test_removing_and_renaming_give_what_learning_afresh_would(cli, shop, fitted):
    os.rename("things/a/01.png", "elsewhere.png")
    assert "3 examples have that name" in cli("learn", "m", "--remove", "01.png", "-o", "m")[2]
    assert "not one of the examples" in cli("learn", "m", "--remove", "new/a/00.png", "-o", "m")[2]
    cli("learn", "m", "--remove", "elsewhere.png", "--rename", "b", "z", "-o", "m")
    os.rename("things/b", "things/z")
    mended, fresh = oneshot.load("m"), fitted.learn_many("things")
    assert mended.labels == fresh.labels == {"a": 2, "c": 3, "z": 3}
    np.testing.assert_allclose(factors(mended, "new"), factors(fresh, "new"))
    assert mended.remove("gone.zip/c/01.png").labels["c"] == 2
    assert mended.rename("z", "a").remove("things/c").labels == {"a": 5}


def test_a_box_learns_what_the_crop_would(cli, shop, fitted):
    scene = Image.new("L", (90, 60))
    scene.paste(Image.open("things/a/00.png"), (50, 20))
    scene.save("scene.png")
    cli("learn", "empty", "scene.png", "--box", "50,20,78,48", "-o", "m")
    boxed = oneshot.load("m")
    assert (factors(boxed, "new") == factors(fitted.learn("a", "things/a/00.png"), "new")).all()
    assert (boxed.examples()[0].box, boxed.remove("scene.png").labels) == ((50, 20, 78, 48), {})
    assert "scene.png: the box" in cli("learn", "m", "scene.png", "--box", "0,0,91,9", "-o", "m")[2]


def test_a_stated_pixel_range_is_kept_with_the_model(cli, shop):
    Image.fromarray(np.rint(np.asarray(Image.open("new/a/00.png")) / 255 * 4095).astype(np.uint16)).save("deep.png")
    assert "--pixel-range" in cli("predict", "m", "deep.png")[2]
    cli("learn", "m", "--pixel-range", "0,4095", "-o", "m")
    deep, plain = factors(oneshot.load("m"), ["deep.png", "new/a/00.png"])
    assert (deep == plain).all()


def test_embedded_vectors_stand_in_for_their_pictures(cli, shop, fitted):
    for name in ("things", "new"):
        cli("embed", "empty", name, "-o", f"{name}.npz")
    saved = np.load("things.npz")
    assert (saved["features"].shape, "".join(saved["labels"]), saved["paths"][0]) == (
        (9, 512),
        "aaabbbccc",
        "things/a/00.png",
    )
    cli("learn", "empty", "things.npz", "-o", "again")
    for learned in (oneshot.load("again"), fitted.learn_many((saved["features"], saved["labels"]))):
        np.testing.assert_allclose(factors(learned, "new.npz"), factors(shop, "new"), atol=1e-3)
    np.savez("own.npz", features=np.eye(3), labels=[1, 2, 3])
    assert "vectors of 512 numbers" in cli("predict", "m", "own.npz")[2]
    assert "will not be replaced" in cli("embed", "m", "new", "-o", "own.npz")[2]


def test_a_model_of_vectors_takes_them_in_every_form(tmp_path):
    rng, labels = np.random.default_rng(0), np.arange(120) // 6
    rows = 100 + rng.normal(size=(20, 10))[labels] + 0.1 * rng.normal(size=(120, 10))
    config = {"features": {"kind": "vectors"}, "model": {"kind": "gaussian"}, "calibration": {"folds": 0}}
    taught = oneshot.fit(config, (rows[:96], labels[:96])).learn_many((rows[96::6], labels[96::6]))
    taught.embed(rows[96:]).save(tmp_path / "a.npz")
    for given in (rows[96:], rows[96:].tolist(), (rows[96:], labels[96:]), tmp_path / "a.npz"):
        assert [one.label for one in taught.predict(given)] == labels[96:].astype(str).tolist()
    assert len(taught.predict((rows[0], rows[1]))) == 2


def test_results_show_as_short_tables_in_a_notebook(shop):
    recognizer = shop.rename("a", "<b>")
    shown = [
        recognizer,
        recognizer.predict(["new", "things"]),
        recognizer.examples(),
        oneshot.evaluate(recognizer, "new"),
    ]
    pages = [one._repr_html_() for one in shown]
    assert all("<table>" in page and "&lt;b&gt;" in page and "<b>" not in page for page in pages)
    assert (pages[1].count("<img"), "and 5 more" in pages[1]) == (20, True)


def test_no_change_is_dropped_for_being_given_twice(cli, shop):
    status, _, err = cli("learn", "m", "--rename", "a", "x", "--rename", "b", "y", "-o", "m")
    assert (status, "only once" in err) == (2, True)
    assert "Gone: a, b." in cli("learn", "m", "--forget", "a", "--forget", "b", "-o", "m")[2]


def test_the_spreadsheet_is_whole_even_if_nobody_reads_the_table(shop, monkeypatch):
    def closed(*_):
        raise BrokenPipeError

    monkeypatch.setattr("builtins.print", closed)
    with pytest.raises(BrokenPipeError):
        answering.predict("m", ["new"], csv=Path("out.csv"))
    assert len(Path("out.csv").read_text().splitlines()) == 17


def test_a_glob_with_one_class_folder_teaches_what_its_parent_does(shop, fitted):
    for name in "bc":
        next(Path("things", name).iterdir()).rename(f"things/{name}.png")
        shutil.rmtree(f"things/{name}")
    assert fitted.learn_many(sorted(Path("things").iterdir())).labels == {"a": 3, "b": 1, "c": 1}


def test_pictures_and_labels_may_be_iterators_views_or_a_data_frame(shop, fitted):
    labels = {str(next(Path("things", name).iterdir())): name for name in "ab"}
    frame = pandas.DataFrame({"path": list(labels), "label": list(labels.values())})
    for given in ((map(Image.open, labels), iter("ab")), (labels.keys(), labels.values()), frame):
        assert fitted.learn_many(given).labels == {"a": 1, "b": 1}


def test_a_glob_after_an_option_that_takes_one_path_is_refused(cli, shop):
    status, _, message = cli("learn", "m", "--remove", *Path("things/a").iterdir(), "-o", "m")
    assert status == 2
    assert "--remove takes one path" in message


def test_corrected_answers_are_not_replaced_by_answers_to_them(cli, shop):
    cli("predict", "m", "things", "--csv", "answers.csv")
    assert "also an input" in cli("predict", "m", "answers.csv", "--csv", "answers.csv")[2]


def test_replacing_a_taught_model_names_the_classes_that_go(cli, shop):
    assert "Gone: b, c." in cli("learn", "empty", "things/a", "--label", "a", "-o", "m")[2]


def test_an_example_is_not_tested_on_under_the_guise_of_its_vector(shop, fitted):
    fitted.embed("things").save("things.npz")
    for taught, tested in ((shop, "things.npz"), (fitted.learn_many("things.npz"), "things")):
        with pytest.raises(oneshot.OneshotError, match="Nothing unseen is left"):
            oneshot.evaluate(taught, tested)
