"""Exact inference in the hierarchy: domain, kind, object, picture.

Each level is its parent plus round Gaussian noise. The variances are one scale times one row of `PROPORTIONS`.
Given that row, the meaning and the sorting of classes into kinds, the scale is conjugate and the centres are
Gaussian, so the posterior is a finite mixture. `program.py` declares the same model.
"""

import itertools
import math
from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int

from oneshot_jax.runtime import trees

OBJECT, KIND = 0, 1
_log_gamma = np.vectorize(math.lgamma)
PROPORTIONS = np.array(
    [
        (centre, (1 - picture) * (1 - thing), (1 - picture) * thing, picture)
        for centre, thing, picture in itertools.product(
            (0.1, 0.6, 3.0), (0.1, 0.25, 0.5, 0.8), (0.06, 0.12, 0.2, 0.3, 0.45, 0.6, 0.75)
        )
    ]
)
"""Variances of the domain's centre, a kind, an object and a picture. The last three sum to one."""
_CONCENTRATIONS = np.array([0.3, 3.0, 30.0, 300.0])
_KINDS_A_CLASS = (0.0, 0.25, 0.5, 0.7, 0.85, 1.0)
_STATES_BY_CLASSES, _LEAST_STATES = 200, 8


class Prior(NamedTuple):
    proportions: Float[np.ndarray, "meanings proportions"]
    """Probabilities, given the meaning."""
    scale_shape: Float[np.ndarray, ""]
    scale_rate: Float[np.ndarray, ""]
    """Of the scale's inverse-gamma prior. The scale is a variance summed over the axes."""
    dimensions: Float[np.ndarray, ""]
    """How many independent axes an embedding is worth as evidence: far fewer than it has."""


class Classes(NamedTuple):
    """Sufficient statistics."""

    means: Float[np.ndarray, "classes axes"]
    counts: Int[np.ndarray, " classes"]
    scatter: float
    """Of all examples about their classes' means."""

    @classmethod
    def of(cls, examples: Sequence[np.ndarray]) -> Classes:
        means = np.stack([own.mean(0, dtype=float) for own in examples])
        scatter = sum(((own - mean) ** 2).sum() for own, mean in zip(examples, means, strict=True) if len(own) > 1)
        return cls(means, np.array([len(own) for own in examples]), scatter)


class Sorting(NamedTuple):
    """What a label means, and with it which classes share a kind."""

    meaning: int
    kinds: Int[np.ndarray, " classes"]
    log_prior: float
    concentration: float
    """Of the Chinese restaurant process. A stranger is of a new kind with odds of this to the number of classes."""


def dendrogram_cuts(means: Float[np.ndarray, "classes axes"], numbers: Collection[int]) -> Iterator[np.ndarray]:
    """Into each number of clusters, the most first, by average linkage. SciPy's takes long to import."""
    distances, kinds = squared_distances(means, means) ** 0.5, np.arange(len(means))
    distances = np.maximum(distances, distances.T)  # Rounding makes them differ.
    np.fill_diagonal(distances, np.inf)
    nearest, sizes = distances.min(1), np.ones(len(means))
    for left in range(len(means), 0, -1):
        if left in numbers:
            yield np.unique(kinds, return_inverse=True)[1]
        if left == 1:
            return
        pair = kept, gone = [first := nearest.argmin(), distances[first].argmin()]
        is_stale = (distances[pair] == nearest).any(0) & np.isfinite(nearest)
        distances[kept] = distances[:, kept] = sizes[pair] @ distances[pair] / sizes[pair].sum()
        distances[gone] = distances[:, gone] = np.inf
        nearest[is_stale], sizes[kept], kinds[kinds == gone] = distances[is_stale].min(1), sizes[pair].sum(), kept
        nearest[pair] = distances[pair].min(1)


def sortings(means: Float[np.ndarray, "classes axes"], object_prior: float) -> list[Sorting]:
    """Kinds are all distinct. Objects are sorted by cuts of their dendrogram, which stand for all partitions."""
    count, found = len(means), []
    if object_prior < 1:
        found.append(Sorting(KIND, np.arange(count), math.log1p(-object_prior), np.inf))
    if object_prior > 0:
        numbers = {max(round(share * count), 1) for share in _KINDS_A_CLASS}
        for kinds in reversed(list(dendrogram_cuts(means, numbers))):
            sizes, alpha = np.bincount(kinds), _CONCENTRATIONS
            each = (
                len(sizes) * np.log(alpha) + _log_gamma(alpha) - _log_gamma(alpha + count) + _log_gamma(sizes).sum()
            )
            total = float(np.logaddexp.reduce(each))
            new = np.exp(each - total) @ (alpha / (alpha + count))
            found.append(
                Sorting(OBJECT, kinds, math.log(object_prior / len(alpha)) + total, count * new / (1 - new))
            )
    return found


