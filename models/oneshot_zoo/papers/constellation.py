"""The experiments of Fei-Fei, Fergus and Perona's sections 3.3 and 4, and a question from their section 5."""

from collections.abc import Iterator, Mapping
from functools import partial

from oneshot_jax.evaluation.metrics import paired_difference
from oneshot_jax.evaluation.results import MEAN, Evaluation, Exhibit, Row, with_interval
from oneshot_jax.report import plots
from oneshot_jax.report.page import Section
from oneshot_jax.report.reproduction import Claim, Experiment, Findings, Paper, versus
from oneshot_zoo.constellation.plots import for_evaluation

_CONFIG = "constellation-caltech4"
_BAYESIAN, _LIKELIHOOD, _OWN_SIZE = "Bayesian", "maximum likelihood", "Bayesian, size kept"
_OUR_PARTS = {"the paper's four": "our parts", "a random fifth": "our parts, other categories"}
_CONTROLS = {"size": "picture size alone", "HOG": "HOG nearest neighbour", "wrong": "taught the wrong category"}
_KNOWN = [0, 3, 12, 48]


def _lower(text: str, first: Row, second: Row) -> Claim:
    difference, (low, high) = paired_difference(first.outcomes, second.outcomes)
    evidence = f"{versus(first, second)}: {100 * difference:+.1f} points ({100 * low:+.1f} to {100 * high:+.1f})"
    return Claim(text, high < 0, evidence)


def _figures(results: Mapping[str, Evaluation], categories: list[str]) -> Iterator[dict[str, str]]:
    bayesian = results[_BAYESIAN]
    for shots in (1, 5):
        for category in [*categories, MEAN]:
            controls = {short: bayesian.find(name, category, shots=shots)[0] for short, name in _CONTROLS.items()}
            yield {
                "category": category,
                "examples": str(shots),
                "paper": "8 to 22%" if shots == 5 else "18%" if category.endswith("Faces") else "",
                "ours": with_interval(bayesian.find(None, category, shots=shots)[0]),
                "size kept": f"{results[_OWN_SIZE].find(None, category, shots=shots)[0].error:.1%}",
                **{f"control: {short}": f"{row.error:.1%}" for short, row in controls.items()},
            }


def _claims(results: Mapping[str, Evaluation], categories: list[str]) -> Iterator[Claim]:
    bayesian = results[_BAYESIAN]
    errors = [bayesian.find(None, category, shots=5)[0].error for category in categories]
    yield Claim("five examples give 22% or less", max(errors) < 0.2205, f"{min(errors):.1%} to {max(errors):.1%}")
    for category in categories:
        if category.endswith("Faces"):
            faces = bayesian.find(None, category, shots=1)[0]
            yield Claim("one face gives 18%, within our interval", faces.interval[0] <= 0.18, with_interval(faces))
    for shots in (2, 3, 4, 5):
        rows = (results[name].find(shots=shots)[0] for name in (_BAYESIAN, _LIKELIHOOD))
        yield _lower(f"the Bayesian model beats maximum likelihood with {shots} examples", *rows)
    prior = bayesian.find(shots=0)[0]
    yield Claim(
        "the prior alone does not recognise (it errs on 40% or more)", prior.error >= 0.4, with_interval(prior)
    )
    for tested, name in _OUR_PARTS.items():
        for fewer in _KNOWN[:2]:
            rows = (results[name].find(shots=1, categories=count)[0] for count in (_KNOWN[-1], fewer))
            yield _lower(f"left open: knowing {_KNOWN[-1]} categories beats knowing {fewer}, on {tested}", *rows)


