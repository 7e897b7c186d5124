"""Open-set episodes from known domains: some classes are taught, and others come as strangers."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Int

from oneshot_zoo.hierarchy.posterior import KIND, OBJECT

_QUERIES_A_SIDE = 12


class Task(NamedTuple):
    """The classes of one domain, under one meaning."""

    source: str
    """Domains that are variants of one data set share this."""
    domain: str
    meaning: int
    classes: list[Int[np.ndarray, " rows"]]
    styles: dict[str, list[Int[np.ndarray, " rows"]]]
    """The same classes, in each other variant that has them all."""


def source_of(label: str) -> str:
    """The domain `coil+grey` is a variant of the source `coil`."""
    return label.partition("/")[0].partition("+")[0] if "/" in label else ""


def tasks(labels: Sequence[str], rows: Sequence[np.ndarray]) -> list[Task]:
    """From labels such as `kind`, `domain/kind` and `domain/kind/object`."""
    found: dict[tuple[str, int, bool], dict[str, list[np.ndarray]]] = defaultdict(lambda: defaultdict(list))
    for label, own in zip(labels, rows, strict=True):
        domain, kind, *thing = label.split("/") if "/" in label else ("", label)
        found[domain, KIND, not thing][kind].append(own)
        if thing:
            found[domain, OBJECT, True]["/".join([kind, *thing])].append(own)
    pooled: dict[tuple[str, int, str], list[np.ndarray]] = defaultdict(list)
    for (domain, meaning, _), classes in found.items():
        for name, parts in classes.items():
            pooled[domain, meaning, name] += parts
    every, domains = [], sorted({domain for domain, *_ in found})
    for (domain, meaning, is_label), classes in found.items():
        # A kind with one object cannot show how the objects of a kind differ.
        names = [name for name, parts in classes.items() if len(parts[0] if is_label else parts) > 1]
        source = source_of(f"{domain}/")
        styles = {
            other: [np.concatenate(pooled[other, meaning, name]) for name in names]
            for other in domains
            if other != domain
            and source_of(f"{other}/") == source
            and all((other, meaning, n) in pooled for n in names)
        }
        if len(names) > 1:
            every.append(Task(source, domain, meaning, [np.concatenate(classes[name]) for name in names], styles))
    return every


class Episode(NamedTuple):
    """Row numbers."""

    meaning: int
    examples: list[np.ndarray]
    queries: np.ndarray
    answers: Int[np.ndarray, " queries"]
    """A class's place in `examples`, or -1 for a stranger."""
    spare: np.ndarray
    """Other pictures of untaught classes."""
    spare_taught: np.ndarray
    """Other pictures of taught classes."""


def draw(
    meaning: int,
    classes: Sequence[np.ndarray],
    shots: Sequence[int],
    rng: np.random.Generator,
    side: int = _QUERIES_A_SIDE,
) -> Episode:
    """Teach the first classes, as many as there are `shots`. Half of the queries are strangers."""
    shuffled, ways = [rng.permutation(rows) for rows in classes], len(shots)
    examples = [rows[: min(count, len(rows) - 1)] for rows, count in zip(shuffled, shots, strict=False)]
    left = [rows[len(own) :] for rows, own in zip(shuffled, examples, strict=False)]
    asked, answers, unasked = [], [], []
    for pools, numbers in ((left, np.arange(ways)), (shuffled[ways:], np.full(len(classes) - ways, -1))):
        # Every class is as likely to be asked about, however many pictures it has.
        turns = np.concatenate([np.arange(len(pool)) for pool in pools])
        order = np.argsort(turns + rng.random(len(turns)))
        rows, chosen = np.concatenate(pools), np.resize(order, side)
        asked.append(rows[chosen])
        answers.append(np.repeat(numbers, [len(pool) for pool in pools])[chosen])
        unasked.append(rng.permutation(rows[order[side:]]))
    return Episode(meaning, examples, np.concatenate(asked), np.concatenate(answers), unasked[1], unasked[0])


def restyled(episode: Episode, task: Task, style: str, rng: np.random.Generator) -> Episode:
    """Taught from another variant's pictures, as a shop's goods are from its catalogue."""
    others = {row: theirs for own, theirs in zip(task.classes, task.styles[style], strict=True) for row in own}
    examples = [rng.permutation(others.get(own[0], own))[: len(own)] for own in episode.examples]
    return episode._replace(examples=examples)


def narrowed(likeness: np.ndarray, count: int, clusters: int, rng: np.random.Generator) -> np.ndarray:
    """`count` classes in random order: a few at random, and the nearest to each."""
    ranks = np.argsort(np.argsort(-likeness[rng.choice(len(likeness), min(clusters, count), replace=False)], 1), 1)
    return rng.permutation(np.argsort(ranks.min(0) + rng.random(len(likeness)))[:count])


def with_look_alikes(likeness: np.ndarray, taught: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """The taught classes, then about as many others: the nearest to each."""
    others = np.setdiff1d(np.arange(len(likeness)), taught)
    return np.r_[taught, rng.permutation(np.unique(others[likeness[np.ix_(taught, others)].argmax(1)]))]
