"""Training the network so that pictures of one class land together."""

import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array, Bool, Float, Int, UInt8

from oneshot_jax.data.dataset import shuffled_by_group
from oneshot_jax.model import Known
from oneshot_jax.runtime import trees
from oneshot_jax.runtime.cache import Checkpoint
from oneshot_jax.runtime.kernels import kernel
from oneshot_jax.runtime.progress import track
from oneshot_jax.runtime.streams import Stream
from oneshot_jax.runtime.threads import thread_map
from oneshot_zoo.features.convnet.network import EMBEDDING, Moments, Network, as_named, from_named
from oneshot_zoo.features.convnet.settings import Training
from oneshot_zoo.features.convnet.warps import views

# A step averages this many batches, computed side by side. Fixed, so that cores do not change the model.
_SHARDS = 2
_PAIRS = 32
_PAIR_SHARPNESS = 10.0
_CENTRE_SHARPNESS = 16.0
_MARGIN = 0.1


class Course(NamedTuple):
    """What one network trains on."""

    classes: Bool[np.ndarray, " classes"]
    number: int


class _Trained(NamedTuple):
    network: Network
    centres: Float[Array, "classes embedding"]
    """A direction for each known class, discarded after training."""


class _Batch(NamedTuple):
    pixels: UInt8[np.ndarray, "batch side side channels"]
    symmetry: Int[np.ndarray, " batch"]
    target: Int[np.ndarray, " batch"]
    seed: np.int32


def _optimiser(settings: Training) -> optax.GradientTransformation:
    schedule = optax.warmup_cosine_decay_schedule(0.0, settings.learning_rate, settings.steps // 20, settings.steps)
    return optax.adamw(schedule, weight_decay=0.05)


def _cross_entropy(logits: Array, answers: Array | np.ndarray) -> Array:
    return optax.softmax_cross_entropy_with_integer_labels(logits, answers).mean()


def _embed(network: Network, batch: _Batch, settings: Training, strength: float) -> tuple[Array, Moments]:
    keys = jax.random.split(jax.random.key(batch.seed), len(batch.pixels))
    return network(views(batch.pixels, batch.symmetry, keys, settings.warps, strength))


@kernel
def _forward(trained: _Trained, batch: _Batch, *, settings: Training) -> Any:
    def loss(trained: _Trained) -> Array:
        embedded, _ = _embed(trained.network, batch, settings, 1.0)
        # Each picture must pick out its partner, the next or the last in the batch, from all the others.
        logits = _PAIR_SHARPNESS * embedded @ embedded.T - 100 * jnp.eye(len(embedded))
        total = _cross_entropy(logits, jnp.arange(len(embedded)) ^ 1)
        if settings.class_centres:
            cosines = embedded @ trained.centres.T * jax.lax.rsqrt((trained.centres**2).sum(1))
            margins = _MARGIN * jax.nn.one_hot(batch.target, len(trained.centres))
            total += _cross_entropy(_CENTRE_SHARPNESS * (cosines - margins), batch.target)
        return total

    return jax.vjp(loss, trained)[1]


@kernel
def _backward(pullback: Any) -> _Trained:
    return pullback(jnp.ones(()))[0]


def _gradient(trained: _Trained, batch: _Batch, settings: Training) -> _Trained:
    """One kernel for both passes needs over 32 MB of scratch, which glibc maps afresh at every call."""
    return _backward(_forward(trained, batch, settings=settings))


@kernel
def _step(trained: _Trained, state: Any, gradients: list[_Trained], *, settings: Training) -> tuple[_Trained, Any]:
    mean = jax.tree.map(lambda *shards: sum(shards) / len(shards), *gradients)
    updates, state = _optimiser(settings).update(mean, state, trained)
    return optax.apply_updates(trained, updates), state


@kernel
def _moments(network: Network, batch: _Batch, *, settings: Training) -> Moments:
    return _embed(network, batch, settings, 0.5)[1]


@kernel
def _start(seed: int, *, settings: Training, classes: int) -> tuple[_Trained, Any]:
    network_key, centre_key = jax.random.split(jax.random.key(seed))
    trained = _Trained(settings.network(network_key), 0.03 * jax.random.normal(centre_key, (classes, EMBEDDING)))
    return trained, _optimiser(settings).init(trained)


def _batch(settings: Training, known: Known, course: Course, *index: int) -> _Batch:
    """Two pictures each of some classes, from as few groups as possible: those are the hard rivals."""
    rng, groups = Stream.NETWORK_BATCHES.rng(known.seed, course.number, *index), np.asarray(known.groups)
    order = shuffled_by_group(groups, rng)
    classes = order[course.classes[order]][:_PAIRS]
    chosen = np.concatenate([rng.choice(known.rows[number], 2, replace=False) for number in classes])
    symmetry = np.full(len(chosen), rng.integers(_symmetries(settings)))
    target = np.repeat(classes, 2) * _symmetries(settings) + symmetry
    return _Batch(known.signals[chosen], symmetry, target, rng.integers(2**31, dtype=np.int32))


def _symmetries(settings: Training) -> int:
    return 8 if settings.symmetries_are_new_classes else 1


def _train(settings: Training, known: Known, course: Course, checkpoint: Checkpoint) -> tuple[Network, Moments]:
    batch, steps = functools.partial(_batch, settings, known, course), settings.steps

    def shard(trained: _Trained, step: int, number: int) -> _Trained:
        return jax.block_until_ready(_gradient(trained, batch(step, number), settings=settings))

    centres = _symmetries(settings) * len(known.rows) * settings.class_centres
    seed = Stream.NETWORK_WEIGHTS.rng(known.seed, course.number).integers(2**31, dtype=np.int32)
    progress: Any = (0, *_start(seed, settings=settings, classes=centres))
    if saved := checkpoint.resume(dict[str, np.ndarray]):
        progress = from_named(progress, saved)
    first, trained, state = progress
    for step in track(range(first, steps), "Training the network", steps - int(first)):
        gradients = list(thread_map(functools.partial(shard, trained, step), range(_SHARDS)))
        trained, state = _step(trained, state, gradients, settings=settings)
        if checkpoint.is_due() or step == steps - 1:
            checkpoint.save(as_named((step + 1, trained, state)))
    samples = [_moments(trained.network, batch(steps, number), settings=settings) for number in range(32)]
    return trees.to_host(trained.network), jax.tree.map(lambda moments: moments.mean(0), trees.stack(samples))


def train(settings: Training, known: Known, courses: Sequence[Course]) -> tuple[Network, Moments]:
    """A network for each course, stacked. If the same training was interrupted, it resumes."""
    job = trees.digest(settings.fingerprint(), known.signals, known.classes, known.groups, str(known.seed))
    checkpoints = [Checkpoint(trees.digest(job, course)) for course in courses]
    networks = [_train(settings, known, *own) for own in zip(courses, checkpoints, strict=True)]
    for checkpoint in checkpoints:
        checkpoint.clear()
    return trees.stack(networks)
