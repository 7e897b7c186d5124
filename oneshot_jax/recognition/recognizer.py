"""The object that users hold: a fitted model and the classes it has been taught."""

import os
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, get_args

import numpy as np

from oneshot_jax.data.boxes import as_box
from oneshot_jax.data.examples import as_examples
from oneshot_jax.data.given import find, is_labelled_pair
from oneshot_jax.data.labels import NONE_OF_THESE, as_label, tidied
from oneshot_jax.data.pictures import Picture
from oneshot_jax.data.sources import conflicts
from oneshot_jax.fitting.calibration import class_probabilities, sigmoid
from oneshot_jax.fitting.extraction import read_all
from oneshot_jax.fitting.searching import can_find, finder
from oneshot_jax.model.optional import Context, Meaning
from oneshot_jax.recognition import finding, queries, storage
from oneshot_jax.recognition.embedding import Embedding, signals_of, vectors_of
from oneshot_jax.recognition.lessons import (
    Example,
    codes_of,
    distinct_examples,
    judge,
    teach,
    teach_many,
    thumbnail,
)
from oneshot_jax.recognition.predictions import Prediction, Predictions, finite_or_none
from oneshot_jax.recognition.review import Review, review
from oneshot_jax.runtime import notebook, trees
from oneshot_jax.runtime.errors import OneshotError, note, suggestion
from oneshot_jax.runtime.files import PathLike


class Match(NamedTuple):
    """Whether two pictures show the same thing."""

    same: bool
    probability: float
    """That they do."""
    log_bayes_factor: float | None
    same_object: float | None = None
    """The probability if "the same" means this very object. `None` for a model with only one meaning."""
    same_kind: float | None = None
    """The probability if it means this kind of thing."""


class Assumption(NamedTuple):
    """What the learned labels are taken to name."""

    meaning: str
    """`object` or `kind`."""
    probability: float
    """1 if it was stated."""


