"""Test `photos` on each source of pictures, fitted without it: python benchmarks/photos/left_out.py DATA"""

import argparse
import itertools
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import library
import numpy as np
from matplotlib.figure import Figure

from oneshot_jax.evaluation import metrics
from oneshot_jax.fitting.calibration import class_probabilities
from oneshot_jax.model.optional import Context
from oneshot_jax.runtime.streams import Stream
from oneshot_zoo.features.vit.features import Dinov2Embedding
from oneshot_zoo.hierarchy import episodes
from oneshot_zoo.hierarchy.fitting import Knowledge
from oneshot_zoo.hierarchy.space import Codes, unit

MODEL, MEANINGS = library.CONFIG.model, ("object", "kind")
TAUGHT_FROM = {("groceries", "object"): "grocery+catalogue", ("belongings", "object"): "coil+turntable"}


class Use(NamedTuple):
    """One way of using the model."""

    shots: int = 1
    ways: int | None = None
    """Unset, from 4 to 24."""
    is_stated: bool = False
    nones: int = 0
    adapts: bool = False
    is_raw: bool = False


DEFAULT = "One example a class"
USES = {
    DEFAULT: Use(),
    "The same, before calibration": Use(is_raw=True),
    "With `--meaning`": Use(is_stated=True),
    "With 10 pictures for `--none`": Use(nones=10),
    "With `--adapt`": Use(adapts=True),
    "Two examples a class": Use(shots=2),
    "Four examples a class": Use(shots=4),
    "Two classes": Use(ways=2),
    "One class, or `match`": Use(ways=1),
}


class Answers(NamedTuple):
    """Episodes x queries."""

    wrong: np.ndarray
    probability: np.ndarray
    is_stranger: np.ndarray

    @property
    def calibration_error(self) -> float:
        return metrics.calibration_error(self.probability.ravel(), ~self.wrong.ravel())

    @property
    def surely_accepted(self) -> float:
        return float((self.wrong & (self.probability >= 0.9))[self.is_stranger].mean())


class Result(NamedTuple):
    answers: Answers
    cosine_wrong: np.ndarray
    """On DINOv2-small."""
    own_cosine_wrong: np.ndarray
    meaning_is_right: float


