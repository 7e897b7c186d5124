import os
import resource
import secrets

import jax
import numpy as np
import pytest

from oneshot_jax.runtime import kernels
from oneshot_jax.runtime.files import cache_folder


@pytest.fixture
def run():
    """Compiles a new kernel, or loads it, as a new process would. Gives its result and its files."""
    if os.environ["JAX_COMPILATION_CACHE_DIR"] != str(folder := cache_folder("compiled")):
        pytest.skip("needs JAX's cache in our own folder")
    option, name = "jax_persistent_cache_min_compile_time_secs", f"tripled_{secrets.token_hex(4)}"
    usual, before = jax.config.values[option], set(folder.glob("*"))
    jax.config.update(option, 0)

    def run():
        def tripled(x):
            return 3 * x

        tripled.__name__ = name
        result = kernels.kernel(tripled)(np.ones(2)).tolist()
        return result, [path for path in set(folder.glob("*")) - before if name.encode() in unpacked(path)]

    yield run
    jax.config.update(option, usual)


def unpacked(path):
    """Other test processes write to the same folder."""
    try:
        return jax._src.compilation_cache.decompress_executable(path.read_bytes()[4:])
    except Exception:
        return b""


def test_a_damaged_kernel_is_never_run_and_is_replaced(run):
    _, (stored,) = run()
    whole = stored.read_bytes()
    assert (run(), stored.read_bytes()) == (([3, 3], [stored]), whole)
    for damaged in (b"", whole[:-40], whole[:900] + bytes(8) + whole[908:]):
        stored.write_bytes(damaged)
        assert run() == ([3, 3], [stored])
        assert stored.read_bytes() != damaged


def test_a_full_disk_leaves_no_kernel_cut_short(run):
    usual = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (100, usual[1]))
    try:
        assert run()[0] == [3, 3]
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, usual)
    assert all(path.stat().st_size > 100 for path in cache_folder("compiled").glob("[!.]*"))
