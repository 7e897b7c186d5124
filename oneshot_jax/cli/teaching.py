"""`fit` and `learn`: the commands that write a model."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option
lazy import jax

import oneshot_jax as oneshot
from oneshot_jax.cli import machines, options
from oneshot_jax.runtime.errors import OneshotError, note
lazy from oneshot_jax.recognition.model_file import ChangedMeanwhile


def _save(recognizer: "oneshot.Recognizer", path: Path, thumbnails: bool | None = None) -> None:
    if machines.is_first():
        recognizer.save(path, thumbnails)
        labels = [f"{label} ({count})" for label, count in recognizer.labels.items()]
        learned = f" Learned, with their examples: {', '.join(labels[:12])}{', ...' * (len(labels) > 12)}" * bool(
            labels
        )
        note(f"Wrote {path}, fitted on {recognizer.known.classes} known classes.{learned}")


def fit(
    config: options.Config,
    output: options.Output,
    data: options.Data = None,
    background: Annotated[str | None, Option(metavar="PATH", help="Pictures of no class.")] = None,
    extend: Annotated[str | None, Option(metavar="FILE", help="Add to this fit, up to the config's size.")] = None,
    seed: options.Seed = None,
    assignments: options.Set = None,
    plugins: options.Plugins = None,
) -> None:
    """Learn the prior from known classes."""
    earlier, changes = (
        oneshot.load(extend, plugins or ()) if extend else None,
        options.changes(assignments, {"seed": seed}),
    )
    _save(oneshot.fit(config, data, background=background, extend=earlier, changes=changes), output)


def learn(
    model: options.Model,
    output: options.Output,
    paths: Annotated[
        list[str] | None, Argument(metavar="PATH...", help="Class folders' parent, or pictures.")
    ] = None,
    label: Annotated[str | None, Option(metavar="NAME", help="All the pictures are of this one class.")] = None,
    forget: Annotated[list[str] | None, Option(metavar="LABEL", help="Drop a learned class first.")] = None,
    thumbnails: Annotated[
        bool | None, Option(help="Keep a small copy of each example in the model, for reports, from now on.")
    ] = None,
    plugins: options.Plugins = None,
) -> None:
    """Add classes: each folder below a path, and each loose picture, is one."""
    if not paths and not forget and thumbnails is None:
        raise OneshotError("Give pictures to learn, or --forget LABEL.")
    while True:
        recognizer = oneshot.load(model, plugins or ())
        for unwanted in forget or ():
            recognizer = recognizer.forget(unwanted)
        if paths:
            recognizer = recognizer.learn_many(paths if label is None else {label: paths})
        try:
            return _save(recognizer, output, thumbnails)
        except ChangedMeanwhile:
            if jax.process_count() > 1:  # The other processes have finished.
                raise
            note(f"{output} has just been changed by another command, so this one starts again from that.")
