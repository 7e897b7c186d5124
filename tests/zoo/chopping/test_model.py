import jax
import numpy as np
import numpyro
import pytest
from helpers import CHOPPING, CMIM, factors
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from numpyro.contrib import funsor
from sklearn import linear_model

import oneshot_jax as oneshot
from oneshot_jax.model import Known
from oneshot_jax.runtime import cache
from oneshot_zoo.chopping.logistic import Logistic
from oneshot_zoo.chopping.model import Chopping
from oneshot_zoo.chopping.predictors import Gaussians, Predictors
from oneshot_zoo.chopping.ridge import Ridge
from oneshot_zoo.chopping.splits import draw_splits

RNG = np.random.default_rng(0)
KNOWLEDGE = Predictors(None, None, Gaussians(RNG.normal([-1, 1], 0.2, (7, 2)), RNG.uniform(0.4, 1, (7, 2))))


@pytest.mark.parametrize(("shots", "label", "spread"), [(1, 0.5, 1), (3, 0.5, 1), (2, 0.3, 8)])
def test_equation_2_equals_enumeration_of_the_declared_graph(shots, label, spread):
    model, rng = Chopping(prior={"kind": "coin-flips", "label": label, "same": 0.2}), np.random.default_rng(1)
    examples, queries = spread * rng.normal(size=(shots, 7)), spread * rng.normal(size=(5, 7))

    def log_joint(query, same):
        given = numpyro.handlers.condition(model.declare, {"same": jax.numpy.asarray(same)})
        return funsor.log_density(
            funsor.enum(funsor.config_enumerate(given), -3), (KNOWLEDGE, examples, query), {}, {}
        )[0]

    with jax.enable_x64(True):
        fast = model.score(KNOWLEDGE, model.learn(KNOWLEDGE, examples, 0), queries)
        declared = jax.jit(jax.vmap(lambda query: log_joint(query, 1) - log_joint(query, 0)))(queries)
    assert_allclose(fast, np.asarray(declared) - np.log(0.2 / 0.8), atol=1e-6)


def test_many_classes_at_once_score_as_each_does_alone_however_saturated():
    model, rng = Chopping(prior={"kind": "coin-flips", "label": 0.3}), np.random.default_rng(2)
    knowledge = Predictors(None, None, Gaussians(np.tile([-1.0, 1], (19, 1)), np.ones((19, 2))))
    for of_classes, of_queries in [(3, 1), (300, 1), (3, 6), (300, 6), (3, 100), (300, 100)]:
        posteriors, queries = of_classes * rng.normal(size=(70, 19)), of_queries * rng.normal(size=(8, 19))
        alone = np.stack([model.score(knowledge, posterior, queries) for posterior in posteriors], 1)
        assert_allclose(model.score_many(knowledge, posteriors, queries), alone, atol=2e-3)


def test_the_graph_can_be_sampled_and_drawn():
    draws = numpyro.infer.Predictive(Chopping().declare, num_samples=400)(jax.random.key(0), KNOWLEDGE, None)
    alike = np.mean((draws["query_response"] > 0) == (draws["example_response"][:, 0] > 0), 1)
    assert alike[draws["same"] == 1].mean() > 0.8 > 0.6 > alike[draws["same"] == 0].mean()
    assert "label -> example_response" in numpyro.render_model(lambda: Chopping().declare(KNOWLEDGE, None)).source


def test_ten_classes_give_126_splits_and_no_more():
    splits = draw_splits(10, 10, 1024, 0)
    assert len({tuple(split * split[0]) for split in splits}) == len(splits) == 126
    assert not splits.sum(1).any()
    assert_array_equal(draw_splits(10, 10, 50, 0), splits[:50])


def assert_same_model(first, second):
    jax.tree.map(assert_array_equal, *((r.scorer.knowledge, r.scorer.calibration) for r in (first, second)))


@pytest.mark.parametrize("learner", [CMIM, {"model.splits": 16}])
def test_neither_the_batch_size_nor_extending_changes_the_model(symbols, unseen, learner):
    whole = oneshot.fit(CHOPPING, symbols, changes=learner)
    assert_same_model(whole, oneshot.fit(CHOPPING, symbols, changes=learner | {"model.batch": 3}))
    few = oneshot.fit(CHOPPING, symbols, changes=learner | {"model.splits": 8}).learn_many(unseen)
    extended = oneshot.fit(CHOPPING, symbols, changes=learner, extend=few)
    assert_same_model(whole, extended)
    queries = symbols.pictures[:3]
    assert_array_equal(factors(extended, queries), factors(whole.learn_many(unseen), queries))
    with pytest.raises(oneshot.OneshotError, match="same known pictures"):
        oneshot.fit(CHOPPING, symbols.thinned(9), changes=learner, extend=few)


