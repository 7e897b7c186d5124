"""The pages of `evaluate`, `compare`, `check`, `predict`, `find` and `examples`."""

from collections import defaultdict
from collections.abc import Sequence
from functools import partial

from oneshot_jax.data.pictures import Picture
from oneshot_jax.evaluation import tables
from oneshot_jax.evaluation.pairs import Pairs
from oneshot_jax.evaluation.results import Evaluation, Exhibit, Row, with_interval
from oneshot_jax.model import Plots, optional
from oneshot_jax.recognition.finding import Detection
from oneshot_jax.recognition.recognizer import Prediction, Recognizer
from oneshot_jax.recognition.review import Review
from oneshot_jax.report import boxes, contact_sheets, plots
from oneshot_jax.report.page import Section, write_page
from oneshot_jax.runtime.errors import printable
from oneshot_jax.runtime.files import PathLike
lazy from oneshot_jax.report import posterior_pages
lazy from oneshot_jax.workflow.checking import Check
lazy from oneshot_jax.workflow.sides import Comparison


def exhibit_plots(exhibit: Exhibit) -> Plots:
    scorer = exhibit.scorer
    found: Plots = {}
    if scorer.features.array_rank is None:
        found["Pictures of some known classes"] = partial(plots.sample_pictures, exhibit=exhibit)
        if isinstance(exhibit.protocol, Pairs):
            found["Pairs from unseen classes, and the verdicts"] = partial(plots.pair_verdicts, exhibit=exhibit)
    return found | (
        scorer.model.evaluation_plots(exhibit) if isinstance(scorer.model, optional.Illustrated) else {}
    )


def _sweep_plots(evaluation: Evaluation) -> Plots:
    found: Plots = {}
    for key in evaluation.config.sweep:
        curves: dict[str, list[Row]] = defaultdict(list)
        for row in evaluation.rows:
            if row.task == evaluation.rows[0].task and not row.is_control:
                others = [f"{name} = {value}" for name, value in row.settings.items() if name != key]
                curves[", ".join([row.name, *others])].append(row)
        found[f"Error against {key}"] = partial(plots.error_curves, curves=curves, key=key)
    return found


def evaluation_report(evaluation: Evaluation, path: PathLike) -> None:
    """The errors beside their controls, with plots of reliability, sweeps and confusions."""
    first, figures = evaluation.rows[0], _sweep_plots(evaluation)
    rivals = [row for row in evaluation.rows if row.task == first.task and (row.is_control or row is first)]
    if calibrated := {row.name: row for row in reversed(rivals) if row.calibration_error is not None}:
        calibrated = dict(reversed(calibrated.items()))
        figures["Reliability: the diagonal is perfect"] = partial(plots.reliability, rows=calibrated)
        if evaluation.config.protocol.yes_or_no:
            figures["ROC curves"] = partial(plots.roc_curves, rows=calibrated)
    summary = (
        f"On {first.decisions:,} decisions about pictures it had not seen, {first.name} erred on "
        f"{with_interval(first)}."
    )
    sections = [Section("Results", [summary], tables.evaluation_table(evaluation.rows), figures)]
    if confusion := evaluation.confusion:
        table = [{heading: printable(cell) for heading, cell in row.items()} for row in confusion.as_text()]
        matrix: Plots = {"The confusion matrix": partial(plots.confusion_matrix, confusion=confusion)}
        sections += [Section("Confusions", plots=matrix), Section("Each class's errors", table=table)]
    sections += [
        Section("The data and the model", plots=exhibit_plots(exhibit)) for exhibit in evaluation.exhibits()
    ]
    write_page(path, f"{first.name}, evaluated", sections, evaluation.config.table())


def comparison_report(comparison: Comparison, path: PathLike) -> None:
    """The three answers, the worst marginals, and the runs."""
    title = f"'{comparison.label}': {comparison.candidate.name} beside {comparison.reference.name}"
    write_page(path, title, posterior_pages.of_comparison(comparison), comparison.config.table())


def check_report(check: Check, path: PathLike) -> None:
    """The three checks, with their plots."""
    write_page(path, f"{check.config.model.kind}, checked", posterior_pages.of_check(check), check.config.table())


def prediction_report(recognizer: Recognizer, predictions: Sequence[Prediction], path: PathLike) -> None:
    """Each query with its answer, the runner-up and the nearest example, from the least sure answer."""
    write_page(
        path, "Predictions", contact_sheets.of_predictions(recognizer, predictions), recognizer.config.table()
    )


def finding_report(
    recognizer: Recognizer, found: Sequence[Detection], searched: Sequence[Picture], path: PathLike
) -> None:
    """What `recognizer.find` gave, with the boxes and the matched parts drawn. `searched` may be empty."""
    sections = boxes.of_detections(found, searched, list(recognizer.labels))
    write_page(path, "What was found", sections, recognizer.config.table())


def examples_report(recognizer: Recognizer, review: Review, path: PathLike) -> None:
    """What `recognizer.examples()` gave, with those that look mislabelled first."""
    write_page(path, "Examples", [contact_sheets.of_examples(recognizer, review)], recognizer.config.table())
