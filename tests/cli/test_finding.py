import json

import numpy as np
import pytest
from helpers import scenery
from PIL import ExifTags, Image

import oneshot_jax as oneshot
from oneshot_jax.data.boxes import overlaps
from oneshot_jax.data.clutter import emblem, pasted

LABEL = "<b>$x^$"


@pytest.fixture(scope="module")
def folder(dinov2, tmp_path_factory):
    """The thing is once in one.jpg, twice in two.jpg, which is stored on its side, and not in none.jpg."""
    folder, rng = tmp_path_factory.mktemp("scenes"), np.random.default_rng(3)
    thing, other, boxes = emblem(rng), emblem(rng), {}
    for seed, (name, things) in enumerate({"one": [thing], "two": [thing, thing], "none": [other]}.items()):
        scene, boxes[name] = pasted(Image.fromarray(scenery(seed, 640, 480)), things, (0.2, 0.3), rng)
        (exif := Image.Exif())[ExifTags.Base.Orientation] = 6 if name == "two" else 1
        (scene.rotate(90, expand=True) if name == "two" else scene).save(folder / f"{name}.jpg", exif=exif)
    rows = (f"{name}.jpg,{LABEL if name != 'none' else 'other'},{box}\n" for name in boxes for box in boxes[name])
    (folder / "boxes.csv").write_text("path,label,left,top,right,bottom\n" + "".join(rows))
    oneshot.load("scenes").learn(LABEL, folder / "one.jpg", boxes["one"][0]).save(folder / "taught.safetensors")
    return folder, boxes


def test_find_boxes_each_instance_in_the_upright_picture_and_nothing_else(folder, cli, monkeypatch):
    monkeypatch.chdir(folder[0])
    files = "--csv", "found.csv", "--report", "found.html"
    status, out, _ = cli(
        "find", "taught.safetensors", "two.jpg", "gone.jpg", "none.jpg", "--skip-broken", "--json", *files
    )
    found = json.loads(out)
    assert status == 0
    assert [(one["path"], one["label"]) for one in found] == [("two.jpg", LABEL)] * 2
    assert (overlaps(np.array([one["box"] for one in found]), np.array(folder[1]["two"])).max(0) > 0.5).all()
    assert len((folder[0] / "found.csv").read_text().splitlines()) == 3
    page = (folder[0] / "found.html").read_text()
    assert page.count("<figure>") == 1
    assert LABEL not in page


def test_another_of_the_kind_is_likelier_if_the_label_names_a_kind(folder):
    taught = oneshot.load(folder[0] / "taught.safetensors")
    of_object, inferred, of_kind = (
        taught.with_meaning(meaning).find(folder[0] / "none.jpg", 0)[0].probability
        for meaning in ("object", "auto", "kind")
    )
    assert of_object < inferred < of_kind / 2


def test_a_taught_model_is_evaluated_on_the_pictures_that_it_has_not_seen(folder):
    result = oneshot.evaluate(oneshot.load(folder[0] / "taught.safetensors"), folder[0] / "boxes.csv").as_json()
    assert (result["average_precision"], result["presence_error"]) == (1, 0)
    assert result["rows"][1]["decisions"] == 2


def test_evaluating_each_alone_takes_the_rivals_away_and_a_picture_may_hold_nothing(folder, monkeypatch):
    monkeypatch.chdir(folder[0])
    Image.fromarray(scenery(9, 64, 48)).save("empty.jpg")
    (folder[0] / "more.csv").write_text((folder[0] / "boxes.csv").read_text() + "empty.jpg,(none of these),,,,\n")
    taught = oneshot.load("taught.safetensors")
    with_rival = taught.learn("rival", "one.jpg", np.add(folder[1]["one"][0], 2))

    def loss(model, together):
        rows = oneshot.evaluate(model, "more.csv", changes={"protocol.together": together}).as_json()["rows"]
        assert rows[1]["decisions"] == 3
        return rows[0]["log_loss"]

    assert loss(taught, True) == loss(with_rival, False) < loss(with_rival, True)


def test_refusals_name_their_cause(folder, cli, taught, monkeypatch):
    monkeypatch.chdir(folder[0])
    taught.save("other.safetensors")
    (folder[0] / "bad.csv").write_text("path,label,left,top,right,bottom\none.jpg,mug,600,0,700,50\n")
    for arguments, message in [
        (("find", "other.safetensors", "one.jpg"), "cannot say where"),
        (("find", "scenes", "one.jpg"), "learned no things"),
        (("find", "taught.safetensors", "one.jpg", "--min-probability", "50"), "from 0 to 1"),
        (("learn", "scenes", "bad.csv", "-o", "bad.safetensors"), "bad.csv, row 2"),
    ]:
        status, out, err = cli(*arguments)
        assert (status, out) == (2, "")
        assert message in err
