"""Programs as models: their speed, their accuracy, their checks, and the zoo on real pictures."""

import sys
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
from measuring import clock, data_folder, median_seconds, once
from numpyro.infer import SVI, Predictive, Trace_ELBO, autoguide, log_likelihood
from scipy import special, stats

import oneshot_jax as oneshot
from oneshot_jax.evaluation.results import with_interval

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from example_programs import classes, config, fitted, heavy, labelled, normal, ratios, raw_scores, student


def beside_a_numpyro_loop(timed_classes=5):
    """100 classes of 64 dimensions and 1,000 queries. The loop is timed on a few classes, and scaled."""
    vectors = classes(64, heavy, count=130, each=11).astype(np.float32)
    examples, queries = vectors[:100, :1], vectors[:100, 1:].reshape(-1, 64)
    seconds = {}
    for inference in ({"kind": "svi", "guide": "diagonal"}, {"kind": "importance"}):
        recognizer = fitted(student, vectors[100:], inference=inference)

        def ours(count, recognizer=recognizer):
            recognizer.learn_many({str(n): own for n, own in enumerate(examples[:count])}).predict(queries)

        cold = once(lambda: ours(1))
        seconds[inference["kind"]] = once(lambda: ours(100))
        print(
            f"{inference['kind']}: {seconds[inference['kind']]:.1f} s, after {cold:.1f} s for the first class",
            flush=True,
        )
    program = numpyro.handlers.substitute(student, recognizer.scorer.knowledge.base.params)

    def predictive(draws):
        return jax.nn.logsumexp(log_likelihood(program, draws, queries)["example"], 0) - jnp.log(1000)

    def loop(count):
        alone = predictive({"mean": Predictive(program, num_samples=1000)(jax.random.key(0), examples[0])["mean"]})
        for own in examples[:count]:
            guide = autoguide.AutoDiagonalNormal(program)
            run = SVI(program, guide, numpyro.optim.Adam(0.01), Trace_ELBO()).run(
                jax.random.key(0), 1000, own, progress_bar=False
            )
            np.asarray(
                predictive(guide.sample_posterior(jax.random.key(1), run.params, sample_shape=(1000,))) - alone
            )

    loop(1)
    theirs = once(lambda: loop(timed_classes)) * 100 / timed_classes
    print(f"A loop of NumPyro's SVI: {theirs:.0f} s, which is {theirs / seconds['svi']:.0f} times ours")


def errors():
    """Median absolute errors of raw log Bayes factors over 30 queries of the class, against quadrature."""
    grid = np.linspace(-20, 20, 4001)
    for program, noise, size in (
        (student, stats.t(4, scale=0.5), 3),
        (student, stats.t(4, scale=0.5), 64),
        (normal, stats.norm(0, 0.5), 64),
    ):
        vectors = classes(size, lambda rng, shape, noise=noise: noise.rvs(shape, random_state=rng), each=31)
        recognizer = fitted(program, vectors[1:, :8])
        log_prior = stats.norm.logpdf(grid, 0, recognizer.scorer.knowledge.base.params.get("width", 1))

        def log_evidence(points, noise=noise, log_prior=log_prior):
            return special.logsumexp(log_prior + noise.logpdf(points[..., None] - grid).sum(0), 1, b=0.01).sum()

        gaps = raw_scores(recognizer, vectors[0, :1], vectors[0, 1:]) - ratios(
            log_evidence, vectors[0, :1], vectors[0, 1:]
        )
        print(f"{program.__name__} in {size} dimensions: {np.median(abs(gaps)):.4f} nats", flush=True)


def false_alarms(runs=40):
    """How often a right model, with a param to learn, passes all three checks."""
    passed = [
        oneshot.check(config(student), labelled(classes(3, heavy, seed=seed)), changes={"seed": seed}).passed
        for seed in range(runs)
    ]
    print(f"{sum(passed)} of {runs} passed")


def zoo():
    """Each model with the programs' settings, on unseen classes."""
    for data in ("grocery.zip", "cifar-100-subset.zip"):
        for kind in ("gaussian", "plda", "heavy-tailed", "von-mises-fisher", "mixture"):
            changes = {
                "model": {"kind": kind, "dimensions": 128},
                "data": {"per_class": 9},
                "calibration.lessons": 48,
                "protocol": {"kind": "n-way", "ways": 10, "draws": 30, "queries": 4, "test_classes": 0.33},
                "sweep.protocol.shots": [1, 5],
            }
            started = clock()
            result = oneshot.evaluate("plda-dinov2", data_folder() / data, changes=changes)
            for name in [None, "cosine on the same features"][: 1 + (kind == "gaussian")]:
                rows = [result.find(name, shots=shots)[0] for shots in (1, 5)]
                cells = [f"{with_interval(row)}, log loss {row.log_loss:.2f}" for row in rows]
                print(data, name or kind, *cells, f"{clock() - started:.0f} s", sep=" | ", flush=True)


def gaussian_scores(size=768):
    """10,000 queries against 1,000 classes, beside one matrix product of that size."""
    vectors = classes(size, count=1000, each=11).astype(np.float32)
    settings = {"kind": "gaussian", "standardised": False, "shrinkage": 1, "emphasis": 0}
    scorer = oneshot.fit(
        {"features": {"kind": "vectors"}, "model": settings, "calibration": {"folds": 0}}, labelled(vectors[:100])
    ).scorer
    examples, queries = scorer.encode(vectors[:, 0]), scorer.encode(vectors[:, 1:].reshape(-1, size))
    posteriors = scorer.learn_many(list(examples[:, None]))
    ours = median_seconds(lambda: scorer.raw_many(posteriors, queries), 3)
    product = median_seconds(lambda: queries @ examples.T, 3)
    one_by_one = 50 * median_seconds(lambda: [scorer.raw(one, queries) for one in posteriors[:20]], 1)
    print(f"{ours:.2f} s, {ours / product:.1f} times the product. One class at a time: {one_by_one:.1f} s")
