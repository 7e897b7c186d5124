import csv
import shutil

import numpy as np
import pytest
from helpers import scenery
from PIL import Image

from oneshot_jax import OneshotError
from oneshot_jax.data import spreadsheets
from oneshot_jax.data.examples import as_examples
from oneshot_jax.data.settings import DataSettings
from oneshot_jax.data.sources import open_dataset

BOXED = "path,label,left,top,right,bottom\nset/a.png,nut,,,,\nset/b.png,nut,"


@pytest.fixture
def read(tmp_path):
    (tmp_path / "set").mkdir()
    for seed, name in enumerate(["a.png", "b.png"]):
        Image.fromarray(scenery(seed, 60, 40)).save(tmp_path / "set" / name)
    shutil.make_archive(tmp_path / "all", "zip", tmp_path / "set")

    def read(text, encoding="utf-8"):
        (tmp_path / "labels.CSV").write_bytes(text.format(folder=tmp_path).encode(encoding))
        dataset = open_dataset(tmp_path / "labels.CSV", DataSettings())
        return list(dataset.labels), [np.asarray(picture.image()) for picture in dataset.pictures]

    return read


@pytest.mark.parametrize(
    "text",
    [
        "path,label\nset/a.png,café\nset/b.png,007\n",
        "\ufeffMy parts;;\r\n;;\r\nLabel;Notes; PATH \r\ncafé ;a,b;set\\a.png\r\n;;\r\n007;;set\\b.png\r\n",
        'sep=,\n"path", "label"\r{folder}/set/a.png, "cafe\u0301"\rset/b.png,\'007',
        "path\tlabel\nall.zip/a.png\tcafé\nall.zip/b.png\t007\n",
    ],
    ids=["plain", "excel", "typed", "archive"],
)
def test_a_sheet_reads_the_same_however_it_was_saved(read, text):
    labels, pictures = read(text)
    assert labels == ["café", "007"]
    np.testing.assert_array_equal(pictures, [scenery(seed, 60, 40) for seed in (0, 1)])


def test_a_box_crops_its_picture(read):
    whole, part = read(BOXED + "10,5.2,60,30")[1]
    assert whole.shape == (40, 60, 3)
    np.testing.assert_array_equal(part, scenery(1, 60, 40)[5:30, 10:])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("file,class\nset/a.png,nut", "columns 'path' and 'label'"),
        ("path\nset/a.png", "row 2: the label is missing"),
        ("path,label\n\nset/a.png, ", "row 3: the label is missing"),
        ("path,label\nset/a.png,#N/A", "row 2: the label is missing"),
        ("path,label\n,nut", "row 2: the path is missing"),
        ("path,label\nset/c.png,nut", r"row 2: no such file: set/c\.png"),
        ("path,label\nset/a.png,nut, hex", "row 2: has more cells"),
        ('path,label\nset/a.png,"nut\nset/b.png,bolt', "row 2: a quote"),
        ("path,label,label\n", "two columns"),
        ("path,label\n", "lists no pictures"),
        ("path,label,left,top,width,height\n", "'right' is missing"),
        (BOXED + "0,0,61,40", r"labels\.CSV, row 3 \(.*b\.png\).*outside"),
        (BOXED + "-1,0,60,40", r"row 3 \(.*b\.png\).*outside"),
        (BOXED + "5,5,5,30", r"row 3 \(set/b\.png\).*empty"),
        (BOXED + "30,5,5,30", r"row 3 \(set/b\.png\).*reversed"),
        (BOXED + "5,5,30,", "row 3.*four numbers"),
        (BOXED + "0.1,0.1,0.9,0.9", "fractions"),
        (BOXED + '0,0,"1,024",9', "decimals or thousands"),
    ],
)
def test_a_fault_is_named_with_its_row(read, text, message):
    with pytest.raises(OneshotError, match=message):
        read(text)


def test_another_encoding_is_named(read):
    with pytest.raises(OneshotError, match="CSV UTF-8"):
        read("path,label\nset/a.png,café", "cp1252")


def test_written_labels_stay_text_and_read_back_from_another_folder(read, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    changed, kept = (
        ["=1+1", "@a", "-x", "007", "1e5", "3/4", "MAR1", "4006381333931", "'=a"],
        ["12", 'é, "a"', "'a"],
    )
    rows = [{"path": "set/a.png", "label": label} for label in changed + kept]
    spreadsheets.write_rows("set/out.csv", rows, ["path", "label"])
    with open("set/out.csv", encoding="utf-8-sig") as file:
        assert [row["label"] for row in csv.DictReader(file)] == [f"'{label}" for label in changed] + kept
    again = as_examples("set/out.csv")
    assert (again.labels, again.pictures[0].size) == (changed + kept, (60, 40))
    with pytest.raises(OneshotError, match="will not be replaced"):
        spreadsheets.write_rows("set/out.csv", rows, ["path", "label", "probability"])