def _of_category(results: Mapping[str, Evaluation], exhibit: Exhibit) -> Section:
    category, methods = exhibit.episodes[0].task, {name: results[name] for name in (_BAYESIAN, _LIKELIHOOD)}
    curves = {name: result.curve(category) for name, result in methods.items()}
    rocs = {
        f"{name}, {shots} example(s)": row
        for name, result in methods.items()
        for shots in (1, 5)
        for row in result.find(None, category, shots=shots)
    }
    from_one = exhibit._replace(episodes=[e._replace(examples=[e.examples[0][:1]]) for e in exhibit.episodes])
    figures = {
        "Error against examples": partial(
            plots.error_curves, curves=curves, key="protocol.shots", xlabel="examples"
        ),
        "ROC curves": partial(plots.roc_curves, rows=rocs),
    }
    return Section(category, plots={**figures, **for_evaluation(from_one), **for_evaluation(exhibit)})


def _known_categories(results: Mapping[str, Evaluation]) -> Section:
    table, curves = [], {}
    for tested, name in _OUR_PARTS.items():
        for shots in (1, 5):
            rows = [results[name].find(shots=shots, categories=count)[0] for count in _KNOWN]
            hog = results[name].find(_CONTROLS["HOG"], shots=shots)[0]
            wrong = results[name].find(_CONTROLS["wrong"], shots=shots, categories=_KNOWN[-1])[0]
            curves[f"{tested}, {shots} example(s)"] = rows
            table.append(
                {"tested on": tested, "examples": str(shots)}
                | {f"{count} known": with_interval(row) for count, row in zip(_KNOWN, rows, strict=True)}
                | {"control: HOG": f"{hog.error:.1%}", "control: wrong": f"{wrong.error:.1%}"}
            )
    text = (
        "Not the paper's method: the parts of `constellation` alone, under the fair protocol, with a prior learned "
        "from up to so many other categories. With none, it is the background-centred prior."
    )
    plot = partial(plots.error_curves, curves=curves, key="prior.categories", xlabel="known categories, at most")
    return Section("Does knowing more categories help?", [text], table, {"Error against known categories": plot})


class ConstellationPaper(Paper):
    title = (
        "A Bayesian Approach to Unsupervised One-Shot Learning of Object Categories (Fei-Fei and "
        "others, 2003), reproduced"
    )

    def experiments(self, quick: bool, repeats: int | None) -> dict[str, Experiment]:
        repeats = repeats or (2 if quick else 10)
        common = {"protocol.repeats": repeats, "protocol.shots": 5, "protocol.mistaught_repeats": 0}
        bayesian = common | {"protocol.mistaught_repeats": 1 if quick else 3, "sweep.protocol.shots": [*range(7)]}
        likelihood = common | {"inference": {"kind": "maximum-likelihood"}, "sweep.protocol.shots": [*range(2, 7)]}
        # Every picture is halved, where `constellation-caltech4` brings all to one area.
        own_size = common | {"features.zoom": 0.5, "features.area": 256 * 176, "sweep.protocol.shots": [1, 5]}
        ours = common | {
            "features.whole": False,
            "model.whole_weight": 0,
            "calibration.folds": 0,
            "prior.categories": _KNOWN[-1],
            "protocol.repeats": -(-repeats // 3),
            "protocol.mistaught_repeats": 1,
            "sweep.protocol.shots": [1, 5],
            "sweep.prior.categories": _KNOWN,
        }
        four, others = _OUR_PARTS.values()
        return {
            _BAYESIAN: Experiment(_CONFIG, bayesian, 100 + 20 * repeats),
            _LIKELIHOOD: Experiment(_CONFIG, likelihood, 40 + 8 * repeats),
            _OWN_SIZE: Experiment(_CONFIG, own_size, 40 + 6 * repeats),
            four: Experiment("constellation", ours, 80 + 12 * repeats),
            others: Experiment("constellation", ours | {"protocol.categories": []}, 60 + 14 * repeats),
        }

    def findings(self, results: Mapping[str, Evaluation]) -> Findings:
        exhibits = results[_BAYESIAN].exhibits()
        categories = [exhibit.episodes[0].task for exhibit in exhibits]
        sections = [_known_categories(results), *(_of_category(results, exhibit) for exhibit in exhibits)]
        return Findings([*_figures(results, categories)], [*_claims(results, categories)], sections)
