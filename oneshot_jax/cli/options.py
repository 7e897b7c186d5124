"""Arguments that several commands share."""

import tomllib
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

import oneshot_jax as oneshot
from oneshot_jax.config.shipped import check_replaceable
from oneshot_jax.report import replacing
from oneshot_jax.runtime.errors import OneshotError


def _model_path(path: Path) -> Path:
    check_replaceable(path)
    return path


def _page_path(path: Path | None) -> Path | None:
    if path is not None:
        replacing.check_replaceable(path)
    return path


Config = Annotated[str, Argument(metavar="CONFIG", help="A TOML file, or a shipped name.")]
Model = Annotated[str, Argument(metavar="MODEL", help="A saved model, or a shipped name.")]
Data = Annotated[
    str | None, Option(metavar="PATH", help="A folder, archive, CSV or .npz file, in place of the config's data.")
]
Output = Annotated[Path, Option("--output", "-o", metavar="FILE", callback=_model_path, help="The model to write.")]
Report = Annotated[Path | None, Option(metavar="FILE.html", callback=_page_path, help="Write a page with plots.")]
RequiredReport = Annotated[Path, Option(metavar="FILE.html", callback=_page_path, help="The page to write.")]
Seed = Annotated[int | None, Option(help="In place of the config's seed.")]
Shots = Annotated[int | None, Option(help="Examples of each class.")]
Set = Annotated[list[str] | None, Option("--set", metavar="KEY=VALUE", help="Change a setting: model.splits=256.")]
Json = Annotated[bool, Option("--json", help="Print one JSON document.")]
SkipBroken = Annotated[bool, Option("--skip-broken", help="Go on past files that cannot be read.")]
Plugins = Annotated[
    list[str] | None, Option("--plugin", metavar="MODULE", help="Let a saved model use this local module.")
]
PixelRange = Annotated[
    str | None, Option(metavar="BLACK,WHITE", help="Of pictures with more than 8 bits: 0,4095 for 12.")
]
PriorOdds = Annotated[
    float | None, Option(help="Odds, before looking, of a match against none. 'inf' rules none out.")
]


def _pixel_range(text: str) -> tuple[float, float]:
    try:
        black, white = map(float, text.split(","))
    except ValueError:
        raise OneshotError(f"--pixel-range takes BLACK,WHITE, such as 0,4095, not '{text}'.") from None
    return black, white


def load(model: str, plugins: list[str] | None, pixel_range: str | None = None) -> "oneshot.Recognizer":
    recognizer = oneshot.load(model, plugins or ())
    return recognizer.with_pixel_range(*_pixel_range(pixel_range)) if pixel_range else recognizer


def data_changes(pixel_range: str | None) -> dict[str, Any]:
    return {"data.pixel_range": _pixel_range(pixel_range)} if pixel_range else {}


def changes(assignments: list[str] | None, flags: dict[str, Any]) -> dict[str, Any]:
    """`--set` values are TOML, or else plain text. Flags that were given win over them."""
    found = {}
    for assignment in assignments or []:
        key, equals, text = (part.strip() for part in assignment.partition("="))
        if not equals or not key:
            raise OneshotError(f"--set takes KEY=VALUE, not '{assignment}'.")
        try:
            found[key] = tomllib.loads(f"value = {text}")["value"]
        except tomllib.TOMLDecodeError:
            found[key] = text
    return found | {key: value for key, value in flags.items() if value is not None}
