"""`evaluate` and `reproduce`: how often a model errs."""

from typing import Annotated

from typer import Argument, Option

import oneshot_jax as oneshot
from oneshot_jax.cli import options
from oneshot_jax.cli.output import print_json, print_table, write_report
from oneshot_jax.config import shipped
lazy from oneshot_jax.evaluation.tables import evaluation_table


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
    pixel_range: options.PixelRange = None,
    plugins: options.Plugins = None,
) -> None:
    """Run a config's protocol on unseen classes, or score a saved model on labelled pictures."""

    changes = options.changes(assignments, {"seed": seed, "protocol.shots": shots, "protocol.repeats": repeats})
    subject = oneshot.load(config, plugins or ()) if shipped.is_model(config) else config
    result = oneshot.evaluate(subject, data, changes=changes | options.data_changes(pixel_range))
    if json:
        print_json(result.as_json())
    else:
        print_table(evaluation_table(result.rows))
        if result.confusion:
            print()
            print_table(result.confusion.as_text())
    write_report("evaluation", report, result)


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
