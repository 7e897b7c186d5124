"""Priors: what every one has, and the distributions that a config may give to any site."""

import inspect
from collections.abc import Mapping
from typing import Any, ClassVar

import numpy as np
from pydantic import field_validator
lazy from numpyro import distributions

from oneshot_jax.plugin import Plugin, setting
from oneshot_jax.runtime.errors import suggestion


def _frozen(value: Any) -> Any:
    if isinstance(value, Mapping):
        return frozendict({key: _frozen(item) for key, item in value.items()})
    return tuple(map(_frozen, value)) if isinstance(value, list | tuple) else value


def distribution(table: Mapping[str, Any]) -> Any:
    """NumPyro's, from its name and keywords. A keyword's value may be another such table."""
    keywords = dict(table)
    name = keywords.pop("distribution", None)
    valid = [own for own in distributions.__all__ if own[0].isupper()]
    if name not in valid:
        fault = "needs a 'distribution'" if name is None else f"NumPyro has no distribution '{name}'"
        raise ValueError(f"{fault}. {suggestion(str(name or ''), valid)}")
    family = getattr(distributions, name)
    accepted = inspect.signature(family.__init__ if isinstance(family, type) else family).parameters.keys()  # type: ignore[misc]
    for key in keywords.keys() - accepted:
        raise ValueError(f"{name} has no keyword '{key}'. {suggestion(key, accepted - {'self', 'validate_args'})}")

    def argument(key: str, value: Any) -> Any:
        if isinstance(value, Mapping):
            return distribution(value)
        is_count = isinstance(value, int) and key in ("dimension", "total_count", "event_shape")
        return (
            value if is_count or (isinstance(value, str) and key == "sample_method") else np.asarray(value, float)
        )

    try:
        return family(**{key: argument(key, value) for key, value in keywords.items()})
    except (TypeError, ValueError, AssertionError) as error:
        raise ValueError(f"{name} cannot be made from these keywords ({error})") from error


class Prior(Plugin):
    """A model names the subclass that it takes as the type of its `prior` setting."""

    group: ClassVar[str] = "priors"
    is_family: ClassVar[bool] = True
    conjugate: ClassVar[bool] = True
    """The model's own `learn` is right under it."""

    sites: frozendict[str, Any] = setting({}, "A table for any site: a NumPyro 'distribution', and its keywords.")

    @field_validator("sites", mode="before")
    @classmethod
    def _are_distributions(cls, sites: Any) -> Any:
        for name, table in sites.items() if isinstance(sites, Mapping) else ():
            try:
                if not isinstance(table, Mapping):
                    raise ValueError("must be a table")
                distribution(table)
            except ValueError as error:
                raise ValueError(f"the site '{name}': {error}") from error
        return _frozen(sites)


class AsDeclared(Prior):
    """The priors in the model's own declaration."""
