"""`fit` and `learn`: the commands that write a model."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Argument, Option
lazy import jax

import oneshot_jax as oneshot
from oneshot_jax.cli import machines, options
from oneshot_jax.runtime.errors import OneshotError, note
lazy from oneshot_jax.data.boxes import as_box
lazy from oneshot_jax.recognition import model_file


def _listed(heading: str, items: list[str]) -> str:
    return f" {heading}: {', '.join(items[:12])}{', ..' * (len(items) > 12)}." * bool(items)


def _save(
    recognizer: "oneshot.Recognizer",
    path: Path,
    thumbnails: bool | None = None,
    earlier: Mapping[str, Any] = frozendict(),
) -> None:
    """And say how its classes differ from the `earlier` ones."""
    if machines.is_first():
        replaced = model_file.labels_in(path)
        recognizer.save(path, thumbnails)
        lessons = recognizer.lessons
        learned = [
            f"{label} ({len(one.examples)})" for label, one in lessons.items() if one is not earlier.get(label)
        ]
        held = (
            f"with {len(lessons)} learned class(es)"
            if lessons or earlier
            else f"fitted on {recognizer.known.classes} known classes"
        )
        gone = [label for label in dict.fromkeys([*earlier, *replaced]) if label not in lessons]
        note(f"Wrote {path}, {held}.{_listed('Learned, with their examples', learned)}{_listed('Gone', gone)}")
        if recognizer.none:
            note(f"It knows {len(recognizer.none)} picture(s) of no class.")
        if assumed := recognizer.assumption():
            named = "one object" if assumed.meaning == "object" else "a kind of thing"
            inferred = f"with probability {assumed.probability:.2f}. If you know, state --meaning object or kind"
            note(f"Each label names {named}, {inferred if recognizer.meaning == 'auto' else 'as stated'}.")


def fit(
    config: options.Config,
    output: options.Output,
    data: options.Data = None,
    background: Annotated[str | None, Option(metavar="PATH", help="Pictures of no class.")] = None,
    extend: Annotated[str | None, Option(metavar="FILE", help="Add to this fit, up to the config's size.")] = None,
    seed: options.Seed = None,
    assignments: options.Set = None,
    pixel_range: options.PixelRange = None,
    plugins: options.Plugins = None,
) -> None:
    """Learn the prior from known classes."""
    earlier, changes = (
        oneshot.load(extend, plugins or ()) if extend else None,
        options.changes(assignments, {"seed": seed, **options.data_changes(pixel_range)}),
    )
    _save(oneshot.fit(config, data, background=background, extend=earlier, changes=changes), output)


def learn(
    model: options.Model,
    output: options.Output,
    paths: Annotated[
        list[str] | None,
        Argument(metavar="PATH...", help="Class folders' parent, pictures, or a CSV or .npz file."),
    ] = None,
    label: Annotated[str | None, Option(metavar="NAME", help="All the pictures are of this one class.")] = None,
    box: Annotated[
        str | None, Option(metavar="LEFT,TOP,RIGHT,BOTTOM", help="Learn only this part of each picture, in pixels.")
    ] = None,
    meaning: Annotated[
        Literal["auto", "object", "kind"] | None,
        Option(help="For photos and scenes: a label names this very object, or this kind of thing. auto guesses."),
    ] = None,
    none: Annotated[list[str] | None, Option(metavar="PATH", help="Learn pictures of no taught class.")] = None,
    forget: Annotated[list[str] | None, Option(metavar="LABEL", help="Drop a learned class first.")] = None,
    remove: Annotated[
        list[str] | None, Option(metavar="PATH", help="Drop an example first: its picture, name or id.")
    ] = None,
    move: Annotated[
        tuple[str, str] | None, Option(metavar="PATH LABEL", help="Give an example another label.")
    ] = None,
    rename: Annotated[
        tuple[str, str] | None, Option(metavar="OLD NEW", help="Rename a class, or merge it into another.")
    ] = None,
    thumbnails: Annotated[
        bool | None, Option(help="Keep a small copy of each example in the model, for reports, from now on.")
    ] = None,
    pixel_range: options.PixelRange = None,
    plugins: options.Plugins = None,
) -> None:
    """Add classes, or mend them. Each folder below a path, and each loose picture, is a class."""
    if not paths and (label is not None or box):
        raise OneshotError("--label and --box need pictures to learn. To change an example's label, use --move.")
    if not any([paths, meaning, none, forget, remove, move, rename, pixel_range, thumbnails is not None]):
        raise OneshotError(
            "Give pictures to learn, or one of --meaning, --none, --forget, --remove, --move and --rename."
        )
    part = as_box(box, "--box") if box else None
    while True:
        recognizer = options.load(model, plugins, pixel_range)
        earlier = recognizer.lessons
        for unwanted in forget or ():
            recognizer = recognizer.forget(unwanted)
        recognizer = recognizer.remove(remove) if remove else recognizer
        recognizer = recognizer.move(*move) if move else recognizer
        recognizer = recognizer.rename(*rename) if rename else recognizer
        recognizer = recognizer.with_meaning(meaning) if meaning else recognizer
        recognizer = recognizer.learn_none(none) if none else recognizer
        if paths:
            recognizer = (
                recognizer.learn_many(paths, part) if label is None else recognizer.learn(label, paths, part)
            )
        try:
            return _save(recognizer, output, thumbnails, earlier)
        except model_file.ChangedMeanwhile:
            if jax.process_count() > 1:  # The other processes have finished.
                raise
            note(f"{output} has just been changed by another command, so this one starts again from that.")
