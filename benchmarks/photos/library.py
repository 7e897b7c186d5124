"""Every shelf's embeddings, and the part of them that `photos` may be fitted on."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
from shelves import SHELVES

import oneshot_jax as oneshot
from oneshot_jax.data.pictures import Picture
from oneshot_jax.fitting.extraction import extract
from oneshot_jax.model import Features, Known
from oneshot_jax.recognition.lessons import as_rows
from oneshot_jax.runtime import trees

CONFIG = oneshot.load_config(Path(__file__).with_name("photos.toml"))
# Most of DAVIS's and COCO's pictures are not for commercial use, and the fit does as well without them.
_FOR_TESTING = ("davis+", "coco+", "cifar+cifar_fs/")
_COIL_OBJECTS_FITTED = 60  # The others stay unseen for `oneshot evaluate photos`.


class Library(NamedTuple):
    signals: np.ndarray
    labels: np.ndarray
    """`source+shelf/kind` or `source+shelf/kind/object`."""
    names: np.ndarray
    digests: np.ndarray
    """Of the files that the pictures were made from."""

    def known(self) -> Known:
        labels, classes = np.unique(self.labels, return_inverse=True)
        return Known(self.signals, classes, self.signals, CONFIG.seed, labels=labels.tolist())

    def for_fitting(self, without: str | None = None) -> Library:
        def is_kept(label: str) -> bool:
            is_spared = label.startswith("coil+") and int(label.rpartition("obj")[2]) > _COIL_OBJECTS_FITTED
            return not (is_spared or label.startswith((*_FOR_TESTING, f"{without}+")))

        return trees.take(self, np.array([is_kept(label) for label in self.labels]))


def read(data: Path, features: Features, folder: Path) -> Library:
    """Each shelf's embeddings are kept in `folder`, and used again."""
    parts = []
    folder.mkdir(parents=True, exist_ok=True)
    for source, shelves in SHELVES.items():
        for shelf in shelves:
            if not (path := folder / f"{shelf.__name__}-{trees.digest(repr(features.table()))[:8]}.npz").exists():
                shots = list(shelf(data, np.random.default_rng(0)))
                pictures = [Picture(f"{number}", shot.image) for number, shot in enumerate(shots)]
                originals = [shot.original or picture for shot, picture in zip(shots, pictures, strict=True)]
                np.savez(
                    path,
                    signals=extract(features, features.fit(None, CONFIG.seed), pictures),
                    labels=[f"{source}+{shelf.__name__}/{shot.kind}/{shot.thing}".rstrip("/") for shot in shots],
                    names=[Path(picture.name).name for picture in originals],
                    digests=as_rows([picture.digest for picture in originals]),
                )
            parts.append(Library(**np.load(path)))
    return trees.concatenate(parts)
