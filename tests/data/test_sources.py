import io
import shutil
import tarfile
import unicodedata
import zipfile

import numpy as np
import pandas as pd
import pytest
from helpers import CHOPPING, factors, write_folder

import oneshot_jax as oneshot
from oneshot_jax.data.dataset import Dataset
from oneshot_jax.data.examples import as_examples
from oneshot_jax.data.given import as_pictures
from oneshot_jax.data.settings import DataSettings
from oneshot_jax.data.sources import open_dataset
from oneshot_jax.training import open_data

LABELS = ["Greek/character01", "Latin/character01", "café au lait", "螺丝"]


@pytest.fixture
def folder(tmp_path, symbols):
    some = symbols.only(symbols.classes[:4]).thinned(2)
    return write_folder(tmp_path / "set", Dataset(some.pictures, [LABELS[n] for n in some.class_numbers]))


def contents(path, **settings):
    data = open_dataset(path, DataSettings(**settings))
    return [(label, picture.digest) for label, picture in zip(data.labels, data.pictures, strict=True)]


def test_litter_is_ignored_and_other_files_are_counted_in_one_line(folder, caplog):
    clean = contents(folder)
    assert sorted({label for label, _ in clean}) == LABELS
    for name in (
        ".DS_Store",
        "螺丝/._00.png",
        "__MACOSX/a/b.png",
        "螺丝/.ipynb_checkpoints/a.png",
        "螺丝/Thumbs.db",
        "README",
        "螺丝/a.txt",
    ):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text("x")
    (folder / "loop").symlink_to(folder)
    assert contents(folder) == clean
    assert len(caplog.messages) == 1
    assert "2 file(s)" in caplog.text


@pytest.mark.parametrize("wrapper", ["", "set/", "./", "../../set/", "/set/"])
def test_a_zip_is_the_same_as_its_folder(folder, tmp_path, wrapper):
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        for path in folder.rglob("*.png"):
            archive.writestr(
                wrapper + unicodedata.normalize("NFD", path.relative_to(folder).as_posix()), path.read_bytes()
            )
        archive.writestr("__MACOSX/set/._x.png", "x")
    assert contents(tmp_path / "a.zip") == contents(folder)
    assert not (tmp_path / "../../set").exists()


def test_a_tarball_in_a_zip_is_read_as_caltech_publishes_it(folder, tmp_path):
    with tarfile.open(fileobj=(packed := io.BytesIO()), mode="w:gz") as tar:
        tar.add(folder, "101_ObjectCategories")
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        archive.writestr("caltech-101/101_ObjectCategories.tar.gz", packed.getvalue())
        archive.writestr("caltech-101/Annotations.tar", "x")
    assert contents(tmp_path / "a.zip") == contents(folder)


def test_a_folder_of_zips_gives_the_configs_own_set(folder, tmp_path):
    (zips := tmp_path / "zips").mkdir()
    for name in ("caltech-101-copy", "other"):
        shutil.make_archive(zips / name, "zip", folder)
    assert contents(zips, source="caltech-101") == contents(folder)
    assert len(contents(zips)) == 2 * len(contents(folder))


def test_coil_labels_come_from_file_names(folder, tmp_path):
    (flat := tmp_path / "flat").mkdir()
    for number, path in enumerate(sorted(folder.rglob("*.png"))):
        shutil.copy(path, flat / f"obj{number // 2}__{5 * number}.png")
    assert open_dataset(flat, DataSettings()).classes == ["obj0", "obj1", "obj2", "obj3"]


def test_an_archive_past_the_limit_is_refused(folder, tmp_path, monkeypatch):
    monkeypatch.setenv("ONESHOT_MAX_ARCHIVE_BYTES", "100")
    with pytest.raises(oneshot.OneshotError, match="ONESHOT_MAX_ARCHIVE_BYTES"):
        contents(shutil.make_archive(tmp_path / "a", "zip", folder))


def test_a_picture_under_two_labels_is_named_and_left_out(folder, caplog):
    shutil.copy(folder / "螺丝/00.png", folder / "café au lait/copy.png")
    assert len(open_data(oneshot.load_config(CHOPPING), folder).pictures) == 7
    assert "copy.png" in caplog.text
    assert "螺丝/00.png" in caplog.text


