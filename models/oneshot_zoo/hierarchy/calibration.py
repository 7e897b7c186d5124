"""Small networks that turn the hierarchy's Bayes factors and the cues into odds that can be believed."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int
lazy import optax

from oneshot_jax.fitting.calibration import sigmoid
from oneshot_jax.runtime import trees
from oneshot_jax.runtime.kernels import kernel
from oneshot_zoo.hierarchy.domain import Domain
from oneshot_zoo.hierarchy.space import Codes

CANDIDATES = 3
"""The likeliest classes, which are calibrated one by one."""
_HIDDEN = 32
_BATCH = 256
_TAIL_SLOPE = 0.5
# A new domain is less predictable than the known ones, so the log odds against none are shrunk.
# More so in favour of a class, since naming a stranger does more harm than doubting a taught thing.
_TRUST_FOR, _TRUST_AGAINST = 0.72, 0.88
_MEMBERS = 12
_IMPOSSIBLE = -1e4


class Network(NamedTuple):
    """An ensemble. Each has one hidden layer beside a linear map, and weighs the known domains in its own way."""

    into: Float[Any, "members inputs hidden"]
    bias: Float[Any, "members hidden"]
    out: Float[Any, "members hidden outputs"]
    direct: Float[Any, "members inputs outputs"]
    offset: Float[Any, "members outputs"]


def _each_member(network: Network, inputs: Any) -> Any:
    """Members x rows x outputs, in NumPy or JAX as the arguments are."""
    hidden = inputs @ network.into + network.bias[:, None]
    return (hidden / (1 + abs(hidden))) @ network.out + inputs @ network.direct + network.offset[:, None]


class Regression(NamedTuple):
    network: Network
    centre: Float[np.ndarray, " cues"]
    spread: Float[np.ndarray, " cues"]
    limits: Float[np.ndarray, "2 cues"]
    """Beyond what training saw, a cue counts as no more than that."""

    def inputs(self, cues: np.ndarray) -> np.ndarray:
        standard = (cues.clip(*self.limits) - self.centre) / self.spread
        return np.concatenate([np.nan_to_num(standard), np.isnan(cues) / np.float32(2)], -1, dtype=np.float32)

    def __call__(self, cues: Float[np.ndarray, "*rows cues"]) -> Float[np.ndarray, "members *rows outputs"]:
        outputs = _each_member(self.network, self.inputs(cues).reshape(-1, 2 * cues.shape[-1]))
        return outputs.reshape(len(outputs), *cues.shape[:-1], -1)


class Trials(NamedTuple):
    """Queries, each with its likeliest classes."""

    cues: Float[np.ndarray, "queries candidates cues"]
    classes: Int[np.ndarray, " queries"]
    """How many were taught."""
    answers: Int[np.ndarray, " queries"]
    """A candidate's place; or after those, another class; or last, none."""


def _candidates(domain: Domain, queries: Codes) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    raw = domain.log_bayes_factors(queries)
    best = np.argsort(-raw, 1, kind="stable")[:, :CANDIDATES]
    cues = np.stack(np.broadcast_arrays(*domain.cues(queries, raw, best).values()), -1, dtype=np.float32)
    return raw, best, cues


def trials(domain: Domain, queries: Codes, answers: np.ndarray) -> Trials:
    raw, best, cues = _candidates(domain, queries)
    right = best == answers[:, None]
    places = np.where(answers < 0, CANDIDATES + 1, np.where(right.any(1), right.argmax(1), CANDIDATES))
    return Trials(cues[:, np.arange(CANDIDATES) % best.shape[1]], np.full(len(raw), raw.shape[1]), places)


def _logits(outputs: Any, classes: Any) -> Any:
    """Against none: of each candidate, then of all other classes. In NumPy or JAX, as the outputs are."""
    xp = outputs.__array_namespace__()
    logits = xp.concat([outputs[..., 0], outputs[..., 0, 1:]], axis=-1)
    return xp.where(np.arange(logits.shape[-1]) < classes, logits, _IMPOSSIBLE)


def _pooled(logits: Float[np.ndarray, "members queries answers"]) -> Float[np.ndarray, "queries answers"]:
    """Those of the members' mean probabilities, so that where they disagree the answer is unsure."""
    log_none = -np.logaddexp.reduce(logits, -1, keepdims=True, initial=0)
    return np.logaddexp.reduce(logits + log_none) - np.logaddexp.reduce(log_none)


