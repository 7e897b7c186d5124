"""`list`, `show` and `fetch`: what there is."""

from typing import Annotated

from typer import Argument, Option

import oneshot_jax as oneshot
from oneshot_jax.cli import describe, options
from oneshot_jax.cli.output import print_json
from oneshot_jax.runtime.errors import printable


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


def show(name: Annotated[str, Argument(metavar="NAME")]) -> None:
    """A plugin's settings, a config with its model's sites, or a saved model's labels."""
    print(describe.describe(name))


def fetch(name: Annotated[str, Argument(metavar="NAME", help="coil-100, caltech-101, omniglot...")]) -> None:
    """Download a public data set."""
    print(oneshot.fetch(name))
