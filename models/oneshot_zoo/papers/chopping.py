"""The experiments of Fleuret and Blanchard's section 4."""

from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np

from oneshot_jax.evaluation.results import Evaluation, with_interval
from oneshot_jax.report import plots
from oneshot_jax.report.page import Section
from oneshot_jax.report.reports import exhibit_plots
from oneshot_jax.report.reproduction import Claim, Experiment, Findings, Paper, versus

_SETS = {"symbols": "chopping-symbols", "COIL-100": "chopping-coil100"}
_SHOTS = [1, 2, 4, 8, 16, 32]
_CURVES = ("chopping", "smart chopping", "classical", "classical, calibrated")
_PUBLISHED: dict[str, dict[str, float | None]] = {
    "symbols": {"chopping": 7.41, "direct similarity": 15.54, "classical": 10.7, "classical, calibrated": None},
    "COIL-100": {"chopping": 11.42, "direct similarity": 18.1, "classical": 10.51, "classical, calibrated": None},
}


class ChoppingPaper(Paper):
    title = "Pattern Recognition from One Example by Chopping (Fleuret and Blanchard, 2005), reproduced"

    def experiments(self, quick: bool, repeats: int | None) -> dict[str, Experiment]:
        repeats, most = repeats or (1 if quick else 10), 256 if quick else 1024
        splits, found = [2**n for n in range(most.bit_length())], {}
        for name, config in _SETS.items():
            common: dict[str, Any] = {"protocol.repeats": repeats, "calibration.shots": [1]}
            if name == "symbols":
                common["data.per_class"] = 100 if quick else 1000
            curve = common | {"model.splits": most, "sweep.model.splits": splits}
            classical = common | {
                "model": {"kind": "classical"},
                "calibration": {"folds": 0},
                "protocol": {"kind": "pairs", "test_classes": 50 if name == "symbols" else 20, "pairs": 1000},
                "protocol.queries": 10 if name == "symbols" else 25,
                "protocol.shots": 32,
                "sweep.protocol.shots": _SHOTS,
            }
            direct = common | {"model": {"kind": "direct-similarity", "pairs": 5000 if name == "symbols" else 2000}}
            found[f"{name}, chopping"] = Experiment(config, curve, 25 + repeats * (8 + most * 0.03))
            found[f"{name}, smart chopping"] = Experiment(
                config, curve | {"model.smart": 10}, 10 + repeats * (8 + most * 0.07)
            )
            found[f"{name}, classical"] = Experiment(config, classical, 10 + repeats * 20)
            # The paper's bias comes from the training pictures. This gives it the validation that chopping has.
            calibrated = classical | {"calibration": {"lessons": 8}, "calibration.shots": _SHOTS}
            found[f"{name}, classical, calibrated"] = Experiment(config, calibrated, 10 + repeats * 25)
            found[f"{name}, direct similarity"] = Experiment(config, direct, 15 + repeats * 12)
        return found

    def findings(self, results: Mapping[str, Evaluation]) -> Findings:
        found = Findings([], [], [])
        for name, published in _PUBLISHED.items():
            curves = {method: results[f"{name}, {method}"].curve() for method in _CURVES}
            plain, smart, classical, calibrated_rows = curves.values()
            for method, figure in published.items():
                ours = results[f"{name}, {method}"].rows[0]
                settings = "".join(f", {value} {key.rpartition('.')[2]}" for key, value in ours.settings.items())
                found.figures.append(
                    {
                        "data": name,
                        "method": method + settings,
                        "paper": f"{figure}%" if figure else "",
                        "ours": with_interval(ours),
                    }
                )
            pixels = results[f"{name}, chopping"].find("cosine on pixels")[0]
            found.figures.append(
                {
                    "data": name,
                    "method": "control: cosine on pixels",
                    "paper": "",
                    "ours": with_interval(pixels),
                }
            )
            errors = np.array([row.error for row in plain])
            early, smart_early = (np.mean([row.error for row in rows[:5]]) for rows in (plain, smart))
            needed, calibrated_needs = (
                next((row.settings["protocol.shots"] for row in rows if row.error <= plain[-1].error), None)
                for rows in (classical, calibrated_rows)
            )
            found.claims.extend(
                [
                    Claim(
                        f"{name}: error falls with splits (no doubling adds over a point)",
                        bool(errors[-1] < errors[0] and np.diff(errors).max() <= 0.01),
                        f"{errors[0]:.1%} to {errors[-1]:.1%}; the worst doubling changes it by "
                        f"{np.diff(errors).max():+.1%}",
                    ),
                    Claim(
                        f"{name}: smart splits lead early (1 to 16 splits)",
                        bool(smart_early < early),
                        f"{smart_early:.1%} against {early:.1%}",
                    ),
                    Claim(
                        f"{name}: smart splits then tie (within a point)",
                        abs(smart[-1].error - plain[-1].error) <= 0.01,
                        versus(smart[-1], plain[-1]),
                    ),
                    Claim(
                        f"{name}: one example with chopping is worth about 32 (classical needs 16 or more)",
                        needed is None or needed >= 16,
                        f"classical learning needs {needed or 'over 32'} examples, "
                        f"or {calibrated_needs or 'over 32'} if it is calibrated",
                    ),
                ]
            )
            figure_4 = partial(
                plots.error_curves,
                curves=curves,
                key=("model.splits", "protocol.shots"),
                xlabel="splits, or examples",
            )
            figures = {"Error against splits, or examples (the paper's figure 4)": figure_4}
            found.sections.append(
                Section(name, plots={**figures, **exhibit_plots(results[f"{name}, chopping"].exhibits()[0])})
            )
        return found
