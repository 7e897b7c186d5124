"""Finding plugins by name. Nothing is imported until it is asked for."""

import functools
import importlib
import importlib.metadata
import re
import sys
from collections import defaultdict
from importlib.metadata import EntryPoint
from pathlib import Path
from typing import Any

from oneshot_jax.runtime.errors import OneshotError, suggestion

GROUPS = ("models", "priors", "features", "learners", "inference", "protocols", "sources", "papers")


@functools.cache
def _installed() -> dict[str, dict[str, list[EntryPoint]]]:
    found: dict[str, dict[str, list[EntryPoint]]] = {group: defaultdict(list) for group in GROUPS}
    everything = importlib.metadata.entry_points()
    for group in GROUPS:
        for entry in everything.select(group=f"oneshot_jax.{group}"):
            found[group][entry.name].append(entry)
    return found


def names(group: str) -> list[str]:
    return sorted(_installed()[group])


def targets(group: str, name: str) -> list[str]:
    """The distinct `module:object` targets registered under a name. Two or more are a clash."""
    return sorted({entry.value for entry in _installed()[group].get(name, [])})


def is_built_in(group: str, name: str) -> bool:
    return any(entry.dist and entry.dist.name == "oneshot_jax" for entry in _installed()[group].get(name, []))


def check_unique(group: str, name: str) -> None:
    if len(found := targets(group, name)) > 1:
        raise OneshotError(
            f"The name '{name}' is registered twice among {group}: {' and '.join(found)}. "
            "Uninstall one, or write the one you want as module:Class."
        )


def load(group: str, name: str) -> Any:
    """The object that an installed package registers under a name."""
    if not targets(group, name):
        raise OneshotError(f"No plugin named '{name}' is installed among {group}. {suggestion(name, names(group))}")
    check_unique(group, name)
    try:
        return _installed()[group][name][0].load()
    except Exception as error:
        raise OneshotError(f"The plugin '{name}' ({targets(group, name)[0]}) is broken: {error!r}") from error


def import_module(name: str, folder: Path) -> None:
    """Import a user's module: a `.py` path, or a name found in `folder`, here, or on `sys.path`."""
    if name.endswith(".py"):
        folder, name = Path(name).parent, Path(name).stem
    added = [str(folder.resolve()), str(Path.cwd())]
    sys.path[:0] = added
    try:
        importlib.invalidate_caches()
        importlib.import_module(name)
    except Exception as error:
        raise OneshotError(f"Cannot import the module '{name}': {error!r}") from error
    finally:
        for entry in added:
            sys.path.remove(entry)


def load_local(target: str, folder: Path) -> Any:
    """The class or function that `module:name` names."""
    if not re.fullmatch(r"[\w.]+:\w+", target):
        raise OneshotError(f"'{target}' is not of the form module:name.")
    module, attribute = target.split(":")
    import_module(module, folder)
    members = vars(sys.modules[module])
    if attribute not in members:
        callables = (name for name, member in members.items() if callable(member))
        raise OneshotError(f"The module '{module}' has no '{attribute}'. {suggestion(attribute, callables)}")
    return members[attribute]


def name_of(group: str, plugin: type) -> str:
    """What a config calls this class."""
    target = f"{plugin.__module__}:{plugin.__qualname__}"
    return next((name for name in names(group) if targets(group, name) == [target]), target)
