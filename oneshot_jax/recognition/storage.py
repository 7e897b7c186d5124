"""Saving and loading recognizers. A file holds arrays and JSON, and loading runs no code from it."""

import itertools
import json
import zlib
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from oneshot_jax.config.schema import Config, parse
from oneshot_jax.fitting.calibration import Calibration
from oneshot_jax.fitting.scorer import Scorer
from oneshot_jax.model.optional import Meaning
from oneshot_jax.plugin import Function, Origin
from oneshot_jax.programs.realisation import realised
from oneshot_jax.recognition import model_file
from oneshot_jax.recognition.lessons import Example, KnownPictures, Lesson, as_rows, file_name
from oneshot_jax.runtime import registry, trees
from oneshot_jax.runtime.errors import OneshotError
from oneshot_jax.runtime.files import PathLike


@dataclass(frozen=True, eq=False, repr=False)
class Contents:
    """What a saved model holds."""

    config: Config
    scorer: Scorer
    known: KnownPictures
    lessons: Mapping[str, Lesson] = field(default_factory=dict)
    keeps_thumbnails: bool = False
    meaning: Meaning = "auto"
    """As it was stated."""
    none: tuple[Example, ...] = ()
    """Pictures of no learned class."""
    revisions: model_file.Revisions = field(default_factory=dict)
    """Of the files that this one, or one that it was made from, was read from or saved to."""

    def __post_init__(self) -> None:
        # Two made from one model are rival changes, so neither may learn of the other's saves.
        object.__setattr__(self, "revisions", dict(self.revisions))


def _as_array(content: bytes) -> np.ndarray:
    return np.frombuffer(content, np.uint8)


def _lesson_arrays(lesson: Lesson, with_thumbnails: bool) -> dict[str, Any]:
    thumbnails = [example.thumbnail if with_thumbnails else b"" for example in lesson.examples]
    return {
        "posterior": lesson.posterior,
        "signals": trees.stack([example.signals for example in lesson.examples]),
        "digests": as_rows([example.digest for example in lesson.examples]),
        "file_digests": as_rows([example.file_digest for example in lesson.examples]),
        "thumbnails": _as_array(b"".join(thumbnails)),
        "thumbnail_ends": np.cumsum([len(one) for one in thumbnails]),
    }


def _described(examples: Iterable[Example]) -> list[dict[str, Any]]:
    return [{"name": file_name(example.name), "box": example.box} for example in examples]


def _check_reopens(model: Any, layout: Any, tree: Any) -> None:
    try:
        trees.unflatten(layout, trees.flatten(tree, "it"), "it")
    except KeyError as error:
        raise OneshotError(
            f"The model '{model.kind}' could not be opened again, so was not saved: no type describes {error}. "
            "Set its knowledge_type and posterior_type, and annotate what its encode returns."
        ) from error


def write(path: PathLike, contents: Contents, with_thumbnails: bool) -> None:
    scorer, known = contents.scorer, contents.known
    _check_reopens(scorer.model, scorer.model.knowledge_type, scorer.knowledge)
    for lesson in list(contents.lessons.values())[:1]:
        _check_reopens(scorer.model, scorer.model.posterior_type, lesson.posterior)
    parts = {
        "state": scorer.state,
        "knowledge": scorer.knowledge,
        "calibration": scorer.calibration,
        "known": {
            "digests": known.digests,
            "names": _as_array(zlib.compress(json.dumps(known.names).encode())),
        },
    }
    for number, lesson in enumerate(contents.lessons.values()):
        parts[f"lesson{number}"] = _lesson_arrays(lesson, with_thumbnails)
    if contents.none:
        parts["none"] = _lesson_arrays(Lesson(contents.none, None), with_thumbnails)
    table = contents.config.table()
    # Neither is needed to use the model, and either may name a plugin or a path that is not there later.
    del table["sweep"], table["data"]["source"]
    header = {
        "config": table,
        "known_classes": known.classes,
        "keeps_thumbnails": with_thumbnails,
        "examples": [[label, _described(lesson.examples)] for label, lesson in contents.lessons.items()],
        "meaning": contents.meaning,
        "none": _described(contents.none),
    }
    arrays = {key: array for name, part in parts.items() for key, array in trees.flatten(part, name).items()}
    model_file.write(path, header, arrays, contents.revisions)


def read(path: PathLike, plugins: Iterable[Any]) -> Contents:
    revisions: model_file.Revisions = {}
    header, arrays = model_file.read(path, revisions)
    allowed: list[Any] = [plugins] if isinstance(plugins, str) or callable(plugins) else list(plugins)
    for module in filter(lambda one: not callable(one), allowed):
        registry.import_module(module, Path())
    modules = frozenset(
        Function.of(one) if callable(one) else Path(one).stem if one.endswith(".py") else one for one in allowed
    )
    config = parse(header["config"], str(path), Origin(allowed_modules=modules), {})
    features, model = config.features, realised(config.model)
    parts: dict[str, dict[str, np.ndarray]] = defaultdict(dict)
    for key, array in arrays.items():
        parts[key.partition("/")[0]][key] = array

    def tree(layout: Any, name: str) -> Any:
        return trees.unflatten(layout, parts[name.partition("/")[0]], name)

    def examples(prefix: str, described: list[dict[str, Any]]) -> tuple[Example, ...]:
        signals = tree(features.signal_type, f"{prefix}/signals")
        thumbnails, ends = arrays[f"{prefix}/thumbnails"], arrays[f"{prefix}/thumbnail_ends"]
        return tuple(
            Example(
                one["name"],
                arrays[f"{prefix}/digests"][row].tobytes(),
                trees.take(signals, row),
                thumbnails[start:end].tobytes(),
                one["box"] and tuple(one["box"]),
                arrays[f"{prefix}/file_digests"][row].tobytes(),
            )
            for row, (one, (start, end)) in enumerate(zip(described, itertools.pairwise([0, *ends]), strict=True))
        )

    try:
        state, knowledge = tree(features.state_type, "state"), tree(model.knowledge_type, "knowledge")
        calibration = tree(Calibration | None, "calibration")
        lessons = {
            label: Lesson(examples(f"lesson{n}", each), tree(model.posterior_type, f"lesson{n}/posterior"))
            for n, (label, each) in enumerate(header["examples"])
        }
        none = examples("none", header["none"]) if header.get("none") else ()
    except KeyError as error:
        raise OneshotError(f"{path}: lacks {error}, which the installed '{model.kind}' plugin needs.") from error
    names = json.loads(zlib.decompress(arrays["known/names"].tobytes()))
    known = KnownPictures(header["known_classes"], names, arrays["known/digests"])
    scorer = Scorer(features, state, model, knowledge, config.seed, calibration)
    return Contents(
        config, scorer, known, lessons, header["keeps_thumbnails"], header.get("meaning", "auto"), none, revisions
    )