@dataclass(frozen=True, eq=False, repr=False)
class Recognizer(storage.Contents):
    """A fitted model and the classes that it has learned. `fit` and `load` give one.

    It is never changed in place: `learn`, `forget` and the like return a new one. A picture is a path, an array or
    tensor, a PIL image, bytes or an open file. Several are a list or iterator of those, a folder, an archive, a CSV
    file or an `.npz`. A label is text or a number, and is kept as text.
    """

    def __repr__(self) -> str:
        return f"<Recognizer: {self.config.model.kind} on {self.config.features.kind}, {self.labels}>"

    def _repr_html_(self) -> str:
        def cells(label: str) -> notebook.Cells:
            examples = self.lessons[label].examples
            return {"": examples[0].thumbnail, "label": label, "examples": str(len(examples))}

        kinds = f"{self.config.model.kind} on {self.config.features.kind}"
        return notebook.html_table(f"Recognizer: {kinds}, {len(self.lessons)} class(es)", list(self.lessons), cells)

    @property
    def labels(self) -> dict[str, int]:
        """Each learned label, with its number of examples."""
        return {label: len(lesson.examples) for label, lesson in self.lessons.items()}

    def with_pixel_range(self, black: float, white: float) -> Recognizer:
        """State the range of pictures of more than 8 bits, such as `(0, 4095)`. It is saved with the model."""
        if not -np.inf < black < white < np.inf:
            raise OneshotError(f"A pixel range is black and then a greater white, not {black} and {white}.")
        return replace(self, config=self.config.with_data(pixel_range=(float(black), float(white))))

    def _pictures(self, given: Any) -> Iterable[Picture]:
        """A list, unless what is given can only be read as it comes."""
        rank, is_listed = self.config.features.array_rank, isinstance(given, Sequence | os.PathLike)
        if is_labelled_pair(given):
            found: Iterable[Picture] = as_examples(given, rank).pictures
        else:
            found = (one.picture for one in find(given, rank, each=is_listed or hasattr(given, "__array__")))
        pictures = map(self.config.data.in_range, found)
        return list(pictures) if is_listed else pictures

    def _spellings(self) -> dict[str, str]:
        """By its tidy form, each label as it is kept. A format 1 model's may have outer spaces."""
        return {tidied(label): label for label in self.lessons} | {label: label for label in self.lessons}

    def _learned(self, label: Any) -> str:
        if isinstance(label, str) and label in self.lessons:
            return label
        if (text := as_label(label, "A class")) not in (spellings := self._spellings()):
            raise OneshotError(f"'{text}' has not been learned. {suggestion(text, self.lessons)}")
        return spellings[text]

    def learn(self, label: str | int, examples: Any, box: Sequence[float] | None = None) -> Recognizer:
        """Add a class, or more examples of one already learned.

        `box` is the part of each picture that shows the thing: left, top, right and bottom, in pixels of the
        upright picture.
        """
        return self.learn_many({as_label(label, "A class"): examples}, box)

    def learn_many(self, examples: Any, box: Sequence[float] | None = None) -> Recognizer:
        """Add classes from paths, a dict of labels to pictures, or a tuple `(pictures, labels)`.

        Below a path, each folder is a class, and each loose picture is a class named by its stem.
        Given several folders or archives, each one's name is its pictures' label, or the start of it.
        """
        dataset = as_examples(examples, self.config.features.array_rank)
        if not isinstance(examples, Mapping):
            dataset = dataset.with_background(self.config.data.background)
        if dataset.background:
            note(f"Passed over {len(dataset.background)} picture(s) of no class in {self.config.data.background}.")
        if not dataset.pictures:
            raise OneshotError("Learning needs pictures, each with a label.")
        added, spellings = defaultdict(list), self._spellings()
        for label, example in zip(dataset.labels, self.as_examples(dataset.pictures, box), strict=True):
            added[spellings.get(label, label)].append(example)
        return self.with_examples(added)

    def _require_together(self, wish: str) -> None:
        if not self.scorer.learns_together:
            raise OneshotError(f"The model '{self.config.model.kind}' cannot {wish}. `photos` can.")

    def learn_none(self, pictures: Any) -> Recognizer:
        """Add pictures of no learned class. Those most like the classes help most. `remove` drops them again."""
        if not (given := list(self._pictures(pictures))):
            raise OneshotError("No pictures of no class were given.")
        return self.with_examples({NONE_OF_THESE: self.as_examples(given)})

    def with_meaning(self, meaning: Meaning) -> Recognizer:
        """State whether a label names one `object` or a `kind` of thing. `auto` infers it from the examples."""
        if meaning not in get_args(Meaning):
            raise OneshotError(f"'{meaning}' is not a meaning. {suggestion(str(meaning), get_args(Meaning))}")
        if meaning != "auto" and can_find(self.scorer.model):
            model, knowledge = finder(self.scorer)
            model.check_meaning(knowledge, meaning)
        elif meaning != "auto":
            self._require_together("tell objects from kinds")
        return replace(self, meaning=meaning)

    def _context(self) -> Context:
        return Context(self.meaning, codes_of(self.scorer, self.none) if self.none else None)

    def assumption(self) -> Assumption | None:
        """The meaning of the labels: as stated, or else the likelier, if the model infers one for them all."""
        if self.lessons and self.meaning != "auto":
            return Assumption(self.meaning, 1.0)
        if not (self.lessons and self.scorer.learns_together):
            return None
        posteriors = [lesson.posterior for lesson in self.lessons.values()]
        objects = self.scorer.learn_together(posteriors, self._context()).object_probability()
        return Assumption("object", objects) if objects > 0.5 else Assumption("kind", 1 - objects)

    def as_examples(self, pictures: Sequence[Picture], box: Sequence[float] | None = None) -> list[Example]:
        pictures = [self.config.data.in_range(picture) for picture in pictures]
        if box is not None:
            pictures = [replace(picture, box=picture.box or as_box(box, picture.name)) for picture in pictures]
        signals, takes_arrays = signals_of(self.scorer, pictures), self.config.features.array_rank
        small = read_all(lambda picture: b"" if takes_arrays or picture.is_vector else thumbnail(picture), pictures)
        return [
            Example(
                picture.name, picture.digest, trees.take(signals, row), small[row], picture.box, picture.file_digest
            )
            for row, picture in enumerate(pictures)
        ]

    def _labelled_examples(self) -> list[tuple[str, Example]]:
        taught = [(label, example) for label, lesson in self.lessons.items() for example in lesson.examples]
        return taught + [(NONE_OF_THESE, example) for example in self.none]

    def with_examples(self, added: Mapping[str, Sequence[Example]]) -> Recognizer:
        every = self._labelled_examples() + [(label, example) for label, new in added.items() for example in new]
        for rows in conflicts((example.digest for _, example in every), [label for label, _ in every]):
            places = " and ".join(f"{every[row][1].name} ('{every[row][0]}')" for row in rows)
            raise OneshotError(f"One picture is given two labels: {places}. To change its label, move it.")
        earlier = {label: lesson.examples for label, lesson in self.lessons.items()}
        classes = {label: [*earlier.get(label, ()), *new] for label, new in added.items()}
        if none := classes.pop(NONE_OF_THESE, []):
            self._require_together("learn from pictures of no class")
        return replace(self, none=distinct_examples([*self.none, *none]))._relearned(classes)

    def _relearned(self, classes: Mapping[str, Sequence[Example]]) -> Recognizer:
        """Each from the prior, with just these examples. A class that is left with none is dropped."""
        left = {label: examples for label, examples in classes.items() if examples}
        taught = teach_many(self.scorer, list(left.values()))
        lessons = {label: lesson for label, lesson in self.lessons.items() if label not in classes}
        return replace(self, lessons=dict(sorted((lessons | dict(zip(left, taught, strict=True))).items())))

    def forget(self, label: str | int) -> Recognizer:
        """Drop a class."""
        if self.none and label == NONE_OF_THESE:
            return replace(self, none=())
        return self._relearned({self._learned(label): ()})

    def rename(self, old: str | int, new: str | int) -> Recognizer:
        """Give a class another label. If a class has that label already, the two become one."""
        if self.none and old == NONE_OF_THESE:
            return self.move([example.id for example in self.none], new)
        old, new = self._learned(old), as_label(new, "The new name")
        others = self.forget(old)
        if kept := ({NONE_OF_THESE: NONE_OF_THESE} | others._spellings()).get(new):
            return others.with_examples({kept: self.lessons[old].examples})
        return replace(self, lessons=dict(sorted({**others.lessons, new: self.lessons[old]}.items())))

    def _named_examples(self, given: Any) -> list[Example]:
        every = self._labelled_examples()
        if isinstance(given, list | tuple) and all(isinstance(one, str | os.PathLike) for one in given):
            return [example for one in given for example in self._named_examples(one)]
        if isinstance(given, str | os.PathLike) and not os.path.exists(name := os.fspath(given)):
            found = [example for label, example in every if example.is_called(name, label)]
            if len(found) != 1:
                fault = (
                    f"{len(found)} examples have that name"
                    if found
                    else "no such file, and no example's name or id"
                )
                raise OneshotError(f"{name}: {fault}. Give the picture, or an id from `oneshot examples`.")
            return found
        found = []
        for picture in self._pictures(given):
            if not (
                own := [
                    e for _, e in every if e.file_digest == picture.file_digest and picture.box in (None, e.box)
                ]
            ):
                raise OneshotError(
                    f"{picture.name} is not one of the examples, or has changed since it was learned."
                )
            found += own
        return found

    def _without(self, examples: Sequence[Example]) -> Recognizer:
        digests = {example.digest for example in examples}
        left = {
            label: [e for e in lesson.examples if e.digest not in digests] for label, lesson in self.lessons.items()
        }
        return replace(self, none=tuple(e for e in self.none if e.digest not in digests))._relearned(
            {label: left[label] for label, count in self.labels.items() if len(left[label]) < count}
        )

    def remove(self, examples: Any) -> Recognizer:
        """Drop examples, given as pictures or by the names or ids that `examples` lists.

        A picture is known by its content, wherever it now lies. A class that loses its last example is dropped.
        """
        return self._without(self._named_examples(examples))

    def move(self, examples: Any, label: str | int) -> Recognizer:
        """Give examples, named as for `remove`, another label, which may be new."""
        moved, label = self._named_examples(examples), as_label(label, "The new label")
        return self._without(moved).with_examples({self._spellings().get(label, label): moved})

    def examples(self) -> Review:
        """Every example, judged without itself. Those that look mislabelled come first."""
        return review(self.scorer, self.lessons, self.none, self._context(), self._odds(None))

    def _odds(self, prior_odds: float | Mapping[Any, float] | None) -> Any:
        if prior_odds is None:
            return self.scorer.prior_same() / (1 - self.scorer.prior_same())
        odds: Any = prior_odds
        if isinstance(prior_odds, Mapping):
            given = {self._learned(label): value for label, value in prior_odds.items()}
            odds = np.array([given.get(label, 1 / len(self.lessons)) for label in self.lessons], float)
        if isinstance(odds, str) or not np.all(odds > 0) or (np.ndim(odds) and np.isinf(odds).any()):
            raise OneshotError(
                f"Prior odds must be a number above zero, and finite for a label, not {prior_odds!r}."
            )
        return odds

    def _judge(self, unlabelled: Any = None) -> Callable[[Any], tuple[np.ndarray, ...]]:
        return judge(self.scorer, list(self.lessons.values()), self._context()._replace(unlabelled=unlabelled))

    def _predict_batch(self, pictures: Sequence[Picture], odds: Any, scores: Any) -> list[Prediction]:
        """Without `scores`, the classes are judged in the light of this batch."""
        codes, labels = self.scorer.encode(signals_of(self.scorer, pictures)), list(self.lessons)
        raw, errors, factors = (scores or self._judge(codes))(codes)
        posteriors, answers = class_probabilities(factors, odds), [*labels, None]
        best = posteriors.argmax(1)
        return [
            Prediction(picture.name, answers[column], float(rows[-1][column]), picture, labels, *rows)
            for picture, column, *rows in zip(pictures, best, raw, errors, factors, posteriors, strict=True)
        ]

    def predict(
        self,
        pictures: Any,
        prior_odds: float | Mapping[Any, float] | None = None,
        *,
        skip_broken: bool = False,
        adapt: bool = False,
    ) -> Predictions:
        """The likeliest answer for each picture: a learned label, or none of them.

        `prior_odds` are those of any learned class against none: 1 by default, and infinite to rule none
        out. A dict gives the odds of single labels against none. With `skip_broken`, a file that cannot be
        read gives a `Skipped` in its place, instead of an error. With `adapt`, the model also learns the
        domain from these pictures, so each answer depends on the others.
        """
        return Predictions(self.predict_iter(pictures, prior_odds, skip_broken=skip_broken, adapt=adapt))

    def predict_iter(
        self,
        pictures: Any,
        prior_odds: float | Mapping[Any, float] | None = None,
        *,
        skip_broken: bool = False,
        adapt: bool = False,
        batch: int = queries.BATCH,
    ) -> Iterator[Any]:
        """As `predict`, but yields the answers as they come, and holds only `batch` pictures at a time.

        `adapt` learns from each batch apart.
        """
        if not self.lessons:
            raise OneshotError("This model has learned no classes yet. Teach it some with `learn`.")
        if adapt:
            self._require_together("learn from unlabelled pictures")
        odds, features, scores = self._odds(prior_odds), self.config.features, None if adapt else self._judge()
        return queries.each_result(
            features,
            lambda some: self._predict_batch(some, odds, scores),
            self._pictures(pictures),
            skip_broken,
            batch,
        )

    def find(self, pictures: Any, min_probability: float = 0.5, *, skip_broken: bool = False) -> finding.Detections:
        """The box of every instance of a learned thing that is at least this probable. It needs `scenes`."""
        each = finding.each_once(self._pictures(pictures))
        return finding.detect(self.scorer, self.lessons, each, min_probability, self.meaning, skip_broken)

    def match(self, first: Any, second: Any, prior_odds: float | None = None) -> Match:
        """Does the second picture show the thing in the first? `prior_odds` are those of a match."""
        log_odds, pair = np.log(self._odds(prior_odds)), [list(self._pictures([one])) for one in (first, second)]
        if any(len(one) != 1 for one in pair):
            raise OneshotError(f"Matching takes two single pictures, not {len(pair[0])} and {len(pair[1])}.")
        example, query = pair[0][0], pair[1][0]
        signals = signals_of(self.scorer, [example, query])
        lesson = teach(self.scorer, [Example(example.name, b"", trees.take(signals, 0))])
        codes = self.scorer.encode(trees.take(signals, slice(1, 2)))

        def under(meaning: Meaning) -> Match:
            factor = float(judge(self.scorer, [lesson], Context(meaning))(codes)[-1].item())
            probability = float(sigmoid(factor + log_odds)) if factor > -np.inf else 0.0
            return Match(probability > 0.5, probability, finite_or_none(factor))

        if not self.scorer.learns_together:
            return under(self.meaning)
        same_object, same_kind = under("object").probability, under("kind").probability
        # One object is also of one kind.
        return under(self.meaning)._replace(same_object=same_object, same_kind=max(same_kind, same_object))

    def embed(self, pictures: Any) -> Embedding:
        """The model's features of each picture, with the labels that `learn_many` would give them."""
        dataset = as_examples(pictures, self.config.features.array_rank, required=False)
        if not (found := list(map(self.config.data.in_range, dataset.pictures))):
            raise OneshotError("There are no pictures to embed.")
        rows = queries.each_result(self.config.features, lambda some: vectors_of(self.scorer, some), found, False)
        return Embedding(
            np.stack(list(rows)), np.array(dataset.labels), np.array([picture.name for picture in found])
        )

    def save(self, path: PathLike, thumbnails: bool | None = None) -> None:
        """Write one safetensors file, atomically. `oneshot_jax.load` reads it.

        It holds the examples' features and file names, but not their folders. With `thumbnails` it also holds
        a small copy of each, and goes on doing so when it is loaded and saved again, until `thumbnails=False`.
        It never replaces a file of another kind, nor one that has changed since this model was read from it.
        """
        storage.write(path, self, self.keeps_thumbnails if thumbnails is None else thumbnails)


def load(path: PathLike, plugins: Iterable[str] = ()) -> Recognizer:
    """Open a saved or shipped model. `plugins` are the local modules, or `.py` files, that it may use."""
    return Recognizer(**vars(storage.read(path, plugins)))
