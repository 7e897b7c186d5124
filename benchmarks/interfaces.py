"""Every feature through Python and the command line, cold and warm, at three sizes."""

import os
import tempfile
from pathlib import Path

from cold_and_warm import command_table, forget_features, python_table
from measuring import once, peak_megabytes, process

SIZES = {"small": 4, "usual": 12, "tenfold": 120}  # Pictures of each of 12 classes.
FEATURES = [
    {"kind": "edges-and-colours"},
    {"kind": "edge-rectangles"},
    {"kind": "salient-regions", "whole": True, "mirrored": True},
    {"kind": "convnet", "steps": 2},
    {"kind": "dinov2"},
]
SHIPPED_WITH = {"salient-regions": "constellation", "convnet": "convnet"}


def write_pictures(folder, each):
    """JPEGs of random sizes, cut from one random scene a class: nothing was tuned on them."""
    import numpy as np
    from PIL import Image

    for label in range(12):
        rng = np.random.default_rng([each, label])
        scene = Image.fromarray(rng.integers(256, size=(12, 12, 3), dtype=np.uint8)).resize((400, 300), 3)
        (folder / str(label)).mkdir(parents=True)
        for number, box in enumerate((rng.integers(40, size=(each, 4)) + np.array([0, 0, 360, 260])).tolist()):
            scene.crop(box).point(lambda v, n=number: v + n % 7).save(folder / f"{label}/{number}.jpg")
    return folder


def _through_python(root, folders):
    import oneshot_jax as oneshot
    from oneshot_jax.data.given import as_pictures
    from oneshot_jax.fitting.extraction import _fresh, read_all
    from oneshot_jax.model import Features
    from oneshot_jax.training import open_data

    any_row = python_table()

    def row(name, job, inputs=None):
        any_row(name, job, inputs or list(folders.values()))

    row("decode", lambda folder: read_all(lambda picture: picture.image().size, as_pictures(folder)))
    known = open_data(oneshot.load_config("chopping"), folders["small"])
    for table in FEATURES:
        features = Features.model_validate(table)
        state = features.fit(known, 0)
        row(features.kind, lambda folder, f=features, s=state: _fresh(f, s, as_pictures(folder)))
    row("fit chopping", lambda folder: oneshot.fit("chopping", folder))
    paper = open_data(oneshot.load_config("chopping-symbols", {"data.per_class": 20}), None)
    row(
        "fit 16, 100, 1,000 CMIM splits",
        lambda splits: oneshot.fit("chopping-symbols", paper, changes={"model.splits": splits}),
        [16, 100, 1000],
    )
    row("evaluate chopping", lambda folder: oneshot.evaluate("chopping", folder))
    fitted = oneshot.fit("chopping", folders["usual"])
    taught = {folder: fitted.learn_many(folder) for folder in folders.values()}
    row("learn", fitted.learn_many)
    row("predict", taught[folders["small"]].predict)
    row("match", lambda folder: fitted.match(folder / "0/0.jpg", folder / "0/1.jpg"), [folders["small"]])
    row("save", lambda folder: taught[folder].save(root / f"{folder.name}.safetensors"))
    row("load", lambda folder: oneshot.load(root / f"{folder.name}.safetensors"))
    row(
        "compare 1, 3, 30 examples",
        lambda shots: oneshot.compare("compare-synthetic", changes={"compare.shots": shots}),
        [1, 3, 30],
    )
    for table in FEATURES[1:-1]:
        config, changes = SHIPPED_WITH.get(table["kind"], "chopping"), {"features": table, "calibration.folds": 0}
        fitted = oneshot.fit(config, folders["small"], changes=changes)
        fitted.learn_many(folders["small"] / "0").save(root / table["kind"])


def _through_command_line(root, folders):
    model, photos, out = root / "small.safetensors", root / "photos.safetensors", root / "out.safetensors"
    one, other, sizes = root / "usual/0/0.jpg", root / "usual/0/1.jpg", folders.values()
    jobs = {
        "list": [["list"]],
        "fit chopping": [["fit", "chopping", "--data", folder, "-o", out] for folder in sizes],
        "evaluate chopping": [["evaluate", "chopping", "--data", folder] for folder in sizes],
        "learn": [["learn", model, folder, "-o", out] for folder in sizes],
        "predict": [["predict", model, folder] for folder in sizes],
        "predict, one picture": [["predict", model, one]],
        "match": [["match", model, one, other]],
        **{f"predict one, {table['kind']}": [["predict", root / table["kind"], one]] for table in FEATURES[1:-1]},
        "learn one, photos": [["learn", "photos", one, "-o", photos]],
        "predict one, photos": [["predict", photos, other]],
        "compare compare-synthetic": [["compare", "compare-synthetic"]],
    }
    command_table(root, jobs)


