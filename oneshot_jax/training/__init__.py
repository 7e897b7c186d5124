"""`fit`: from a config and known classes to a recognizer."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from oneshot_jax.config.loading import load_config
from oneshot_jax.config.schema import Config
from oneshot_jax.data.dataset import Dataset
from oneshot_jax.data.sources import as_pictures, conflicts, open_dataset
from oneshot_jax.fitting.extraction import check_readable, read_all
from oneshot_jax.fitting.fitter import Fitter
from oneshot_jax.model import optional
from oneshot_jax.recognition.lessons import KnownPictures
from oneshot_jax.recognition.recognizer import Recognizer
from oneshot_jax.runtime.errors import OneshotError, note


def open_data(config: Config, data: Any, background: Any = None, most: int | None = None) -> Dataset:
    """The config's data, or the user's in its place, with no picture in it twice."""
    rank = config.features.array_rank
    dataset = open_dataset(data, config.data, rank).within(most)
    if background is not None:
        dataset = replace(dataset, background=as_pictures(background, rank))
    pictures, count = [*dataset.pictures, *dataset.background], len(dataset.pictures)
    # Known pictures may also be given as background on purpose, as they are when there is none.
    checked = pictures if background is None else pictures[:count]
    labels = [*dataset.labels, *[""] * len(dataset.background)][: len(checked)]
    digests = read_all(lambda picture: picture.digest, checked)
    copies, first = conflicts(digests, labels), {digest: row for row, digest in reversed(list(enumerate(digests)))}
    # A copy within a class would pass for a second view of the thing, and make probabilities overconfident.
    repeats = {row for row, digest in enumerate(digests) if first[digest] != row}
    doubtful = repeats | {row for rows in copies for row in rows}
    try:
        check_readable(config.features, [pictures[row] for row in doubtful])
    except OneshotError:
        return dataset  # Empty files are all alike. They are named with the other broken ones when read.
    # One of the labels is wrong, and the picture could leak from known to test classes.
    for rows in copies:
        note(f"Left out one picture with two labels: {' and '.join(pictures[row].name for row in rows)}.")
    if alike := repeats - {row for rows in copies for row in rows}:
        note(f"Left out {len(alike)} copies of other pictures in their class, such as {pictures[min(alike)].name}.")
    kept = [row for row in range(len(pictures)) if row not in doubtful]
    dataset = replace(dataset, background=[pictures[row] for row in kept if row >= count])
    return dataset.select(row for row in kept if row < count)


def _check_extensible(earlier: Recognizer, config: Config, known: KnownPictures) -> None:
    for part in ("seed", "features", "calibration"):
        if getattr(earlier.config, part) != getattr(config, part):
            raise OneshotError(f"To extend a model, the config's {part} must be as it was in the first fit.")
    if not np.array_equal(earlier.known.digests, known.digests) or earlier.known.names != known.names:
        raise OneshotError("To extend a model, give the same known pictures and labels as in the first fit.")
    if not optional.can_extend(config.model, earlier.config.model):
        raise OneshotError(
            "The config's model does not extend the saved one: it must ask for a larger total and be "
            f"otherwise the same. The saved one has {earlier.config.model.table()}."
        )


def fit(
    config: Any,
    data: Any = None,
    *,
    background: Any = None,
    extend: Recognizer | None = None,
    changes: Mapping[str, Any] | None = None,
) -> Recognizer:
    """Learn a prior from known classes.

    `config` is a path, a shipped name or a dict, and `changes` alters it by dotted key. `data` is a folder
    or zip with a folder a class, a dict from label to pictures, or a tuple (pictures, labels). `extend` is
    an earlier fit to add to; its classes are relearned.
    """
    config = load_config(config, changes)
    dataset = open_data(config, data, background, config.data.known_pictures)
    known, fitter = KnownPictures.of(dataset), Fitter(dataset, config.seed)
    if extend:
        _check_extensible(extend, config, known)
        fitter.continue_from(extend.scorer, config.calibration)
    recognizer = Recognizer(config, fitter.fit(config.features, config.model, config.calibration), known)
    if not extend:
        return recognizer
    recognizer = replace(recognizer, keeps_thumbnails=extend.keeps_thumbnails, revisions=extend.revisions)
    return recognizer.with_examples({label: lesson.examples for label, lesson in extend.lessons.items()})
