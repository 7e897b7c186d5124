"""`predict` and `match`: the commands that ask a model about pictures."""

from typing import Annotated

from typer import Argument

import oneshot_jax as oneshot
from oneshot_jax.cli import options
from oneshot_jax.cli.output import print_json, print_json_list, print_table, write_report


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
    write_report("prediction", report, recognizer, predictions)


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
