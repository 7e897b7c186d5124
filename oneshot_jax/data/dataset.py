"""Pictures with labels."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from functools import cached_property

import numpy as np

from oneshot_jax.data.folders import File
from oneshot_jax.data.labels import normalised
from oneshot_jax.data.pictures import Picture
from oneshot_jax.runtime.errors import OneshotError, note, suggestion


@dataclass(frozen=True, eq=False)
class Dataset:
    pictures: Sequence[Picture]
    labels: Sequence[str]
    background: Sequence[Picture] = ()
    """Pictures of no class."""
    files: Sequence[File] = field(default=(), repr=False)
    """Everything at the source, for protocols that come with answer files."""
    grouped: bool = False
    """Whether parent folders are groups of classes. If not, a `/` in a label is a letter like any other."""

    @cached_property
    def rows(self) -> dict[str, np.ndarray]:
        """Each class's picture numbers, with the classes in alphabetical order."""
        found = defaultdict(list)
        for row, label in enumerate(self.labels):
            found[label].append(row)
        return {label: np.array(found[label]) for label in sorted(found)}

    @property
    def classes(self) -> list[str]:
        return list(self.rows)

    @cached_property
    def class_numbers(self) -> np.ndarray:
        numbers = np.empty(len(self.labels), np.int32)
        for number, rows in enumerate(self.rows.values()):
            numbers[rows] = number
        return numbers

    @cached_property
    def groups(self) -> np.ndarray:
        """Each class's group number. Without groups, all are in one."""
        return group_numbers(self.classes) if self.grouped else np.zeros(len(self.classes), int)

    def at(self, rows: Iterable[int]) -> list[Picture]:
        return [self.pictures[row] for row in rows]

    def select(self, rows: Iterable[int]) -> Dataset:
        chosen = list(rows)
        return replace(self, pictures=self.at(chosen), labels=[self.labels[row] for row in chosen])

    def only(self, classes: Iterable[str]) -> Dataset:
        wanted = set(classes)
        return self.select(row for row, label in enumerate(self.labels) if label in wanted)

    def without(self, classes: Iterable[str]) -> Dataset:
        return self.only(set(self.classes) - set(classes))

    def with_background(self, name: str) -> Dataset:
        """The class of that name, if there is one, becomes pictures of no class."""
        if not (unlabelled := self.matching(name)):
            return self
        return replace(self.without(unlabelled), background=[*self.background, *self.only(unlabelled).pictures])

    def thinned(self, per_class: int) -> Dataset:
        """Evenly spaced, since neighbouring files are often neighbouring views."""
        return self.select(row for rows in self.rows.values() for row in evenly_spaced(rows, per_class).tolist())

    def within(self, total: int | None) -> Dataset:
        """Thinned to about `total` pictures, if there are more, but never below four a class."""
        if total is None or len(self.pictures) <= total:
            return self
        sizes = np.sort([len(rows) for rows in self.rows.values()])
        # What small classes leave of their share goes to the others.
        shares = (total - np.cumsum(sizes) + sizes) // np.arange(len(sizes), 0, -1)
        return self.thinned(max(int(shares.max()), 4))

    def matching(self, *patterns: str) -> list[str]:
        """The classes whose label, or its end after a `/`, is or matches one of the patterns."""
        patterns = tuple(map(normalised, patterns))
        return [
            label
            for label in self.classes
            if any(f"/{label}".endswith(f"/{p}") or fnmatchcase(f"/{label}", f"*/{p}") for p in patterns)
        ]

    def named(self, names: Sequence[str], setting: str) -> list[str]:
        """The classes that a setting lists. If it lists none of them, it was written for other data."""
        missing = [name for name in names if not self.matching(name)]
        if missing:
            fault = f"{setting}: the data has no class '{missing[0]}'. {suggestion(missing[0], self.classes)}"
            if len(missing) < len(names):
                raise OneshotError(fault)
            note(f"Ignoring {fault}")
        return self.matching(*names)

    def require(self, *, classes: int, pictures: int, purpose: str) -> None:
        if len(self.classes) < classes:
            raise OneshotError(
                f"{purpose} needs at least {classes} classes and has {len(self.classes)} "
                f"({', '.join(self.classes)}). A class is a folder of pictures."
            )
        short = [f"'{label}' has {len(rows)}" for label, rows in self.rows.items() if len(rows) < pictures]
        if short:
            listed = ", ".join(short[:20]) + f", and {len(short) - 20} more have too few" * (len(short) > 20)
            raise OneshotError(f"{purpose} needs {pictures} pictures of each class, but {listed}.")


def evenly_spaced(rows: np.ndarray, most: int) -> np.ndarray:
    return rows[np.linspace(0, len(rows), min(most, len(rows)), endpoint=False, dtype=int)]


def shuffled_by_group(groups: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """A random order of the classes that keeps each group together."""
    return np.argsort(rng.permutation(groups.max() + 1)[groups] + rng.random(len(groups)))


def group_numbers(classes: Sequence[str]) -> np.ndarray:
    """Classes in one parent folder, such as the characters of an alphabet, share a number."""
    return np.unique([label.rpartition("/")[0] for label in classes], return_inverse=True)[1]
