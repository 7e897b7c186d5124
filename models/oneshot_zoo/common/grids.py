"""Boxes over a square grid of patches. Their corners are in patches, and need not be whole."""

import numpy as np
from jaxtyping import Float

Boxes = Float[np.ndarray, "boxes 4"]
Weights = Float[np.ndarray, "boxes patches"]


def unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.maximum(np.sqrt(np.vecdot(vectors, vectors)), 1e-6)[..., None]


def shares(weights: np.ndarray) -> np.ndarray:
    weights = weights.astype(np.float32, copy=False)
    return weights / np.maximum(weights.sum(-1, keepdims=True), 1e-12)


def _spans(starts: np.ndarray, ends: np.ndarray, side: int) -> np.ndarray:
    edges = np.arange(side)
    return (
        (np.minimum(ends[..., None], edges + 1) - np.maximum(starts[..., None], edges)).clip(0).astype(np.float32)
    )


def covers(boxes: Boxes, side: int) -> Weights:
    """The share of each patch that is in each box."""
    across, down = _spans(boxes[:, :2], boxes[:, 2:], side).swapaxes(0, 1)
    return (down[:, :, None] * across[:, None]).reshape(len(boxes), -1)


def nearness(boxes: Boxes, side: int) -> Weights:
    """A Gaussian that is 1 at each box's centre, and half as wide as the box."""
    centres, sides = (boxes[:, :2] + boxes[:, 2:]) / 2, boxes[:, 2:] - boxes[:, :2] + 1
    across, down = np.exp(-2 * ((np.arange(side) + 0.5 - centres[..., None]) / sides[..., None]) ** 2).swapaxes(
        0, 1
    )
    return (down[:, :, None] * across[:, None]).reshape(len(boxes), -1).astype(np.float32)


def cell_means(
    grid: Float[np.ndarray, "side side width"], boxes: Boxes, count: int
) -> Float[np.ndarray, "boxes cells width"]:
    """Of each box, divided into `count` x `count` cells."""
    side, edges = len(grid), np.linspace(boxes[:, :2], boxes[:, 2:], count + 1, axis=-1)
    across, down = shares(_spans(edges[..., :-1], edges[..., 1:], side)).swapaxes(0, 1)
    strips = (down.reshape(-1, side) @ grid.reshape(side, -1)).reshape(len(boxes), count, side, -1)
    return (across[:, None] @ strips).reshape(len(boxes), count * count, -1)


def affinities(
    tokens: Float[np.ndarray, "patches width"], temperature: float
) -> Float[np.ndarray, "patches patches"]:
    """For each unit token, a distribution over the others that favours those like it."""
    weights = np.exp((tokens @ tokens.T - 1) / temperature)
    np.fill_diagonal(weights, 0)
    return shares(weights)