def test_too_few_classes_or_pictures_are_counted(folder):
    (folder / "螺丝/00.png").unlink()
    with pytest.raises(oneshot.OneshotError, match="needs 2 pictures of each class, but '螺丝' has 1"):
        oneshot.fit(CHOPPING, folder)
    shutil.rmtree(folder / "螺丝")
    with pytest.raises(oneshot.OneshotError, match="at least 4 classes and has 3"):
        oneshot.fit(CHOPPING, folder)


def test_the_real_sets_have_their_classes(real_data):
    counts = {
        name: len(open_data(oneshot.load_config(name), real_data).classes)
        for name in ("chopping", "constellation", "omniglot")
    }
    assert counts == {"chopping": 100, "constellation": 52, "omniglot": 964}


def test_a_class_picture_that_is_also_in_the_background_folder_is_left_out(folder, caplog):
    shutil.copytree(folder / "螺丝", folder / "BACKGROUND_Google")
    data = open_data(oneshot.load_config(CHOPPING), folder)
    assert (len(data.pictures), len(data.background), len(caplog.messages)) == (6, 0, 2)


def test_a_misspelt_class_and_an_empty_selection_are_named(folder):
    with pytest.raises(oneshot.OneshotError, match="Did you mean 'café au lait'"):
        contents(folder, classes=["螺丝", "cafe au lait"])
    with pytest.raises(oneshot.OneshotError, match="has 0"):
        oneshot.fit(CHOPPING, folder, changes={"data.exclude": ["*"]})


def labels_of(paths):
    return as_examples(paths).classes


def test_paths_that_share_a_name_stay_distinct_classes(folder):
    assert labels_of(folder.glob("*/character01")) == LABELS[:2]
    assert labels_of(folder.glob("*/character01/00.png")) == [f"{label}/00" for label in LABELS[:2]]
    shutil.copy(folder / "螺丝/00.png", folder / "螺丝/00.jpg")
    assert labels_of(folder.glob("螺丝/*")) == ["00", "01"]


def test_litter_that_a_glob_brings_in_is_passed_over(folder, caplog):
    for name in ("__MACOSX/._a.png", "螺丝/._00.png", "螺丝/.ipynb_checkpoints/00-checkpoint.png", "Thumbs.db"):
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text("x")
    assert labels_of(folder.iterdir()) == LABELS
    assert len(as_pictures(folder.rglob("*.png"))) == 8
    assert len(caplog.messages) == 2


def test_a_hidden_folder_is_read_when_it_is_named(folder):
    hidden = folder.rename(folder.with_name(".set"))
    assert len(as_pictures(hidden)) == len(as_pictures(hidden.rglob("*.png"))) == 8


def test_folders_that_link_to_each_other_are_walked_once_round(folder):
    (folder / "Greek/link").symlink_to(folder / "Latin")
    (folder / "Latin/link").symlink_to(folder / "Greek")
    assert len(as_pictures(folder)) == 12


@pytest.mark.parametrize(
    ("offset", "message"), [(0, "not a folder or a readable zip"), (8, "password"), (16, r"a\.png.*CRC")]
)
def test_a_zip_that_cannot_be_read_says_why(tmp_path, offset, message):
    with zipfile.ZipFile(packed := io.BytesIO(), "w") as archive:
        archive.writestr("nut/a.png", "x")
        archive.writestr("bolt/b.png", "x")
    content = bytearray(packed.getvalue())
    content[content.index(b"PK\1\2") + offset] ^= 1
    (tmp_path / "a.zip").write_bytes(content)
    with pytest.raises(oneshot.OneshotError, match=message):
        contents(tmp_path / "a.zip")


def test_a_misspelt_exclusion_is_noted_but_one_for_other_data_is_not(folder, caplog):
    assert len(contents(folder, exclude=["Faces_easy", unicodedata.normalize("NFD", "café au lait")])) == 6
    assert not caplog.messages
    contents(folder, exclude=["cafe au lait"])
    assert "data.exclude" in caplog.text
    assert "Did you mean 'café au lait'" in caplog.text


@pytest.mark.parametrize(
    "labels",
    [
        ["1", "2"],
        np.array([b"1", b"2"]),
        np.array([[1], [2]]),
        [np.array(1), np.array(2)],
        [1.0, 2.0],
        [" 1", "2\xa0"],
    ],
    ids=["text", "bytes", "column", "scalars", "floats", "spaces"],
)
def test_labels_of_any_usual_type_are_the_same_text(labels):
    assert open_dataset((np.eye(2), labels), DataSettings(), 1).classes == ["1", "2"]


