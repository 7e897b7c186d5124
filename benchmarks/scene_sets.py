"""Write the sets on which `scenes` is fitted and tested: python benchmarks/scene_sets.py DATA OUT

DATA holds coco-train128.zip and davis-2016.zip (each with a boxes.csv), coil-100.zip, grocery-catalogue.zip and
caltech-101-subset.zip. Each set becomes OUT/fit/NAME.csv and OUT/test/NAME.csv, which have no label in common.
OUT/fit/all.csv joins the first, with the set as a group. OUT/views holds the test objects, shown in harder ways.
"""

import csv
import io
import sys
import zipfile
from collections import Counter
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from oneshot_jax.data.clutter import cut_out, emblem, pasted

THINGS = 20
COLUMNS = ["path", "label", "left", "top", "right", "bottom"]


def write(table, rows):
    table.parent.mkdir(parents=True, exist_ok=True)
    with table.open("w", newline="") as file:
        csv.writer(file).writerows([COLUMNS, *rows])


def members(archive, wanted):
    with zipfile.ZipFile(archive) as opened:
        names = sorted(name for name in opened.namelist() if name.endswith(".jpg") and wanted in name)
        return {name: Image.open(io.BytesIO(opened.read(name))) for name in names}


def photographs(archive, out, name, every):
    """Labels go to the two halves in turn, from the commonest."""
    zipfile.ZipFile(archive).extractall(out / name)
    with (out / name / "boxes.csv").open() as file:
        rows = [[f"../{name}/{row['path']}", *(row[key] for key in COLUMNS[1:])] for row in csv.DictReader(file)]
    kept = sorted({row[0] for row in rows})[::every]
    labels = [label for label, _ in Counter(row[1] for row in rows).most_common()]
    for half, own in (("fit", labels[::2]), ("test", labels[1::2])):
        write(out / half / f"{name}.csv", [row for row in rows if row[1] in own and row[0] in kept])


def scenes(table, views, backgrounds, widths, rng, count=40, each=3, size=(640, 480)):
    """`views` has some cut-out pictures for each label. Each of `count` scenes gets `each` of them."""
    folder, rows = table.with_suffix(""), []
    folder.mkdir(parents=True, exist_ok=True)
    order = np.concatenate([rng.permutation(list(views)) for _ in range(count * each // THINGS)])
    for number, labels in enumerate(order.reshape(count, -1)):
        background = ImageOps.fit(backgrounds[rng.integers(len(backgrounds))], size)
        things = [views[label][rng.integers(len(views[label]))] for label in labels]
        scene, boxes = pasted(background, things, widths, rng)
        if table.parent.name == "fit":  # Or the fit would trust colour more than real lighting allows.
            gains = np.random.default_rng(number).uniform(0.8, 1.1, (3, 1))
            scene = scene.point((np.arange(256) * gains).clip(0, 255).astype(int).ravel().tolist())
        scene.save(folder / f"{number}.jpg", quality=85)
        rows += [[f"{folder.name}/{number}.jpg", label, *box] for label, box in zip(labels, boxes, strict=True)]
    write(table, rows)


def hidden(thing, rng):
    """A third of it, from one side. Faint and not clear, so that its box stays that of the whole."""
    pixels = np.array(thing)
    alpha = np.rot90(pixels[..., 3], rng.integers(4))
    alpha[: len(alpha) // 3] //= 128
    return Image.fromarray(pixels)


def harder_views(folder, objects, backgrounds, rng):
    ways = {
        "plain": (lambda thing: thing, (0.15, 0.4)),
        "mirrored": (ImageOps.mirror, (0.15, 0.4)),
        "a third hidden": (lambda thing: hidden(thing, rng), (0.15, 0.4)),
        "small": (lambda thing: thing, (0.1, 0.12)),
    }
    for name, (change, widths) in ways.items():
        views = {label: list(map(change, own)) for label, own in objects.items()}
        scenes(folder / f"{name}.csv", views, backgrounds, widths, rng, count=20)
    scenes(folder / "large.csv", objects, backgrounds, (0.7, 1.0), rng, count=40, each=1, size=(480, 480))


def main(data, out):
    rng = np.random.default_rng(0)
    photographs(data / "coco-train128.zip", out, "coco", every=1)
    photographs(data / "davis-2016.zip", out, "davis", every=2)
    clutter = list(members(data / "caltech-101-subset.zip", "BACKGROUND_Google").values())
    catalogue, coil = members(data / "grocery-catalogue.zip", ""), members(data / "coil-100.zip", "")
    products = {Path(name).parent.name: [cut_out(catalogue[name])] for name in list(catalogue)[::4][:THINGS]}
    objects = {
        f"obj{number}": [cut_out(coil[f"coil-100/obj{number}__{angle}.jpg"]) for angle in range(0, 65, 5)]
        for number in range(1, 101, 100 // THINGS)
    }
    for half, things, backgrounds in (("fit", products, clutter[::2]), ("test", objects, clutter[1::2])):
        scenes(out / half / "objects.csv", things, backgrounds, (0.15, 0.4), rng)
        emblems = {f"{half}-emblem{number}": [emblem(rng)] for number in range(THINGS)}
        scenes(out / half / "emblems.csv", emblems, backgrounds, (0.1, 0.3), rng)
    harder_views(out / "views", objects, clutter[1::2], rng)
    joined = []
    for name in ("coco", "davis", "objects", "emblems"):
        with (out / "fit" / f"{name}.csv").open() as file:
            joined += [[path, f"{name}/{label}", *box] for path, label, *box in list(csv.reader(file))[1:]]
    write(out / "fit" / "all.csv", joined)


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
