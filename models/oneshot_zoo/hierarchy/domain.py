"""One user's domain: its posterior, and the cues from which calibration mends what round Gaussians get wrong.

Cues are made of angles and lengths, so none says what a picture shows. A cue is NaN where there is nothing to
measure it on, such as the distance to a rival when one class is taught.
"""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
from jaxtyping import Float

from oneshot_zoo.hierarchy import posterior
from oneshot_zoo.hierarchy.space import Codes, unit

_NEAREST = 0.02  # Nearer pictures count as copies.
_RIDGE = 0.05
_MOST_UNLABELLED = 256
_BATCH_CUES = (
    *("centred", "centred rival", "outranked", "neighbours to class", "to neighbours"),
    *("class to batch", "class to batch, near", "batch to classes", "batch"),
)


def _far(cosines: np.ndarray | float) -> np.ndarray:
    """The logarithm of a cosine distance. NaN for the minus infinity that is the greatest of no cosines."""
    return np.where(np.isfinite(cosines), np.log(np.maximum(1 - cosines, 0) + _NEAREST), np.nan)


def _nearest(cosines: np.ndarray) -> np.ndarray:
    return cosines.max(-1, initial=-np.inf)


def _apart(square: np.ndarray) -> np.ndarray:
    return np.where(np.eye(len(square), dtype=bool), -np.inf, square)


