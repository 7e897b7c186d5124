"""The pretrained networks beside other runtimes, and what coarser arithmetic does to errors."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from measuring import data_folder, median_seconds

import oneshot_jax as oneshot
from oneshot_jax.runtime import processor
from oneshot_jax.runtime.batches import in_batches
from oneshot_jax.training import open_data
from oneshot_zoo.features.vit.features import Dinov2Embedding, SiglipEmbedding

ARITHMETICS = ["float32", *["bfloat16"] * processor.has_bfloat16(), "int8"]
PEERS = [
    "torch float32",
    "torch compiled",
    *["torch bfloat16", "torch bfloat16 compiled"] * processor.has_bfloat16(),
]
PEERS += ["onnxruntime float32", "onnxruntime int8", "openvino default", "openvino int8"]


def _pixels(features, name, classes, each):
    data = open_data(oneshot.load_config("gaussian-dinov2"), data_folder() / name)
    rng = np.random.default_rng(0)
    chosen = rng.permutation([label for label in data.classes if len(data.rows[label]) >= each])[:classes]
    rows = np.concatenate([rng.permutation(data.rows[label])[:each] for label in chosen])
    return np.stack([features.prepare(picture) for picture in data.at(rows)])


def _unit(vectors):
    return vectors / np.linalg.norm(vectors, axis=-1, keepdims=True)


def _extractor(features, arithmetic):
    features = features.replace(arithmetic=arithmetic)
    return features.extractor(features.fit(None, 0))


def _peer(name, weights, folder):
    """Its last line. ONNXRUNTIME_PYTHON and the like name a Python that has a peer which this one lacks."""
    python = os.environ.get(f"{name.split()[0].upper()}_PYTHON", sys.executable)
    script = Path(__file__).with_name("backbone_peers.py")
    done = subprocess.run([python, script, name, weights, folder], capture_output=True, text=True)
    if done.returncode:
        return print(f"{name} was not run: {done.stderr.strip().rpartition('\n')[2]}", flush=True)
    return done.stdout.strip().rpartition("\n")[2]


def _beside_peers(features):
    pixels, stem = _pixels(features, "caltech-101-subset.zip", 16, 1), features.network(features.fit(None, 0)).stem
    exact, seconds = _unit(in_batches(_extractor(features, "float32"), pixels, features.batch)), {}

    def report(name, each, embeddings):
        seconds[name], cosine = each, (_unit(embeddings) * exact).sum(1).mean()
        print(f"{name}: {1e3 * each:.0f} ms a picture, mean cosine {cosine:.4f}", flush=True)

    for arithmetic in ARITHMETICS:
        run = _extractor(features, arithmetic)
        each = median_seconds(lambda run=run: run(pixels[: features.batch]), 3) / features.batch
        report(arithmetic, each, in_batches(run, pixels, features.batch))
    with tempfile.TemporaryDirectory() as folder:
        normal = np.moveaxis(np.float32((pixels / 255 - stem.pixel_mean) / stem.pixel_deviation), 3, 1)
        np.save(f"{folder}/pixels.npy", np.ascontiguousarray(np.split(normal, len(normal) // features.batch)))
        _peer("torch export", features.weights, folder)
        for name in PEERS:
            if each := _peer(name, features.weights, folder):
                report(name, float(each), np.load(f"{folder}/embeddings.npy"))
    if fastest := min(set(seconds) & set(PEERS), key=seconds.get, default=None):
        print(f"{fastest} over ours:", *(f"{one} {seconds[fastest] / seconds[one]:.2f}" for one in ARITHMETICS))


def dinov2():
    _beside_peers(Dinov2Embedding())


def siglip():
    _beside_peers(SiglipEmbedding(size=160))


def _class_errors(embeddings):
    """Of the nearest example by cosine, over every way of choosing one example of each class."""
    cosines, errors = np.einsum("aid,bjd->aibj", *[_unit(embeddings)] * 2), []
    for number, own in enumerate(cosines):
        beaten = (np.delete(own, number, 1)[:, None] < own[:, number, :, None, None]).mean(-1).prod(-1)
        errors.append(1 - beaten[~np.eye(len(own), dtype=bool)].mean())
    return np.array(errors)


def arithmetic_errors(classes=30, each=4):
    def summary(errors):
        return f"{100 * errors.mean():.1f} ± {196 * errors.std(ddof=1) / classes**0.5:.1f}"

    features = Dinov2Embedding()
    for name in ("coil-100.zip", "caltech-101-subset.zip", "grocery.zip"):
        pixels = _pixels(features, name, classes, each)
        embedded = (in_batches(_extractor(features, one), pixels, features.batch) for one in ARITHMETICS)
        exact, *coarse = (_class_errors(one.reshape(classes, each, -1)) for one in embedded)
        changes = (
            f"{one} adds {summary(errors - exact)}" for one, errors in zip(ARITHMETICS[1:], coarse, strict=True)
        )
        print(f"{name}, {classes}-way from one picture: error {summary(exact)}%", *changes, sep="; ", flush=True)
