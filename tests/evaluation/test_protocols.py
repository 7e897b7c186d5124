import numpy as np
import pytest
from helpers import CHOPPING, CMIM, scenery, write_folder
from PIL import Image

import oneshot_jax as oneshot
from oneshot_jax.data.dataset import Dataset
from oneshot_jax.data.given import as_pictures
from oneshot_jax.evaluation.detection import Detection
from oneshot_jax.evaluation.n_way import NWay
from oneshot_jax.evaluation.pairs import Pairs
from oneshot_zoo.chopping.model import Chopping


@pytest.mark.parametrize(
    "protocol",
    [
        Pairs(shots=2, repeats=2),
        NWay(ways=4, untaught=2, shots=2, draws=5),
        NWay(within_groups=True, draws=5),
    ],
)
def test_episodes_are_of_unseen_classes_and_truthful(symbols, protocol):
    data = Dataset(symbols.pictures, [f"alphabet{n % 4}/{n}" for n in symbols.class_numbers])
    label = dict(zip(data.pictures, data.labels, strict=True))
    for split in protocol.splits(data, 0):
        for episode in protocol.episodes(split):
            taught, asked = (
                [label[examples[0]] for examples in episode.examples],
                [label[query] for query in episode.queries],
            )
            assert not {*taught, *asked} & set(split.known.classes)
            assert not set(episode.queries) & {picture for examples in episode.examples for picture in examples}
            assert episode.truth.tolist() == [taught.index(own) if own in taught else -1 for own in asked]
            if getattr(protocol, "within_groups", False):
                (alphabet,) = {own.split("/")[0] for own in taught}
                assert not split.known.matching(f"{alphabet}/*")
            else:
                assert np.mean(episode.truth < 0) == 0.5


def test_the_fair_form_hides_size_and_borders():
    framed = [np.pad(scenery(n, 240, 100), ((20, 20), (5, 5), (0, 0)), constant_values=255) for n in range(40)]
    data = Dataset(
        as_pictures(framed),
        [str(n % 5) for n in range(40)],
        as_pictures([scenery(n, 150, 200) for n in range(50, 66)]),
    )
    for form, sizes in (("fair", 1), ("paper", 2)):
        protocol = Detection(categories=["0"], form=form, repeats=1)
        (split,) = protocol.splits(data, 0)
        assert len({round(np.divide(*q.image().size), 1) for q in protocol.episodes(split)[0].queries}) == sizes
        assert not {p.name for p in split.known.background} & {p.name for p in split.test.background}


def test_official_runs_are_read_from_their_answer_files(symbols, tmp_path):
    write_folder(tmp_path, symbols)
    for part in ("training", "test"):
        (tmp_path / "run01" / part).mkdir(parents=True)
        for number in range(3):
            image = Image.fromarray(scenery(number if part == "test" else 2 - number))
            image.save(tmp_path / "run01" / part / f"{number}.{'png' if part == 'test' else 'bmp'}")
    (tmp_path / "run01/class_labels.txt").write_text(
        "".join(f"run01/test/{n}.png run01/training/{2 - n}.bmp\r\n" for n in range(3))
    )
    result = oneshot.evaluate(
        CHOPPING, tmp_path, changes={"protocol.kind": "official-runs", "data.exclude": ["run*/*"]}
    )
    assert (result.find("cosine on pixels")[0].error, result.rows[0].decisions, result.rows[0].task) == (
        0,
        3,
        "3-way",
    )


def test_a_sweep_over_splits_costs_one_fit_and_resumes(symbols, own_cache, monkeypatch):
    trained, train = [], Chopping._train
    monkeypatch.setattr(Chopping, "_train", lambda self, *rest: trained.extend(rest[-1]) or train(self, *rest))
    sweep = CMIM | {"model.splits": 64, "sweep.model.splits": [64, 8, 16], "sweep.protocol.shots": [1]}
    first = oneshot.evaluate(CHOPPING, symbols, changes=sweep)
    assert sorted(trained) == list(range(64))
    assert oneshot.evaluate(CHOPPING, symbols, changes=sweep).as_json()["rows"] == first.as_json()["rows"]
    assert len(trained) == 64
    assert (
        first.error
        == first.find(splits=64)[0].error
        == oneshot.evaluate(CHOPPING, symbols, changes=CMIM | {"model.splits": 64}).error
    )
    trained.clear()
    oneshot.evaluate(CHOPPING, symbols.thinned(11), changes=sweep)
    assert len(trained) == 64


@pytest.mark.parametrize(
    "changes",
    [
        CMIM,
        {
            "model": {"kind": "classical", "selected": 64, "negatives": 128},
            "protocol.shots": 5,
            "protocol.queries": 5,
        },
        {"model": {"kind": "direct-similarity", "selected": 256, "pairs": 512}},
    ],
)
def test_the_papers_methods_do_better_than_chance(symbols, changes):
    assert oneshot.evaluate(CHOPPING, symbols, changes=changes | {"protocol.test_classes": 8}).error < 0.4


def test_a_saved_model_is_scored_only_on_what_it_has_not_seen(fitted, taught, symbols, unseen, caplog):
    assert oneshot.evaluate(fitted, symbols).rows[0].outcomes[0].asked.shape == (4,)
    assert "already seen" in caplog.text
    answers = [p.label == label for label, pictures in unseen.items() for p in taught.predict(pictures[1:])]
    assert oneshot.evaluate(taught, unseen).error == pytest.approx(1 - np.mean(answers))


def test_chopping_beats_pixels_on_real_objects(real_data):
    result = oneshot.evaluate(
        "chopping", real_data, changes={"data.per_class": 8, "model.splits": 128, "calibration.folds": 1}
    )
    assert result.error < result.find("cosine on pixels")[0].error / 2


def test_a_sweep_always_includes_the_configs_own_point(symbols):
    result = oneshot.evaluate(CHOPPING, symbols, changes={"sweep.prior.label": [0.2]})
    assert [row.settings for row in result.find()] == [{"prior.label": 0.5}, {"prior.label": 0.2}]


def test_leave_one_out_never_tests_on_the_categories_it_fits_on(symbols):
    with pytest.raises(oneshot.OneshotError, match="needs a folder of background pictures"):
        next(Detection(leave_one_out=True).splits(symbols, 0))


def test_an_uncalibrated_model_never_gets_a_threshold_from_the_test(symbols):
    episodes = Pairs(pairs=4).episodes(next(Pairs().splits(symbols, 0)))
    scores = [np.array([[2.0], [1.0]])] * 2
    model, control = (Pairs().judge(episodes, scores, False, is_control)["pairs"] for is_control in (False, True))
    assert (model.wrong.sum(), control.wrong.sum()) == (2, 0)


def test_ways_that_are_asked_for_are_run_or_refused(symbols, fitted):
    with pytest.raises(oneshot.OneshotError, match="ways = 50 needs 50 test classes, and there are 10"):
        oneshot.evaluate(CHOPPING, symbols, changes={"protocol": {"kind": "n-way", "ways": 50}})
    assert len(NWay().episodes(next(NWay().splits(symbols, 0)))[0].examples) == 10
    assert NWay(ways=50).for_other_data() == NWay(most_ways=50)
