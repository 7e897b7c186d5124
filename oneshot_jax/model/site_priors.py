"""Putting a config's distributions in the place of those that a program declares."""

from collections.abc import Mapping
from typing import Any

from numpyro.primitives import Messenger

from oneshot_jax.model.priors import distribution
from oneshot_jax.runtime.errors import OneshotError


def shaped(name: str, table: Mapping[str, Any], shape: tuple[int, ...], event_axes: int) -> Any:
    """The table's distribution, over values of the site's shape."""
    given = distribution(table)
    batch = shape[: len(shape) - given.event_dim]
    try:
        if given.event_dim > event_axes or shape[len(batch) :] != given.event_shape:
            raise ValueError
        if (expanded := given.expand(batch)).batch_shape != batch:
            raise ValueError
    except ValueError:
        raise OneshotError(
            f"prior.sites.{name}: the site '{name}' has shape {shape}, which does not fit a "
            f"{table['distribution']} of shape {given.shape()}."
        ) from None
    return expanded.to_event(event_axes - given.event_dim)


class SitePriors(Messenger):
    def __init__(self, tables: Mapping[str, Mapping[str, Any]]):
        self._tables = tables
        super().__init__()

    def process_message(self, message: dict[str, Any]) -> None:
        if message["type"] == "sample" and (name := message["name"]) in self._tables:
            message["fn"] = shaped(name, self._tables[name], message["fn"].shape(), message["fn"].event_dim)