def every_feature():
    with tempfile.TemporaryDirectory() as scratch:
        root = Path(scratch)
        os.environ["ONESHOT_CACHE"] = str(root / "python")
        folders = {size: write_pictures(root / size, each) for size, each in SIZES.items()}
        _through_python(root, folders)
        _through_command_line(root, folders)


def programs():
    """`heavy-tailed` on vectors of 64 numbers: 10, 30 and 300 classes of 12 each."""
    import numpy as np

    import oneshot_jax as oneshot

    with tempfile.TemporaryDirectory() as scratch:
        root, rng = Path(scratch), np.random.default_rng(0)
        os.environ["ONESHOT_CACHE"] = str(root / "python")
        (config := root / "own.toml").write_text('[features]\nkind = "vectors"\n[model]\nkind = "heavy-tailed"\n')
        sets = [root / f"{count}.npz" for count in (10, 30, 300)]
        for path in sets:
            labels = np.arange(int(path.stem)).repeat(12)
            vectors = rng.normal(size=(len(labels), 64))[labels] + rng.standard_t(4, (len(labels), 64))
            np.savez(path, features=vectors, labels=labels)
        row, fitted, taught = python_table(), root / "fitted", root / "taught"
        row("fit", lambda data: oneshot.fit(config, data), sets)
        (model := oneshot.fit(config, sets[1])).save(fitted)
        row("learn", model.learn_many, sets)
        (model := model.learn_many(sets[0])).save(taught)
        row("predict, among 10 classes", model.predict, sets)
        row("check", lambda data: oneshot.check(config, data), sets)
        jobs = {
            "fit": [["fit", config, "--data", data, "-o", root / "out"] for data in sets],
            "learn": [["learn", fitted, data, "-o", root / "out"] for data in sets],
            "predict, among 10 classes": [["predict", taught, data] for data in sets],
            "check": [["check", config, "--data", data] for data in sets],
        }
        command_table(root, jobs)


def pretrained():
    """`find` with `scenes`, and `embed` with `photos`: 1, 4 and 40 pictures."""
    import oneshot_jax as oneshot

    with tempfile.TemporaryDirectory() as scratch:
        root = Path(scratch)
        os.environ["ONESHOT_CACHE"] = str(root / "python")
        example, *others = sorted(write_pictures(root / "pictures", 4).glob("*/*.jpg"))
        sets, row = [others[:count] for count in (1, 4, 40)], python_table()
        (scenes := oneshot.load("scenes").learn("it", example, (50, 50, 200, 180))).save(root / "taught")
        row("find", scenes.find, sets)
        row("embed", oneshot.load("photos").embed, sets)
        jobs = {
            "find": [["find", root / "taught", *paths] for paths in sets],
            "embed": [["embed", "photos", *paths, "-o", root / "out.npz"] for paths in sets],
        }
        command_table(root, jobs)


def one_prediction():
    """A whole command for one new picture, once its kernels are in the cache."""
    import oneshot_jax as oneshot

    with tempfile.TemporaryDirectory() as scratch:
        root = Path(scratch)
        folder, commands = write_pictures(root / "pictures", 4), {"import jax": ["-c", "import jax"]}
        for name in ("chopping", "constellation", "photos"):
            changes = {"calibration.folds": 0}
            fitted = oneshot.load(name) if name == "photos" else oneshot.fit(name, folder, changes=changes)
            fitted.learn_many(folder / "0").save(root / name)
            commands[name] = ["-m", "oneshot_jax", "predict", root / name, folder / "1/0.jpg"]

        def seconds(arguments):
            forget_features(root)
            return process(arguments, root)[0]

        rounds = [[seconds(arguments) for arguments in commands.values()] for _ in range(4)]
        warm = [min(own) for own in zip(*rounds, strict=True)]
        for name, cold, own in zip(commands, rounds[0], warm, strict=True):
            print(f"{name}: {cold:.2f} s at first, then {own:.2f} s, {own / warm[0]:.2f} times the import")


def many_classes():
    """Vectors the size of DINOv2's."""
    import numpy as np

    import oneshot_jax as oneshot

    rng = np.random.default_rng(0)
    centres = rng.normal(size=(1100, 384)).astype(np.float32)
    known = centres[1000:].repeat(10, 0) + rng.normal(size=(1000, 384)), np.arange(100).repeat(10)
    queries = centres[rng.integers(1000, size=10_000)] + rng.normal(size=(10_000, 384)).astype(np.float32)
    for config in ("gaussian-dinov2", "chopping-dinov2"):
        fitted = oneshot.fit(config, known, changes={"features.kind": "vectors", "calibration.folds": 1})
        for count in (100, 1000):
            taught = fitted.learn_many({str(n): centres[n] for n in range(count)})
            seconds = once(lambda taught=taught: taught.predict(queries))
            print(
                f"{fitted.config.model.kind}: 10,000 queries against {count} classes in "
                f"{seconds:.1f} s, peak {peak_megabytes():.0f} MB",
                flush=True,
            )
