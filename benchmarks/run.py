"""Runs benchmarks, each in a fresh process: python benchmarks/run.py [--data DIR] [NAME ...]"""

import argparse
import compileall
import os
import subprocess
import sys
from pathlib import Path

HERE = Path(__file__).parent
# Each one's module, function, and whether it is held to one core.
BENCHMARKS = {
    "limits": ("peers", "limits", True),
    "cmim": ("peers", "cmim", True),
    "detector": ("peers", "detector", True),
    "mixture": ("peers", "mixture", True),
    "dinov2": ("backbone", "dinov2", True),
    "siglip": ("backbone", "siglip", True),
    "arithmetic": ("backbone", "arithmetic_errors", True),
    "convnet": ("fits", "convnet_step", True),
    "one-prediction": ("interfaces", "one_prediction", False),
    "constellation": ("constellation", "sizes", True),
    "categories": ("constellation", "other_categories", False),
    "bounds": ("inference", "bounds", False),
    "compare": ("inference", "compare", False),
    "optima": ("inference", "optima", False),
    "programs": ("programs", "beside_a_numpyro_loop", True),
    "program-errors": ("programs", "errors", True),
    "checks": ("programs", "false_alarms", True),
    "zoo": ("programs", "zoo", True),
    "gaussian-scores": ("programs", "gaussian_scores", True),
    "interfaces": ("interfaces", "every_feature", False),
    "program-jobs": ("interfaces", "programs", True),
    "pretrained-jobs": ("interfaces", "pretrained", True),
    "fits": ("fits", "real_fits", False),
    "two-cores": ("fits", "in_a_running_process", False),
    "many-classes": ("interfaces", "many_classes", False),
}

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(BENCHMARKS))
parser.add_argument("--data", type=Path, default=Path("data"), help="a folder of the real sets' zips")
parser.add_argument("--gpu", action="store_true", help="leave every core free to feed it, and time by the clock")
arguments = parser.parse_args()
if unknown := set(arguments.names) - set(BENCHMARKS):
    parser.error(f"no benchmark is named {unknown.pop()}")

# An installed package has its bytecode, and a checkout may not.
for package in ("oneshot_jax", "models"):
    compileall.compile_dir(HERE.parent / package, quiet=1)

failed = False
for name in arguments.names or BENCHMARKS:
    module, function, one_core = BENCHMARKS[name]
    one_core &= not arguments.gpu
    print(f"\n== {name} ({'one core' if one_core else 'all cores'})", flush=True)
    pin = "import os; os.sched_setaffinity(0, [min(os.sched_getaffinity(0))]); " * one_core
    environment = os.environ | {"BENCHMARK_DATA": str(arguments.data.resolve())}
    program = f"{pin}import {module}; {module}.{function}()"
    failed |= subprocess.run([sys.executable, "-c", program], cwd=HERE, env=environment).returncode != 0
sys.exit(failed)
