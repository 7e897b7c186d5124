"""Rebuild the shipped model `scenes`: python examples/build_scenes.py SETS configs/scenes.safetensors

SETS is the folder that benchmarks/scene_sets.py wrote. Only the labels in its `fit` half are used.
"""

import sys
from pathlib import Path

import oneshot_jax as oneshot

sets, output = sys.argv[1:]
oneshot.fit("scenes", Path(sets) / "fit/all.csv").save(output)
