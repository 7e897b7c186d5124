"""A scikit-learn classifier. Nothing else in the package imports scikit-learn."""

import os
import warnings
from collections.abc import Mapping
from typing import Any, Self

import numpy as np

from oneshot_jax.config import shipped
from oneshot_jax.config.loading import load_config
from oneshot_jax.data.dataset import Dataset
from oneshot_jax.data.given import as_pictures
from oneshot_jax.data.outliers import far_out
from oneshot_jax.data.pictures import Picture
from oneshot_jax.fitting.calibration import class_probabilities
from oneshot_jax.fitting.fitter import Fitter
from oneshot_jax.fitting.scorer import Scorer
from oneshot_jax.recognition.embedding import signals_of
from oneshot_jax.recognition.lessons import Example, judge, teach_many
from oneshot_jax.recognition.recognizer import Recognizer, load
from oneshot_jax.runtime import trees

try:
    from sklearn.base import BaseEstimator, ClassifierMixin
    from sklearn.utils import assert_all_finite
    from sklearn.utils.multiclass import check_classification_targets, unique_labels
    from sklearn.utils.validation import check_consistent_length, check_is_fitted, column_or_1d, validate_data
except ModuleNotFoundError as error:
    raise ModuleNotFoundError("oneshot_jax.sklearn needs scikit-learn: pip install scikit-learn") from error

_CLASSES_TO_CALIBRATE_ON = 8
_IMPOSSIBLE = -1e6  # scikit-learn's metrics refuse infinite scores.


def _is_fitted_model(model: Any) -> bool:
    return isinstance(model, Recognizer) or (isinstance(model, str | os.PathLike) and shipped.is_model(model))


def _all_classes(y: np.ndarray, *others: Any) -> np.ndarray:
    assert_all_finite(y, input_name="y")
    with warnings.catch_warnings():
        # As many classes as samples is what this is for.
        warnings.filterwarnings("ignore", "The number of unique classes")
        check_classification_targets(y)
        return unique_labels(y, *(one for one in others if one is not None))


def _default_scorer(rows: Dataset, changes: Mapping[str, Any]) -> Scorer:
    """A Gaussian model whose prior is learned from the very classes that it is then taught."""
    far = set(far_out([picture.array() for picture in rows.pictures]))
    rows = rows.select(row for row in range(len(rows.pictures)) if row not in far)
    repeated = rows.only(label for label, own in rows.rows.items() if len(own) > 1)
    model: dict[str, Any] = {"kind": "gaussian"}
    if not repeated.pictures:
        model["within"] = 0.1  # Nothing says how much a class varies. With little, the nearest example wins.
    elif len(repeated.classes) < _CLASSES_TO_CALIBRATE_ON:
        model["standardised"] = True  # Too few classes to choose by, and a table's columns often differ in units.
    table = {"features": {"kind": "vectors"}, "model": model, "calibration": {"folds": 4}}
    config = load_config(table, changes)
    if len(repeated.classes) < _CLASSES_TO_CALIBRATE_ON:
        return Fitter(rows, config.seed).train(config.features, config.model)
    return Fitter(repeated, config.seed).fit(config.features, config.model, config.calibration)


