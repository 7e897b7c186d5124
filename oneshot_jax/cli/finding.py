"""`find`: where the taught things are."""

from pathlib import Path
from typing import Annotated

from typer import Option

from oneshot_jax.cli import machines, options
from oneshot_jax.cli.answering import Paths
from oneshot_jax.cli.output import print_json_list, print_table, write_report
from oneshot_jax.runtime.errors import note
lazy from oneshot_jax.data import spreadsheets
lazy from oneshot_jax.data.given import as_pictures
lazy from oneshot_jax.recognition import finding


def find(
    model: options.Model,
    paths: Paths,
    min_probability: Annotated[float, Option(metavar="P", help="List instances at least this probable.")] = 0.5,
    skip_broken: options.SkipBroken = False,
    csv: Annotated[Path | None, Option(metavar="FILE", help="Write the boxes as a spreadsheet.")] = None,
    json: options.Json = False,
    report: options.Report = None,
    pixel_range: options.PixelRange = None,
    plugins: options.Plugins = None,
) -> None:
    """A box and a probability for each instance of a taught thing in each picture."""
    if csv:
        spreadsheets.check_replaceable(csv, finding.CSV_COLUMNS, paths)
    recognizer = options.load(model, plugins, pixel_range)
    pictures = list(finding.each_once(as_pictures(paths, recognizer.config.features.array_rank)))
    found = recognizer.find(pictures, min_probability, skip_broken=skip_broken)
    if csv and machines.is_first():
        found.to_csv(csv)
        note(f"Wrote {csv}.")
    write_report("finding", report, recognizer, found, pictures)
    if json:
        print_json_list(one.as_json() for one in found)
    elif found:
        print_table([one.as_text() for one in found])
    else:
        note(f"Found nothing with a probability of {min_probability:g} or more.")
