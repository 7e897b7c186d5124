"""A config's tables, and their validation."""

import copy
from collections.abc import Iterator, Mapping
from typing import Any

from pydantic import ValidationError, ValidationInfo, field_validator, model_validator

from oneshot_jax.config.protocol import Protocol
from oneshot_jax.config.sizes import check_sizes
from oneshot_jax.data.settings import DataSettings
from oneshot_jax.model import Features, Model
from oneshot_jax.plugin import Origin, Settings, setting
from oneshot_jax.runtime.errors import OneshotError, suggestion

# Tables that stand at the top of a file and are settings of the model.
MODEL_TABLES = ("prior", "inference")
# By pydantic's type of fault, where its own words are Python's rather than TOML's.
_WORDING = {
    "tuple_type": "must be a list, in square brackets",
    "string_type": "must be text, in quotes",
    "model_type": 'must be a table, such as { kind = "..." }',
    "dict_type": "must be a table",
    "missing": "is required",
}


class CalibrationSettings(Settings):
    """How scores become probabilities, on known classes that the scorer did not train on."""

    folds: int = setting(
        1,
        "1 holds classes out for good. More cross-validates, then refits on all. 0 leaves scores raw.",
        ge=0,
    )
    held_out: float = setting(0.2, "With one fold, the share of known classes held out.", gt=0, lt=1)
    enough: int | None = setting(None, "Use one fold after all if it would hold out this many classes.", ge=2)
    shots: tuple[int, ...] = setting((1, 2, 5), "Numbers of examples to calibrate at.", min_length=1)
    lessons: int = setting(200, "Classes learned at each number of examples, over all folds.", ge=4)
    queries: int = setting(256, "Pictures that each is scored on. Up to a quarter are background.", ge=8)
    rivals: int | None = setting(None, "Pictures of other classes that each is scored on, at most.", ge=1)

    @field_validator("shots")
    @classmethod
    def _from_one(cls, shots: tuple[int, ...]) -> tuple[int, ...]:
        if min(shots) != 1:
            raise ValueError("the smallest must be 1")
        return tuple(sorted(set(shots)))

    def folds_for(self, classes: int) -> int:
        """A refit's scores drift from its trials', so with classes to spare it is better not to refit."""
        return min(self.folds, 1) if self.enough and self.held_out * classes >= self.enough else self.folds


class CompareSettings(Settings):
    """The problem that `oneshot compare` solves twice, and that `oneshot check` tests."""

    shots: int = setting(5, "Examples of the class.", ge=1)
    queries: int = setting(50, "Held-out pictures of the class, and as many of anything else.", ge=1)
    episodes: int = setting(5, "Sets of examples over which two priors' errors are averaged.", ge=1)
    max_seconds: float = setting(300.0, "Time after which a reference that has not converged gives up.", gt=0)
    factor: int = setting(0, "Of a product, the one whose posterior is examined.", ge=0)
    classes: int = setting(8, "Classes that `check` holds out, at most.", ge=1)
    simulations: int = setting(100, "Classes that `check` draws from the prior and learns.", ge=20)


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

    @field_validator("sweep", mode="before")
    @classmethod
    def _quoted_or_not(cls, sweep: Any) -> Any:
        return dict(_dotted(sweep)) if isinstance(sweep, dict) else sweep

    @field_validator("protocol")
    @classmethod
    def _suits_features(cls, protocol: Protocol, info: ValidationInfo) -> Protocol:
        return protocol.for_arrays() if getattr(info.data.get("features"), "array_rank", None) else protocol

    @model_validator(mode="after")
    def _gives_arrays_as_they_are(self) -> Config:
        if hasattr(self.features, "centred") and _sees_features_as_they_are(self.model):
            vars(self)["features"] = self.features.model_copy(update={"centred": False})
        return self

    def value(self, key: str) -> Any:
        """A setting by dotted key, or `None` if this config's plugins have no such setting."""
        found: Any = self.table() | self.model.table() if key.startswith(MODEL_TABLES) else self.table()
        for name in key.split("."):
            found = found.get(name) if isinstance(found, dict) else None
        return found

    def with_data(self, **settings: Any) -> Config:
        """A copy with other settings of the data. Unlike `with_changes`, it looks for no plugin again."""
        return self.model_copy(update={"data": self.data.model_copy(update=settings)})

    def with_changes(self, changes: Mapping[str, Any], source: str = "changes") -> Config:
        """A copy with settings changed by dotted key, as `--set` does."""
        return parse(self.table(), source, Origin(), changes) if changes else self


def _sees_features_as_they_are(settings: Any) -> bool:
    members = settings.members() if isinstance(settings, Settings) else []
    return getattr(settings, "whiten", None) is False or any(map(_sees_features_as_they_are, members))


def _dotted(table: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in table.items():
        if isinstance(value, dict):
            yield from _dotted(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", value


def _assign(table: dict[str, Any], key: str, value: Any, source: str) -> None:
    *parents, last = key.split(".", 1) if key.startswith("sweep.") else key.split(".")
    top, tops = [*parents, last][0], [*Config.model_fields, *MODEL_TABLES]
    if top not in tops:
        raise OneshotError(f"{source}: {top}: no such setting. {suggestion(top, tops)}")
    if top in MODEL_TABLES:
        parents.insert(0, "model")
    for parent in parents:
        if table.get(parent) is None:
            table[parent] = {}
        if parent == "model" and callable(table[parent]):
            table[parent] = {"kind": "program", "program": table[parent]}
        table = table[parent]
        if not isinstance(table, dict):
            raise OneshotError(f"{source}: cannot set {key}: '{parent}' is not a table.")
    if last == "kind" and table.get("kind", value) != value:
        table.clear()  # The old kind's settings mean nothing to the new one.
    table[last] = value


def _explain(error: ValidationError, source: str) -> OneshotError:
    lines = []
    for fault in error.errors():
        path = [*map(str, fault["loc"]), *filter(None, [fault.get("ctx", {}).get("key")])]
        if path[:1] == ["model"] and len(path) > 1 and path[1] in MODEL_TABLES:
            path = path[1:]
        given = "" if isinstance(fault["input"], dict) else f" (given: {fault['input']!r})"
        message = _WORDING.get(fault["type"], fault["msg"].removeprefix("Value error, "))
        lines.append(f"{source}: {'.'.join(path)}: {message}{given}")
    return OneshotError("\n".join(lines))


def parse(table: Mapping[str, Any], source: str, origin: Origin, changes: Mapping[str, Any]) -> Config:
    nested: dict[str, Any] = {}
    ordered = sorted(copy.deepcopy(dict(table)).items(), key=lambda item: item[0] in MODEL_TABLES)
    kinds_first = sorted(changes.items(), key=lambda item: (item[0].count("."), not item[0].endswith(".kind")))
    for key, value in [*ordered, *copy.deepcopy(kinds_first)]:
        _assign(nested, key, value, source)
    try:
        config = Config.model_validate(nested, context=origin)
    except ValidationError as error:
        raise _explain(error, source) from None
    if origin.allowed_modules is None:  # A saved model opens whatever its sizes.
        check_sizes(config, f"{source}: ")
    return config