def calibrated(regression: Regression, domain: Domain, queries: Codes) -> tuple[np.ndarray, np.ndarray]:
    """Log Bayes factors, queries x classes: raw, and calibrated."""
    raw, best, cues = _candidates(domain, queries)
    logits, log_odds = _pooled(_logits(regression(cues), raw.shape[1])), _TAIL_SLOPE * raw
    if raw.shape[1] > CANDIDATES:
        # The other classes share one probability, and none of them passes the best candidate.
        np.put_along_axis(log_odds, best, -np.inf, 1)
        log_odds += logits[:, -1:] - np.logaddexp.reduce(log_odds, 1, keepdims=True)
        log_odds = np.minimum(log_odds, logits[:, :-1].max(1, keepdims=True) - 0.1)
    np.put_along_axis(log_odds, best, logits[:, :-1], 1)
    of_any = np.logaddexp.reduce(log_odds, 1, keepdims=True)
    log_odds -= (1 - np.where(of_any > 0, _TRUST_FOR, _TRUST_AGAINST)) * of_any
    # The odds were trained with half of the queries strangers, and the other half shared evenly.
    return raw, log_odds + np.log(raw.shape[1])


def meaning_cues(domain: Domain) -> Float[np.ndarray, " cues"]:
    return np.array(list(domain.of_domain.values()), np.float32)


def object_probability(regression: Regression, domain: Domain) -> float:
    """That the labels name single objects, and not kinds."""
    if domain.object_prior in (0, 1):
        return domain.object_prior
    return float(sigmoid(regression(meaning_cues(domain))[:, 0]).mean())


def _answer_loss(outputs: Array, classes: Array, answers: Array) -> Array:
    logits = jnp.pad(_logits(outputs, classes[:, None]), ((0, 0), (0, 0), (0, 1)))
    return -(jax.nn.log_softmax(logits) * jax.nn.one_hot(answers, CANDIDATES + 2)).sum(-1)


def _meaning_loss(outputs: Array, is_object: Array) -> Array:
    return jax.nn.softplus(jnp.where(is_object, -1, 1) * outputs[..., 0])


@kernel
def _trained(
    network: Network,
    inputs: Array,
    targets: Any,
    worth: Float[Array, "members cases"],
    batches: Array,
    decay: Array,
    *,
    loss: Any,
) -> Network:
    optimiser = optax.adam(optax.cosine_decay_schedule(1e-2, len(batches)))

    def objective(network: Network, rows: Array) -> Array:
        outputs = _each_member(network, inputs[rows].reshape(-1, inputs.shape[-1]))
        outputs = outputs.reshape(len(outputs), len(rows), *inputs.shape[1:-1], -1)
        penalty = sum((weights**2).sum() for weights in (network.into, network.out, network.direct))
        return (worth[:, rows] * loss(outputs, *trees.take(targets, rows))).mean(1).sum() + decay * penalty

    def step(state: tuple[Network, Any], rows: Array) -> tuple[tuple[Network, Any], None]:
        updates, moments = optimiser.update(jax.grad(objective)(state[0], rows), state[1])
        return (optax.apply_updates(state[0], updates), moments), None

    return jax.lax.scan(step, (network, optimiser.init(network)), batches)[0][0]


def _fit(
    cues: np.ndarray, targets: Any, loss: Any, steps: int, decay: float, worth: np.ndarray, rng: np.random.Generator
) -> Regression:
    columns = [column[~np.isnan(column)] for column in cues.reshape(-1, cues.shape[-1]).T]
    summaries = [
        (c.mean(), c.std() + 0.01, *np.quantile(c, [0.001, 0.999])) if len(c) else (0, 1, 0, 0) for c in columns
    ]
    centre, spread, *limits = np.array(summaries, np.float32).T
    width = 2 * len(columns)
    shapes = (width, _HIDDEN), (_HIDDEN,), (_HIDDEN, 2), (width, 2), (2,)
    start = Network(*(0.1 * rng.standard_normal((len(worth), *shape), np.float32) for shape in shapes))
    regression = Regression(start, centre, spread, np.stack(limits))
    batches = rng.integers(len(cues), size=(steps, _BATCH))
    network = _trained(
        start, regression.inputs(cues), targets, np.float32(worth), batches, np.float32(decay), loss=loss
    )
    return regression._replace(network=trees.to_host(network))


def fit_answers(
    tried: Trials, domains: Int[np.ndarray, " queries"], steps: int, rng: np.random.Generator
) -> Regression:
    """The members are a Bayesian bootstrap over domains, which are few, where queries are many."""
    worth = rng.exponential(size=(_MEMBERS, domains.max() + 1))[:, domains]
    worth /= worth.mean(1, keepdims=True)
    return _fit(tried.cues, (tried.classes, tried.answers), _answer_loss, steps, 3e-4, worth, rng)


def fit_meaning(cues: np.ndarray, is_object: np.ndarray, steps: int, rng: np.random.Generator) -> Regression:
    return _fit(cues, (is_object,), _meaning_loss, steps, 2e-3, np.ones((1, len(cues))), rng)
