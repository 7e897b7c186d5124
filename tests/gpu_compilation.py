"""A pytest plugin, for `make gpu-compile`: each kernel that a test runs is also compiled for an absent GPU.

With no test files named, it also fails if the source declares a kernel that no test reached.
"""

import ast
import functools
import inspect
import os
from pathlib import Path
from unittest import mock

import pytest

# Lazy, since conftest.py sets JAX's environment after this is loaded.
lazy import jax
lazy from jax._src.config import enable_compilation_cache
lazy from jax.experimental import topologies

lazy from oneshot_jax.runtime import kernels

ROOT = Path(__file__).parents[1]
DECORATORS = {"kernel", "sharded", "program_kernel"}
H100 = """
platform_name: "CUDA"  device_description_str: "NVIDIA H100"  dnn_version_info { major: 9 minor: 29 }
gpu_device_info {
  cuda_compute_capability { major: 9 minor: 0 }
  core_count: 132  fpus_per_core: 128  clock_rate_ghz: 1.98
  threads_per_warp: 32  threads_per_block_limit: 1024  threads_per_core_limit: 2048
  block_dim_limit_x: 2147483647  block_dim_limit_y: 65535  block_dim_limit_z: 65535
  registers_per_block_limit: 65536  registers_per_core_limit: 65536
  shared_memory_per_block: 49152  shared_memory_per_block_optin: 232448  shared_memory_per_core: 233472
  l2_cache_size: 52428800  device_memory_size: 85000000000  memory_bandwidth: 3352320000000
}
"""


def declared_kernels():
    """By file and first line, as code objects know themselves."""
    return {
        (path, node.decorator_list[0].lineno): node.name
        for path in [*ROOT.glob("oneshot_jax/**/*.py"), *ROOT.glob("models/**/*.py")]
        for node in ast.walk(ast.parse(path.read_bytes()))
        if isinstance(node, ast.FunctionDef) and DECORATORS & set(map(ast.unparse, node.decorator_list))
    }


class Check:
    def __init__(self):
        device = topologies.get_topology_desc("", "cuda", target_config=H100, topology="1x1x1").devices[0]
        self.on_gpu = jax.sharding.make_single_device_sharding(device)
        self.waiting, self.seen, self.compiled, self.missed = [], set(), [], []
        self.jitted, kernels.jitted = kernels.jitted, self.noting

    def noting(self, function, **options):
        """In place of `jitted`. Sizes rarely change the code, so only a kernel's other choices make a variant."""
        code = getattr(inspect.unwrap(function), "__code__", None)
        place = code and (Path(code.co_filename), code.co_firstlineno)
        static = getattr(function, "keywords", {}).items()
        choices = repr([(name, value) for name, value in static if type(value) not in (int, float)])

        @functools.wraps(function)
        def traced(*arrays):
            x64 = jax.enable_x64.value
            if not options and (key := (place, choices, x64, jax.tree.structure(arrays))) not in self.seen:
                self.seen.add(key)
                self.waiting.append((place, function, jax.tree.map(self.abstract, arrays), x64))
            return function(*arrays)

        return self.jitted(traced, **options)

    def abstract(self, array):
        return jax.ShapeDtypeStruct(array.shape, array.dtype, sharding=self.on_gpu, weak_type=array.weak_type)

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_call(self):
        result = yield
        while self.waiting:
            place, function, arguments, x64 = self.waiting.pop()
            with (
                mock.patch.object(jax, "default_backend", return_value="gpu"),
                jax.enable_x64(x64),
                enable_compilation_cache(False),
            ):
                self.jitted(function).lower(*arguments).compile()
            self.compiled.append(place)
        return result

    def pytest_sessionfinish(self, session):
        declared = declared_kernels().items()
        self.missed = [f"{at[0].relative_to(ROOT)}: {name}" for at, name in declared if at not in self.compiled]
        if self.missed and session.config.args_source != pytest.Config.ArgsSource.ARGS:
            session.exitstatus = pytest.ExitCode.TESTS_FAILED

    def pytest_terminal_summary(self, terminalreporter):
        counts = f"{len(set(self.compiled))} kernels, in {len(self.compiled)} variants"
        terminalreporter.write_line(f"Compiled for a GPU: {counts}. Not reached: {len(self.missed)}.")
        for name in sorted(self.missed):
            terminalreporter.write_line(f"  {name}")


@pytest.hookimpl(trylast=True)
def pytest_configure(config):
    assert os.environ.get("JAX_PLATFORMS") == "cpu", "the tests themselves must run on the CPU"
    config.pluginmanager.register(Check())
