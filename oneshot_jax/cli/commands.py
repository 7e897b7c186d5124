"""The table of commands, and the options that come before any of them."""

import warnings
from collections import Counter
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Option
from typer.core import TyperCommand
lazy from PIL import Image

from oneshot_jax.cli import answering, browsing, cache, comparing, evaluating, finding, machines, teaching
from oneshot_jax.runtime.errors import OneshotError

app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False)


def _are_from_one_glob(first: Path, second: Path) -> bool:
    return first.parent == second.parent and (first.parent != Path() or first.suffix == second.suffix != "")


class _OnceEach(TyperCommand):
    """An option keeps only its last value, and only the first path of a glob. Either would teach wrongly."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        for option, count in Counter(self.make_parser(ctx).parse_args(list(args))[2]).items():
            if count > 1 and not option.multiple:
                raise OneshotError(f"{option.opts[0]} can be given only once in a command.")
        for flag, own, following in zip(args, args[1:], args[2:], strict=False):
            if flag in ("--none", "--remove") and _are_from_one_glob(Path(own), Path(following)):
                raise OneshotError(
                    f"{flag} takes one path, so {following} would be learned as an example. Give the folder, or "
                    f"repeat {flag}. If it is an example, put it before {flag}."
                )
        return super().parse_args(ctx, args)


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
    warnings.filterwarnings("ignore", category=UserWarning, module="PIL")  # Of damaged tags, which do no harm.
    Image.MAX_IMAGE_PIXELS = None  # The product's own limit applies, and says how to raise it.
    machines.join(coordinator, processes, process_id, slurm)


app.command(cls=_OnceEach)(teaching.learn)
app.command()(answering.predict)
app.command()(finding.find)
app.command()(answering.match)
app.command()(answering.examples)
app.command()(answering.embed)
app.command()(teaching.fit)
app.command()(evaluating.evaluate)
app.command()(comparing.compare)
app.command()(comparing.check)
app.command()(evaluating.reproduce)
app.command("list")(browsing.list_names)
app.command()(browsing.show)
app.command()(browsing.fetch)
app.command()(cache.cache)
