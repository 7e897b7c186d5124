import gc
import io
import tracemalloc

import jax
import numpy as np
import pytest
from helpers import CHOPPING, CMIM, compilations, factors, scenery, write_folder
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image

import oneshot_jax as oneshot
from oneshot_jax.testing import check_contract


@pytest.mark.parametrize("changes", [{}, CMIM, {"model.learner.kind": "logistic"}])
def test_chopping_keeps_the_contract(symbols, changes):
    check_contract(CHOPPING, symbols, changes=changes)


def test_it_recognises_from_one_picture(taught, unseen):
    right = [p.label == label for label, pictures in unseen.items() for p in taught.predict(pictures[1:], np.inf)]
    assert np.mean(right) > 0.6


def test_probabilities_sum_to_one_and_follow_the_prior_odds(taught, unseen):
    label, picture = next((label, pictures[1]) for label, pictures in unseen.items())
    plain, doubtful = (taught.predict(picture, odds)[0].probabilities for odds in (None, {label: 0.025}))
    assert sum(plain.values()) == pytest.approx(1)
    assert doubtful[label] / doubtful[None] == pytest.approx(plain[label] / plain[None] / 10)
    assert taught.match(unseen[label][0], picture).log_bayes_factor == pytest.approx(
        taught.predict(picture)[0].log_bayes_factors[label], abs=1e-4
    )
    with pytest.raises(oneshot.OneshotError, match="above zero"):
        taught.predict(picture, float("nan"))


@given(st.lists(st.integers(0, 11), min_size=1, max_size=20))
def test_the_order_and_batching_of_queries_do_not_matter(taught, unseen, rows):
    pictures = np.array(next(iter(unseen.values())))
    assert_allclose(factors(taught, pictures[rows, ..., None]), factors(taught, pictures)[rows], atol=1e-3)


def test_a_picture_given_twice_counts_once_and_cannot_have_two_labels(fitted, unseen):
    first, second, *queries = next(iter(unseen.values()))
    once = fitted.learn("a", [first, second])
    assert_array_equal(factors(once.learn("a", first), queries), factors(once, queries))
    with pytest.raises(oneshot.OneshotError, match=r"two labels: array 1 \('a'\) and array 0 \('b'\)"):
        once.learn("b", second)
    assert (fitted.labels, once.labels, once.forget("a").labels) == ({}, {"a": 2}, {})


def test_new_pictures_sizes_classes_and_batch_lengths_compile_little(taught):
    taught.predict(scenery(0))
    with compilations() as seen:
        for count in range(1, 90, 7):
            pictures = [scenery(100 * count + n, 20 + n, 20 + count) for n in range(count)]
            taught.learn(f"class {count}", pictures[: count // 4 + 1]).predict(pictures)
    assert len(seen) <= 10


def test_a_thousand_calls_do_not_grow_memory(fitted):
    pictures = np.random.default_rng(0).integers(256, size=(600, 28, 28), dtype=np.uint8)

    def held_after(some):
        for picture in some:
            fitted.learn("a", picture).predict(picture)
        gc.collect()
        return tracemalloc.get_traced_memory()[0], len(jax.live_arrays())

    tracemalloc.start()
    try:
        before, after = held_after(pictures[:100]), held_after(pictures[100:])
    finally:
        tracemalloc.stop()
    assert after[0] - before[0] < 200_000
    assert after[1] <= before[1]


def test_labels_that_differ_only_in_spelling_are_one_class(fitted, unseen):
    pictures, decomposed = next(iter(unseen.values())), "cafe\N{COMBINING ACUTE ACCENT}"
    taught = fitted.learn_many({"café ": pictures[0], decomposed: pictures[1], 7: pictures[2]})
    assert taught.learn(np.int64(7), pictures[3]).labels == {"7": 2, "café": 2}
    assert taught.predict(pictures[4], {decomposed: 1e30, 7: 1})[0].label == "café"
    with pytest.raises(oneshot.OneshotError, match="label is missing"):
        fitted.learn(" ", pictures[0])


def test_the_background_folder_is_no_class(fitted, symbols, tmp_path):
    write_folder(tmp_path, symbols.only(symbols.classes[20:22]).thinned(1))
    (tmp_path / symbols.classes[20]).rename(tmp_path / "BACKGROUND_Google")
    assert list(fitted.learn_many(tmp_path).labels) == symbols.classes[21:22]


def test_each_file_that_is_named_gets_an_answer_or_an_error(taught, tmp_path):
    for name in (names := ["a.png", "upload", "scan.2024"]):
        Image.fromarray(scenery(0)).save(tmp_path / name, "PNG")
    paths = [str(tmp_path / name) for name in names]
    (tmp_path / "notes.txt").write_text("x")
    assert [prediction.path for prediction in taught.predict(paths)] == paths
    assert sorted(prediction.path for prediction in taught.predict(tmp_path.glob("*"))) == sorted(paths)
    with pytest.raises(oneshot.OneshotError, match=r"notes\.txt"):
        taught.predict([*paths, tmp_path / "notes.txt"])


def test_a_very_thin_picture_is_learned_with_its_thumbnail(fitted):
    (example,) = fitted.learn("line", [np.full((2, 3000), 9, np.uint8)]).lessons["line"].examples
    assert Image.open(io.BytesIO(example.thumbnail)).size == (96, 1)
