"""Fitting on the real sets."""

import subprocess
import sys
import tempfile

import numpy as np
from measuring import command, data_folder, once, real

_SECOND_FIT = """
import sys
import oneshot_jax as oneshot
from measuring import once
oneshot.fit("chopping-coil100", sys.argv[1], changes={"model.splits": 16})
print(once(lambda: oneshot.fit("chopping-coil100", sys.argv[1])))
"""


def real_fits():
    """Through the command line: with an empty cache, and then with its compiled kernels. Medians of three."""
    coil = ["--data", data_folder()]
    jobs = {
        "chopping-coil100": (["chopping-coil100", *coil], None),
        "chopping-coil100, one core": (["chopping-coil100", *coil], "0"),
        "chopping on COIL-100": (["chopping", *coil], None),
        "chopping-symbols, 150,000 pictures": (["chopping-symbols"], None),
    }

    def timed(arguments, cores):
        with tempfile.TemporaryDirectory() as scratch:
            fit = ["fit", *arguments, "-o", f"{scratch}/model.safetensors"]
            (cold, peak), (warm, _) = (command(fit, scratch, cores) for _ in range(2))
        return cold, warm, peak

    # In turn, so that a slow spell of the host falls on every job alike.
    rounds = np.array([[timed(*job) for job in jobs.values()] for _ in range(3)])
    for name, (cold, warm, peak) in zip(jobs, np.median(rounds, 0), strict=True):
        print(f"{name}: {cold:.1f} s cold, {warm:.1f} s warm, peak {peak:.0f} MB")
    for name, job in (("one core", 1), ("chopping", 2)):
        cold, warm, _ = np.sort(rounds[:, job] / rounds[:, 0], 0).T.round(3)
        print(f"{name} over chopping-coil100, in each round: {cold} cold, {warm} warm", flush=True)


def convnet_step():
    """The time for `omniglot`'s network, from the difference that 40 more steps make."""
    config, data = real("omniglot")
    data = data.thinned(2)

    def seconds(steps):
        features = config.features.replace(steps=steps)
        return min(once(lambda: features.fit(data, 0)) for _ in range(2))

    step = (seconds(42) - seconds(2)) / 40
    print(f"{1e3 * step:.0f} ms a step, so {config.features.steps * step / 60:.1f} minutes for all")


def in_a_running_process():
    """From the zip to the calibrated model, after a small fit has imported JAX and compiled the training kernel."""

    def seconds(cores):
        return float(
            subprocess.check_output(["taskset", "-c", cores, sys.executable, "-c", _SECOND_FIT, data_folder()])
        )

    for _ in range(3):
        two, one = seconds("0,1"), seconds("0")
        print(f"two cores {two:.1f} s, one core {one:.1f} s, ratio {one / two:.3f}", flush=True)
