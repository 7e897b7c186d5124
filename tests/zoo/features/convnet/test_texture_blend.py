import numpy as np
import pytest

from oneshot_jax.model import Known
from oneshot_jax.preprocessing import validation
from oneshot_zoo.features.convnet import texture_blend


@pytest.mark.parametrize(("noises", "least", "most"), [((3, 0.8), 0.7, 1), ((0.8, 3), 0, 0.3)])
def test_the_share_goes_to_whichever_serves_spared_classes(noises, least, most):
    rng, classes = np.random.default_rng(0), np.repeat(np.arange(60), 10)
    embeddings, textures = (rng.normal(size=(60, 16))[classes] + n * rng.normal(size=(600, 16)) for n in noises)
    known = Known(textures, classes, None, 0)
    spared = [texture_blend.spared_classes(60, network, 0) for network in range(3)]
    assert len(set(np.concatenate(spared))) == 30
    rows = [texture_blend.tried_rows(known, own) for own in spared]
    trials = [texture_blend.Trial(own, validation.unit(embeddings[own])) for own in rows]
    assert least <= texture_blend.fit_blend(known, None, trials).share <= most
