"""Refusing absurd counts before the work starts, in any plugin's settings."""

from oneshot_jax.plugin import Settings
from oneshot_jax.runtime import limits

_LEAST_USUAL = 10


def check_sizes(settings: Settings, place: str) -> None:
    """A count is a whole number with a lower bound. If it has no upper one, its default says what is ordinary."""
    for name, field in type(settings).model_fields.items():
        value, usual = getattr(settings, name), field.default
        if isinstance(value, Settings):
            check_sizes(value, f"{place}{name}.")
        bounds = {kind for bound in field.metadata for kind in ("ge", "gt", "le", "lt") if hasattr(bound, kind)}
        is_count = type(value) is int and type(usual) is int and usual > 0 and "seed" not in name
        if is_count and bounds and not bounds & {"le", "lt"}:
            usual = max(usual, _LEAST_USUAL)
            most = f"It may be up to {limits.GROWTH.value() * usual:,.0f}."
            limits.GROWTH.check(-(-value // usual), f"{place}{name} = {value:,}", most)