def squared_distances(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return np.maximum((first**2).sum(1)[:, None] + (second**2).sum(1) - 2 * first @ second.T, 0)


def _levels(meaning: int, proportions: np.ndarray) -> tuple[np.ndarray, ...]:
    """Variances of the centre, of a kind, of a class within its kind, and of an example within its class."""
    centre, kind, thing, picture = proportions.T[..., None]
    return (centre, kind, thing, picture) if meaning == OBJECT else (centre, kind, 0 * thing, thing + picture)


def _kind_sums(values: Float[np.ndarray, "rows classes *axes"], kinds: np.ndarray) -> np.ndarray:
    order = np.argsort(kinds, kind="stable")
    return np.add.reduceat(values[:, order], np.searchsorted(kinds[order], np.arange(kinds.max() + 1)), 1)


class Mixture(NamedTuple):
    """The posterior over sortings and proportions, and the scale's given each."""

    sortings: list[Sorting]
    weights: Float[np.ndarray, "sortings proportions"]
    scale_shape: float
    scale_rates: Float[np.ndarray, "sortings proportions"]

    @property
    def object_probability(self) -> float:
        return float(self.weights.sum(1) @ [sorting.meaning == OBJECT for sorting in self.sortings])


def _fit_terms(classes: Classes, gram: np.ndarray, sorting: Sorting) -> tuple[np.ndarray, np.ndarray]:
    """For each row of proportions, the log determinant of the examples' covariance and their quadratic form."""
    centre, kind, own, example = _levels(sorting.meaning, PROPORTIONS)
    kinds, counts = sorting.kinds, classes.counts
    precision = 1 / (own + example / counts)
    widening = 1 + kind * _kind_sums(precision, kinds)
    upward = precision / widening[:, kinds]
    overall = 1 + centre * upward.sum(1, keepdims=True)
    log_determinant = (counts.sum() - len(counts)) * np.log(example[:, 0]) - np.log(precision / counts).sum(1)
    log_determinant += np.log(widening).sum(1) + np.log(overall[:, 0])
    shared = (upward @ (gram * (kinds[:, None] == kinds)) * precision * kind).sum(1)
    central = (upward @ gram * upward * centre / overall).sum(1)
    return log_determinant, classes.scatter / example[:, 0] + precision @ np.diag(gram) - shared - central


def infer(prior: Prior, classes: Classes, object_prior: float) -> Mixture:
    options, gram, half = (
        sortings(classes.means, object_prior),
        classes.means @ classes.means.T,
        prior.dimensions / 2,
    )
    log_determinants, forms = np.stack([_fit_terms(classes, gram, sorting) for sorting in options], 1)
    shape, rates = prior.scale_shape + half * classes.counts.sum(), prior.scale_rate + half * forms
    log_priors = np.stack([sorting.log_prior + np.log(prior.proportions[sorting.meaning]) for sorting in options])
    log_weights = log_priors - half * log_determinants - shape * np.log(rates)
    weights = np.exp(log_weights - log_weights.max())
    return Mixture(options, weights / weights.sum(), float(shape), rates)


class Gaussians(NamedTuple):
    """Round, with variances in units of the scale. The first axis is that of the proportions."""

    means: Float[np.ndarray, "rows count axes"]
    variances: Float[np.ndarray, "rows count"]


def centres(classes: Classes, sorting: Sorting, rows: np.ndarray) -> tuple[Gaussians, Gaussians, Gaussians]:
    """The posteriors of the domain's centre, of each kind and of each class, given these rows of proportions."""
    centre, kind, own, example = _levels(sorting.meaning, PROPORTIONS[rows])
    kinds, noise = sorting.kinds, example / classes.counts
    precision = 1 / (own + noise)
    totals, sums = _kind_sums(precision, kinds), _kind_sums(precision[..., None] * classes.means, kinds)
    kept = 1 / (1 + kind * totals)
    variance = 1 / (1 / centre + (kept * totals).sum(1, keepdims=True))
    domain = Gaussians((variance * kept)[:, None] @ sums, variance)
    of_kinds = Gaussians(
        kept[..., None] * (kind[..., None] * sums + domain.means), kept * kind + kept**2 * variance
    )
    pull = noise * precision
    of_classes = Gaussians(
        classes.means + pull[..., None] * (of_kinds.means[:, kinds] - classes.means),
        own * pull + pull**2 * of_kinds.variances[:, kinds],
    )
    return domain, of_kinds, of_classes


def draw(classes: Classes, mixture: Mixture, count: int, rng: np.random.Generator) -> dict[str, np.ndarray]:
    """Of the domain's sites in the program."""
    places, rows = divmod(rng.choice(mixture.weights.size, count, p=mixture.weights.ravel()), len(PROPORTIONS))
    scales = mixture.scale_rates[places, rows] / rng.gamma(mixture.scale_shape, size=count)
    each = [centres(classes, sorting, np.arange(len(PROPORTIONS)))[0] for sorting in mixture.sortings]
    means, variances = (np.stack(part)[places, rows] for part in zip(*each, strict=True))
    deviations = np.sqrt(scales[:, None] * variances / means.shape[-1])[..., None]
    return {"scale": scales, "centre": rng.normal(means, deviations)}


class Predictive(NamedTuple):
    """A weighted sum of Student-t densities."""

    means: Float[np.ndarray, "count axes"]
    spreads: Float[np.ndarray, " count"]
    """A variance times the scale's rate."""
    log_weights: Float[np.ndarray, " count"]


def predictives(
    classes: Classes, mixture: Mixture, budget: int = _STATES_BY_CLASSES
) -> tuple[Predictive, Predictive]:
    """For the classes, state by state, and for a stranger. The more classes, the fewer states are kept."""
    flat, count, same, stranger = mixture.weights.ravel(), len(classes.counts), [], []
    likeliest = np.argsort(-flat, kind="stable")[: max(budget // count, _LEAST_STATES)]
    places, kept = divmod(likeliest[flat[likeliest] > 1e-9 * flat.max()], len(PROPORTIONS))
    for place in np.unique(places):
        sorting, rows = mixture.sortings[place], kept[places == place]
        state = mixture.scale_rates[place, rows, None], mixture.weights[place, rows, None]
        _, kind, own, example = _levels(sorting.meaning, PROPORTIONS[rows])
        domain, of_kinds, of_classes = centres(classes, sorting, rows)
        same.append(_predictive(of_classes, example, 1, *state))
        stranger.append(_predictive(domain, kind + own + example, 1 / (1 + count / sorting.concentration), *state))
        if sorting.meaning == OBJECT:
            shares = np.bincount(sorting.kinds) / (sorting.concentration + count)
            stranger.append(_predictive(of_kinds, own + example, shares, *state))
    return trees.concatenate(same), trees.concatenate(stranger)


def _predictive(
    parents: Gaussians, noise: np.ndarray, shares: np.ndarray | float, rates: np.ndarray, weights: np.ndarray
) -> Predictive:
    spreads = (parents.variances + noise) * rates
    log_weights = np.broadcast_to(np.log(weights * shares), spreads.shape)
    return Predictive(
        parents.means.reshape(spreads.size, -1).astype(np.float32), spreads.ravel(), log_weights.ravel()
    )


def _log_sum(terms: np.ndarray) -> np.ndarray:
    top = terms.max(1)
    return top + np.log(np.exp(terms - top[:, None]).sum(1))


def _log_terms(prior: Prior, scale_shape: float, predictive: Predictive, queries: np.ndarray) -> np.ndarray:
    """Queries x components, up to a constant that only the dimensions decide."""
    half, (means, spreads, log_weights) = prior.dimensions / 2, predictive
    constant = math.lgamma(scale_shape + half) - math.lgamma(scale_shape)
    surprise = np.log1p(half * squared_distances(queries, means) / spreads)
    return constant + log_weights - half * np.log(spreads) - (scale_shape + half) * surprise


def log_bayes_factors(
    prior: Prior,
    mixture: Mixture,
    predicted: tuple[Predictive, Predictive],
    queries: Float[np.ndarray, "queries axes"],
) -> Float[np.ndarray, "queries classes"]:
    """Of each class, against an untaught class of the same domain."""
    same, stranger = (_log_terms(prior, mixture.scale_shape, predictive, queries) for predictive in predicted)
    return _log_sum(same.reshape(len(queries), -1, len(mixture.sortings[0].kinds))) - _log_sum(stranger)[:, None]


def against_prior(prior: Prior, examples: np.ndarray, queries: np.ndarray) -> Float[np.ndarray, " queries"]:
    """The log Bayes factor of one class against a picture of any domain, with both meanings as likely."""
    mixture = infer(prior, classes := Classes.of([examples]), 0.5)
    untaught = Predictive(
        np.zeros((1, queries.shape[1])), PROPORTIONS.sum(1) * prior.scale_rate, np.log(prior.proportions.mean(0))
    )
    same = _log_terms(prior, mixture.scale_shape, predictives(classes, mixture)[0], queries)
    return _log_sum(same) - _log_sum(_log_terms(prior, float(prior.scale_shape), untaught, queries))
