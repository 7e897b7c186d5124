"""What `list` and `show` say."""

import inspect
import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from oneshot_jax.config import shipped
from oneshot_jax.runtime import registry
from oneshot_jax.runtime.errors import OneshotError, note, printable, suggestion
lazy from oneshot_jax.config.loading import load_config
lazy from oneshot_jax.config.schema import Config
lazy from oneshot_jax.plugin import Plugin, Settings
lazy from oneshot_jax.recognition import model_file
lazy from oneshot_jax.workflow import listing

_SETTABLE = ("models", "priors", "features", "learners", "inference", "protocols")


def inventory(load_each: bool) -> dict[str, list[str]]:
    """Names by group. Clashes are always reported; broken plugins, if they are loaded."""
    for group in registry.GROUPS:
        for name in registry.names(group):
            try:
                (registry.load if load_each else registry.check_unique)(group, name)
            except OneshotError as error:
                note(str(error))
    found = {group: registry.names(group) for group in registry.GROUPS}
    return found | {"configs": list(shipped.configs()), "fitted": list(shipped.fitted_models())}


def _settings(plugin: Any, prefix: str = "") -> Iterator[str]:
    for name, field in plugin.model_fields.items():
        nested = isinstance(field.annotation, type) and issubclass(field.annotation, Settings)
        if nested and not issubclass(field.annotation, Plugin):
            yield from _settings(field.annotation, f"{prefix}{name}.")
        elif name != "kind":
            default = field.default.get("kind") if nested and not field.is_required() else field.default
            value = (
                "(required)"
                if field.is_required()
                else "(unset)"
                if default is None
                else json.dumps(default, default=str)
            )
            about = f"One of the {field.annotation.group} in `oneshot list`." if nested else field.description
            yield f"  {prefix}{name}{'.kind' * nested} = {value}".ljust(38) + f"  {about or ''}"


def _documented(title: str, plugin: Any) -> list[str]:
    """A function has the settings of the model that runs it."""
    settings = _settings(plugin if isinstance(plugin, type) else registry.load("models", "program"))
    own = (line for line in settings if isinstance(plugin, type) or not line.startswith("  program "))
    return [f"{title}: {(inspect.getdoc(plugin) or '').partition(chr(10))[0]}", *own]


def saved_model(name: str) -> str:
    header, _ = model_file.read(name)
    config, examples = header["config"], header["examples"]
    lines = [
        f"{config['model']['kind']} on {config['features']['kind']}, fitted on "
        f"{header['known_classes']} known classes.",
        f"{len(examples)} learned class(es).",
        *(f"  {label}: {len(names)} example(s)" for label, names in examples),
    ]
    if (meaning := header.get("meaning", "auto")) != "auto":
        lines.append(f"Their meaning is stated: {meaning}.")
    if none := header.get("none"):
        lines.append(f"{len(none)} picture(s) of no class: {', '.join(one['name'] for one in none)}")
    return "\n".join(map(printable, lines))


def _config(name: str, comments: list[str]) -> str:
    path = shipped.configs().get(name, Path(name))
    for kind, rows in listing.sites(load_config(path)):
        widths = {heading: max(len(row[heading]) for row in rows) for heading in rows[0]}
        table = (
            "  " + "  ".join(cell.ljust(widths[heading]) for heading, cell in row.items()).rstrip() for row in rows
        )
        comments = [*comments, f"Sites of {kind}, for [prior.sites.NAME]:", *table]
    return "\n".join(
        map(printable, [*path.read_text("utf-8-sig").expandtabs().split("\n"), *(f"# {line}" for line in comments)])
    )


def describe(name: str) -> str:
    """Where a config and a plugin share a name, the plugin's settings follow as comments: it is still TOML."""
    if shipped.is_model(name):
        return saved_model(name)
    lines = [
        line
        for g in _SETTABLE
        if name in registry.names(g)
        for line in _documented(f"{name} ({g})", registry.load(g, name))
    ]
    if re.fullmatch(r"[\w.]+:\w+", name):
        if not (isinstance(found := registry.load_local(name, Path()), type) and issubclass(found, Plugin)):
            raise OneshotError(
                f"'{name}' is not a plugin's class. For a program's sites, show a config that names it."
            )
        lines = _documented(f"{name} ({found.group})", found)
    if name == "config":
        lines = _documented("config", Config)
    if name in shipped.configs() or (not lines and Path(name).is_file()):
        return _config(name, lines)
    if not lines:
        valid = {
            "config",
            *shipped.configs(),
            *shipped.fitted_models(),
            *(n for g in _SETTABLE for n in registry.names(g)),
        }
        raise OneshotError(f"Nothing is named '{name}', and it is not a saved model. {suggestion(name, valid)}")
    return "\n".join(lines)
