"""The points of a sweep, and the finished runs that let an interrupted one resume."""

import itertools
import json
from typing import Any

import numpy as np

from oneshot_jax.config.protocol import Outcome, Split
from oneshot_jax.config.schema import Config
from oneshot_jax.evaluation.results import Entry, versions
from oneshot_jax.runtime import cache, trees
from oneshot_jax.runtime.errors import OneshotError
from oneshot_jax.runtime.files import cache_folder


def points(config: Config) -> list[tuple[dict[str, Any], Config]]:
    """Every combination of the swept values, and the config's own. Numbers rise, so each fit extends the last."""
    axes = {}
    for key, values in config.sweep.items():
        if key.partition(".")[0] in ("data", "sweep") or not values:
            raise OneshotError(f"sweep: '{key}' needs some values, and cannot be a setting of the data.")
        axes[key] = sorted(values) if all(isinstance(value, int | float) for value in values) else values
    combinations = (dict(zip(axes, values, strict=True)) for values in itertools.product(*axes.values()))
    found = [(changes, config.with_changes(changes, "sweep")) for changes in combinations]
    if all(point != config for _, point in found):
        found.append(({key: config.value(key) for key in axes}, config))
    return found


class FinishedRun:
    """One point's outcomes on one split, filed under everything that decides them."""

    def __init__(self, config: Config, split: Split, with_controls: bool):
        parts = [part.fingerprint() for part in (config.features, config.model, config.calibration)]
        protocol = config.protocol.fingerprint()
        data = [
            repr(dataset.labels).encode() + b"".join(p.digest for p in [*dataset.pictures, *dataset.background])
            for dataset in (split.known, split.test)
        ]
        if not split.test.pictures:  # The test is then in files of the protocol's own.
            data += [trees.digest(file.read()).encode() for file in split.test.files]
        weights = None if config.features.trained else config.features.fit(split.known, split.seed)
        run = [split.seed, config.data.known_pictures, split.known.grouped, with_controls, versions()]
        key = trees.digest(*parts, protocol, *data, weights, repr(run))
        self._path = cache_folder("runs") / key

    def read(self) -> list[Entry] | None:
        if (arrays := cache.read_tree(self._path, dict[str, np.ndarray])) is None:
            return None
        headings = json.loads(arrays["headings"].tobytes())
        return [
            Entry._make([*heading, trees.unflatten(Outcome, arrays, str(n))]) for n, heading in enumerate(headings)
        ]

    def write(self, entries: list[Entry]) -> None:
        headings = np.frombuffer(json.dumps([entry[:-1] for entry in entries]).encode(), np.uint8)
        cache.write_tree(self._path, {"headings": headings} | {str(n): e.outcome for n, e in enumerate(entries)})
