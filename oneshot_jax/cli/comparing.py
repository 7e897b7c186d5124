"""`compare` and `check`: whether a model and its posterior can be trusted."""

from typing import Annotated

from typer import Option

import oneshot_jax as oneshot
from oneshot_jax.cli import options
from oneshot_jax.cli.output import print_json, print_table, write_report
from oneshot_jax.runtime.errors import printable


def compare(
    config: options.Config,
    data: options.Data = None,
    label: Annotated[str | None, Option("--class", metavar="NAME", help="The class to learn.")] = None,
    shots: options.Shots = None,
    against: Annotated[
        list[str] | None, Option(metavar="NAME", help="A prior, model or config to set beside it. May be repeated.")
    ] = None,
    max_seconds: Annotated[float | None, Option(help="Time allowed for sampling.")] = None,
    seed: options.Seed = None,
    assignments: options.Set = None,
    json: options.Json = False,
    report: options.Report = None,
) -> None:
    """A posterior beside a reference, such as VBEM beside MCMC; or priors and models beside each other."""
    changes = options.changes(
        assignments, {"seed": seed, "compare.shots": shots, "compare.max_seconds": max_seconds}
    )
    result = oneshot.compare(config, data, label=label, against=against, changes=changes)
    if json:
        print_json(result.as_json())
    else:
        print(*map(printable, result.verdict), sep="\n")
        for table in result.tables():
            print()
            print_table(table)
    write_report("comparison", report, result)


def check(
    config: options.Config,
    data: options.Data = None,
    shots: options.Shots = None,
    seed: options.Seed = None,
    assignments: options.Set = None,
    json: options.Json = False,
    report: options.Report = None,
) -> None:
    """Predictive checks, simulation-based calibration and prior sensitivity."""
    result = oneshot.check(
        config, data, changes=options.changes(assignments, {"seed": seed, "compare.shots": shots})
    )
    print_json(result.as_json()) if json else print(*map(printable, repr(result).split("\n")), sep="\n")
    write_report("check", report, result)
