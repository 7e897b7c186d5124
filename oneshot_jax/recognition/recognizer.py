"""The object that users hold: a fitted model and the classes it has been taught."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from oneshot_jax.data.folders import normalised
from oneshot_jax.data.pictures import Picture
from oneshot_jax.data.sources import as_pictures, conflicts, named_pictures
from oneshot_jax.fitting.calibration import class_probabilities, sigmoid
from oneshot_jax.fitting.extraction import read_all
from oneshot_jax.recognition import storage
from oneshot_jax.recognition.lessons import Example, Lesson, teach, thumbnail
from oneshot_jax.runtime import trees
from oneshot_jax.runtime.devices import job_map
from oneshot_jax.runtime.errors import OneshotError, suggestion
from oneshot_jax.runtime.files import PathLike
from oneshot_jax.runtime.progress import track


def _finite_or_none(value: float) -> float | None:
    return value if value > -np.inf else None


class Match(NamedTuple):
    same: bool
    probability: float
    """That the two pictures show the same thing."""
    log_bayes_factor: float | None


@dataclass(frozen=True, eq=False)
class Prediction:
    path: str
    label: str | None
    """`None` for none of the learned classes."""
    probability: float
    """Of that answer."""
    picture: Picture = field(repr=False)
    # Rows of arrays that all the predictions of a call share: a dict each would not fit in memory.
    _labels: Sequence[str] = field(repr=False)
    _log_bayes_factors: np.ndarray = field(repr=False)
    _probabilities: np.ndarray = field(repr=False)

    @property
    def log_bayes_factors(self) -> dict[str, float | None]:
        """`None` where the picture cannot hold the thing."""
        return dict(zip(self._labels, map(_finite_or_none, self._log_bayes_factors.tolist()), strict=True))

    @property
    def probabilities(self) -> dict[str | None, float]:
        """The posterior over the labels and `None`."""
        return dict(zip([*self._labels, None], self._probabilities.tolist(), strict=True))

    def as_json(self) -> dict[str, Any]:
        return {
            "path": self.path,
            "label": self.label,
            "probability": self.probability,
            "probability_of_none": float(self._probabilities[-1]),
            "log_bayes_factors": self.log_bayes_factors,
        }


@dataclass(frozen=True, eq=False, repr=False)
class Recognizer(storage.Contents):
    """Never changed in place: `learn` and `forget` return a new one."""

    def __repr__(self) -> str:
        return f"<Recognizer: {self.config.model.kind} on {self.config.features.kind}, {self.labels}>"

    @property
    def labels(self) -> dict[str, int]:
        """Each learned label, with its number of examples."""
        return {label: len(lesson.examples) for label, lesson in self.lessons.items()}

    def _pictures(self, pictures: Any) -> list[Picture]:
        return as_pictures(pictures, self.config.features.array_rank)

    def learn(self, label: str, examples: Any) -> "Recognizer":
        """Add a class, or more examples of one already learned."""
        return self.learn_many({label: examples})

    def learn_many(self, examples: Any) -> "Recognizer":
        """Add classes from a dict of labels to pictures, or from paths.

        Below a path, each folder is a class, and each loose picture is a class named by its stem.
        Given several folders or zips, each one's name is its pictures' label, or the start of it.
        """
        if isinstance(examples, Mapping):
            given = {label: self._pictures(pictures) for label, pictures in examples.items()}
            if empty := [label for label, pictures in given.items() if not pictures]:
                raise OneshotError(f"No examples were given for '{empty[0]}'.")
            named = [(label, picture) for label, pictures in given.items() for picture in pictures]
        else:
            named = named_pictures(examples, self.config.features.array_rank)
        if not named or not all(isinstance(label, str) and label.strip() for label, _ in named):
            raise OneshotError("Learning needs pictures, each with a label that is some text.")
        pictures = [picture for _, picture in named]
        signals = self.scorer.signals(pictures)
        small = read_all(lambda picture: b"" if self.config.features.array_rank else thumbnail(picture), pictures)
        added = defaultdict(list)
        for row, (label, picture) in enumerate(named):
            example = Example(
                picture.name, picture.digest, trees.take(signals, row), small[row], None, picture.digest
            )
            added[normalised(label)].append(example)
        return self.with_examples(added)

    def with_examples(self, added: Mapping[str, Sequence[Example]]) -> "Recognizer":
        """Relearn, from the prior, each class that gains examples."""
        examples = {label: list(lesson.examples) for label, lesson in self.lessons.items()}
        for label, new in added.items():
            examples[label] = [*examples.get(label, []), *new]
        every = [(label, example) for label in examples for example in examples[label]]
        for rows in conflicts((example.digest for _, example in every), [label for label, _ in every]):
            places = " and ".join(f"{every[row][1].name} ('{every[row][0]}')" for row in rows)
            raise OneshotError(f"One picture is given two labels: {places}.")
        taught = track(job_map(lambda label: teach(self.scorer, examples[label]), added), "Learning", len(added))
        lessons = {**self.lessons, **dict(zip(added, taught, strict=True))}
        return replace(self, lessons=dict(sorted(lessons.items())))

    def _check_learned(self, label: str) -> None:
        if label not in self.lessons:
            raise OneshotError(f"'{label}' has not been learned. {suggestion(label, self.lessons)}")

    def forget(self, label: str) -> "Recognizer":
        self._check_learned(label := normalised(label))
        return replace(self, lessons={name: kept for name, kept in self.lessons.items() if name != label})

    def _odds(self, prior_odds: float | Mapping[str, float] | None) -> Any:
        if prior_odds is None:
            return self.scorer.prior_same() / (1 - self.scorer.prior_same())
        odds: Any = prior_odds
        if isinstance(prior_odds, Mapping):
            for label in prior_odds:
                self._check_learned(label)
            odds = np.array([prior_odds.get(label, 1 / len(self.lessons)) for label in self.lessons], float)
        if not np.all(odds > 0) or (np.ndim(odds) and np.isinf(odds).any()):
            raise OneshotError(f"Prior odds must be above zero, and finite for a label, not {prior_odds}.")
        return odds

    def predict(self, pictures: Any, prior_odds: float | Mapping[str, float] | None = None) -> list[Prediction]:
        """The likeliest answer for each picture: a learned label, or none of them.

        `prior_odds` are those of any learned class against none: 1 by default, and infinite to rule none
        out. A dict gives the odds of single labels against none.
        """
        if not self.lessons:
            raise OneshotError("This model has learned no classes yet. Teach it some with `learn`.")
        odds, queries = self._odds(prior_odds), self._pictures(pictures)
        if not queries:
            return []
        codes, labels = self.scorer.codes(queries), list(self.lessons)

        def score(lesson: Lesson) -> np.ndarray:
            return self.scorer.log_bayes_factors(lesson.posterior, len(lesson.examples), codes)

        # For a few pictures, threads cost more than they save.
        scores = (job_map if len(queries) > 8 else map)(score, self.lessons.values())
        factors = np.stack(list(track(scores, "Scoring", len(labels))), 1)
        posteriors, answers = class_probabilities(factors, odds), [*labels, None]
        return [
            Prediction(
                picture.name,
                answers[posterior.argmax()],
                float(posterior.max()),
                picture,
                labels,
                row,
                posterior,
            )
            for picture, row, posterior in zip(queries, factors, posteriors, strict=True)
        ]

    def match(self, first: Any, second: Any, prior_odds: float | None = None) -> Match:
        """Does the second picture show the thing in the first?"""
        log_odds, pair = np.log(self._odds(prior_odds)), [self._pictures(one) for one in (first, second)]
        if any(len(one) != 1 for one in pair):
            raise OneshotError(f"Matching takes two single pictures, not {len(pair[0])} and {len(pair[1])}.")
        example, query = pair[0][0], pair[1][0]
        signals = self.scorer.signals([example, query])
        lesson = teach(self.scorer, [Example(example.name, b"", trees.take(signals, 0), b"")])
        codes = self.scorer.encode(trees.take(signals, slice(1, 2)))
        factor = float(self.scorer.log_bayes_factors(lesson.posterior, 1, codes)[0])
        probability = float(sigmoid(factor + log_odds)) if factor > -np.inf else 0.0
        return Match(probability > 0.5, probability, _finite_or_none(factor))

    def save(self, path: PathLike, thumbnails: bool | None = None) -> None:
        """Write one safetensors file, atomically. `oneshot_jax.load` reads it.

        It holds the examples' features and file names, but not their folders. With `thumbnails` it also holds
        a small copy of each, and goes on doing so when it is loaded and saved again, until `thumbnails=False`.
        It never replaces a file of another kind, nor one that has changed since this model was read from it.
        """
        storage.write(path, self if thumbnails is None else replace(self, keeps_thumbnails=thumbnails))


def load(path: PathLike, plugins: Iterable[str] = ()) -> Recognizer:
    """Open a saved or shipped model. `plugins` are the local modules, or `.py` files, that it may use."""
    return Recognizer(**vars(storage.read(path, plugins)))
