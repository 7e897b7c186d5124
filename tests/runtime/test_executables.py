import functools
import importlib
import sys

import jax
import numpy as np
import pytest

from oneshot_jax.runtime import source_code
from oneshot_jax.runtime.kernels import float64

pytestmark = pytest.mark.skipif([d.platform for d in jax.devices()] != ["cpu"], reason="needs a lone CPU device")

KERNEL = """
from typing import NamedTuple
from oneshot_jax.runtime.kernels import kernel
from oneshot_jax.runtime.executables import cached_on_disk
from traced_package import STEP

traced = []

class Result(NamedTuple):
    total: object
    nothing: int | None

@cached_on_disk
@kernel
def scaled(pair, *, factor) -> Result:
    traced.append(factor)
    return Result(factor * pair["x"] + STEP, None)
"""


@pytest.fixture
def run(tmp_path, monkeypatch, own_cache):
    """Calls the kernel as a new process would. Gives its result, and whether it was traced."""
    (package := tmp_path / "traced_package").mkdir()
    (package / "kernels.py").write_text(KERNEL)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)

    def run(x, factor=2, step=1):
        (package / "__init__.py").write_text(f"STEP = {step}")
        for name in ("traced_package", "traced_package.kernels"):
            sys.modules.pop(name, None)
        source_code._as_first_seen.cache_clear()
        module = importlib.import_module("traced_package.kernels")
        return module.scaled({"x": x}, factor=factor).total.tolist(), bool(module.traced)

    return run


def test_a_kernel_is_reused_until_shapes_settings_precision_or_source_change(run):
    assert run(np.ones(2)) == ([3, 3], True)
    assert run(np.zeros(2)) == ([1, 1], False)
    assert run(np.ones(1)) == ([3], True)
    assert run(np.ones(2), factor=3) == ([4, 4], True)
    assert run(np.ones(2), step=5) == ([7, 7], True)
    assert float64(run)(np.full(2, 1e-12)) == ([1 + 2e-12] * 2, True)


def test_a_damaged_kernel_is_replaced(run, own_cache, request):
    # JAX's own cache must then hold the kernel too, however quickly it compiled.
    option = "jax_persistent_cache_min_compile_time_secs"
    request.addfinalizer(functools.partial(jax.config.update, option, jax.config.values[option]))
    jax.config.update(option, 0)
    run(np.ones(1))
    (stored,) = own_cache.glob("compiled/*")
    stored.write_bytes(stored.read_bytes()[:-9])
    assert [run(np.ones(1)) for _ in range(2)] == [([3], True), ([3], False)]
