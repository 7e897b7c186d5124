import numpy as np
import pytest
from helpers import scenery
from numpyro.infer.util import log_density
from PIL import Image
from scipy import stats

import oneshot_jax as oneshot
from oneshot_jax.data.clutter import emblem, pasted
from oneshot_jax.data.dataset import Dataset
from oneshot_jax.data.pictures import Picture
from oneshot_jax.runtime import trees
from oneshot_jax.testing import check_contract
from oneshot_zoo.scenes.candidates import Candidates, Traits
from oneshot_zoo.scenes.model import Knowledge, Star
from oneshot_zoo.scenes.search import choose
from oneshot_zoo.scenes.things import Spread, Thing, mirrored

SHAPES = Traits((6,), (3,), (4, 6), (1,))
KNOWLEDGE = Knowledge(Traits(*(Spread(np.full(shape, 0.2), np.array(1.0), np.array(0.1)) for shape in SHAPES)))
MODEL = Star(cells=2, candidates=5)
SMALL = {
    "features": {"kind": "dinov2-segments", "size": 84, "dimensions": 2, "tints": 2, "sample": 4},
    "model": {"kind": "star", "cells": 2, "candidates": 3},
    "protocol": {"kind": "boxes"},
}


def random_traits(rng, *size):
    return Traits(*(rng.normal(size=(*size, *shape)) for shape in SHAPES))


def clutter(rng, pictures, is_boxed=False):
    return Candidates(
        random_traits(rng, pictures, 5), np.full((pictures, 5), -np.log(5)), np.full(pictures, is_boxed)
    )


def test_a_scene_is_scored_as_declared_over_segments_mirrors_and_hidden_parts():
    rng = np.random.default_rng(0)
    scenes, means = clutter(rng, 3), random_traits(rng)
    scenes.traits.parts[0, 2, :3] = mirrored(means).parts[:3]
    trace = log_density(MODEL.declare, (KNOWLEDGE, scenes), {}, means._asdict())[1]
    certain = Thing(means, np.array(1e9))
    np.testing.assert_allclose(MODEL.score(KNOWLEDGE, certain, scenes), trace["scene"]["fn"].log_factor, rtol=1e-4)


def test_a_boxed_pair_has_the_bayes_factor_of_a_joint_gaussian():
    pair = clutter(np.random.default_rng(1), 2, is_boxed=True)._replace(
        log_prior=np.tile([0, *[-1e30] * 4], (2, 1))
    )
    values = np.hstack([own[:, 0].reshape(2, -1) for own in pair.traits]).T - 0.2
    together, apart = (
        stats.multivariate_normal(cov=np.eye(2) * (1.1 - c) + c).logpdf(values).sum() for c in (1, 0)
    )
    thing = MODEL.learn(KNOWLEDGE, trees.take(pair, [0]), 0)
    assert MODEL.score(KNOWLEDGE, thing, trees.take(pair, [1]))[0] == pytest.approx(together - apart, rel=1e-4)


def test_unboxed_examples_teach_what_they_have_in_common_even_in_a_mirror():
    rng = np.random.default_rng(2)
    scenes, truth = clutter(rng, 3), random_traits(rng)
    for picture, seen in enumerate([truth, mirrored(truth), truth]):
        for own, values in zip(scenes.traits, seen, strict=True):
            own[picture, picture + 1] = values
    means = MODEL.learn(KNOWLEDGE, scenes, 0).means
    np.testing.assert_allclose(means.look, truth.look, atol=0.12)
    assert min(abs(means.parts - own.parts).max() for own in (truth, mirrored(truth))) < 0.12


def test_each_instance_is_chosen_once_and_a_piece_of_one_is_marked():
    boxes = np.array([[0, 0, 4, 4], [0, 0, 4, 5], [6, 6, 9, 9], [1, 1, 2, 2], [6, 0, 9, 3]]) / 10
    chosen = choose(boxes, np.array([[3.0, 3.0, 2.0, 1.0, -9.0]]), -5)
    assert chosen.segment.tolist() == [0, 2, 3]
    assert chosen.terms[:, 1].tolist() == [0, 0, 1]
    np.testing.assert_allclose(chosen.box[0], [0, 0, 0.4, 0.45])


@pytest.fixture(scope="module")
def emblems(dinov2):
    rng, pictures, labels = np.random.default_rng(0), [], []
    for number, thing in enumerate([emblem(rng) for _ in range(4)]):
        for view in range(4):
            scene, (box,) = pasted(Image.fromarray(scenery(4 * number + view, 96, 96)), [thing], (0.6, 0.7), rng)
            pictures.append(Picture(f"{number}-{view}", scene, box=box))
            labels.append(f"emblem{number}")
    return Dataset(pictures, labels)


def test_it_keeps_the_contract(emblems):
    check_contract(SMALL, emblems)


def test_calibration_keeps_the_order_and_a_threshold_loses_no_box(emblems):
    scorer = oneshot.fit(SMALL, emblems).scorer
    signals = trees.take(scorer.signals([emblems.pictures[1].whole()]), 0)
    thing = scorer.learn(scorer.codes(emblems.pictures[:1]))

    def found(calibration, least):
        weights = scorer.knowledge.weights._replace(calibration=np.array(calibration))
        return scorer.model.searcher(scorer.knowledge._replace(weights=weights), [thing], "kind")(signals, least)

    straight, bent = (found(calibration, 0).probability for calibration in ([2, 1, 1, 1, 0], [1, 0.4, 2, 0.7, 0]))
    assert len(bent) > 1
    np.testing.assert_array_equal(np.argsort(straight, kind="stable"), np.argsort(bent, kind="stable"))
    for least in bent * 0.999:
        assert (found([1, 0.4, 2, 0.7, 0], least).probability > least).sum() == (bent > least).sum()


@pytest.mark.parametrize(("kinds", "known", "unknown"), [([], "object", "kind"), (["*"], "kind", "object")])
def test_only_a_meaning_that_the_fit_has_met_can_be_stated(emblems, kinds, known, unknown):
    fitted = oneshot.fit(SMALL, emblems, changes={"model.kinds": kinds}).learn("it", emblems.pictures[0])
    assert fitted.with_meaning(known).assumption() == (known, 1)
    with pytest.raises(oneshot.OneshotError, match=f"has the meaning '{unknown}'"):
        fitted.with_meaning(unknown)


def test_the_tokens_axes_are_found_again_only_for_other_pictures(emblems, own_cache, monkeypatch):
    features = oneshot.load_config(SMALL).features
    first = features.fit(emblems, 0)
    assert not np.allclose(features.fit(emblems.only(["emblem0"]), 0).mean, first.mean)
    monkeypatch.delattr(type(features), "_squeezed")
    np.testing.assert_array_equal(features.fit(emblems, 0).axes, first.axes)


def test_fitting_names_a_picture_that_has_no_box(emblems):
    unboxed = Dataset([emblems.pictures[0].whole(), *emblems.pictures[1:]], emblems.labels)
    with pytest.raises(oneshot.OneshotError, match="0-0 has no box"):
        oneshot.fit(SMALL, unboxed)
