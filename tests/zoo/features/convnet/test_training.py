import jax
import numpy as np
import pytest

from oneshot_jax.fitting.extraction import extract
from oneshot_jax.preprocessing import validation
from oneshot_jax.runtime import cache
from oneshot_zoo.features.convnet import training as convnet_training
from oneshot_zoo.features.convnet.features import Convnet

SMALL = Convnet(size=16, width=8, networks=2, steps=40, views=2, class_centres=True, learning_rate=0.01, texture=0)


def test_training_beats_pixels_and_resumes_after_an_interruption(symbols, own_cache, monkeypatch):
    known, unseen = symbols.only(symbols.classes[:16]), symbols.only(symbols.classes[16:])
    state = SMALL.fit(known, 0)
    embedded, pixels = (
        extract(SMALL, state, unseen.pictures),
        np.array([p.source.ravel() for p in unseen.pictures], float),
    )
    assert validation.pair_error(embedded, unseen.class_numbers) < validation.pair_error(
        pixels - pixels.mean(0), unseen.class_numbers
    )
    np.testing.assert_allclose(extract(SMALL, state, unseen.pictures[5:6]), embedded[5:6], atol=1e-5)

    step, taken = convnet_training._step, []

    def dying(*arguments, **settings):
        taken.append(None)
        if len(taken) == 55:
            raise KeyboardInterrupt
        return step(*arguments, **settings)

    monkeypatch.setattr(cache, "SECONDS_BETWEEN_CHECKPOINTS", 0)
    monkeypatch.setattr(convnet_training, "_step", dying)
    with pytest.raises(KeyboardInterrupt):
        SMALL.fit(known, 0)
    jax.tree.map(np.testing.assert_array_equal, SMALL.fit(known, 0), state)
    assert len(taken) == 81
