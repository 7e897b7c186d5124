import contextlib
import subprocess
import sys
from pathlib import Path

import jax
import numpy as np
from PIL import Image

from oneshot_jax.distributions.dirichlet import Dirichlet
from oneshot_jax.distributions.normal_wishart import NormalWishart
from oneshot_zoo.constellation.parameters import Hyperparameters
from oneshot_zoo.constellation.problem import PartsProblem
from oneshot_zoo.constellation.scenes import Scene

ROOT = Path(__file__).parents[1]
CHOPPING = {
    "features": {"kind": "edge-rectangles", "size": 28, "count": 512},
    "model": {"kind": "chopping", "splits": 64, "learner": {"kind": "ridge"}},
    "calibration": {"lessons": 24},
    "protocol": {"kind": "pairs", "pairs": 200},
}
CMIM = {"model.learner": {"kind": "cmim-perceptron", "selected": 64, "pictures": 128}, "model.splits": 16}
CHOPPING_TOML = """\
[features]
kind = "edge-rectangles"
size = 28
count = 512

[model]
kind = "chopping"
splits = 64

[calibration]
lessons = 24

[protocol]
kind = "pairs"
pairs = 200
"""


def write_folder(folder, dataset):
    for label, rows in dataset.rows.items():
        (folder / label).mkdir(parents=True)
        for number, picture in enumerate(dataset.at(rows)):
            Image.fromarray(picture.source).save(folder / label / f"{number:02}.png")
    return folder


def factors(recognizer, pictures):
    return np.array([list(p.log_bayes_factors.values()) for p in recognizer.predict(pictures)], float)


def python(*arguments, **options):
    command = [sys.executable, *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, timeout=400, **options)
    assert done.returncode == 0, done.stderr
    return done.stdout


@contextlib.contextmanager
def compilations():
    seen = []

    def listen(event, *_, **details):
        if event.endswith("jaxpr_to_mlir_module_duration"):
            seen.append(details)

    jax.monitoring.register_event_duration_secs_listener(listen)
    try:
        yield seen
    finally:
        jax.monitoring.unregister_event_duration_listener(listen)


def scenery(seed, width=200, height=140):
    """A colour picture with structure at several scales."""
    rng = np.random.default_rng(seed)
    layers = (Image.fromarray(rng.integers(256, size=(n, n, 3), dtype=np.uint8)) for n in (4, 9, 20))
    mean = np.mean([np.asarray(layer.resize((width, height), Image.Resampling.BICUBIC)) for layer in layers], 0)
    return (2 * mean - 128).clip(0, 255).astype(np.uint8)


def random_scenes(seed, counts, regions, dimensions=2):
    rng, size = np.random.default_rng(seed), (len(counts), regions)
    position, appearance = rng.random((*size, 2)), rng.normal(size=(*size, dimensions))
    position[..., 0].sort()
    log_background = -(appearance**2 + np.log(2 * np.pi)).sum(-1) / 2
    present = np.arange(regions) < np.array(counts)[:, None]
    return Scene(position, rng.uniform(0.15, 0.3, size), appearance, log_background, present)


def simple_prior(parts, components=1, dimensions=2):
    size = 2 * parts - 2
    shape = NormalWishart.around(np.tile([1.0, 0], (components, parts - 1)), np.eye(size), 0.7, size + 6.0)
    looks = NormalWishart.around(
        np.zeros((components, parts, dimensions)), 0.5 * np.eye(dimensions), 0.8, dimensions + 6.0
    )
    return Hyperparameters(shape, looks, Dirichlet(np.full(components, 1.5)))


def small_problem(seed=0, counts=(5, 4, 5), parts=2, components=1, regions=5):
    return PartsProblem.of(simple_prior(parts, components), random_scenes(seed, counts, regions))
