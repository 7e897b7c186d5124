import numpy as np

from oneshot_zoo.common.grids import cell_means, unit
from oneshot_zoo.features.segments.merging import segments


def test_like_things_that_do_not_touch_are_separate_segments():
    labels = np.zeros((10, 10), int)
    labels[1:4, 2:6] = labels[6:9, 7:10] = 1
    tokens = unit(np.eye(8)[labels.ravel()] + np.random.default_rng(0).normal(0, 0.03, (100, 8)))
    found = segments(tokens, 4)
    boxes = found.box.tolist()
    assert found.members[boxes.index([2, 1, 6, 4])].sum() == 12
    assert found.members[boxes.index([7, 6, 10, 9])].sum() == 9


def test_cells_are_means_over_their_areas():
    grid = np.random.default_rng(0).random((4, 4, 2))
    fine = grid.repeat(2, 0).repeat(2, 1)[2:8, 1:5]
    expected = fine.reshape(2, 3, 2, 2, 2).mean((1, 3)).reshape(1, 4, 2)
    np.testing.assert_allclose(cell_means(grid, np.array([[0.5, 1, 2.5, 4]]), 2), expected, rtol=1e-5)
