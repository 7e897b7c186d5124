"""Settings declared once, on a class: that declaration validates, gives defaults and is the help."""

import inspect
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
    """For a saved model, the only modules that `module:Class` may name."""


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
        if not isinstance(value, dict):
            return handler(value)
        # A table that names no kind keeps its default's.
        for key, field in cls.model_fields.items():
            if isinstance(value.get(key), dict) and isinstance(field.default, dict):
                value = value | {key: field.default | value[key]}
        if issubclass(cls, Plugin):
            origin = info.context or Origin()
            if inspect.isabstract(cls):
                return _named_class(cls, value.get("kind"), origin).model_validate(value, context=origin)
            value = {"kind": value.get("kind") or registry.name_of(cls.group, cls)} | value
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
        nested = [value.fingerprint() for _, value in self if isinstance(value, Settings)]
        outside = isinstance(self, Plugin) and not registry.is_built_in(self.group, self.kind)
        reloaded = source_code.on_disk(type(self).__module__) if outside else ""
        return repr([self.table(), self._source, reloaded, *nested])

    def replace(self, **changes: Any) -> Self:
        return self.model_validate(dict(self) | changes)


def _plain(value: Any) -> Any:
    if isinstance(value, Settings):
        return value.table()
    return [_plain(item) for item in value] if isinstance(value, tuple) else value


class Plugin(Settings):
    """Settings with behaviour, chosen by `kind`.

    A field typed with an abstract plugin class takes a table, and `kind` picks the subclass.
    """

    group: ClassVar[str]
    kind: str = setting("", "A registered name, or module:Class.")


def _named_class(base: type[Plugin], kind: Any, origin: Origin) -> Any:
    try:
        if not isinstance(kind, str):
            raise OneshotError(f"a name is needed. {suggestion('', registry.names(base.group))}")
        if ":" not in kind:
            found = registry.load(base.group, kind)
        else:
            module = kind.partition(":")[0]
            if origin.allowed_modules is not None and module not in origin.allowed_modules:
                raise OneshotError(
                    f"needs the module '{module}', and a saved model may not import code by itself. "
                    f"If you trust it, pass --plugin {module} (in Python, plugins=['{module}'])."
                )
            found = registry.load_local(kind, origin.folder)
        if not (isinstance(found, type) and issubclass(found, base)):
            raise OneshotError(f"'{kind}' is not a {base.__name__}, which is what is needed here.")
        if inspect.isabstract(found):
            raise OneshotError(f"'{kind}' does not define {', '.join(sorted(found.__abstractmethods__))}.")
    except OneshotError as error:
        raise _bad_key("kind", str(error)) from error
    return found