def drawn(
    task: episodes.Task, likeness: np.ndarray | None, use: Use, count: int, style: str | None = None
) -> Iterator[episodes.Episode]:
    """Given the classes' likeness, each episode keeps to a quarter of them, in three clusters."""
    for number in range(count):
        rng, total = Stream.LEFT_OUT_EPISODES.rng(0, number), len(task.classes)
        order = rng.permutation(total) if likeness is None else episodes.narrowed(likeness, total // 4, 3, rng)
        usual = min(int(rng.integers(4, 25)), len(order) // 2)
        classes = [task.classes[place] for place in order[: (use.ways or usual) + usual]]
        episode = episodes.draw(task.meaning, classes, [use.shots] * (use.ways or usual), rng)
        yield episodes.restyled(episode, task, style, rng) if style else episode


def cosine_wrong(signals: np.ndarray, tests: Sequence[episodes.Episode]) -> np.ndarray:
    """To each class's mean, with the threshold that does best on these very episodes."""
    vectors, truth = unit(signals), np.stack([test.answers for test in tests])
    cosines = [vectors[t.queries] @ unit(np.stack([vectors[rows].mean(0) for rows in t.examples])).T for t in tests]
    best, right = np.stack([c.max(1) for c in cosines]), np.stack([c.argmax(1) for c in cosines]) == truth
    accepted = best > metrics.best_threshold(best.ravel(), np.where(truth >= 0, right, -1).ravel())
    return np.where(accepted, ~right, truth >= 0)


def answer(
    knowledge: Knowledge, codes: Codes, tests: Sequence[episodes.Episode], use: Use, odds: float = 1.0
) -> tuple[Answers, float]:
    """And how often the meaning that was inferred is the task's."""
    rows, meanings = [], []
    for test in tests:
        queries, meaning = codes.at(test.queries), MEANINGS[test.meaning] if use.is_stated else "auto"
        context = Context(meaning, codes.at(test.spare[: use.nones]), queries if use.adapts else None)
        joint = MODEL.learn_together(knowledge, [codes.at(own) for own in test.examples], context)
        posterior = class_probabilities(joint.scores(queries)[not use.is_raw], odds)
        rows.append((posterior.argmax(1) != test.answers % posterior.shape[1], posterior.max(1), test.answers < 0))
        meanings.append((joint.object_probability() > 0.5) == (MEANINGS[test.meaning] == "object"))
    return Answers(*map(np.stack, zip(*rows, strict=True))), float(np.mean(meanings))


def with_interval(wrong: np.ndarray) -> str:
    """95%, over episodes."""
    return f"{100 * wrong.mean():.1f} ± {196 * wrong.mean(1).std() / len(wrong) ** 0.5:.1f}%"


def cifar_fs(knowledge: Knowledge, codes: Codes, task: episodes.Task, count: int) -> Iterator[str]:
    for shots in (1, 5):
        tests = list(drawn(task, None, Use(shots, ways=5), count))
        answers = answer(knowledge, codes, tests, Use(), np.inf)[0]
        right = ~answers.wrong[~answers.is_stranger].reshape(count, -1)
        yield f"CIFAR-FS's test classes, 5-way accuracy from {shots} example(s): {with_interval(right)}"


def print_tables(results: dict[str, dict[str, Result]]) -> None:
    print("| Domain | Error | ECE | Strangers at 0.9 | Cosine on DINOv2 | Cosine on SigLIP |\n" + "|---" * 6 + "|")
    for name, (answers, cosine, own, _) in results[DEFAULT].items():
        sureness = f"{answers.calibration_error:.2f} | {answers.surely_accepted:.1%}"
        print(
            f"| {name} | {with_interval(answers.wrong)} | {sureness} | {with_interval(cosine)} | {own.mean():.1%} |"
        )
    print(
        "\n| Use | Error | Over cosine on DINOv2 | ECE: mean, worst | Strangers at 0.9: mean, worst |\n"
        + "|---" * 5
        + "|"
    )
    for name, found in results.items():
        error, cosine, calibration, accepted = np.array(
            [(a.wrong.mean(), c.mean(), a.calibration_error, a.surely_accepted) for a, c, *_ in found.values()]
        ).T
        print(
            f"| {name} | {error.mean():.1%} | {error.sum() / cosine.sum():.2f} | {calibration.mean():.3f}, "
            f"{calibration.max():.2f} | {accepted.mean():.1%}, {accepted.max():.1%} |"
        )
    for name in (DEFAULT, "Four examples a class"):
        print(
            f"\n{name}: the meaning is inferred rightly in {np.mean([r[3] for r in results[name].values()]):.0%}."
        )


def plot_reliability(results: dict[str, Result], path: Path) -> None:
    figure = Figure(figsize=(11, 1.9 * (lines := -(-len(results) // 6))), layout="constrained")
    for place, (name, (answers, *_)) in enumerate(results.items(), 1):
        axes = figure.add_subplot(lines, 6, place, xlim=(0.2, 1), ylim=(0.2, 1))
        axes.axline((0, 0), slope=1, color="0.7", linewidth=1)
        axes.plot(
            *metrics.reliability(answers.probability.ravel(), ~answers.wrong.ravel())[:, :2].T, "o-", markersize=3
        )
        axes.set_title(name.replace(": ", ":\n"), fontsize=8)
        axes.tick_params(labelsize=7)
    figure.supxlabel("Probability given to the answer")
    figure.supylabel("Share of those answers that are right")
    figure.savefig(path, dpi=80)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="The folder of archives that docs/photos.md lists.")
    parser.add_argument(
        "--keep", type=Path, default=Path("build/photos"), help="A folder for embeddings and the plot."
    )
    parser.add_argument("--episodes", type=int, default=100, help="For each domain and use.")
    arguments = parser.parse_args()
    every, rival = (
        library.read(arguments.data, f, arguments.keep) for f in (library.CONFIG.features, Dinov2Embedding())
    )
    known, centred = every.known(), unit(every.signals - every.signals.mean(0))
    fits: dict[bytes, Knowledge] = {}
    results: dict[str, dict[str, Result]] = defaultdict(dict)
    for task in episodes.tasks(known.labels, known.rows):
        fitted = every.for_fitting(without=task.source)
        if (key := fitted.labels.tobytes()) not in fits:
            fits[key] = MODEL.fit(fitted.known())
        codes, shelf = MODEL.encode(fits[key], every.signals), task.domain.partition("+")[2]
        if shelf == "cifar_fs":
            print(*cifar_fs(fits[key], codes, task, 10 * arguments.episodes), "", sep="\n")
            continue
        means, name = (
            unit(np.stack([centred[rows].mean(0) for rows in task.classes])),
            shelf.replace("_", " ").capitalize(),
        )
        title = f"{name}: {MEANINGS[task.meaning]}s"
        rows = {title: (None, None)} if len(task.classes) >= 8 else {}
        if len(task.classes) >= 48:
            rows[title.replace(": ", ": close ")] = means @ means.T, None
        if style := TAUGHT_FROM.get((shelf, MEANINGS[task.meaning])):
            rows[f"{title}, from the {style.partition('+')[2]}"] = None, style
        for (row, (likeness, style)), (heading, use) in itertools.product(rows.items(), USES.items()):
            tests = list(drawn(task, likeness, use, arguments.episodes, style))
            answers, meaning = answer(fits[key], codes, tests, use)
            controls = (cosine_wrong(one.signals, tests) for one in (rival, every))
            results[heading][row] = Result(answers, *controls, meaning)
    print_tables(results)
    plot_reliability(results[DEFAULT], arguments.keep / "reliability.png")


if __name__ == "__main__":
    main()
