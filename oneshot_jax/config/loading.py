"""Finding and reading a config."""

import itertools
import os
import re
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from oneshot_jax.config import shipped
from oneshot_jax.config.schema import MODEL_TABLES, Config, parse
from oneshot_jax.plugin import Origin
from oneshot_jax.runtime.errors import OneshotError
from oneshot_jax.runtime.files import PathLike


def _read(path: Path, source: str) -> dict[str, Any]:
    try:
        text = path.read_text("utf-8-sig")
        table = tomllib.loads(text)
    except OSError as error:
        raise OneshotError(f"{source}: {error.strerror}.") from error
    except UnicodeError as error:
        raise OneshotError(f"{source}: not UTF-8 text. Save the config as UTF-8 ({error}).") from error
    except tomllib.TOMLDecodeError as error:
        # Spelt in ASCII, so that a curly quote or a no-break space shows.
        number = re.search(r"at line (\d+)", str(error))
        line = ": " + ascii(text.split("\n")[int(number[1]) - 1][:200]) if number else "."
        raise OneshotError(f"{source}: not valid TOML. {error}{line}") from error
    for name in MODEL_TABLES:
        if name in table and isinstance(table.get("model"), dict) and name in table["model"]:
            raise OneshotError(f"{source}: {name}: given both as [{name}] and in [model]. Keep one.")
    return table


def load_config(config: Config | Mapping[str, Any] | PathLike, changes: Mapping[str, Any] | None = None) -> Config:
    """A config from a path, a shipped name or a dict, with `changes` by dotted key."""
    if isinstance(config, Config):
        return config.with_changes(changes or {})
    if isinstance(config, Mapping):
        return parse(config, "config", Origin(), changes or {})
    # A shipped model may share the name of the config that it was fitted by.
    if shipped.is_model(config) and (os.path.isfile(config) or str(config) not in shipped.configs()):
        raise OneshotError(f"{config}: a saved model, where a config is needed.")
    path = shipped.find(config, shipped.configs(), "config")
    table, origin = _read(path, str(config)), Origin(path.parent)
    parsed = parse(table, str(config), origin, changes or {})
    # The file's own sweep is checked here, while a fault can still name the file.
    if parsed.sweep and not any(key.startswith("sweep") for key in changes or {}):
        for values in itertools.product(*parsed.sweep.values()):
            parse(table, f"{config}: sweep", origin, dict(zip(parsed.sweep, values, strict=True)))
    return parsed
