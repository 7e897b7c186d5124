import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.decomposition import PCA

from oneshot_jax.preprocessing.components import principal_axes


@pytest.mark.parametrize("shape", [(40, 6), (6, 40)])
def test_the_axes_are_scikit_learns(shape):
    rows = np.random.default_rng(0).normal(size=shape)
    variances, axes = principal_axes(rows - rows.mean(0), 4)
    expected = PCA(4).fit(rows)
    assert_allclose(variances, expected.explained_variance_ * (1 - 1 / len(rows)))
    assert_allclose(axes.T, expected.components_, atol=1e-10)
