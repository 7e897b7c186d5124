"""The experiments of Fei-Fei, Fergus and Perona's sections 3.3 and 4."""

from collections.abc import Mapping
from functools import partial

from oneshot_jax.evaluation.results import Evaluation, with_interval
from oneshot_jax.report import plots
from oneshot_jax.report.page import Section
from oneshot_jax.report.reproduction import Claim, Experiment, Findings, Paper, versus
from oneshot_zoo.constellation.plots import for_evaluation

_CONFIG = "constellation-caltech4"
_SIZE, _HOG, _WRONG = "picture size alone", "HOG nearest neighbour", "taught the wrong category"


class ConstellationPaper(Paper):
    title = (
        "A Bayesian Approach to Unsupervised One-Shot Learning of Object Categories (Fei-Fei and "
        "others, 2003), reproduced"
    )

    def experiments(self, quick: bool, repeats: int | None) -> dict[str, Experiment]:
        repeats = repeats or (3 if quick else 10)
        common = {"protocol.repeats": repeats, "protocol.shots": 5}
        likelihood = common | {
            "inference": {"kind": "maximum-likelihood"},
            "sweep.protocol.shots": [2, 3, 4, 5, 6],
        }
        return {
            "Bayesian": Experiment(
                _CONFIG, common | {"sweep.protocol.shots": [0, 1, 2, 3, 4, 5, 6]}, 100 + 8 * repeats
            ),
            "maximum likelihood": Experiment(_CONFIG, likelihood, 60 + 5 * repeats),
        }

    def findings(self, results: Mapping[str, Evaluation]) -> Findings:
        bayesian, likelihood = results["Bayesian"], results["maximum likelihood"]
        found, exhibits = Findings([], [], []), bayesian.exhibits()
        for exhibit in exhibits:
            category = exhibit.episodes[0].task
            for shots in (1, 5):
                ours, *controls = (
                    bayesian.find(name, category, shots=shots) for name in (None, _SIZE, _HOG, _WRONG)
                )
                published = "8 to 22%" if shots == 5 else "18%" if category.endswith("Faces") else ""
                beside = {
                    name: f"{rows[0].error:.1%}" for name, rows in zip((_SIZE, _HOG, _WRONG), controls, strict=True)
                }
                found.figures.append(
                    {
                        "category": category,
                        "examples": str(shots),
                        "paper": published,
                        "ours": with_interval(ours[0]),
                        **beside,
                    }
                )
            curves = {name: result.curve(category) for name, result in results.items()}
            rocs = {
                f"{name}, {shots} example(s)": row
                for name, r in results.items()
                for shots in (1, 5)
                for row in r.find(None, category, shots=shots)
            }
            from_one = exhibit._replace(
                episodes=[e._replace(examples=[e.examples[0][:1]]) for e in exhibit.episodes]
            )
            figures = {
                "Error against examples": partial(
                    plots.error_curves, curves=curves, key="protocol.shots", xlabel="examples"
                ),
                "ROC curves": partial(plots.roc_curves, rows=rocs),
            }
            found.sections.append(
                Section(category, plots={**figures, **for_evaluation(from_one), **for_evaluation(exhibit)})
            )
        for shots in (2, 3, 5):
            own, theirs = (result.find(shots=shots)[0] for result in (bayesian, likelihood))
            text = f"the Bayesian model beats maximum likelihood with {shots} examples"
            found.claims.append(Claim(text, own.error < theirs.error, versus(own, theirs)))
        prior = bayesian.find(shots=0)[0]
        found.claims.append(
            Claim(
                "the prior alone does not recognise (it errs on 40% or more)",
                prior.error >= 0.4,
                with_interval(prior),
            )
        )
        return found
