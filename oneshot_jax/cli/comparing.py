"""`compare`: whether a posterior can be trusted."""

from typing import Annotated

from typer import Option

import oneshot_jax as oneshot
from oneshot_jax.cli import options
from oneshot_jax.cli.output import print_json, print_table, write_report
from oneshot_jax.runtime.errors import printable
lazy from oneshot_jax.evaluation.tables import blocks_table, sides_table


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
    write_report("comparison", report, result)
