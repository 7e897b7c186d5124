"""Split learners for any features, which share most of their work between splits."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from oneshot_jax import limits, trees
from oneshot_jax.model import Known
from oneshot_jax.parallel import kernel, resident, sharded
from oneshot_jax.plugin import setting
from oneshot_jax.signals import as_vectors
from oneshot_zoo import validation
from oneshot_zoo.chopping.predictors import Gaussians, Learner, Predictors, Trainer

_PENALTIES = np.array([0.3, 1.0, 0.1, 3.0, 0.03, 10.0, 0.01])  # Ties go to the earlier.
_PICTURES_FOR_PENALTY = 900
_PICTURES_FOR_GAUSSIANS = 2048
_ROWS = 1024


def _centred(known: Known, most: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """A sample's vectors less their mean, that mean, and their classes."""
    rows = validation.spread_sample(known, most)
    vectors = as_vectors(trees.take(known.signals, rows))
    mean = vectors.mean(0)
    return vectors - mean, mean, known.classes[rows]


def choose_penalty(known: Known) -> float:
    """The ridge penalty whose class scores best tell unseen classes apart.

    Every split's response is a sum of class scores, so this tries all splits at once.
    """
    vectors, mean, classes = _centred(known, _PICTURES_FOR_PENALTY)
    kept = classes < _PICTURES_FOR_PENALTY // 2
    vectors, classes, errors = vectors[kept], classes[kept], np.zeros(len(_PENALTIES))
    products = vectors @ vectors.T
    for fold in validation.folds(known):
        trained = ~np.isin(classes, fold.held_out)
        values, axes = np.linalg.eigh(products[np.ix_(trained, trained)])
        tried = (as_vectors(trees.take(known.signals, fold.tried)) - mean) @ vectors[trained].T @ axes
        targets, scale = validation.class_sums(axes, classes[trained]).T, values.sum() / len(mean) + 1e-20
        for number, penalty in enumerate(_PENALTIES):
            scores = tried / (values.clip(0) + np.float32(penalty * scale)) @ targets
            errors[number] += validation.pair_error(scores, known.classes[fold.tried])
    return float(_PENALTIES[errors.argmin()])


@kernel
def _add_gram(gram: Float[Array, "features features"], rows: Float[Array, "rows features"]) -> Array:
    return gram + rows.T @ rows


def _gram(vectors: Float[np.ndarray, "pictures features"]) -> Any:
    limits.MEMORY.check(12 * vectors.shape[1] ** 2, "A linear learner", "Use fewer features.")
    gram: Any = np.zeros((vectors.shape[1],) * 2, np.float32)
    for start in range(0, len(vectors), _ROWS):
        rows = vectors[start : start + _ROWS]
        gram = _add_gram(gram, np.pad(rows, ((0, _ROWS - len(rows)), (0, 0))))
    return gram


@kernel
def _ridge(
    gram: Array, penalty: float, targets: Float[Array, "classes features"]
) -> Float[Array, "classes features"]:
    ridge = (penalty * jnp.trace(gram) / len(gram) + 1e-20) * jnp.eye(len(gram))
    factor = jnp.linalg.cholesky(gram + ridge, symmetrize_input=False)
    return jax.scipy.linalg.cho_solve((factor, True), targets.T).T


_gaussians = kernel(Gaussians.of)


class _Linear(Learner):
    penalty: float | None = setting(None, "Relative to the features' mean variance. Chosen if unset.", ge=1e-3)


class Ridge(_Linear):
    """Least squares on labels of -1 and +1. One Cholesky factor serves every split."""

    pictures: int = setting(20_000, "Known pictures used, at most.", ge=4)

    def trainer(self, known: Known) -> Trainer:
        vectors, mean, classes = _centred(known, self.pictures)
        sums = validation.class_sums(vectors, classes)
        solved = _ridge(
            _gram(vectors),
            self.penalty or choose_penalty(known),
            np.pad(sums, ((0, -len(sums) % 128), (0, 0))),
        )
        class_weights = np.asarray(solved)[: len(sums)]
        sample = np.resize(np.random.default_rng(known.seed).permutation(len(vectors)), _PICTURES_FOR_GAUSSIANS)
        # In float64 from here, so that how splits are batched does not show in the result.
        class_scores, class_weights = (
            (class_weights @ vectors[sample].T).astype(float),
            class_weights.astype(float),
        )

        def train(splits: np.ndarray, numbers: np.ndarray) -> Predictors:
            weights, responses = (
                np.einsum("sc,cn->sn", splits.astype(float), rows) for rows in (class_weights, class_scores)
            )
            gaussians = trees.to_host(_gaussians(responses, splits[:, classes[sample]]))
            return Predictors(weights.astype(np.float32), -(weights * mean).sum(1).astype(np.float32), gaussians)

        return train


@sharded
def _logistic(
    shared: tuple[Array, Array], labels: Float[Array, "splits pictures"], *, steps: int
) -> tuple[Array, Gaussians]:
    import optax

    whitened, penalties = shared
    optimiser = optax.adam(optax.cosine_decay_schedule(0.3, steps))

    def loss(weights: Array) -> Array:
        misfit = jnp.where(labels != 0, jax.nn.softplus(-labels * (weights @ whitened.T)), 0)
        return misfit.mean(1).sum() + (penalties * weights**2).sum() / 8

    def step(carry: Any, _: None) -> tuple[Any, None]:
        updates, state = optimiser.update(jax.grad(loss)(carry[0]), carry[1])
        return (carry[0] + updates, state), None

    start = jnp.zeros((len(labels), whitened.shape[1]))
    (weights, _), _ = jax.lax.scan(step, (start, optimiser.init(start)), length=steps)
    return weights, Gaussians.of(weights @ whitened.T, labels)


class Logistic(_Linear):
    """Logistic regression by Adam, in whitened principal components, where it needs few steps."""

    pictures: int = setting(4000, "Known pictures used, at most.", ge=4)
    components: int = setting(512, "Principal components kept.", ge=1)
    steps: int = setting(60, "Steps of Adam.", ge=1)

    def trainer(self, known: Known) -> Trainer:
        vectors, mean, classes = _centred(known, self.pictures)
        variances, axes = np.linalg.eigh(np.asarray(_gram(vectors)) / len(vectors))
        # Near zero the logistic loss is a quarter of the squared one, and `loss` scales the penalty to match.
        ridge = np.float32((self.penalty or choose_penalty(known)) * variances.mean() + 1e-20)
        totals = variances[-self.components :].clip(0) + ridge
        basis = axes[:, -self.components :] / np.sqrt(totals)
        shared = resident((vectors @ basis, ridge / totals))

        def train(splits: np.ndarray, numbers: np.ndarray) -> Predictors:
            weights, gaussians = _logistic(shared, splits[:, classes].astype(np.float32), steps=self.steps)
            return Predictors(weights @ basis.T, -(weights @ (mean @ basis)), gaussians)

        return train
