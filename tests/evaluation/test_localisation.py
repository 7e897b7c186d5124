import numpy as np
import pytest

from oneshot_jax.config.protocol import Split
from oneshot_jax.data.boxes import Box
from oneshot_jax.data.dataset import Dataset
from oneshot_jax.data.pictures import Picture
from oneshot_jax.evaluation.localisation import BOXES, PRESENCE, Found, Localisation


def test_average_precision_presence_and_claims_as_worked_by_hand():
    left, right, tiny = Box(0, 0, 40, 40), Box(50, 50, 90, 90), Box(0, 90, 5, 95)
    rows = [
        (0, "mug", left),
        (1, "mug", left),
        (1, "mug", right),
        (2, "mug", left),
        (2, "mug", tiny),
        (3, "cat", left),
    ]
    pictures = [Picture(str(scene), np.full((100, 100), scene, np.uint8), box=box) for scene, _, box in rows]
    protocol = Localisation()
    episode = protocol.episode(Dataset(pictures, [label for _, label, _ in rows]), {"mug": pictures[:1]})
    detections = [
        (0, right, 0.99),  # In the example's own picture.
        (2, tiny, 0.95),  # Too small to count.
        (1, left, 0.9),
        (1, (0, 0, 40, 30), 0.8),  # A second box on one instance.
        (3, left, 0.7),
        (2, (0, 0, 40, 21), 0.6),
        (1, (50, 50, 90, 69), 0.05),  # An overlap just under a half.
    ]
    scene, box, probability = map(np.array, zip(*detections, strict=True))
    outcomes = protocol.judge([episode], [Found(scene, 0 * scene, box / 100, probability)], True, False)
    assert 1 - outcomes[BOXES].wrong == pytest.approx([(1 + 2 / 4) / 3])
    assert outcomes[BOXES].happened.tolist() == [True, False, False, True]
    assert outcomes[PRESENCE].probability.tolist() == [0.9, 0.95, 0.7]
    assert outcomes[PRESENCE].wrong == pytest.approx([0])


def test_labels_taught_alone_have_the_examples_that_they_have_together():
    labels = ["mug"] * 4 + ["cat"] * 2
    pictures = [Picture(str(n), np.full((9, 9), n, np.uint8), box=Box(0, 0, 5, 5)) for n in range(len(labels))]
    dataset = Dataset(pictures, labels)
    together, alone = (
        [[[one.name for one in own] for own in episode.examples if own] for episode in episodes]
        for episodes in (
            Localisation(together=t).episodes(Split(dataset.only([]), dataset, 0)) for t in (True, False)
        )
    )
    assert list(map(len, together)) == [2, 2, 1]
    assert alone == [[own] for taught in together for own in taught]
