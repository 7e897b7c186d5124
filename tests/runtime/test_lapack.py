import jax
import jax.numpy as jnp
import numpy as np
from numpy.testing import assert_allclose

from oneshot_jax.runtime.lapack import serial_lapack


def test_large_batches_inside_loops_become_small_ones_with_the_same_values():
    roots = np.random.default_rng(0).normal(size=(2, 500, 8, 8)).astype(np.float32)
    matrices = roots @ roots.mT + np.eye(8, dtype=np.float32)
    safe = serial_lapack(lambda batches: jax.lax.map(jnp.linalg.cholesky, batches))
    assert_allclose(jax.jit(safe)(matrices), np.linalg.cholesky(matrices), atol=1e-4)
    calls = [line for line in str(jax.make_jaxpr(safe)(matrices)).splitlines() if "= cholesky" in line]
    inverses = str(jax.make_jaxpr(serial_lapack(jnp.linalg.inv))(matrices[0]))
    calls += [line for line in inverses.splitlines() if "= triangular_solve" in line]
    assert len(calls) > 2
    assert not any("500" in line for line in calls)
