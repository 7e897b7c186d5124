"""Reading and validating TOML configs."""

import copy
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pydantic import ValidationError, ValidationInfo, field_validator

from oneshot_jax import registry, shipped
from oneshot_jax.data.catalog import CATALOG
from oneshot_jax.errors import OneshotError
from oneshot_jax.evaluation.protocol import Protocol
from oneshot_jax.files import PathLike
from oneshot_jax.model import Features, Model
from oneshot_jax.plugin import Origin, Settings, setting

# Tables that stand at the top of a file and are settings of the model.
_MODEL_TABLES = ("prior", "inference")


class DataSettings(Settings):
    """Where the pictures are, and which to use."""

    source: str | None = setting(None, "A catalog or generated set, or a path relative to the config.")
    per_class: int | None = setting(None, "Use at most this many pictures of each class.", ge=1)
    background: str = setting("BACKGROUND_Google", "The folder, if there is one, that holds no class.")
    classes: tuple[str, ...] = setting((), "If any of these classes is there, use only them.")
    exclude: tuple[str, ...] = setting((), "Classes to leave out. * matches anything.")

    @field_validator("source")
    @classmethod
    def _relative_to_config(cls, source: str | None, info: ValidationInfo) -> str | None:
        if source is None or source in CATALOG or source in registry.names("sources"):
            return source
        return str((info.context or Origin()).folder / Path(source).expanduser())


class CalibrationSettings(Settings):
    """How scores become probabilities, on known classes that the scorer did not train on."""

    folds: int = setting(
        1,
        "1 holds classes out for good. More cross-validates, then refits on all. 0 leaves scores raw.",
        ge=0,
    )
    held_out: float = setting(0.2, "With one fold, the share of known classes held out.", gt=0, lt=1)
    shots: tuple[int, ...] = setting((1, 2, 5), "Numbers of examples to calibrate at.", min_length=1)
    lessons: int = setting(200, "Classes learned at each number of examples, over all folds.", ge=4)
    queries: int = setting(256, "Pictures that each is scored on.", ge=8)

    @field_validator("shots")
    @classmethod
    def _from_one(cls, shots: tuple[int, ...]) -> tuple[int, ...]:
        if min(shots) != 1:
            raise ValueError("the smallest must be 1")
        return tuple(sorted(set(shots)))


class CompareSettings(Settings):
    """The problem that `oneshot compare` solves twice."""

    shots: int = setting(5, "Examples of the class.", ge=1)
    queries: int = setting(50, "Held-out pictures of the class, and as many of anything else.", ge=1)
    episodes: int = setting(5, "Sets of examples over which two priors' errors are averaged.", ge=1)
    max_seconds: float = setting(300.0, "Time after which a reference that has not converged gives up.", gt=0)


class Config(Settings):
    """Everything that decides a fit and its evaluation."""

    seed: int = setting(0, "Decides every random choice.", ge=0, lt=2**31 - 10**6)
    data: DataSettings = setting({}, "")
    features: Features
    model: Model
    calibration: CalibrationSettings = setting({}, "")
    protocol: Protocol = setting({"kind": "pairs"}, "")
    compare: CompareSettings = setting({}, "")
    sweep: dict[str, tuple[Any, ...]] = setting({}, "Settings to vary, by dotted key.")

    @field_validator("protocol")
    @classmethod
    def _suits_features(cls, protocol: Protocol, info: ValidationInfo) -> Protocol:
        return protocol.for_arrays() if getattr(info.data.get("features"), "array_rank", None) else protocol

    def value(self, key: str) -> Any:
        """A setting by dotted key, or `None` if this config's plugins have no such setting."""
        found: Any = self.table() | self.model.table() if key.startswith(_MODEL_TABLES) else self.table()
        for name in key.split("."):
            found = found.get(name) if isinstance(found, dict) else None
        return found

    def with_changes(self, changes: Mapping[str, Any]) -> "Config":
        """A copy with settings changed by dotted key, as `--set` does."""
        return parse(self.table(), "changes", Origin(), changes) if changes else self


def _assign(table: dict[str, Any], key: str, value: Any) -> None:
    *parents, last = key.split(".", 1) if key.startswith("sweep.") else key.split(".")
    if [*parents, last][0] in _MODEL_TABLES:
        parents.insert(0, "model")
    for parent in parents:
        if table.get(parent) is None:
            table[parent] = {}
        table = table[parent]
        if not isinstance(table, dict):
            raise OneshotError(f"Cannot set {key}: '{parent}' is not a table.")
    if last == "kind" and table.get("kind", value) != value:
        table.clear()  # The old kind's settings mean nothing to the new one.
    table[last] = value


def _explain(error: ValidationError, source: str) -> OneshotError:
    lines = []
    for fault in error.errors():
        path = [*map(str, fault["loc"]), *filter(None, [fault.get("ctx", {}).get("key")])]
        if path[:1] == ["model"] and len(path) > 1 and path[1] in _MODEL_TABLES:
            path = path[1:]
        given = "" if isinstance(fault["input"], dict) else f" (given: {fault['input']!r})"
        lines.append(f"{source}: {'.'.join(path)}: {fault['msg'].removeprefix('Value error, ')}{given}")
    return OneshotError("\n".join(lines))


def parse(table: Mapping[str, Any], source: str, origin: Origin, changes: Mapping[str, Any]) -> Config:
    nested: dict[str, Any] = {}
    ordered = sorted(copy.deepcopy(dict(table)).items(), key=lambda item: item[0] in _MODEL_TABLES)
    kinds_first = sorted(changes.items(), key=lambda item: (item[0].count("."), not item[0].endswith(".kind")))
    for key, value in [*ordered, *copy.deepcopy(kinds_first)]:
        _assign(nested, key, value)
    try:
        return Config.model_validate(nested, context=origin)
    except ValidationError as error:
        raise _explain(error, source) from None


def load_config(config: Config | Mapping[str, Any] | PathLike, changes: Mapping[str, Any] | None = None) -> Config:
    """A config from a path, a shipped name or a dict, with `changes` by dotted key."""
    if isinstance(config, Config):
        return config.with_changes(changes or {})
    if isinstance(config, Mapping):
        return parse(config, "config", Origin(), changes or {})
    path = shipped.find(config, shipped.configs(), "config")
    try:
        table = tomllib.loads(path.read_text("utf-8-sig"))
    except (tomllib.TOMLDecodeError, UnicodeError, OSError) as error:
        raise OneshotError(f"{config}: not a UTF-8 TOML config ({error}).") from error
    return parse(table, str(config), Origin(path.parent), changes or {})
