"""Segments of a grid of patches, from joining the most alike neighbours again and again."""

import heapq
import math
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float

_FEWEST_PATCHES = 4
_SMALL_FIRST = 0.15  # 0 goes by likeness alone, and 1 is Ward's rule.


class Merged(NamedTuple):
    members: Bool[np.ndarray, "segments patches"]
    box: Float[np.ndarray, "segments 4"]
    persistence: Float[np.ndarray, " segments"]
    """How much more it cost to join a segment to another than to form it."""


def _tree(tokens: Float[np.ndarray, "patches width"]) -> tuple[np.ndarray, np.ndarray]:
    """Every segment's members and persistence, by average linkage among neighbours."""
    count, side = len(tokens), math.isqrt(len(tokens))
    total, grid = 2 * count - 1, np.arange(count).reshape(side, side)
    means, sizes, members = (
        np.resize(tokens, (total, tokens.shape[1])),
        np.ones(total),
        np.eye(total, count, dtype=bool),
    )
    formed, persistence = np.zeros(total), np.zeros(total)

    def costs(first: np.ndarray | int, second: np.ndarray | list[int]) -> list[float]:
        harmonic = 2 / (1 / sizes[first] + 1 / sizes[second])
        return (np.maximum(1 - np.vecdot(means[first], means[second]), 0) * harmonic**_SMALL_FIRST).tolist()

    starts, ends = np.append(grid[:, :-1], grid[:-1]), np.append(grid[:, 1:], grid[1:])
    queue = sorted(zip(costs(starts, ends), starts.tolist(), ends.tolist(), strict=True))
    neighbours: dict[int, set[int]] = {patch: set() for patch in range(count)}
    for _, first, second in queue:
        neighbours[first].add(second)
        neighbours[second].add(first)
    for new in range(count, total):
        cost, first, second = heapq.heappop(queue)
        while first not in neighbours or second not in neighbours:
            cost, first, second = heapq.heappop(queue)
        formed[new], persistence[first], persistence[second] = cost, cost - formed[first], cost - formed[second]
        sizes[new], members[new] = sizes[first] + sizes[second], members[first] | members[second]
        means[new] = means[first] + (means[second] - means[first]) * (sizes[second] / sizes[new])
        around = [other for other in neighbours.pop(first) | neighbours.pop(second) if other in neighbours]
        neighbours[new] = set(around)
        for other, cost in zip(around, costs(new, around), strict=True):
            neighbours[other].add(new)
            heapq.heappush(queue, (cost, other, new))
    return members, persistence


def segments(tokens: Float[np.ndarray, "patches width"], most: int) -> Merged:
    """Of unit tokens. Of those that share a box, and where there are too many, the most persistent are kept."""
    members, persistence = _tree(tokens)
    side = math.isqrt(len(tokens))
    rows, columns = members.reshape(-1, side, side).any(2), members.reshape(-1, side, side).any(1)
    boxes = np.c_[
        columns.argmax(1), rows.argmax(1), side - columns[:, ::-1].argmax(1), side - rows[:, ::-1].argmax(1)
    ]
    order = np.argsort(-persistence, kind="stable")
    order = order[members[order].sum(1) >= _FEWEST_PATCHES]
    kept = order[np.sort(np.unique(boxes[order], axis=0, return_index=True)[1])][:most]
    return Merged(members[kept], boxes[kept], persistence[kept])
