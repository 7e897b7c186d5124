"""`fit`: from a config and known classes to a recognizer."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from oneshot_jax.config.loading import load_config
from oneshot_jax.config.schema import Config
from oneshot_jax.data.dataset import Dataset
from oneshot_jax.data.given import as_pictures
from oneshot_jax.data.labels import NONE_OF_THESE
from oneshot_jax.data.outliers import far_out
from oneshot_jax.data.pictures import Picture
from oneshot_jax.data.sources import conflicts, open_dataset
from oneshot_jax.fitting.extraction import check_readable, read_all
from oneshot_jax.fitting.fitter import Fitter
from oneshot_jax.model import optional
from oneshot_jax.recognition.lessons import KnownPictures
from oneshot_jax.recognition.recognizer import Recognizer
from oneshot_jax.runtime.errors import OneshotError, note


def _without_outliers(dataset: Dataset) -> Dataset:
    pictures = [*dataset.pictures, *dataset.background]
    if not (far := set(far_out(read_all(Picture.array, pictures)))):
        return dataset
    note(
        f"Left out {len(far)} array(s) that lie over a hundred times as far out as the others, such as "
        f"{pictures[min(far)].name}. Does a number in it stand for a missing value?"
    )
    return _keeping(dataset, [row for row in range(len(pictures)) if row not in far])


def _keeping(dataset: Dataset, rows: list[int]) -> Dataset:
    """Background pictures are numbered on from the labelled ones."""
    count = len(dataset.pictures)
    dataset = replace(dataset, background=[dataset.background[row - count] for row in rows if row >= count])
    return dataset.select(row for row in rows if row < count)


def open_data(config: Config, data: Any, background: Any = None, most: int | None = None) -> Dataset:
    """The config's data, or the user's in its place, with no picture in it twice."""
    rank = config.features.array_rank
    dataset = open_dataset(data, config.data, rank).with_background(NONE_OF_THESE).within(most)
    if background is not None:
        dataset = replace(dataset, background=as_pictures(background, rank))
    dataset = replace(
        _without_outliers(dataset) if rank else dataset,
        grouped=dataset.grouped or isinstance(config.model, optional.Grouped),
    )
    in_range = config.data.in_range
    dataset = replace(
        dataset, pictures=[*map(in_range, dataset.pictures)], background=[*map(in_range, dataset.background)]
    )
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
    return _keeping(dataset, [row for row in range(len(pictures)) if row not in doubtful])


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

    `config` is a path, a shipped name or a dict, and `changes` alters it by dotted key. `data` is a folder or
    archive with a folder for each class, a CSV or `.npz` file, a dict from label to pictures, or a tuple
    `(pictures, labels)`. `background` is pictures of no class. `extend` is an earlier fit to add to; its classes
    are relearned.
    """
    config = load_config(config, changes)
    if extend:  # The same classes must be held out as before.
        config = config.with_data(groups=extend.config.data.groups)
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
