"""Programs, and classes drawn from them, for the tests of programs and of the workflow."""

import jax.numpy as jnp
import numpy as np
import numpyro
from numpyro.distributions import Bernoulli, MultivariateNormal, Normal, StudentT
from numpyro.distributions.constraints import positive
from scipy import stats

import oneshot_jax as oneshot
from oneshot_jax.model import Model

# NumPy constants, as users write them.
CORRELATED = np.array([[1, 0.95], [0.95, 1]])
_ROOT = np.random.default_rng(0).normal(size=(64, 64)) / 8
WIDE_NOISE = 0.3 * (_ROOT @ _ROOT.T + 0.2 * np.eye(64))


def student(examples):
    width = numpyro.param("width", 1.0, constraint=positive)
    mean = numpyro.sample("mean", Normal(0, width).expand([examples.shape[1]]).to_event(1))
    with numpyro.plate("examples", len(examples)):
        numpyro.sample("example", StudentT(4, mean, 0.5).to_event(1), obs=examples)


def normal(examples):
    mean = numpyro.sample("mean", Normal(0, 1).expand([examples.shape[1]]).to_event(1))
    with numpyro.plate("examples", len(examples)):
        numpyro.sample("example", Normal(mean, 0.5).to_event(1), obs=examples)


def correlated(examples):
    mean = numpyro.sample("mean", Normal(0, 1).expand([examples.shape[1]]).to_event(1))
    noise = CORRELATED if examples.shape[1] == 2 else WIDE_NOISE
    with numpyro.plate("examples", len(examples)):
        numpyro.sample("example", MultivariateNormal(mean, scale_tril=np.linalg.cholesky(noise)), obs=examples)


def with_outliers_and_offsets(examples):
    mean = numpyro.sample("mean", Normal(0, 1).expand([examples.shape[1]]).to_event(1))
    with numpyro.plate("examples", len(examples)):
        is_wild = numpyro.sample("is_wild", Bernoulli(0.2))
        offset = numpyro.sample("offset", Normal(0, 0.3))
        noise = Normal(mean + offset[..., None], jnp.where(is_wild, 2.0, 0.4)[..., None])
        numpyro.sample("example", noise.to_event(1), obs=examples)


class ByHand(Model):
    """`normal`, with a fault planted by `FAULT`. That is no setting, so that all share their kernels."""

    knowledge_type = posterior_type = np.ndarray

    def fit(self, known):
        return np.zeros(3)

    def declare(self, knowledge, examples):
        if examples is None:
            return numpyro.handlers.uncondition(normal)(np.zeros((1, 3)))
        return normal(examples)

    def learn(self, knowledge, examples, seed):
        examples = examples[:0] if FAULT == "the prior returned" else examples
        variance = 1 / (1 + 4 * len(examples))
        return np.stack([4 * variance * examples.sum(0) + 0.2 * (FAULT == "shifted"), np.full(3, variance)])

    def score(self, knowledge, posterior, queries):
        same = stats.norm(posterior[0], np.sqrt(posterior[1] + 0.25)).logpdf(queries)
        return (same - stats.norm(0, 1.25**0.5).logpdf(queries)).sum(1) + (FAULT == "a wrong score")

    def draw(self, knowledge, posterior, count, seed):
        scale = {"narrowed": 0.75, "widened": 1.3}.get(FAULT, 1) * np.sqrt(posterior[1])
        return {"mean": np.random.default_rng(seed).normal(posterior[0], scale, (count, 3))}


FAULT = None


def config(program, **tables):
    model = {"kind": "program", "program": program, "whiten": False}
    return {"features": {"kind": "vectors"}, "model": model, "calibration": {"folds": 0}, **tables}


def classes(size, noise=None, count=24, each=20, width=1.0, seed=0):
    """Classes x pictures x size."""
    rng = np.random.default_rng(seed)
    noise = noise or (lambda rng, shape: 0.5 * rng.normal(size=shape))
    return width * rng.normal(size=(count, 1, size)) + noise(rng, (count, each, size))


def heavy(rng, shape):
    return 0.5 * rng.standard_t(4, shape)


def labelled(vectors):
    return vectors.reshape(-1, vectors.shape[2]), np.repeat(np.arange(len(vectors)), vectors.shape[1])


def raw_scores(recognizer, examples, queries):
    return np.array([p.raw_log_bayes_factors["it"] for p in recognizer.learn("it", examples).predict(queries)])


def ratios(log_evidence, examples, queries):
    return np.array(
        [log_evidence(np.r_[examples, [q]]) - log_evidence(examples) - log_evidence(q[None]) for q in queries]
    )


def fitted(program, vectors, **tables):
    return oneshot.fit(config(program, **tables), labelled(vectors))