@pytest.mark.parametrize(
    ("data", "message"),
    [
        *(
            ((np.eye(2), ["a", missing]), "Row 1: the label is missing")
            for missing in (np.nan, "", " ", None, pd.NA)
        ),
        ((np.eye(2), ["a"]), "2 pictures and 1 labels"),
        ({"a": np.eye(2), "b": []}, "No pictures were given for 'b'"),
    ],
)
def test_missing_labels_and_pictures_are_refused(data, message):
    with pytest.raises(oneshot.OneshotError, match=message):
        open_dataset(data, DataSettings(), 1)


VECTORS = {"features": {"kind": "vectors"}, "model": {"kind": "gaussian"}, "calibration": {"lessons": 16}}


def clusters():
    rng, classes = np.random.default_rng(0), np.arange(120) // 6
    return rng.normal(size=(20, 10))[classes] + 0.4 * rng.normal(size=(120, 10)), classes


def answers(vectors, labels, changes=None):
    fitted = oneshot.fit(VECTORS, (vectors[:96], labels[:96]), changes=changes)
    return factors(fitted.learn_many((vectors[96::6], np.arange(4))), vectors[96:])


@pytest.mark.parametrize("far", [1e9, -9999, 3e38])
def test_a_far_out_row_is_named_and_changes_nothing_else(far, caplog):
    vectors, classes = clusters()
    vectors[5, 1] = far
    assert answers(vectors, classes).argmax(1).tolist() == (classes[96:] - 16).tolist()
    assert "array 5." in caplog.text


@pytest.mark.parametrize("scale", [1e-25, 1e25])
def test_the_scale_of_vectors_does_not_matter(scale):
    vectors, classes = clusters()
    np.testing.assert_allclose(answers(vectors * scale, classes), answers(vectors, classes), atol=0.02)


def test_a_slash_in_labels_changes_nothing_unless_groups_are_asked_for():
    vectors, classes = clusters()
    plain, nested = ([f"kind{number // 4}{mark}{number % 4}" for number in classes] for mark in ("", "/"))
    assert (answers(vectors, nested) == answers(vectors, plain)).all()
    assert (answers(vectors, nested, {"data.groups": True}) != answers(vectors, plain)).any()


@pytest.mark.parametrize("kind", ["gztar", "tar", "xztar"])
def test_a_tarball_is_the_same_as_its_folder(folder, tmp_path, kind):
    archive = shutil.make_archive(tmp_path / "a", kind, tmp_path, "set")
    assert (contents(archive), labels_of(archive)) == (contents(folder), LABELS)


def test_a_zip_in_a_legacy_encoding_is_refused(folder, tmp_path):
    with zipfile.ZipFile(packed := io.BytesIO(), "w") as archive:
        for name in ("????/a.png", "nut/b.png"):
            archive.writestr(name, (folder / "螺丝/00.png").read_bytes())
    (tmp_path / "a.zip").write_bytes(packed.getvalue().replace(b"????", "螺丝".encode("gbk")))
    for read in (contents, labels_of):
        with pytest.raises(oneshot.OneshotError, match="legacy encoding"):
            read(tmp_path / "a.zip")


def test_an_empty_class_folder_is_named(folder, tmp_path):
    (folder / "washer").mkdir()
    (folder / "washer/.DS_Store").touch()
    for path in (folder, shutil.make_archive(tmp_path / "a", "zip", folder)):
        for read in (contents, labels_of):
            with pytest.raises(oneshot.OneshotError, match="washer: this class's folder holds no pictures"):
                read(path)
        assert len(as_pictures(path)) == 8


@pytest.mark.parametrize("stem", ["IMG_0001", "DSC01234", "PXL_20240101_101010123", "20240101_101010", "image (2)"])
def test_a_cameras_names_are_not_labels(folder, stem):
    (folder / "螺丝/00.png").rename(folder / f"螺丝/{stem}.png")
    assert labels_of(folder) == LABELS
    for paths in ([folder / "螺丝"], folder.glob("螺丝/*")):
        with pytest.raises(oneshot.OneshotError, match="--label"):
            labels_of(paths)


def test_product_numbers_are_labels(tmp_path):
    for stem in (stems := ["0001", "4006381333931", "DSC-RX100", "P1000001", "SKU_0001"]):
        (tmp_path / f"{stem}.jpg").touch()
    assert labels_of(tmp_path) == stems