def test_a_killed_fit_resumes_and_gives_the_same_model(symbols, own_cache, monkeypatch):
    changes = CMIM | {"model.splits": 64}
    whole, trained, train = oneshot.fit(CHOPPING, symbols, changes=changes), [], Chopping._train

    def dying(self, trainer, known, labels, numbers):
        if numbers[0] >= last:
            raise KeyboardInterrupt
        trained.extend(numbers)
        return train(self, trainer, known, labels, numbers)

    monkeypatch.setattr(cache, "SECONDS_BETWEEN_CHECKPOINTS", 0)
    monkeypatch.setattr(Chopping, "_train", dying)
    last = 32
    with pytest.raises(KeyboardInterrupt):
        oneshot.fit(CHOPPING, symbols, changes=changes)
    last = 64
    assert_same_model(whole, oneshot.fit(CHOPPING, symbols, changes=changes))
    assert sorted(trained) == list(range(64))
    assert not list((own_cache / "checkpoints").iterdir())


def test_smart_chopping_retrains_without_the_hardest_class():
    classes, rng = np.repeat(np.arange(6), 20), np.random.default_rng(0)
    signals = (np.array([1, 1, -1, -1, -1, -1.0])[classes, None] + 0.1 * rng.normal(size=(120, 1))).astype(
        np.float32
    )
    known, calls = Known(signals, classes, signals, 0), []
    trainer = Ridge(penalty=0.01, spread=0).trainer(known)
    labels = np.array([[1, 1, 1, -1, -1, -1]], np.int8)
    Chopping(smart=1)._train(
        lambda split, n: calls.append(split) or trainer(split, n), known, labels, np.zeros(1, int)
    )
    assert calls[1].tolist() == [[1, 1, 0, -1, -1, -1]]


def test_linear_learners_match_scikit_learn():
    classes, rng = np.repeat(np.arange(6), 30), np.random.default_rng(0)
    signals = (rng.normal(size=(6, 8))[classes] + 2 * rng.normal(size=(180, 8)) + 5).astype(np.float32)
    known, splits = Known(signals, classes, signals, 0), draw_splits(6, 6, 1, 0)
    alpha, centred = 0.3 * 180 * signals.var(0).mean(), signals - signals.mean(0)
    ridge, peer = (
        Ridge(penalty=0.3, spread=0).trainer(known)(splits, [0]),
        linear_model.Ridge(alpha).fit(signals, splits[0, classes]),
    )
    assert_allclose([*ridge.weights[0], ridge.bias[0]], [*peer.coef_, peer.intercept_], atol=1e-4)
    peer = linear_model.LogisticRegression(alpha=alpha / 4, fit_intercept=False, tol=1e-8).fit(
        centred, splits[0, classes]
    )
    assert_allclose(Logistic(penalty=0.3).trainer(known)(splits, [0]).weights, peer.coef_, atol=0.01)


def test_ridge_draws_have_the_shape_of_bayesian_regressions_posterior():
    classes, rng = np.repeat(np.arange(6), 30), np.random.default_rng(0)
    signals = (rng.normal(size=(180, 40)) @ rng.normal(size=(40, 40))).astype(np.float32)
    known, splits = Known(signals, classes, signals, 0), draw_splits(6, 6, 1, 0).repeat(8000, 0)
    drawn, solved = (Ridge(penalty=0.3, spread=s).trainer(known)(splits, [0]).weights for s in (0.5, 0))
    centred = signals - signals.mean(0)
    precision = centred.T @ centred + 0.3 * 180 * signals.var(0).mean() * np.eye(40)
    whitened = np.cov(((drawn - solved) @ np.linalg.cholesky(precision)).T)
    assert_allclose(whitened / whitened.diagonal().mean(), np.eye(40), atol=0.08)
    assert_allclose((centred @ (drawn - solved).T).std(0), 0.5 * (centred @ solved[0]).std(), rtol=0.05)


def test_draws_see_what_a_few_known_classes_do_not_differ_in():
    rng, labels = np.random.default_rng(0), np.repeat(np.arange(40), 10)
    data = rng.normal(size=(40, 200))[labels] + 1.5 * rng.normal(size=(400, 200)), labels
    changes = {
        "features.kind": "vectors",
        "protocol.test_classes": 25,
        "protocol.queries": 5,
        "calibration.lessons": 40,
    }
    chosen, none = (
        oneshot.evaluate("chopping", data, changes=changes | c) for c in ({}, {"model.learner.spread": 0})
    )
    assert chosen.error < 0.7 * none.error


def test_a_split_of_a_few_classes_among_many_has_both_its_gaussians():
    classes = np.repeat(np.arange(700), 4)
    signals = np.random.default_rng(0).normal(size=(2800, 8)).astype(np.float32)
    model = Chopping(splits=256, classes_per_split=2, learner={"kind": "ridge", "penalty": 1, "spread": 0.5})
    assert np.isfinite(model.fit(Known(signals, classes, signals, 0)).gaussians).all()


def test_a_response_that_never_varies_gives_finite_evidence():
    gaussians = Gaussians.of(np.zeros((1, 6), np.float32), np.array([[1, 1, 1, -1, -1, -1]]))
    assert_array_equal(gaussians.logits(np.array([[0.0], [5.0]])), 0)


@given(st.integers(0, 2**31))
def test_matching_is_symmetric_and_finite(fitted, seed):
    first, second = np.random.default_rng(seed).integers(256, size=(2, 28, 28), dtype=np.uint8)
    forth, back = fitted.match(first, second), fitted.match(second, first)
    assert forth.log_bayes_factor == pytest.approx(back.log_bayes_factor, abs=1e-4)
    assert 0 <= forth.probability <= 1
