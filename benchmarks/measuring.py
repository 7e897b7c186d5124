"""Timing, and the data that benchmarks share."""

import os
import resource
import statistics
import subprocess
import sys
import time
from pathlib import Path

# On one core, CPU time is the time waited, less what other programs took.
clock = time.process_time if os.process_cpu_count() == 1 else time.perf_counter

# Times a command from a small parent, whose own memory the child's peak would otherwise start from.
_RUNNER = """
import os, resource, subprocess, sys, time
started = time.perf_counter()
subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL)
waited, used = time.perf_counter() - started, resource.getrusage(resource.RUSAGE_CHILDREN)
print(used.ru_utime + used.ru_stime if os.process_cpu_count() == 1 else waited, used.ru_maxrss / 1024)
"""


def data_folder():
    return Path(os.environ["BENCHMARK_DATA"])


def once(function):
    started = clock()
    function()
    return clock() - started


def median_seconds(function, repeats=5):
    """After one call to warm up."""
    function()
    return statistics.median(once(function) for _ in range(repeats))


def peak_megabytes():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def process(arguments, cache, cores=None):
    """Seconds and peak megabytes."""
    pin = ["taskset", "-c", cores] if cores else []
    command, environment = [sys.executable, *map(str, arguments)], os.environ | {"ONESHOT_CACHE": str(cache)}
    done = subprocess.run(
        [*pin, sys.executable, "-c", _RUNNER, *command], env=environment, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    return tuple(map(float, done.stdout.split()))


def command(arguments, cache, cores=None):
    return process(["-m", "oneshot_jax", *arguments], cache, cores)


def real(config):
    import oneshot_jax as oneshot
    from oneshot_jax.training import open_data

    config = oneshot.load_config(config)
    return config, open_data(config, data_folder())
