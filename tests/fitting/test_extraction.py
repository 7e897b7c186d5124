from concurrent.futures import ThreadPoolExecutor
from typing import ClassVar

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from oneshot_jax import OneshotError
from oneshot_jax.evaluation.controls import Pixels
from oneshot_jax.fitting.extraction import extract


class Counted(Pixels):
    costly: ClassVar[bool] = True
    batch: ClassVar[int] = 1
    calls: ClassVar[list] = []

    def extractor(self, state):
        return lambda pixels: self.calls.append(None) or pixels.astype(np.float32)


def recomputed(pictures, features=None, state=None):
    Counted.calls.clear()
    features = features or Counted()
    assert_array_equal(extract(features, state, pictures), extract(Pixels(size=features.size), None, pictures))
    return len(Counted.calls)


def test_the_cache_is_by_content_settings_and_weights(symbols, own_cache):
    pictures = symbols.pictures[:6]
    assert recomputed(pictures[:4]) == 4
    assert recomputed(pictures[::-1]) == 2
    assert recomputed(pictures, Counted(size=9)) == 6
    assert recomputed(pictures, state=np.ones(1)) == 6


def test_damaged_entries_are_recomputed(symbols, own_cache):
    recomputed(symbols.pictures[:3])
    first, second, _ = own_cache.glob("features/*/*")
    first.write_bytes(b"")
    second.write_bytes(second.read_bytes()[:-1] + b"!")
    assert [recomputed(symbols.pictures[:3]) for _ in range(2)] == [2, 0]


def test_a_cache_that_cannot_be_written_changes_nothing(symbols, own_cache):
    own_cache.write_text("a file where the folder should be")
    assert [recomputed(symbols.pictures[:3]) for _ in range(2)] == [3, 3]


def test_two_runs_at_once_agree(symbols, own_cache):
    with ThreadPoolExecutor() as pool:
        first, second = pool.map(lambda _: extract(Counted(), None, symbols.pictures[:50]), range(2))
    assert_array_equal(first, second)
    assert recomputed(symbols.pictures[:50]) == 0


def test_features_past_the_memory_limit_are_refused(symbols, monkeypatch):
    monkeypatch.setenv("ONESHOT_MAX_MEMORY_BYTES", "1000")
    with pytest.raises(OneshotError, match=r"data\.per_class.*ONESHOT_MAX_MEMORY_BYTES"):
        extract(Pixels(), None, symbols.pictures)
