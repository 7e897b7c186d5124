"""What `make demo` runs: the chopping paper's method on generated symbols. Nothing is downloaded."""

import sys
from functools import partial
from pathlib import Path

import oneshot_jax as oneshot
from oneshot_jax.cli.output import print_table
from oneshot_jax.evaluation.tables import evaluation_table
from oneshot_jax.report import page, plots

splits = int(sys.argv[1]) if len(sys.argv) > 1 else 384
print("Fitting on 100 symbols, then matching pairs of 50 others from one picture each.")
result = oneshot.evaluate("chopping-symbols", changes={"data.per_class": 100, "model.splits": splits})
print_table(evaluation_table(result.rows))

picture = Path("demo/pairs.png")
picture.parent.mkdir(exist_ok=True)
picture.write_bytes(page.rendered(partial(plots.pair_verdicts, exhibit=result.exhibits()[0])))
print(f"Pairs and verdicts: {picture}")
