"""The commands."""

from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option
lazy from PIL import Image

import oneshot_jax as oneshot
from oneshot_jax.cli import cache, describe, machines, options
from oneshot_jax.cli.output import print_json, print_json_list, print_table
from oneshot_jax.config import shipped
from oneshot_jax.runtime.errors import OneshotError, note, printable
lazy from oneshot_jax.evaluation.tables import blocks_table, evaluation_table, sides_table
lazy from oneshot_jax.report import reports

app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False)


@app.callback()
def root(
    coordinator: Annotated[
        str | None, Option(metavar="HOST:PORT", help="On several machines: the first one.")
    ] = None,
    processes: Annotated[int | None, Option(help="On several machines: how many processes.")] = None,
    process_id: Annotated[int | None, Option(help="On several machines: this one's number, from 0.")] = None,
    slurm: Annotated[bool, Option("--slurm", help="Take those three from SLURM.")] = False,
) -> None:
    """Bayesian models that learn to recognise a thing from one picture."""

    Image.MAX_IMAGE_PIXELS = None  # The product's own limit applies, and says how to raise it.
    machines.join(coordinator, processes, process_id, slurm)


def _save(recognizer: "oneshot.Recognizer", path: Path) -> None:
    if machines.is_first():
        recognizer.save(path)
        labels = [f"{label} ({count})" for label, count in recognizer.labels.items()]
        learned = f" Learned, with their examples: {', '.join(labels[:12])}{', ...' * (len(labels) > 12)}" * bool(
            labels
        )
        note(f"Wrote {path}, fitted on {recognizer.known.classes} known classes.{learned}")


def _report(name: str, path: Path | None, *results: Any) -> None:
    if path and machines.is_first():
        getattr(reports, f"{name}_report")(*results, path)
        note(f"Wrote {path}.")


@app.command("list")
def list_names(
    json: options.Json = False,
    check: Annotated[bool, Option("--check", help="Import every plugin, and name those that are broken.")] = False,
) -> None:
    """Models, priors, features and configs."""
    found = describe.inventory(check)
    if json:
        return print_json(found)
    for group, names in found.items():
        print(f"{group + ':':11}{printable(', '.join(names))}")
    print("\n`oneshot show NAME` gives a plugin's settings or a config to copy; `oneshot show config`, the rest.")


@app.command()
def show(name: Annotated[str, Argument(metavar="NAME")]) -> None:
    """A plugin's settings, a config to copy and edit, or a saved model's labels."""
    print(describe.describe(name))


@app.command()
def fit(
    config: options.Config,
    output: options.Output,
    data: options.Data = None,
    background: Annotated[str | None, Option(metavar="PATH", help="Pictures of no class.")] = None,
    extend: Annotated[str | None, Option(metavar="FILE", help="Add to this fit, up to the config's size.")] = None,
    seed: options.Seed = None,
    assignments: options.Set = None,
    plugins: options.Plugins = None,
) -> None:
    """Learn the prior from known classes."""
    earlier, changes = (
        oneshot.load(extend, plugins or ()) if extend else None,
        options.changes(assignments, {"seed": seed}),
    )
    _save(oneshot.fit(config, data, background=background, extend=earlier, changes=changes), output)


@app.command()
def learn(
    model: options.Model,
    output: options.Output,
    paths: Annotated[
        list[str] | None, Argument(metavar="PATH...", help="Class folders' parent, or pictures.")
    ] = None,
    label: Annotated[str | None, Option(metavar="NAME", help="All the pictures are of this one class.")] = None,
    forget: Annotated[list[str] | None, Option(metavar="LABEL", help="Drop a learned class first.")] = None,
    plugins: options.Plugins = None,
) -> None:
    """Add classes: each folder below a path, and each loose picture, is one."""
    if not paths and not forget:
        raise OneshotError("Give pictures to learn, or --forget LABEL.")
    recognizer = oneshot.load(model, plugins or ())
    for unwanted in forget or ():
        recognizer = recognizer.forget(unwanted)
    _save(recognizer.learn_many(paths if label is None else {label: paths}) if paths else recognizer, output)


