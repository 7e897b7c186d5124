"""What kind of processor this is."""

import functools
import platform
import sys

import jax


@functools.cache
def identity() -> str:
    """Its instruction sets, where the system lists them. A cluster's nodes may differ, and share a cache."""
    if sys.platform != "linux":
        return platform.node()
    with open("/proc/cpuinfo") as lines:
        return next((line for line in lines if line.startswith(("flags", "Features"))), platform.node())


def has_bfloat16() -> bool:
    """Without instructions for them, bfloat16 products take twice as long as float32 ones."""
    return jax.default_backend() != "cpu" or not {"avx512_bf16", "amx_bf16", "bf16"}.isdisjoint(identity().split())
