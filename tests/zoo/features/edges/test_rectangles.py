import numpy as np

from oneshot_jax.data.given import as_pictures
from oneshot_jax.fitting.extraction import extract
from oneshot_zoo.features.edges.rectangles import STEPS, EdgeRectangles


def has_edge(grey, z, kind):
    def at(point):
        return int(grey[tuple(np.clip(point, 0, len(grey) - 1))])

    v = np.array(STEPS[kind // 2])
    w, y = np.array([-v[1], v[0]]), z + v
    around = [abs(at(z + s) - at(z)) for s in (w, -w, -v)] + [abs(at(y + s) - at(y)) for s in (w, -w, v)]
    return (at(y) - at(z)) * (1, -1)[kind % 2] > max(around)


def test_features_match_brute_force():
    features, pictures = (
        EdgeRectangles(size=9, count=203),
        np.random.default_rng(0).integers(256, size=(3, 9, 9), dtype=np.uint8),
    )
    state = features.fit(None, 0)
    expected = [
        [
            any(
                has_edge(grey, np.array([row, column]), kind)
                for row in range(top, bottom)
                for column in range(left, right)
            )
            for (top, left, bottom, right), kind in zip(*state, strict=True)
        ]
        for grey in pictures
    ]
    np.testing.assert_array_equal(extract(features, state, as_pictures(list(pictures))).unpack()[:, :203], expected)
