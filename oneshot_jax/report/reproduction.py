"""`reproduce`: all of one paper's experiments, on one page. Papers are plugins."""

import time
from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any, NamedTuple

from oneshot_jax.config.loading import load_config
from oneshot_jax.data.sources import open_dataset
from oneshot_jax.evaluation.results import Evaluation, Row
from oneshot_jax.evaluation.run import evaluate
from oneshot_jax.report.page import Section, write_page
from oneshot_jax.report.replacing import check_replaceable
from oneshot_jax.runtime import registry
from oneshot_jax.runtime.errors import note
from oneshot_jax.runtime.files import PathLike
from oneshot_jax.runtime.threads import cores


class Experiment(NamedTuple):
    config: str
    changes: Mapping[str, Any]
    core_seconds: float
    """Roughly, on a server core of 2025."""


class Claim(NamedTuple):
    text: str
    holds: bool
    evidence: str

    def as_row(self) -> dict[str, str]:
        return {
            "claim": self.text,
            "verdict": "holds" if self.holds else "does not hold",
            "evidence": self.evidence,
        }


class Findings(NamedTuple):
    figures: list[dict[str, str]]
    """The paper's numbers beside ours."""
    claims: list[Claim]
    sections: list[Section]


class Paper(ABC):
    title: str

    @abstractmethod
    def experiments(self, quick: bool, repeats: int | None) -> dict[str, Experiment]: ...

    @abstractmethod
    def findings(self, results: Mapping[str, Evaluation]) -> Findings: ...


def versus(first: Row, second: Row) -> str:
    return f"{first.error:.1%} against {second.error:.1%}"


def reproduce(
    paper: str, report: PathLike, data: PathLike | None = None, quick: bool = False, repeats: int | None = None
) -> Findings:
    """Run all of one paper's experiments, and write the page `report`.

    `data` is a folder that holds the sets' zips. Finished runs are kept, so an interrupted one resumes.
    """
    check_replaceable(report)
    plan: Paper = registry.load("papers", paper)()
    experiments, runs = plan.experiments(quick, repeats), {}
    for name, experiment in experiments.items():
        config = load_config(experiment.config, experiment.changes)
        runs[name] = config, None if config.data.source in registry.names("sources") else data
    for settings, source in {(config.data.replace(per_class=1), source) for config, source in runs.values()}:
        open_dataset(source, settings)  # Missing data is reported now, not after the first experiments.
    minutes = sum(experiment.core_seconds for experiment in experiments.values()) / min(cores(), 8) / 60
    note(f"{len(experiments)} experiments: {minutes:.0f} to {3 * minutes:.0f} minutes on {cores()} core(s).")
    started, results = time.monotonic(), {}
    for name, (config, source) in runs.items():
        note(f"Running: {name}")
        results[name] = evaluate(config, source)
        note(f"  {results[name].seconds:.0f} s")
    found = plan.findings(results)
    text = [
        "A quick run: fewer repeats and smaller settings than the paper's, so the errors are only a guide."
    ] * quick
    claims = [claim.as_row() for claim in found.claims]
    sections = [
        Section("The paper's figures and ours", text, list(found.figures)),
        Section("The paper's claims", table=claims),
        *found.sections,
    ]
    write_page(report, plan.title, sections, {name: config.table() for name, (config, _) in runs.items()})
    note(f"Wrote {report} after {time.monotonic() - started:.0f} s.")
    return found
