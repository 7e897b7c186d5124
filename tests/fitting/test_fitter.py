import numpy as np
from numpy.testing import assert_allclose

import oneshot_jax as oneshot
from oneshot_jax.config.schema import CalibrationSettings
from oneshot_jax.data.dataset import Dataset
from oneshot_jax.fitting.fitter import held_out_classes
from oneshot_zoo.gaussian.model import Gaussian

RNG, LABELS = np.random.default_rng(0), np.repeat(np.arange(20), 10)
DATA = RNG.normal(size=(20, 12))[LABELS] + RNG.normal(size=(200, 12)), LABELS
CONFIG = {"features": {"kind": "vectors"}, "model": {"kind": "gaussian"}, "calibration": {"folds": 3, "lessons": 9}}


def test_trial_fits_share_the_final_fits_settings(monkeypatch):
    fitted, fit = [], Gaussian.fit
    monkeypatch.setattr(Gaussian, "fit", lambda self, known: fitted.append(self) or fit(self, known))
    recognizer = oneshot.fit(CONFIG, DATA)
    assert fitted == [fitted[0]] * 4
    assert None not in (fitted[0].standardised, fitted[0].shrinkage, fitted[0].emphasis, fitted[0].within)
    assert recognizer.scorer.model == recognizer.config.model


def test_copies_within_a_class_count_once(caplog):
    doubled = oneshot.fit(CONFIG, tuple(np.concatenate([part, part]) for part in DATA))
    assert_allclose(
        doubled.scorer.calibration.coefficients, oneshot.fit(CONFIG, DATA).scorer.calibration.coefficients
    )
    assert "Left out 200 copies" in caplog.text


def test_a_handful_of_pictures_does_not_give_certainty():
    few, losses = (LABELS < 4) & (np.arange(200) % 10 < 2), []
    for seed in range(4):
        vectors = np.random.default_rng(seed).normal(size=(20, 12))[LABELS] + 0.7 * RNG.normal(size=(200, 12))
        fitted = oneshot.fit(CONFIG, (vectors[few], LABELS[few]), changes={"calibration.lessons": 200})
        losses.append(
            oneshot.evaluate(fitted, (vectors[40:], LABELS[40:]), changes={"protocol.pairs": 300}).rows[0].log_loss
        )
    assert max(losses) < np.log(2)


def test_long_vectors_keep_their_dimensions_in_each_of_many_small_groups():
    labels = [f"{label // 4}/{label}" for label in range(40) for _ in range(2 + label // 20)]
    changes = {"model": {"kind": "grouped-gaussian", "each": {"dimensions": 20}}, "calibration.folds": 1}
    fitted = oneshot.fit(CONFIG, (RNG.normal(size=(len(labels), 30)), labels), changes=changes)
    assert fitted.scorer.knowledge.each.whitening.basis.shape == (10, 30, 20)


def test_with_enough_classes_one_fold_is_held_out_for_good():
    settings = CalibrationSettings(folds=5, enough=8)
    folds = [held_out_classes(np.zeros(count, int), settings, 0) for count in (10, 100)]
    assert [[len(fold) for fold in own] for own in folds] == [[2] * 5, [20]]


def test_a_budget_of_pictures_spares_small_classes():
    labels = ["a"] * 3 + ["b"] * 50 + ["c"] * 500
    data = Dataset(list(range(len(labels))), labels)
    sizes = [[len(rows) for rows in data.within(total).rows.values()] for total in (1, 63, 153, 553)]
    assert sizes == [[3, 4, 4], [3, 30, 30], [3, 50, 100], [3, 50, 500]]
    assert len(oneshot.fit(CONFIG, DATA, changes={"data.known_pictures": 100}).known.names) == 100