class OneShotClassifier(ClassifierMixin, BaseEstimator):
    """Learns each class from as little as one example. Classes are equally likely before a sample is seen.

    With no `model`, samples are rows of numbers, and a Gaussian model's prior is learned from the training classes
    themselves. Its probabilities are calibrated if eight or more classes have two or more rows.

    `model` may instead be a fitted model (a `Recognizer`, a file, or a shipped name such as `"photos"`), whose
    prior is kept and whose own classes are ignored; or a config, which is fitted on the training classes. Samples
    are then whatever its features take, such as a list of paths. `changes` alters the config by dotted key.
    """

    classes_: np.ndarray
    _targets: np.ndarray
    _pictures: list[Picture]
    _signals: Any
    _fixed: Scorer | None

    def __init__(self, model: Any = None, changes: Mapping[str, Any] | None = None):
        self.model = model
        self.changes = changes

    def _samples(self, X: Any, reset: bool) -> list[Picture]:
        rank = 1 if self.model is None else self._config.features.array_rank
        if rank == 1 or (rank is None and getattr(X, "ndim", 0) == 2 and np.asarray(X).dtype.kind in "biuf"):
            rows = validate_data(self, X, reset=reset, dtype=np.float64, copy=True)
            return [Picture(f"row {number}", row) for number, row in enumerate(rows)]
        samples = np.asarray(X).ravel() if hasattr(X, "columns") else X
        pictures = [picture for sample in samples for picture in as_pictures([sample], rank)]
        if len(pictures) != len(samples):
            raise ValueError(f"Each sample must be one picture, and {len(samples)} samples hold {len(pictures)}.")
        return list(map(self._config.data.in_range, pictures))

    def _start(self) -> None:
        self._fixed, self._pictures, self._signals = None, [], None
        if _is_fitted_model(self.model):
            if self.changes:
                raise ValueError("`changes` alters a config, and this model is already fitted.")
            fitted = self.model if isinstance(self.model, Recognizer) else load(self.model)
            self._fixed, self._config = fitted.scorer, fitted.config
        elif self.model is not None:
            self._config = load_config(self.model, self.changes)

    def _fit_scorer(self, samples: Dataset) -> Scorer:
        if self.model is None:
            return _default_scorer(samples, self.changes or {})
        config = self._config
        return Fitter(samples, config.seed).fit(config.features, config.model, config.calibration)

    def _signals_with(self, new: list[Picture], numbers: np.ndarray) -> tuple[Scorer | None, Any]:
        """The scorer, and the signals of all the samples so far. `numbers` are all their classes."""
        if self._fixed:
            signals = signals_of(self._fixed, new)
            return self._fixed, signals if self._signals is None else trees.concatenate([self._signals, signals])
        if numbers.min() == numbers.max():
            return None, None  # One class is always the answer, and no prior can be learned from it.
        scorer = self._fit_scorer(Dataset(self._pictures + new, [f"{number:09}" for number in numbers]))
        return scorer, scorer.signals(self._pictures + new)

    def _add(self, X: Any, y: Any, classes: Any, reset: bool) -> Self:
        if y is None:
            raise ValueError(f"{type(self).__name__} requires y to be passed, but the target y is None.")
        if reset:
            self._start()
        new, y = self._samples(X, reset), column_or_1d(y, warn=True)
        check_consistent_length(new, y)
        classes = _all_classes(y, classes, None if reset else self.classes_)
        targets = y if reset else np.concatenate([self._targets, y])
        numbers, pictures = np.searchsorted(classes, targets), self._pictures + new
        scorer, signals = self._signals_with(new, numbers)
        self._taught, self._lessons = np.unique(numbers), []
        if scorer:
            examples = [Example(one.name, one.digest, trees.take(signals, row)) for row, one in enumerate(pictures)]
            by_class = [[examples[row] for row in np.flatnonzero(numbers == number)] for number in self._taught]
            self._lessons = teach_many(scorer, by_class)
        self._scorer, self._pictures, self._signals = scorer, pictures, signals
        self._targets, self.classes_ = targets, classes
        return self

    def fit(self, X: Any, y: Any) -> Self:
        """Learn the classes of `y`, and forget any earlier ones."""
        return self._add(X, y, None, reset=True)

    def partial_fit(self, X: Any, y: Any, classes: Any = None) -> Self:
        """Add examples, of old classes or new. The result is that of `fit` on all the samples so far."""
        return self._add(X, y, classes, reset=not hasattr(self, "classes_"))

    def _log_bayes_factors(self, X: Any) -> np.ndarray:
        check_is_fitted(self)
        pictures = self._samples(X, reset=False)
        factors = np.full((len(pictures), len(self.classes_)), _IMPOSSIBLE)
        if self._scorer is None:
            factors[:, self._taught] = 0
        else:
            codes = self._scorer.encode(signals_of(self._scorer, pictures))
            factors[:, self._taught] = judge(self._scorer, self._lessons)(codes)[-1].clip(_IMPOSSIBLE / 2)
            if self.model is None and len(self._targets) == len(self._taught):
                # Single examples cannot show how columns vary together, so all count as one piece of evidence.
                factors /= self.n_features_in_
        return factors

    def decision_function(self, X: Any) -> np.ndarray:
        """Each class's log Bayes factor against none of them; for two classes, the second's against the first."""
        factors = self._log_bayes_factors(X)
        return (factors[:, 1] - factors[:, 0] if len(self.classes_) == 2 else factors).astype(np.float32)

    def predict_proba(self, X: Any) -> np.ndarray:
        """The posterior over `classes_`, given that the sample is of one of them."""
        return class_probabilities(self._log_bayes_factors(X), np.inf)[:, :-1].astype(np.float32)

    def predict(self, X: Any) -> np.ndarray:
        """The likeliest class. Unlike a `Recognizer`, it never says none of these."""
        best = self._log_bayes_factors(X).argmax(1)
        return self.classes_[best]
