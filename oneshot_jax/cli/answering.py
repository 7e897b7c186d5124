"""`predict`, `match`, `embed` and `examples`: the commands that ask a model about pictures."""

from collections import deque
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from oneshot_jax.cli import machines, options
from oneshot_jax.cli.output import print_json, print_json_list, print_rows, print_table, write_report
from oneshot_jax.runtime.errors import note
lazy from oneshot_jax.data import labels, spreadsheets
lazy from oneshot_jax.data.given import as_pictures
lazy from oneshot_jax.recognition import embedding, predictions

Paths = Annotated[list[str], Argument(metavar="PATH...", help="Pictures, folders, archives, or CSV or .npz files.")]


def predict(
    model: options.Model,
    paths: Paths,
    prior_odds: options.PriorOdds = None,
    top: Annotated[int | None, Option(metavar="K", min=1, help="Give the K likeliest answers.")] = None,
    skip_broken: options.SkipBroken = False,
    adapt: Annotated[
        bool,
        Option("--adapt", help="Learn the domain from these pictures too, so that answers depend on the batch."),
    ] = False,
    csv: Annotated[Path | None, Option(metavar="FILE", help="Write the answers as a spreadsheet.")] = None,
    json: options.Json = False,
    report: options.Report = None,
    pixel_range: options.PixelRange = None,
    plugins: options.Plugins = None,
) -> None:
    """A label, or none of these, and its probability for each picture."""
    if csv:
        spreadsheets.check_replaceable(csv, predictions.CSV_COLUMNS, paths)
    recognizer = options.load(model, plugins, pixel_range)
    pictures = as_pictures(paths, recognizer.config.features.array_rank)
    rows, reported, accepted = [], [], []

    def results() -> Iterator[Any]:
        for result in recognizer.predict_iter(pictures, prior_odds, skip_broken=skip_broken, adapt=adapt):
            if isinstance(result, predictions.Prediction):
                accepted.append(result.label is not None)
            if csv:
                rows.append(result.as_row(top or 1))
            if report:
                reported.append(result)
            yield result

    def write_files() -> None:
        if csv and machines.is_first():
            predictions.write_csv(rows, csv)
            note(f"Wrote {csv}.")
        write_report("prediction", report, recognizer, reported)

    coming = results()
    try:
        if json:
            print_json_list(result.as_json(top) for result in coming)
        else:
            answers = [*recognizer.labels, labels.NONE_OF_THESE]
            columns = predictions.text_columns([picture.name for picture in pictures], answers, top or 1)
            print_rows(columns, (predictions.as_text(result, top or 1) for result in coming))
    except BrokenPipeError:  # The reader has all that it wants, as `head` does, but the files are still wanted.
        deque(coming if csv or report else (), maxlen=0)
        write_files()
        raise
    write_files()
    if prior_odds is None and sum(accepted) < len(accepted) // 10:
        note("Nearly every answer is none of these. If all the pictures show taught things, give --prior-odds inf.")


def match(
    model: options.Model,
    first: Annotated[str, Argument(metavar="A")],
    second: Annotated[str, Argument(metavar="B")],
    prior_odds: options.PriorOdds = None,
    json: options.Json = False,
    pixel_range: options.PixelRange = None,
    plugins: options.Plugins = None,
) -> None:
    """Do two pictures show the same thing?"""
    result = options.load(model, plugins, pixel_range).match(first, second, prior_odds)
    if json:
        unknown = result._field_defaults if result.same_object is None else ()
        return print_json({key: value for key, value in result._asdict().items() if key not in unknown})
    print(f"{'same' if result.same else 'different'}: the probability of a match is {result.probability:.3f}")
    if result.same_object is not None:
        print(f"the same object: {result.same_object:.3f}; the same kind of thing: {result.same_kind:.3f}")


def embed(
    model: options.Model,
    paths: Paths,
    output: Annotated[Path, Option("--output", "-o", metavar="FILE.npz", help="The file to write.")],
    pixel_range: options.PixelRange = None,
    plugins: options.Plugins = None,
) -> None:
    """Save the model's features of each picture, with labels and paths."""
    embedding.check_replaceable(output)
    found = options.load(model, plugins, pixel_range).embed(paths)
    if machines.is_first():
        found.save(output)
        note(f"Wrote {output}: {len(found.features):,} vectors of {found.features.shape[1]:,} numbers.")


def examples(
    model: options.Model, json: options.Json = False, report: options.Report = None, plugins: options.Plugins = None
) -> None:
    """A model's examples, with those that look mislabelled first."""
    review = (recognizer := options.load(model, plugins)).examples()
    write_report("examples", report, recognizer, review)
    print_json_list(one.as_json() for one in review) if json else print_table([one.as_text() for one in review])
