"""How good, and how fast, the constellation's inference is."""

import time

import numpy as np
from measuring import real
from scipy import stats

from oneshot_jax.distributions.dirichlet import Dirichlet
from oneshot_jax.distributions.normal_wishart import NormalWishart
from oneshot_jax.fitting.fitter import Fitter
from oneshot_jax.inference.summary import Budget
from oneshot_jax.runtime import trees
from oneshot_zoo.constellation.gibbs import TemperedGibbs
from oneshot_zoo.constellation.gradient_based import Nuts
from oneshot_zoo.constellation.hypotheses import Search
from oneshot_zoo.constellation.parameters import Hyperparameters
from oneshot_zoo.constellation.problem import Problem
from oneshot_zoo.constellation.scenes import Scene
from oneshot_zoo.constellation.variational import Vbem
from oneshot_zoo.priors.conjugate import Vague


def real_problems(sets):
    config, data = real("compare-caltech")
    scorer = Fitter(data.only(data.classes[-2:]), 0).train(config.features, config.model)
    for category in config.protocol.categories:
        for start in range(0, 5 * sets, 5):
            scenes = scorer.codes(data.only([category]).pictures[start : start + 5]).plain.scene
            yield category, Problem.of(scorer.knowledge.prior, scenes)


def samplers():
    """Compilation is left out for both. Each runs until it converges, or for 150 seconds."""
    problems = list(real_problems(1))
    for method in (TemperedGibbs(), Nuts(pilots=1)):
        method.infer(problems[0][1], Vague(), Search(), Budget(0, 1e-3))
    for category, problem in problems:
        rates, means = [], []
        for method in (TemperedGibbs(), Nuts(pilots=1)):
            started = time.perf_counter()
            fit = method.infer(problem, Vague(), Search(), Budget(0, 150))
            seconds, (r_hat, ess) = time.perf_counter() - started, fit.convergence
            rates.append(ess / seconds)
            means.append(trees.merged_chains(fit.draws.appearance_mean))
            print(
                f"{category}, {method.title}: {fit.draws.mixing.shape[1]} draws a chain, R-hat "
                f"{r_hat:.3f}, least ESS {ess:.0f}, {seconds:.0f} s"
            )
        gap = (abs(means[0].mean(0) - means[1].mean(0)) / means[0].std(0)).max()
        print(
            f"{category}: {rates[0] / rates[1]:.0f} times NUTS's least ESS a second; NUTS's appearance means "
            f"are up to {gap:.2f} standard deviations off",
            flush=True,
        )


def optima():
    """The best bound known is the best of 192 annealed and 48 random starts."""
    near = []
    for _, problem in real_problems(2):
        annealed = [Vbem().solutions(problem, Search(), seed).bound.max() for seed in range(6)]
        best = max(*annealed, Vbem(start="random", restarts=48).solutions(problem, Search(), 0).bound.max())
        near += [bound > best - 0.1 for bound in annealed]
    print(f"default VBEM came within 0.1 nats of the best bound known in {sum(near)} of {len(near)} runs")


def simulated(rng, pictures=3, regions=5, radius=0.02):
    """Two parts among clutter. The prior puts the second so far right that it is never the leftmost."""
    shape = NormalWishart.around(np.array([[7.0, 0]]), np.eye(2), 2.0, 30.0)
    appearance = NormalWishart.around(np.zeros((1, 2, 1)), 0.5 * np.eye(1), 1.0, 10.0)
    position, looks, truth = rng.random((pictures, regions, 2)), rng.normal(size=(pictures, regions, 1)), []
    for part, block in enumerate(
        [trees.take(appearance, (0, 0)), trees.take(appearance, (0, 1)), trees.take(shape, 0)]
    ):
        precision = np.atleast_2d(stats.wishart(block.freedom, np.linalg.inv(block.rate)).rvs(random_state=rng))
        mean = rng.multivariate_normal(block.mean, np.linalg.inv(block.mean_strength * precision))
        points = rng.multivariate_normal(mean, np.linalg.inv(precision), pictures)
        if part < 2:
            looks[:, part] = points
        else:
            position[:, 1] = position[:, 0] + radius * points
        truth += [mean[0], precision[0, 0]]
    scenes = Scene(
        position, np.full(looks.shape[:2], radius), looks, stats.norm.logpdf(looks[..., 0]), looks[..., 0] < np.inf
    )
    scenes = trees.take(scenes, (np.arange(pictures)[:, None], position[..., 0].argsort()))
    return Problem.of(Hyperparameters(shape, appearance, Dirichlet(np.ones(1))), scenes), truth


def simulation_based_calibration(runs=60):
    """If a sampler is right, the rank of the true value among its draws is uniform."""
    for method in (TemperedGibbs(temperatures=8), Nuts()):
        ranks = []
        for seed in range(runs):
            problem, truth = simulated(np.random.default_rng(seed))
            draws = trees.merged_chains(method.infer(problem, Vague(), Search(), Budget(seed, 30)).draws)
            found = [block[:, 0, part] for part in (0, 1) for block in draws[3:]] + [
                block[:, 0] for block in draws[1:3]
            ]
            ranks.append([np.mean(d.reshape(len(d), -1)[:, 0] < t) for d, t in zip(found, truth, strict=True)])
        chances = [stats.kstest(column, "uniform").pvalue for column in np.transpose(ranks)]
        print(
            f"{method.title}, {runs} simulations: p of uniform ranks for six parameters:",
            *(f"{p:.2f}" for p in chances),
            flush=True,
        )