@app.command()
def predict(
    model: options.Model,
    paths: Annotated[list[str], Argument(metavar="PATH...", help="Pictures, folders or zips.")],
    prior_odds: options.PriorOdds = None,
    json: options.Json = False,
    report: options.Report = None,
    plugins: options.Plugins = None,
) -> None:
    """A label, or none of these, and its probability for each picture."""
    recognizer = oneshot.load(model, plugins or ())
    predictions = recognizer.predict(paths, prior_odds)
    if json:
        print_json_list(prediction.as_json() for prediction in predictions)
    else:
        print_table(
            [
                {
                    "picture": p.path,
                    "answer": p.label or "(none of these)",
                    "probability": f"{p.probability:.3f}",
                }
                for p in predictions
            ]
        )
    _report("prediction", report, recognizer, predictions)


@app.command()
def match(
    model: options.Model,
    first: Annotated[str, Argument(metavar="A")],
    second: Annotated[str, Argument(metavar="B")],
    prior_odds: options.PriorOdds = None,
    json: options.Json = False,
    plugins: options.Plugins = None,
) -> None:
    """Do two pictures show the same thing?"""
    result = oneshot.load(model, plugins or ()).match(first, second, prior_odds)
    if json:
        return print_json(result._asdict())
    print(f"{'same' if result.same else 'different'}: the probability of a match is {result.probability:.3f}")


@app.command()
def evaluate(
    config: Annotated[
        str, Argument(metavar="CONFIG", help="A config or a saved model: a file, or a shipped name.")
    ],
    data: options.Data = None,
    shots: options.Shots = None,
    repeats: Annotated[int | None, Option(help="Repeats of the protocol.")] = None,
    seed: options.Seed = None,
    assignments: options.Set = None,
    json: options.Json = False,
    report: options.Report = None,
    plugins: options.Plugins = None,
) -> None:
    """Run a config's protocol on unseen classes, or score a saved model on labelled pictures."""

    changes = options.changes(assignments, {"seed": seed, "protocol.shots": shots, "protocol.repeats": repeats})
    subject = oneshot.load(config, plugins or ()) if shipped.is_model(config) else config
    result = oneshot.evaluate(subject, data, changes=changes)
    print_json(result.as_json()) if json else print_table(evaluation_table(result.rows))
    _report("evaluation", report, result)


@app.command()
def compare(
    config: options.Config,
    data: options.Data = None,
    label: Annotated[str | None, Option("--class", metavar="NAME", help="The class to learn.")] = None,
    shots: options.Shots = None,
    against: Annotated[
        str | None, Option(metavar="CONFIG", help="Compare with this config's prior, or a named one.")
    ] = None,
    max_seconds: Annotated[float | None, Option(help="Time allowed for sampling.")] = None,
    seed: options.Seed = None,
    assignments: options.Set = None,
    json: options.Json = False,
    report: options.Report = None,
) -> None:
    """VBEM beside MCMC, or one prior beside another."""

    changes = options.changes(
        assignments, {"seed": seed, "compare.shots": shots, "compare.max_seconds": max_seconds}
    )
    result = oneshot.compare(config, data, label=label, against=against, changes=changes)
    if json:
        print_json(result.as_json())
    else:
        print(*map(printable, result.verdict), sep="\n")
        for table in (sides_table(result.as_json()), blocks_table(result.agreement)):
            print()
            print_table(table)
    _report("comparison", report, result)


@app.command()
def reproduce(
    paper: Annotated[str, Argument(metavar="PAPER", help="One of the papers in `oneshot list`.")],
    report: options.RequiredReport,
    data: Annotated[str | None, Option(metavar="DIR", help="A folder that holds the data sets' zips.")] = None,
    quick: Annotated[bool, Option("--quick", help="Fewer repeats and smaller settings: a few minutes.")] = False,
    repeats: Annotated[int | None, Option(help="In place of the papers' ten.")] = None,
) -> None:
    """Run all of one paper's experiments."""
    found = oneshot.reproduce(paper, report, data, quick, repeats)
    print_table(found.figures)
    print()
    print_table([claim.as_row() for claim in found.claims])


@app.command()
def fetch(name: Annotated[str, Argument(metavar="NAME", help="coil-100, caltech-101, omniglot...")]) -> None:
    """Download a public data set."""
    print(oneshot.fetch(name))


app.command()(cache.cache)