def _others(values: np.ndarray, best: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each chosen column, its value and the greatest of the other columns'."""
    own, ordered = np.take_along_axis(values, best, 1), np.sort(values, 1)
    second = ordered[:, -2:-1] if values.shape[1] > 1 else np.nan
    return own, np.where(own >= ordered[:, -1:], second, ordered[:, -1:])


class Domain:
    """All that was shown: each class's examples, pictures of no class, and unlabelled ones."""

    def __init__(
        self, prior: posterior.Prior, examples: Sequence[Codes], object_prior: float, none: Codes, unlabelled: Codes
    ):
        self.prior, self.object_prior, self._none = prior, object_prior, none.directions
        directions, batch = [own.directions for own in examples], unlabelled.directions
        self.classes = posterior.Classes.of(directions)
        self._lengths = np.stack([own.lengths.mean(0) for own in examples])
        self.mixture = posterior.infer(prior, self.classes, object_prior)
        self._examples, self._means = np.concatenate(directions), self.classes.means.astype(np.float32)
        self._starts = np.cumsum(self.classes.counts) - self.classes.counts
        self._gram = self._means @ self._means.T
        # Sorted by content, so that the order of the batch does not matter.
        self._unlabelled = batch[np.argsort(unlabelled.lengths[:, 1])[:: len(batch) // _MOST_UNLABELLED + 1]]

    @cached_property
    def _predicted(self) -> tuple[posterior.Predictive, posterior.Predictive]:
        return posterior.predictives(self.classes, self.mixture)

    def log_bayes_factors(self, queries: Codes) -> Float[np.ndarray, "queries classes"]:
        return posterior.log_bayes_factors(self.prior, self.mixture, self._predicted, queries.directions)

    @cached_property
    def of_classes(self) -> dict[str, np.ndarray]:
        counts, count = self.classes.counts, len(self._means)
        own = [self._examples[start : start + size] for start, size in zip(self._starts, counts, strict=True)]
        with np.errstate(invalid="ignore", divide="ignore"):
            alike = np.where(counts > 1, (counts * np.diag(self._gram) - 1) / (counts - 1), np.nan)
            others = np.where(count > 1, (self._gram.sum(1) - np.diag(self._gram)) / (count - 1), np.nan)
        return {
            "examples": np.log(counts),
            "within": _far(alike),
            "within, nearest": np.array(
                [_far(_nearest(_apart(one @ one.T))).mean() if len(one) > 1 else np.nan for one in own]
            ),
            "class to nearest class": _far(_nearest(_apart(self._gram))),
            "class to other classes": _far(others),
            "class to nearest none": _far(_nearest(self._means @ self._none.T)),
            "class length": self._lengths[:, 0],
            "class offset": self._lengths[:, 1],
        }

    @cached_property
    def of_domain(self) -> dict[str, float]:
        """Cues that no query changes."""
        each, several = self.of_classes, self.classes.counts > 1
        nearest = np.sort(each["class to nearest class"])
        return {
            "classes": np.log(len(nearest)),
            "all within": each["within"][several].mean() if several.any() else np.nan,
            "all between": each["class to other classes"].mean(),
            "all nearest": nearest.mean(),
            "close nearest": nearest[: len(nearest) // 4 + 1].mean(),
            "all to none": each["class to nearest none"].mean(),
            "nones": np.log(len(self._none)) if len(self._none) else np.nan,
            "all lengths": each["class length"].mean(),
            "all offsets": each["class offset"].mean(),
            "objects": self.mixture.object_probability,
        }

    @cached_property
    def _precision(self) -> np.ndarray:
        return np.linalg.inv(self._gram + _RIDGE * np.eye(len(self._gram), dtype=np.float32))

    def _partial_correlations(self, cosines: np.ndarray) -> np.ndarray:
        """Of a query and a class, once what the other classes explain of both is taken out."""
        slopes = cosines @ self._precision
        left = 1 + _RIDGE - (slopes * cosines).sum(1, keepdims=True)
        return slopes / np.sqrt(slopes**2 + np.maximum(left, 1e-6) * np.diag(self._precision))

    def _of_batch(self, queries: np.ndarray, best: np.ndarray, own: np.ndarray) -> dict[str, np.ndarray]:
        if len(batch := self._unlabelled) < 5:
            return dict.fromkeys(_BATCH_CUES, np.array(np.nan))
        centre, to_classes = np.concatenate([batch, self._means]).mean(0), batch @ self._means.T
        to_batch = queries @ batch.T
        neighbours = np.argsort(np.where(to_batch > 1 - _NEAREST, np.inf, -to_batch), 1)[:, :2]
        values: tuple[Any, ...] = (
            *_others(unit(queries - centre) @ unit(self._means - centre).T, best),
            np.log((0.5 + (to_classes.T[best] > own[..., None] + 1e-4).sum(-1)) / len(batch)),
            _far(np.take_along_axis(to_classes[neighbours].mean(1), best, 1)),
            _far(np.take_along_axis(to_batch, neighbours, 1).mean(1, keepdims=True)),
            _far(np.median(to_classes, 0))[best],
            _far(np.quantile(to_classes, 0.9, 0))[best],
            _far(np.median(to_classes.max(1))),
            np.log(len(batch)),
        )
        return dict(zip(_BATCH_CUES, values, strict=True))

    def cues(self, codes: Codes, raw: np.ndarray, best: np.ndarray) -> dict[str, np.ndarray]:
        """Each broadcasts to `best`, which is queries x candidates."""
        queries, lengths = codes
        cosines, count = queries @ self._means.T, len(self._means)
        to_examples = np.maximum.reduceat(queries @ self._examples.T, self._starts, 1)
        factor, rival_factor = _others(raw, best)
        own, rival = _others(cosines, best)
        nearest, rival_nearest = _others(to_examples, best)
        partial, rival_partial = _others(self._partial_correlations(cosines), best)
        return {
            "factor": np.arcsinh(factor / 4),
            "lead": np.arcsinh((factor - rival_factor) / 4),
            "to class": _far(own),
            "to rival": _far(rival),
            "to example": _far(nearest),
            "to rival example": _far(rival_nearest),
            "to other classes": _far((cosines.sum(1, keepdims=True) - own) / (count - 1 or np.nan)),
            "to none": _far(_nearest(queries @ self._none.T))[:, None],
            "partial": np.arctanh(0.98 * partial),
            "rival partial": np.arctanh(0.98 * rival_partial),
            "length": lengths[:, :1],
            "offset": lengths[:, 1:],
            "stated": np.array(2 * self.object_prior - 1),
            **{name: values[best] for name, values in self.of_classes.items()},
            **{name: np.array(value) for name, value in self.of_domain.items()},
            **self._of_batch(queries, best, own),
        }
