import numpy as np
import pytest
from helpers import compilations, factors
from numpy.testing import assert_allclose
from scipy import stats

import oneshot_jax as oneshot
from oneshot_jax.runtime import trees
from oneshot_jax.testing import check_contract

CONFIG = {
    "features": {"kind": "vectors"},
    "model": {"kind": "gaussian"},
    "calibration": {"folds": 3, "shots": [1, 5]},
}


def clusters(classes=60, each=12):
    """Classes differ little beside a few loud directions of noise, which cosine cannot ignore."""
    rng, labels = np.random.default_rng(0), np.repeat(np.arange(classes), each)
    noise = rng.normal(size=(len(labels), 12)) * np.where(np.arange(12) < 3, 4, 0.6)
    return rng.normal(size=(classes, 12))[labels] + noise, labels


@pytest.fixture(scope="module")
def recognizer():
    return oneshot.fit(CONFIG, clusters())


def test_it_keeps_the_contract():
    check_contract(CONFIG, clusters(12))


def test_the_score_is_a_ratio_of_student_t_densities(recognizer):
    scorer, codes = recognizer.scorer, np.random.default_rng(1).normal(size=(7, 12)).astype(np.float32)
    strength, freedom, rate = (float(leaf.ravel()[0]) for leaf in scorer.knowledge.prior[1:])

    def log_evidence(points):
        scale = rate / freedom * (np.eye(len(points)) + 1 / strength)
        return stats.multivariate_t(np.zeros(len(points)), scale, freedom).logpdf(points.T).sum()

    expected = [
        log_evidence(np.vstack([codes[:3], query])) - log_evidence(codes[:3]) - log_evidence(query[None])
        for query in codes[3:]
    ]
    assert_allclose(scorer.raw(scorer.learn(codes[:3]), codes[3:]), expected, atol=1e-3)


@pytest.mark.parametrize("shots", [1, 5])
def test_it_halves_the_error_of_cosine_and_is_calibrated(shots):
    result = oneshot.evaluate(CONFIG, clusters(120), changes={"protocol.shots": shots})
    assert result.error < result.find("cosine on the same features")[0].error / 2
    assert result.rows[0].calibration_error < 0.05


@pytest.mark.parametrize("dimensions", [1024, 11])
def test_features_in_very_different_units_all_count(dimensions):
    vectors, labels = clusters()
    vectors = np.hstack([vectors * np.where(np.arange(12) < 3, 1e4, 1), np.zeros((len(labels), 1))])
    chosen, plain = (
        oneshot.evaluate(CONFIG, (vectors, labels), changes={"model.dimensions": dimensions} | changes).error
        for changes in ({}, {"model.standardised": False})
    )
    assert chosen < 0.2 < 0.35 < plain


def test_features_that_known_classes_leave_quiet_do_not_rule_new_ones():
    rng, labels = np.random.default_rng(0), np.repeat(np.arange(52), 7)
    sparse = (rng.random((52, 400)) < 0.05)[labels] & (rng.random((len(labels), 400)) < 0.4)
    vectors = np.hstack([sparse, 0.1 + 1e-3 * rng.normal(size=(len(labels), 500)) * (labels >= 12)[:, None]])
    chosen, plain = (
        oneshot.evaluate(
            oneshot.fit(CONFIG, (vectors[:84], labels[:84]), changes=changes), (vectors[84:], labels[84:])
        )
        for changes in ({}, {"model.standardised": False})
    )
    assert chosen.error < plain.error + 0.02


def test_a_large_offset_changes_nothing_and_nan_is_refused(recognizer):
    vectors, labels = clusters()
    moved = oneshot.fit(CONFIG, (vectors + 1e9, labels)).learn("a", vectors[0] + 1e9)
    assert_allclose(
        factors(moved, vectors[1:30] + 1e9),
        factors(recognizer.learn("a", vectors[0]), vectors[1:30]),
        atol=0.02,
    )
    with pytest.raises(oneshot.OneshotError, match=r"array 0.*NaN"):
        moved.predict(np.full(12, np.nan))
    with pytest.raises(oneshot.OneshotError, match="12 numbers, not 5"):
        moved.predict(np.zeros(5))


