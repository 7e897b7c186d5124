import numpy as np
import numpyro
import pytest
from helpers import factors, scenery

import oneshot_jax as oneshot
from oneshot_jax.report.reports import evaluation_report, prediction_report
from oneshot_jax.testing import check_contract
from oneshot_zoo.constellation import planted

SMALL = {
    "features.regions": 12, "model.parts": 3, "model.dimensions": 6, "model.background_components": 2,
    "inference.restarts": 4, "calibration.lessons": 4, "calibration.shots": [1], "protocol.repeats": 1,
    "protocol.categories": ["0", "1"], "calibration.folds": 1, "calibration.held_out": 0.33,
}  # fmt: skip


def views(seed):
    """One scene, shifted a little and noisy."""
    rng, scene = np.random.default_rng(seed), scenery(seed, 220, 160)
    crops = (scene[top : top + 140, left : left + 200] for top, left in rng.integers(8, size=(4, 2)))
    return [(crop + rng.normal(0, 3, crop.shape)).clip(0, 255).astype(np.uint8) for crop in crops]


KNOWN = {str(seed): views(seed) for seed in range(8)}


@pytest.fixture(scope="module")
def recognizer():
    return oneshot.fit("constellation", KNOWN, changes=SMALL).learn("thing", views(20)[0])


def test_it_finds_its_thing_either_way_round_and_not_another(recognizer):
    same, other = views(20)[1], views(21)[0]
    found = factors(recognizer, [same, same[:, ::-1], other])[:, 0]
    assert min(found[:2]) > 0 > found[2]


def test_views_of_one_thing_are_more_alike_than_pictures_of_several(recognizer):
    taught = recognizer.learn_many({"one": views(20)[1:], "several": [views(seed)[0] for seed in (21, 22, 23)]})
    likeness = {label: taught.scorer.model.likeness(lesson.posterior) for label, lesson in taught.lessons.items()}
    assert likeness["one"] > 2 * abs(likeness["several"]) > likeness["thing"] == 0


def test_pictures_like_the_background_are_doubted_more():
    stripes = [
        np.roll(np.tile(view[:1], (140, 1, 1)), 9, 1) // 2 + view // 2 for n in range(30, 36) for view in views(n)
    ]
    gaps = []
    for background in (None, stripes[:-4]):
        fitted = oneshot.fit(
            "constellation", KNOWN, background=background, changes=SMALL | {"calibration.folds": 0}
        )
        scores = factors(fitted.learn("thing", views(20)[0]), [*views(21), *stripes[-4:]])
        gaps.append(scores[:4].mean() - scores[4:].mean())
    assert gaps[1] > max(gaps[0], 0) + 10


def test_a_blank_picture_is_none_of_these_and_cannot_be_an_example(recognizer, tmp_path):
    blank = np.full((90, 120), 200, np.uint8)
    predictions = recognizer.predict([blank, views(20)[1]])
    assert (predictions[0].label, predictions[0].probability) == (None, 1.0)
    assert predictions[0].as_json()["log_bayes_factors"] == {"thing": None}
    assert recognizer.predict(blank, prior_odds=np.inf)[0].label is None
    assert recognizer.match(views(20)[0], blank)[:3] == (False, 0.0, None)
    with pytest.raises(oneshot.OneshotError, match="array 1 cannot be an example: it has 0 regions"):
        recognizer.learn("nothing", [views(22)[0], blank])
    prediction_report(recognizer, predictions, tmp_path / "sheet.html")
    assert (tmp_path / "sheet.html").read_text().count("data:image") == 4


def test_detection_reports_its_controls_and_the_papers_figures(tmp_path):
    result = oneshot.evaluate("constellation", KNOWN, changes=SMALL)
    assert result.error == 0
    assert {row.name for row in result.rows if row.is_control} == {
        "prior only", "taught the wrong category", "picture size alone", "HOG nearest neighbour",
    }  # fmt: skip
    assert result.find("picture size alone")[0].error == 0.5
    evaluation_report(result, tmp_path / "page.html")
    assert "best hypotheses" in (tmp_path / "page.html").read_text()


def test_the_best_hypothesis_is_the_planted_one():
    data = planted.generate(20)
    own = data.only(["planted7"]).pictures
    recognizer = oneshot.fit("compare-synthetic", data.without(["planted7"])).learn("it", own[:5])
    scorer = recognizer.scorer
    circles = scorer.locate(recognizer.lessons["it"].posterior, scorer.codes(own[5:]))
    shapes = (circles[:, 1:, :2] - circles[:, :1, :2]) / circles[:, :1, 2:]
    assert np.mean(np.abs(shapes - np.median(shapes, 0)).max((1, 2)) < 0.7) > 0.85
    codes = scorer.codes(own[:2])
    drawn = numpyro.render_model(lambda: scorer.model.declare(scorer.knowledge, codes)).source
    assert "shape_mean -> shape" in drawn


@pytest.mark.parametrize(
    "changes",
    [
        {"prior.kind": "leave-one-out"},
        {"prior.kind": "empirical-bayes"},
        {
            "prior": {
                "kind": "explicit",
                "shape": {"covariance": 0.1, "mean_strength": 0.01},
                "appearance": {"covariance": [0.1, 0.2]},
            }
        },
    ],
)
def test_priors_keep_the_contract(changes):
    check_contract("compare-synthetic", changes=changes | {"data.per_class": 16})


@pytest.mark.parametrize(
    ("block", "message"),
    [
        ({"freedom": 3}, "more than 3 degrees"),
        ({"covariance": -1}, "positive definite"),
        ({"mean": [1, 2]}, "4 dimensions"),
    ],
)
def test_an_invalid_prior_is_named(block, message):
    with pytest.raises(oneshot.OneshotError, match=message):
        oneshot.fit("compare-synthetic", changes={"prior": {"kind": "explicit", "shape": block}})
