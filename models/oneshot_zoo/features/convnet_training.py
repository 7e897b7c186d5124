"""Training the network so that pictures of one class land together."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array, Float, Int, UInt8

from oneshot_jax import trees
from oneshot_jax.cache import Checkpoint
from oneshot_jax.parallel import kernel, thread_map
from oneshot_jax.progress import track
from oneshot_zoo.features.convnet import Convnet, as_named, from_named, views
from oneshot_zoo.features.convnet_network import EMBEDDING, Moments, Network

# A step averages this many batches, computed side by side. Fixed, so that cores do not change the model.
_SHARDS = 2
_BATCH = 64
_SHARPNESS = 16.0
import os
_SHARPNESS = float(os.environ.get("SH", 16)); _MARGIN = float(os.environ.get("MG", 0.1)); _LR = float(os.environ.get("LR", 3e-3)); _WD = float(os.environ.get("WD", .05)); _MIR=int(os.environ.get("MIR",0)); _CON=float(os.environ.get("CON",0)); _PRO=float(os.environ.get("PRO",1))


class _Trained(NamedTuple):
    network: Network
    centres: Float[Array, "classes embedding"]
    """A direction for each known class, discarded after training."""


class _Batch(NamedTuple):
    pixels: UInt8[np.ndarray, "batch side side channels"]
    symmetry: Int[np.ndarray, " batch"]
    target: Int[np.ndarray, " batch"]
    seed: Int[np.ndarray, ""]


def _optimiser(steps: int) -> optax.GradientTransformation:
    schedule = optax.warmup_cosine_decay_schedule(0.0, _LR, steps // 20, steps)
    return optax.adamw(schedule, weight_decay=_WD)


def _embed(network: Network, batch: _Batch, settings: Convnet, strength: float) -> tuple[Array, Moments]:
    keys = jax.random.split(jax.random.key(batch.seed), len(batch.pixels))
    return network(views(batch.pixels, batch.symmetry, keys, settings.warps, strength))


@kernel
def _gradient(trained: _Trained, batch: _Batch, *, settings: Convnet) -> _Trained:
    def loss(trained: _Trained) -> Array:
        embedded, _ = _embed(trained.network, batch, settings, 1.0)
        cosines = embedded @ trained.centres.T * jax.lax.rsqrt((trained.centres**2).sum(1))
        logits = _SHARPNESS * (cosines - _MARGIN * jax.nn.one_hot(batch.target, len(trained.centres)))
        total = _PRO*optax.softmax_cross_entropy_with_integer_labels(logits, batch.target).mean()
        if _CON:
            s = 10*embedded@embedded.T - 100*jnp.eye(_BATCH)
            total += _CON*optax.softmax_cross_entropy_with_integer_labels(s, jnp.arange(_BATCH)^1).mean()
        return total

    return jax.grad(loss)(trained)


@kernel
def _step(trained: _Trained, state: Any, gradients: list[_Trained], *, steps: int) -> tuple[_Trained, Any]:
    mean = jax.tree.map(lambda *shards: sum(shards) / len(shards), *gradients)
    updates, state = _optimiser(steps).update(mean, state, trained)
    return optax.apply_updates(trained, updates), state


@kernel
def _moments(network: Network, batch: _Batch, *, settings: Convnet) -> Moments:
    return _embed(network, batch, settings, 0.5)[1]


@kernel
def _start(seed: int, *, settings: Convnet, classes: int, steps: int) -> tuple[_Trained, Any]:
    network_key, centre_key = jax.random.split(jax.random.key(seed))
    trained = _Trained(settings.network(network_key), 0.03 * jax.random.normal(centre_key, (classes, EMBEDDING)))
    return trained, _optimiser(steps).init(trained)


def train(
    settings: Convnet, pixels: np.ndarray, classes: np.ndarray, groups, seed: int
) -> tuple[Network, Moments]:
    """Resumes from a checkpoint if the same training was interrupted."""
    symmetries = 8 if settings.symmetries_are_new_classes else 1
    steps = settings.steps
    rows = [np.flatnonzero(classes==c) for c in range(classes.max()+1)]

    def batch(*index: int) -> _Batch:
        rng = np.random.default_rng([seed, *index])
        chosen, symmetry = rng.integers(len(pixels), size=_BATCH), rng.integers(symmetries, size=_BATCH)
        if _CON:
            order = np.argsort(rng.permutation(groups.max()+1)[groups]+rng.random(len(groups)))[:_BATCH//2]
            chosen = np.concatenate([rng.choice(rows[c],2,replace=False) for c in order]); symmetry[:]=symmetry[0]
        target = classes[chosen] * symmetries + symmetry
        if _MIR: symmetry = rng.integers(2, size=_BATCH)
        return _Batch(pixels[chosen], symmetry, target, rng.integers(2**31, dtype=np.int32))

    def shard(trained: _Trained, step: int, number: int) -> _Trained:
        return jax.block_until_ready(_gradient(trained, batch(step, number), settings=settings))

    progress = (0, *_start(seed, settings=settings, classes=symmetries * (int(classes.max()) + 1), steps=steps))
    checkpoint = Checkpoint(trees.digest(repr(settings.table()), str(seed), pixels, classes))
    if saved := checkpoint.resume(dict[str, np.ndarray]):
        progress = from_named(progress, saved)
    first, trained, state = progress
    for step in track(range(first, steps), "Training the network", steps - int(first)):
        gradients = list(thread_map(functools.partial(shard, trained, step), range(_SHARDS)))
        trained, state = _step(trained, state, gradients, steps=steps)
        if checkpoint.is_due():
            checkpoint.save(as_named((step + 1, trained, state)))
    checkpoint.clear()
    samples = [_moments(trained.network, batch(steps, number), settings=settings) for number in range(32)]
    return trained.network, jax.tree.map(lambda moments: moments.mean(0), trees.stack(samples))
