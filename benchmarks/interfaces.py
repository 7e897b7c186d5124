"""Every feature through Python and the command line, cold and warm, at three sizes."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from measuring import data_folder, median_seconds, once, peak_megabytes

SIZES = {"small": 4, "usual": 20, "tenfold": 200}  # Pictures of each of 12 classes.
# Times a command from a small parent, whose own memory the child's peak would otherwise start from.
_RUNNER = """
import resource, subprocess, sys, time
started = time.perf_counter()
subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL)
print(time.perf_counter() - started, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1024)
"""


def process(arguments, cache, cores=None):
    """Seconds and peak megabytes."""
    pin = ["taskset", "-c", cores] if cores else []
    command, environment = [*pin, sys.executable, *map(str, arguments)], os.environ | {"ONESHOT_CACHE": str(cache)}
    done = subprocess.run(
        [sys.executable, "-c", _RUNNER, *command], env=environment, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    return tuple(map(float, done.stdout.split()))


def command(arguments, cache, cores=None):
    return process(["-m", "oneshot_jax", *arguments], cache, cores)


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
    import jax

    import oneshot_jax as oneshot
    from oneshot_jax.data.sources import as_pictures
    from oneshot_jax.extraction import _fresh, read_all
    from oneshot_jax.model import Features
    from oneshot_jax.training import open_data

    compiled = []
    jax.monitoring.register_event_duration_secs_listener(
        lambda event, *_, **__: compiled.append("backend_compile" in event)
    )

    def row(name, job, sizes=SIZES):
        compiled.clear()
        cold = once(lambda: job(folders["small"]))
        warm = [median_seconds(lambda s=size: job(folders[s]), 1) for size in sizes]
        print(
            f"{name:28}{cold:7.2f}{sum(compiled):9}{peak_megabytes():8.0f} ",
            *(f"{seconds:8.3f}" for seconds in warm),
            flush=True,
        )

    print(f"{'Python':28}   cold compiles peak MB  warm: small, usual, tenfold")
    row("decode", lambda folder: read_all(lambda picture: picture.image().size, as_pictures(folder)))
    known = open_data(oneshot.load_config("chopping"), folders["small"])
    for kind in ("edge-rectangles", "edges-and-colours", "salient-regions", "convnet", "dinov2"):
        features = Features.model_validate(
            {"kind": kind} | ({"steps": 2, "networks": 1} if kind == "convnet" else {})
        )
        state, slow = features.fit(known, 0), kind in ("dinov2", "salient-regions")
        row(kind, lambda folder, f=features, s=state: _fresh(f, s, as_pictures(folder)), list(SIZES)[: 3 - slow])
    row("fit chopping", lambda folder: oneshot.fit("chopping", folder))
    row("evaluate chopping", lambda folder: oneshot.evaluate("chopping", folder))
    fitted = oneshot.fit("chopping", folders["usual"])
    taught = {folder: fitted.learn_many(folder) for folder in folders.values()}
    row("learn", fitted.learn_many)
    row("predict", taught[folders["small"]].predict)
    row("match", lambda folder: fitted.match(folder / "0/0.jpg", folder / "0/1.jpg"), ["small"])
    row("save", lambda folder: taught[folder].save(root / f"{folder.name}.safetensors"))
    row("load", lambda folder: oneshot.load(root / f"{folder.name}.safetensors"))
    row("compare compare-synthetic", lambda folder: oneshot.compare("compare-synthetic"), ["small"])


def every_feature():
    with tempfile.TemporaryDirectory() as scratch:
        root = Path(scratch)
        os.environ["ONESHOT_CACHE"] = str(root / "python")
        folders = {size: write_pictures(root / size, each) for size, each in SIZES.items()}
        _through_python(root, folders)
        bare = min(process(["-c", "import jax, equinox"], root)[0] for _ in range(5))
        print(f"\n{'command line':28}   cold  peak MB   warm   over a bare import ({bare:.2f} s)")
        model, photos, out = root / "small.safetensors", root / "photos.safetensors", root / "out.safetensors"
        one, other = root / "usual/0/0.jpg", root / "usual/0/1.jpg"
        jobs = {
            "list": ["list"],
            "fit chopping, usual": ["fit", "chopping", "--data", folders["usual"], "-o", out],
            "evaluate chopping, usual": ["evaluate", "chopping", "--data", folders["usual"]],
            "learn, usual": ["learn", model, folders["usual"], "-o", out],
            "predict, one picture": ["predict", model, one],
            "predict, usual": ["predict", model, folders["usual"]],
            "predict, tenfold": ["predict", model, folders["tenfold"]],
            "match": ["match", model, one, other],
            "learn photos, one picture": ["learn", "photos", one, "-o", photos],
            "predict photos, one picture": ["predict", photos, other],
            "compare compare-synthetic": ["compare", "compare-synthetic"],
        }
        for number, (name, arguments) in enumerate(jobs.items()):
            cache = root / f"cache{number}"
            cold, peak = command(arguments, cache)
            warm = []
            for _ in range(3 if cold < 4 else 1):
                # Only compiled kernels stay: each picture is new to the feature cache.
                subprocess.run(["rm", "-rf", cache / "features"], check=True)
                warm.append(command(arguments, cache)[0])
            print(f"{name:28}{cold:7.2f}{peak:9.0f}{min(warm):7.2f}{min(warm) / bare:7.2f}", flush=True)


def real_fits():
    """From a cold command line, each with an empty cache."""
    coil = ["--data", data_folder()]
    jobs = {
        "chopping-coil100": (["chopping-coil100", *coil], None),
        "chopping-coil100, one core": (["chopping-coil100", *coil], "0"),
        "chopping on COIL-100": (["chopping", *coil], None),
        "chopping-symbols, 150,000 pictures": (["chopping-symbols"], None),
    }
    for name, (arguments, cores) in jobs.items():
        with tempfile.TemporaryDirectory() as scratch:
            seconds, peak = command(["fit", *arguments, "-o", f"{scratch}/model.safetensors"], scratch, cores)
        print(f"{name}: {seconds:.1f} s, peak {peak:.0f} MB", flush=True)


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
            taught, started = fitted.learn_many({str(n): centres[n] for n in range(count)}), time.perf_counter()
            taught.predict(queries)
            print(
                f"{fitted.config.model.kind}: 10,000 queries against {count} classes in "
                f"{time.perf_counter() - started:.1f} s, peak {peak_megabytes():.0f} MB",
                flush=True,
            )
