"""Bringing a saved model of an older format up to date, before anything else reads it.

A migration changes a file's header and arrays in place. It must not call code that later versions may change.
"""

import re
from collections.abc import Callable
from typing import Any

import numpy as np

Header = dict[str, Any]
Arrays = dict[str, np.ndarray]


def _describe_examples(header: Header, arrays: Arrays) -> None:
    """An example was a path, and always a whole picture. Nobody had asked for its thumbnail to be saved."""
    header["keeps_thumbnails"] = False
    for number, lesson in enumerate(header["examples"]):
        lesson[1] = [{"name": name, "box": None} for name in lesson[1]]
        arrays[f"lesson{number}/file_digests"] = arrays[f"lesson{number}/digests"]


def _state_groups(header: Header, arrays: Arrays) -> None:
    """A `/` in the known labels always made groups."""
    header["config"]["data"]["groups"] = True


def _add_unit_of_arrays(header: Header, arrays: Arrays) -> None:
    """Arrays were centred, and never rescaled."""
    if header["config"]["features"]["kind"] in ("vectors", "region-arrays"):
        arrays["state/centre"], arrays["state/unit"] = arrays.pop("state"), np.array(1.0)


def _compose_constellation(header: Header, arrays: Arrays) -> None:
    """A constellation held its whole-picture model inside itself."""
    if "knowledge/whole/whitening/centre" not in arrays or "whole_weight" not in header["config"]["model"]:
        return
    for name in list(arrays):
        moved = re.sub(
            r"^knowledge/(?:whole|(background|prior))/",
            lambda m: f"knowledge/0/{m[1]}/" if m[1] else "knowledge/1/",
            name,
        )
        moved = re.sub(
            r"^(lesson\d+/posterior)/(?:whole|(modes))/",
            lambda m: f"{m[1]}/factors/{'0/modes' if m[2] else 1}/",
            moved,
        )
        arrays[moved] = arrays.pop(name)


# By the format that they lead from, in the order in which they run.
MIGRATIONS: dict[int, list[Callable[[Header, Arrays], None]]] = {
    1: [
        _describe_examples,
        _compose_constellation,
        _state_groups,
        _add_unit_of_arrays,
    ],
}
FORMAT = max(MIGRATIONS) + 1


def migrate(version: int, header: Header, arrays: Arrays) -> None:
    for older in range(version, FORMAT):
        for migration in MIGRATIONS[older]:
            migration(header, arrays)