def test_arrays_can_come_from_files(cli, tmp_path):
    vectors, labels = clusters(12)
    np.savez(tmp_path / "known.npz", features=vectors, labels=labels)
    np.save(tmp_path / "a.npy", vectors[0])
    np.save(tmp_path / "b.npy", vectors[0] + 0.01)
    model = tmp_path / "model.safetensors"
    cli(
        "fit",
        "gaussian-dinov2",
        "--set",
        "features.kind=vectors",
        "--data",
        tmp_path / "known.npz",
        "-o",
        model,
    )
    assert cli("match", model, tmp_path / "a.npy", tmp_path / "b.npy")[1].startswith("same")


def test_each_sort_of_class_gets_its_own_idea_of_the_same():
    rng, labels = np.random.default_rng(0), np.repeat(np.arange(60), 10)
    tight = labels < 30
    vectors = rng.normal(size=(60, 12))[labels] + rng.normal(size=(600, 12)) * np.where(tight, 0.1, 0.8)[:, None]
    known = (
        vectors + 6 * tight[:, None],
        [f"{'tight' if t else 'loose'}/{n}" for t, n in zip(tight, labels, strict=True)],
    )
    check_contract(CONFIG, known, changes={"model.kind": "grouped-gaussian"})
    plain, grouped = (
        oneshot.evaluate(CONFIG, known, changes={"model.kind": kind}) for kind in ("gaussian", "grouped-gaussian")
    )
    assert grouped.rows[0].log_loss < plain.rows[0].log_loss
    assert set(grouped.exhibits()[0].scorer.calibration.levels[:, 0]) == {0, 1}


def test_many_classes_at_once_score_as_each_does_alone_even_where_products_overflow(recognizer):
    scorer, codes = recognizer.scorer, np.random.default_rng(1).normal(size=(80, 12)).astype(np.float32)
    posteriors = [scorer.learn(codes[number : number + 1 + number % 3]) for number in range(70)]
    certain = [own._replace(freedom=1e6 * own.freedom, rate=1e6 * own.rate) for own in posteriors]
    for queries, own in [(codes[72:], posteriors), (1e4 * codes[72:], posteriors), (codes[72:], certain)]:
        alone = np.stack([scorer.raw(posterior, queries) for posterior in own], 1)
        assert_allclose(scorer.raw_many(own, queries), alone, rtol=1e-4, atol=2e-3)


def test_drawing_again_compiles_nothing(recognizer):
    scorer, codes = recognizer.scorer, np.ones((2, 12), np.float32)
    scorer.model.draw(scorer.knowledge, scorer.learn(codes), 10, 0)
    with compilations() as seen:
        draws = scorer.model.draw(scorer.knowledge, scorer.learn(-codes), 1000, 1)
    assert (draws["class_mean"].shape, seen) == ((1000, 12, 1), [])


@pytest.mark.parametrize("kind", ["vague", "background-centred", "leave-one-out", "empirical-bayes"])
def test_it_takes_the_constellations_priors(recognizer, kind):
    vectors, _ = clusters()
    fitted = oneshot.fit(CONFIG, clusters(12), changes={"prior.kind": kind, "calibration.folds": 0})
    scores = factors(fitted.learn("a", vectors[-12:-7]), vectors[-31:])[:, 0]
    assert fitted.scorer.knowledge.prior.freedom[0] != recognizer.scorer.knowledge.prior.freedom[0]
    assert scores[-7:].mean() > scores[:19].mean() + 1


def test_a_site_prior_moves_it_off_its_fast_path_and_it_says_so(caplog):
    vectors, _ = clusters()
    sites = {
        "class_mean": {"distribution": "Normal", "scale": 2},
        "class_precision": {"distribution": "Gamma", "concentration": 4e3, "rate": 1e3},
    }
    scorer = oneshot.fit(CONFIG, clusters(12), changes={"prior.sites": sites, "calibration.folds": 0}).scorer
    assert "inferred by 'importance'" in caplog.text
    codes = scorer.encode(vectors[-6:].astype(np.float32))
    example, queries = codes.codes[0], codes.codes[1:]
    expected = stats.norm(example * 16 / 17, (4 / 17 + 0.25) ** 0.5).logpdf(queries) - stats.norm(
        0, 4.25**0.5
    ).logpdf(queries)
    assert_allclose(scorer.raw(scorer.learn(trees.take(codes, slice(1))), codes)[1:], expected.sum(1), atol=0.2)
