import jax
import numpy as np
import pytest

from oneshot_jax.runtime.kernels import kernel
from oneshot_zoo.features.convnet.convolution import convolved


def plainly(x, weight, stride):
    return jax.lax.conv_general_dilated(x, weight, (1, 1), "SAME", dimension_numbers=("HWNC", "HWIO", "HWNC"))


@pytest.mark.parametrize("side", [3, 6, 16])
def test_winograds_values_and_gradients_are_those_of_plain_convolution(side):
    rng = np.random.default_rng(side)
    x, weight, pull = (rng.normal(size=shape) for shape in ((side, side, 8, 2), (3, 3, 2, 5), (side, side, 8, 5)))

    def results(convolution):
        value, pullback = jax.vjp(lambda *inputs: convolution(*inputs, 1), *map(np.float32, (x, weight)))
        return value, *pullback(np.float32(pull))

    for ours, plain in zip(*kernel(lambda: (results(convolved), results(plainly)))(), strict=True):
        np.testing.assert_allclose(ours, plain, atol=2e-5 * abs(plain).max())
