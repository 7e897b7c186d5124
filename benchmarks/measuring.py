"""Timing, and the data that benchmarks share."""

import os
import resource
import statistics
import time
from pathlib import Path


def data_folder():
    return Path(os.environ["BENCHMARK_DATA"])


def once(function):
    started = time.perf_counter()
    function()
    return time.perf_counter() - started


def median_seconds(function, repeats=5):
    """After one call to warm up."""
    function()
    return statistics.median(once(function) for _ in range(repeats))


def peak_megabytes():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def real(config):
    import oneshot_jax as oneshot
    from oneshot_jax.training import open_data

    config = oneshot.load_config(config)
    return config, open_data(config, data_folder())
