"""Many small jobs that each learn some classes and score some queries, on every core and machine."""

import itertools
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float

from oneshot_jax.fitting.calibration import Level
from oneshot_jax.fitting.scorer import Scorer
from oneshot_jax.model import optional
from oneshot_jax.runtime import trees
from oneshot_jax.runtime.errors import OneshotError
from oneshot_jax.runtime.machines import machine_map

_CLASSES_AT_ONCE = 64


class Job(NamedTuple):
    """Row numbers of codes."""

    examples: Sequence[np.ndarray]
    """Of each class. A class with none is scored by the prior alone."""
    queries: np.ndarray


class Scored(NamedTuple):
    """One class of a job."""

    raw: Float[np.ndarray, " queries"]
    level: Level
    likeness: float


def _untaught(scorer: Scorer) -> Any:
    if (posterior := scorer.untaught()) is None:
        raise OneshotError(f"The model '{scorer.model.kind}' cannot score without examples.")
    return posterior


def run_jobs(scorer: Scorer, codes: Any, jobs: Sequence[Job]) -> Iterator[list[Scored]]:
    """A model that can learn many classes at once is given those of several jobs together."""
    is_batched = isinstance(scorer.model, optional.LearnsInBatches)

    def run(group: Sequence[Job]) -> np.ndarray:
        examples = [trees.take(codes, rows) for job in group for rows in job.examples if len(rows)]
        learned = iter(scorer.learn_many(examples) if is_batched and examples else map(scorer.learn, examples))
        results = []
        for job in group:
            posteriors = [next(learned) if len(rows) else _untaught(scorer) for rows in job.examples]
            queries = trees.take(codes, job.queries)
            if scorer.learns_together and posteriors:
                raw = list(scorer.learn_together(posteriors, optional.Context()).scores(queries)[1].T)
            elif isinstance(scorer.model, optional.ScoresInBatches):
                raw = list(scorer.raw_many(posteriors, queries).T)
            else:
                raw = [scorer.raw(posterior, queries) for posterior in posteriors]
            for posterior, scores in zip(posteriors, raw, strict=True):
                results += [[scorer.regime(posterior), scorer.model.likeness(posterior)], scores]
        return np.concatenate(results) if results else np.zeros(0)

    most = max(max((len(job.examples) for job in jobs), default=1), 1)
    groups = list(itertools.batched(jobs, max(_CLASSES_AT_ONCE // most, 1) if is_batched else 1, strict=False))
    sizes = [[len(job.examples) * (2 + len(job.queries)) for job in group] for group in groups]
    for group, own, flat in zip(groups, sizes, machine_map(run, groups, list(map(sum, sizes))), strict=True):
        for job, part in zip(group, np.split(flat, np.cumsum(own)[:-1]), strict=True):
            classes = zip(part.reshape(-1, 2 + len(job.queries)), job.examples, strict=True)
            yield [Scored(row[2:], Level(int(row[0]), len(rows)), row[1]) for row, rows in classes]
