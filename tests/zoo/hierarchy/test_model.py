"""The hierarchy as users meet it, on vectors from made-up domains of different tightness."""

import json

import numpy as np
import pytest

import oneshot_jax as oneshot
from oneshot_jax.evaluation.metrics import calibration_error

CONFIG = {
    "features": {"kind": "vectors"},
    "model": {"kind": "hierarchy", "episodes": 400},
}


def domain(seed, spread, kinds=12):
    """Kinds x objects x pictures x axes."""
    rng = np.random.default_rng(seed)
    levels = {(1, 1, 1): 1, (kinds, 1, 1): spread, (kinds, 4, 1): 0.6 * spread, (kinds, 4, 6): 0.5 * spread}
    return sum(deviation * rng.normal(size=(*shape, 32)) for shape, deviation in levels.items())


def labelled(spreads):
    return {
        f"domain{seed}/kind{kind}/object{thing}": pictures
        for seed, spread in enumerate(spreads)
        for kind, things in enumerate(domain(seed, spread))
        for thing, pictures in enumerate(things)
    }


@pytest.fixture(scope="module")
def known():
    return oneshot.fit(CONFIG, labelled([0.3, 0.5, 1.0, 2.0]))


def teach(recognizer, classes):
    return recognizer.learn_many({f"{number:03}": pictures for number, pictures in enumerate(classes)})


def outcomes(known, spread, shots=1):
    """Half of the objects are taught, and the strangers are of the same kinds."""
    things = domain(100, spread, kinds=8)
    taught, strangers = (part.reshape(-1, 6, 32) for part in (things[:, :2], things[:, 2:]))
    answers = teach(known, taught[:, :shots]).predict(np.r_[taught[:, 3:], strangers[:, 3:]].reshape(-1, 32))
    truth = [f"{number:03}" for number in range(16) for _ in range(3)] + [None] * 48
    return np.array([a.probability for a in answers]), np.array([a.label for a in answers]) == np.array(truth)


@pytest.mark.parametrize("spread", [0.35, 1.5])
def test_one_fit_says_none_of_these_in_tight_and_loose_domains(known, spread):
    probability, right = outcomes(known, spread)
    assert right.mean() > 0.75
    assert calibration_error(probability, right) < 0.15


def test_more_examples_of_a_kind_find_more_of_it(known):
    things = domain(107, 1.0, kinds=40)

    def error(shots):
        answers = teach(known, things[:20, :shots, 0]).predict(things[:, 3].reshape(-1, 32))
        return np.mean([a.label != (f"{n // 6:03}" if n < 120 else None) for n, a in enumerate(answers)])

    assert error(3) < 0.75 * error(1)


def test_siblings_under_two_labels_mean_objects_and_under_one_mean_kinds(known):
    things = domain(101, 1.0)
    objects, kinds = teach(known, things[:3, :, 0].reshape(-1, 1, 32)), teach(known, things[:, :3, 0])
    assert (objects.assumption().meaning, kinds.assumption().meaning) == ("object", "kind")
    assert kinds.with_meaning("object").assumption() == ("object", 1.0)
    assert known.assumption() is None


def test_match_tells_the_same_kind_from_the_same_object(known):
    things = domain(102, 1.0)
    again, sibling, other = (
        np.mean([known.match(first, second)[3:] for first, second in zip(things[:, 0, 0], seconds, strict=True)], 0)
        for seconds in (things[:, 0, 1], things[:, 1, 0], things[::-1, 0, 0])
    )
    assert again[0] > 0.8 > sibling[0] > 0.3 > other[0]
    assert sibling[1] > sibling[0] + 0.1
    assert other[1] < 0.5


