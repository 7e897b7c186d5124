"""How good, and how fast, the constellation's inference is."""

import tempfile
import time

import numpy as np
from measuring import command, data_folder, real

from oneshot_jax.fitting.fitter import Fitter
from oneshot_jax.inference.gibbs import TemperedGibbs
from oneshot_jax.inference.method import Budget
from oneshot_jax.inference.modes import examined
from oneshot_jax.inference.resampling import ResampledVbem
from oneshot_jax.inference.restarts import Vbem


def real_problems(sets):
    config, data = real("compare-caltech")
    scorer = Fitter(data.only(data.classes[-2:]), 0).train(config.features, config.model)
    for category in config.protocol.categories:
        for start in range(0, 5 * sets, 5):
            codes = scorer.codes(data.only([category]).pictures[start : start + 5])
            yield category, scorer.model.problem(scorer.knowledge, codes)


def bounds():
    """The reference's time to converge, with compiling left out, and how far VBEM's bounds lie under it."""
    problems = list(real_problems(1))
    TemperedGibbs().infer(problems[0][1], Budget(0, 1e-3))
    for category, problem in problems:
        started, cpu = time.perf_counter(), time.process_time()
        fit = TemperedGibbs().infer(problem, Budget(0, 900))
        seconds, cpu = time.perf_counter() - started, time.process_time() - cpu
        best = Vbem().infer(problem, Budget(0, 900))
        bounds = {
            "best run": best.log_evidence,
            "mixture": examined(best, problem, 0).log_evidence,
            "resampled": ResampledVbem().infer(problem, Budget(0, 900)).log_evidence,
        }
        evidence = fit.log_evidence
        print(
            f"{category}: Gibbs took {seconds:.0f} s ({cpu:.0f} of CPU), least ESS {fit.convergence.min_ess:.0f}.",
            "Nats under its evidence:",
            *(
                f"{name} {evidence.value - own.value:.2f} ± {np.hypot(own.error, evidence.error):.2f};"
                for name, own in bounds.items()
            ),
            flush=True,
        )


def compare():
    """The whole command, with an empty cache and then again."""
    for arguments in (["compare-synthetic"], ["compare-caltech", "--data", data_folder()]):
        with tempfile.TemporaryDirectory() as cache:
            cold, warm = (command(["compare", *arguments], cache)[0] for _ in range(2))
        print(f"{arguments[0]}: {cold:.0f} s at first, then {warm:.0f} s", flush=True)


def optima():
    """The best bound known is the best of 192 annealed and 48 random starts."""
    near = []
    for _, problem in real_problems(2):
        annealed = [Vbem().solutions(problem, seed).bound.max() for seed in range(6)]
        best = max(*annealed, Vbem(start="random", restarts=48).solutions(problem, 0).bound.max())
        near += [bound > best - 0.1 for bound in annealed]
    print(f"default VBEM came within 0.1 nats of the best bound known in {sum(near)} of {len(near)} runs")
