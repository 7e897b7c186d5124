"""Rebuild the shipped model: python benchmarks/photos/build.py DATA configs/photos.safetensors"""

import argparse
from pathlib import Path

import library

from oneshot_jax.fitting.scorer import Scorer
from oneshot_jax.recognition.lessons import KnownPictures
from oneshot_jax.recognition.recognizer import Recognizer

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("data", type=Path, help="The folder of archives that docs/photos.md lists.")
parser.add_argument("output", type=Path)
parser.add_argument("--keep", type=Path, default=Path("build/photos"), help="A folder for the embeddings.")
arguments, config = parser.parse_args(), library.CONFIG

fitted = library.read(arguments.data, config.features, arguments.keep).for_fitting()
known, names = fitted.known(), [f"{label}/{name}" for label, name in zip(fitted.labels, fitted.names, strict=True)]
scorer = Scorer(
    config.features, config.features.fit(None, config.seed), config.model, config.model.fit(known), config.seed
)
Recognizer(config, scorer, KnownPictures(len(known.labels), names, fitted.digests)).save(arguments.output)