def test_pictures_of_no_class_turn_their_like_away_and_are_saved_and_removed(known, tmp_path):
    things = domain(103, 1.0)
    taught, siblings = teach(known, things[:, 0, :1]), things[:, 1]
    warned = taught.learn_none(siblings[:, 0]).with_meaning("object")

    def refusal(recognizer):
        return np.mean([answer.probabilities[None] for answer in recognizer.predict(siblings[:, 1])])

    assert refusal(warned) > refusal(taught.with_meaning("object")) > refusal(taught.with_meaning("kind"))
    warned.save(tmp_path / "mine.safetensors")
    loaded = oneshot.load(tmp_path / "mine.safetensors")
    assert refusal(loaded) == pytest.approx(refusal(warned))
    assert refusal(loaded.remove(siblings[:, 0]).with_meaning("auto")) == pytest.approx(refusal(taught))
    listed = [one.id for one in loaded.examples() if one.label is None]
    assert len(listed) == len(siblings)
    assert not loaded.remove(listed).none
    last = list(taught.labels)[-1]
    for moved in (
        taught.rename(last, "(none of these)"),
        taught.move([taught.lessons[last].examples[0].id], "(none of these)"),
    ):
        assert (list(moved.labels), len(moved.none)) == (list(taught.labels)[:-1], 1)
        assert moved.rename("(none of these)", last).labels == taught.labels
        assert not moved.forget("(none of these)").none
    with pytest.raises(oneshot.OneshotError, match="two labels"):
        taught.learn_none(things[0, 0, :1])


def test_answers_depend_on_the_batch_only_on_request_and_never_on_its_order(known):
    things = domain(104, 1.0)
    taught, queries = teach(known, things[:6, 0, :1]), things[:, :2, 1:3].reshape(-1, 32)

    def nones(queries, **options):
        return np.array([answer.probabilities[None] for answer in taught.predict(queries, **options)])

    np.testing.assert_allclose(nones(queries[:1]), nones(queries)[:1], atol=1e-4)
    np.testing.assert_allclose(nones(queries[::-1], adapt=True)[::-1], nones(queries, adapt=True), atol=1e-4)
    assert np.abs(nones(queries, adapt=True) - nones(queries)).max() > 0.01


def test_hundreds_of_classes_copies_and_blanks_get_sound_answers(known):
    things = domain(105, 1.0, kinds=80).reshape(-1, 6, 32)
    taught = teach(known, things[:, :1])
    answers = taught.predict(np.r_[things[:40, 1], things[:1, 0], np.zeros((1, 32))])
    assert np.mean([answer.label == f"{number:03}" for number, answer in enumerate(answers[:40])]) > 0.7
    assert [answer.label for answer in answers[40:]] == ["000", None]


def test_the_commands_state_print_and_refuse(known, fitted, cli, tmp_path):
    things, mine = domain(106, 1.0), tmp_path / "mine.safetensors"
    known.save(mine)
    np.savez(tmp_path / "things.npz", features=things[:4, 0, 0], labels=list("abcd"))
    np.savez(tmp_path / "others.npz", features=things[4:, 0, 0])
    for name, vector in zip("ab", things[0, 0], strict=False):
        np.savez(tmp_path / f"{name}.npz", features=vector[None])
    assert "with probability" in cli("learn", mine, tmp_path / "things.npz", "-o", mine)[2]
    said = cli("learn", mine, "--meaning", "kind", "--none", tmp_path / "others.npz", "-o", mine)[2]
    assert "8 picture(s) of no class" in said
    assert "a kind of thing, as stated" in said
    assert len(json.loads(cli("predict", mine, tmp_path / "others.npz", "--adapt", "--json")[1])) == 8
    match = json.loads(cli("match", mine, tmp_path / "a.npz", tmp_path / "b.npz", "--json")[1])
    assert match["same_object"] <= match["same_kind"]

    fitted.save(mine)
    status, _, said = cli("learn", mine, "--meaning", "kind", "-o", mine)
    assert status == 2
    assert "cannot tell objects from kinds" in said


def test_variants_of_a_source_teach_it_to_see_through_a_change_of_style():
    style = 5 * np.random.default_rng(0).normal(size=32)
    shops = {label.replace("/", "+shop/", 1): own for label, own in labelled([1.0, 1.0]).items()}
    catalogues = {label.replace("+shop", "+catalogue"): own[:2] + style for label, own in shops.items()}
    things = domain(108, 1.0)[:, 0]

    def found(known):
        answers = teach(oneshot.fit(CONFIG, known, changes={"model.steps": 300}), things[:, :1] + style).predict(
            things[:, 1]
        )
        return np.mean([answer.label == f"{number:03}" for number, answer in enumerate(answers)])

    assert found(shops | catalogues) > 0.6 > 0.2 > found(shops)
