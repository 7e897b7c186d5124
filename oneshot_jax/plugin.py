"""Settings declared once, on a class: that declaration validates, gives defaults and is the help."""

import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Any, ClassVar, NamedTuple, Self

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    ModelWrapValidatorHandler,
    ValidationInfo,
    model_validator,
)
from pydantic_core import PydanticCustomError

from oneshot_jax.runtime import registry, source_code
from oneshot_jax.runtime.errors import OneshotError, suggestion


class Origin(NamedTuple):
    """Where settings came from."""

    folder: Path = Path()
    """Relative paths and local modules are looked for here."""
    allowed_modules: frozenset[str] | None = None
    """For a saved model, the only modules that `module:name` may name, and any `Function`s handed over."""


class Function(str):
    """A function's name, as configs and saved models spell it, that still holds the function."""

    function: Callable[..., Any]

    @classmethod
    def of(cls, function: Callable[..., Any], name: str | None = None) -> Self:
        own = getattr(function, "func", function)  # A `functools.partial` has no name.
        named = cls(name or f"{own.__module__}:{getattr(own, '__name__', type(own).__name__)}")
        named.function = function
        return named

    def __eq__(self, other: object) -> bool:
        # Compiled kernels are found by equal settings, and a notebook redefines functions under one name.
        return super().__eq__(other) is True and getattr(other, "function", self.function) is self.function

    def __ne__(self, other: object) -> bool:
        return not self == other

    __hash__ = str.__hash__

    def __deepcopy__(self, memo: Any) -> Self:
        return self

    def fingerprint(self) -> str:
        is_plain = inspect.isfunction(self.function) and not self.function.__closure__
        return source_code.on_disk(self.function.__module__ if is_plain else "")


def setting(default: Any, description: str, **bounds: Any) -> Any:
    """A field of a `Settings` class. `bounds` are pydantic's: `ge`, `gt`, `le`, `lt`, `min_length`."""
    return Field(default, description=description, **bounds)


def _bad_key(key: str, message: str) -> PydanticCustomError:
    return PydanticCustomError("bad_key", "{message}", {"key": key, "message": message})


class Settings(BaseModel):
    """Frozen and hashable, so that it can be a static argument of a jitted kernel."""

    model_config = ConfigDict(frozen=True, validate_default=True, allow_inf_nan=False, defer_build=True)

    _source: ClassVar[str] = ""

    def __init_subclass__(cls, **keywords: Any) -> None:
        super().__init_subclass__(**keywords)
        cls._source += source_code.as_imported(cls.__module__)  # After that of its base, which may be another's.

    @model_validator(mode="wrap")
    @classmethod
    def _validate(cls, value: Any, handler: ModelWrapValidatorHandler[Self], info: ValidationInfo) -> Self:
        if issubclass(cls, Plugin) and cls.function_kind and inspect.isfunction(value):
            value = {"kind": cls.function_kind, cls.function_kind: value}
        if not isinstance(value, dict):
            return handler(value)
        if issubclass(cls, Plugin):
            origin = info.context or Origin()
            if inspect.isabstract(cls) or vars(cls).get("is_family"):
                found, implied = _named_class(cls, value.get("kind"), origin)
                return found.model_validate(value | implied, context=origin)
            value = {"kind": value.get("kind") or registry.name_of(cls.group, cls)} | value
        # A table that names no kind keeps its default's.
        for key, field in cls.model_fields.items():
            given, usual = value.get(key), field.default
            if (
                isinstance(given, dict)
                and isinstance(usual, dict)
                and given.get("kind") in (None, usual.get("kind"))
            ):
                value = value | {key: usual | given}
        for key in value.keys() - cls.model_fields.keys():
            raise _bad_key(key, f"no such setting. {suggestion(key, cls.model_fields)}")
        for key in value:
            if isinstance(value[key], bool) and cls.model_fields[key].annotation not in (bool, bool | None):
                raise _bad_key(key, "this setting is not true or false.")
        return handler(value)

    def table(self) -> dict[str, Any]:
        """The settings as plain values, nested plugins included."""
        return {name: _plain(value) for name, value in self}

    def fingerprint(self) -> str:
        """The settings, and the code behind them: what cached results depend on."""
        nested = [value.fingerprint() for value in self.members() if isinstance(value, Settings | Function)]
        outside = isinstance(self, Plugin) and not registry.is_built_in(self.group, self.kind)
        reloaded = source_code.on_disk(type(self).__module__) if outside else ""
        return repr([self.table(), self._source, reloaded, *nested])

    def members(self) -> list[Any]:
        """The settings' values, with lists opened."""
        return [item for _, value in self for item in (value if isinstance(value, tuple) else [value])]

    def replace(self, **changes: Any) -> Self:
        return self.model_validate(dict(self) | changes)


def _plain(value: Any) -> Any:
    if isinstance(value, Settings):
        return value.table()
    if isinstance(value, frozendict):
        return {key: _plain(item) for key, item in value.items()}
    return [_plain(item) for item in value] if isinstance(value, tuple) else value


class Plugin(Settings):
    """Settings with behaviour, chosen by `kind`.

    A field typed with an abstract plugin class takes a table, and `kind` picks the subclass.
    """

    group: ClassVar[str]
    is_family: ClassVar[bool] = False
    """Set on a class that has no abstract methods, and still stands for any of its subclasses."""
    function_kind: ClassVar[str | None] = None
    """The kind, and its setting, that make a plugin out of a plain function."""
    kind: str = setting("", "A registered name, or module:Class.")


def find(group: str, name: str, origin: Origin) -> Any:
    """What a registered name, or `module:name`, stands for."""
    if ":" not in name:
        return registry.load(group, name)
    for allowed in origin.allowed_modules or ():
        if isinstance(allowed, Function) and allowed == name:
            return allowed.function
    module = name.partition(":")[0]
    if origin.allowed_modules is not None and module not in origin.allowed_modules:
        raise OneshotError(
            f"needs the module '{module}', and a saved model may not import code by itself. "
            f"If you trust it, pass --plugin {module} (in Python, plugins=['{module}'])."
        )
    return registry.load_local(name, origin.folder)


def _named_class(base: type[Plugin], kind: Any, origin: Origin) -> tuple[Any, dict[str, Any]]:
    """The class, and any settings that its name implies."""
    try:
        if not isinstance(kind, str):
            raise OneshotError(f"a name is needed. {suggestion('', registry.names(base.group))}")
        found = find(base.group, kind, origin)
        if base.function_kind and inspect.isfunction(found):
            return registry.load(base.group, base.function_kind), {base.function_kind: Function.of(found, kind)}
        if not (isinstance(found, type) and issubclass(found, base)):
            raise OneshotError(f"'{kind}' is not a {base.__name__}, which is what is needed here.")
        if inspect.isabstract(found):
            raise OneshotError(f"'{kind}' does not define {', '.join(sorted(found.__abstractmethods__))}.")
    except OneshotError as error:
        raise _bad_key("kind", str(error)) from error
    return found, {}
