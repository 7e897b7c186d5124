"""A declared program and some examples, as the log density that inference takes."""

import math
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray
from numpyro import distributions, handlers
from numpyro.primitives import Messenger
lazy from numpyro.contrib import funsor

from oneshot_jax.inference.gaussian_fit import Point
from oneshot_jax.inference.method import Sites
from oneshot_jax.model import optional
from oneshot_jax.programs.structure import Role, Site, Structure, bijection
from oneshot_jax.runtime import trees


class Choice(NamedTuple):
    """In place of a discrete site's value: its place among those that the site may take."""

    place: Any


class _Given(Messenger):
    """Gives sites their values: unconstrained ones from `free`, or as they are from `fixed`."""

    def __init__(self, program: Callable[[], Any], free: Sites, fixed: Sites, ignored: Collection[str]):
        self._free, self._fixed, self._ignored = free, fixed, ignored
        self.log_jacobians: Sites = {}
        super().__init__(program)

    def process_message(self, message: dict[str, Any]) -> None:
        if message["type"] != "sample":
            return
        if (name := message["name"]) in self._free:
            transform = bijection(message["fn"])
            message.update(value=transform(self._free[name]), is_observed=True)
            if name not in self._ignored:
                self.log_jacobians[name] = transform.log_abs_det_jacobian(self._free[name], message["value"])
        elif isinstance(choice := self._fixed.get(name), Choice):
            value = jnp.ravel(message["fn"].enumerate_support(False))[choice.place]
            message.update(value=jnp.broadcast_to(value, message["fn"].batch_shape), is_observed=True)
        elif name in self._fixed:
            # Draws of a discrete site may come as floats, and programs index by them.
            value = jnp.asarray(self._fixed[name], int if message["fn"].support.is_discrete else None)
            message.update(value=value, is_observed=True)
        if name in self._ignored:
            message["fn"] = message["fn"].mask(False)


def plain(distribution: Any) -> Any:
    """Without the wrappers that `expand` and `to_event` add."""
    while isinstance(distribution, distributions.Independent | distributions.ExpandedDistribution):
        distribution = distribution.base_dist
    return distribution


def entrywise(site: Site, message: Mapping[str, Any]) -> Array:
    """A site's log density, with no independent entries summed."""
    own, value = plain(message["fn"]), message["value"]
    if site.role is Role.FACTOR:
        terms = message["fn"].log_prob(value)
    else:
        terms = jnp.broadcast_to(own.log_prob(value), jnp.shape(value)[: jnp.ndim(value) - own.event_dim])
    return terms if message["scale"] is None else message["scale"] * terms


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Program:
    """A fitted model's declaration."""

    knowledge: Any
    model: Any = field(metadata={"static": True})
    structure: Structure = field(metadata={"static": True})

    @property
    def needs_float64(self) -> bool:
        return getattr(self.model, "needs_float64", False)

    def given(self, examples: Any) -> Conditioned:
        return Conditioned(self, examples)

    def label_free(self, sites: Sites) -> Sites:
        if isinstance(self.model, optional.SwitchesLabels):
            return self.model.label_free(self.knowledge, sites)
        return sites


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Conditioned:
    """A point's first rows are the latents that examples share."""

    program: Program
    examples: Any

    @property
    def structure(self) -> Structure:
        return self.program.structure

    @property
    def needs_float64(self) -> bool:
        return self.program.needs_float64

    @property
    def count(self) -> int:
        return trees.length(self.examples)

    @property
    def shape(self) -> tuple[int, int]:
        return self.structure.rows(self.count), self.structure.blocks

    def _run(self) -> Any:
        return self.program.model.declare(self.program.knowledge, self.examples)

    def _free(self, point: Point) -> Sites:
        free, start = {}, 0
        for site in self.structure.having(Role.CONTINUOUS):
            shape = site.free_shape.at(self.count)
            rows = point[start : (start := start + math.prod(shape) // self.structure.blocks)]
            if (axis := site.block_axis) is not None:
                rows = jnp.moveaxis(rows.reshape(*shape[:axis], *shape[axis + 1 :], -1), -1, axis)
            free[site.name] = rows.reshape(shape)
        return free

    def _by_block(self, site: Site, terms: Array) -> Float[Array, " blocks"]:
        blocks = self.structure.blocks
        if site.block_axis is None or site.block_axis >= jnp.ndim(terms):
            return jnp.where(jnp.arange(blocks) == 0, jnp.sum(terms), 0)
        return jnp.moveaxis(terms, site.block_axis, -1).reshape(-1, blocks).sum(0)

    def trace(self, point: Point | None, key: PRNGKeyArray, fixed: Sites | None = None) -> dict[str, Any]:
        """Sites without a value are drawn from their priors."""
        given = _Given(self._run, {} if point is None else self._free(point), fixed or {}, ())
        return handlers.trace(handlers.seed(given, key)).get_trace()

    def _log_density(self, free: Sites, fixed: Sites, ignored: Collection[str]) -> Float[Array, " blocks"]:
        given, sites = _Given(self._run, free, fixed, ignored), {site.name: site for site in self.structure.sites}
        if any(site.name not in fixed for site in self.structure.having(Role.DISCRETE)):
            summed = funsor.enum(funsor.config_enumerate(given), -self.structure.nesting - 1)
            total = funsor.log_density(summed, (), {}, {})[0][None]
        else:
            counted = handlers.trace(given).get_trace().items()
            total = sum(
                self._by_block(sites[name], entrywise(sites[name], message))
                for name, message in counted
                if message["type"] == "sample" and name not in ignored
            )
        return total + sum(self._by_block(sites[name], own) for name, own in given.log_jacobians.items())

    def terms(
        self, point: Point, ignored: Collection[str] = (), fixed: Sites | None = None
    ) -> Float[Array, " blocks"]:
        return self._log_density(self._free(point), fixed or {}, ignored).astype(point.dtype)

    def prior_point(self, key: PRNGKeyArray) -> Point:
        trace, rows = self.trace(None, key), []
        for site in self.structure.having(Role.CONTINUOUS):
            free = bijection(trace[site.name]["fn"]).inv(trace[site.name]["value"])
            free = free if site.block_axis is None else jnp.moveaxis(free, site.block_axis, -1)
            rows.append(jnp.nan_to_num(free, posinf=0, neginf=0).reshape(-1, self.structure.blocks))
        return jnp.concatenate(rows)

    def sites(self, point: Point, key: PRNGKeyArray) -> Sites:
        """An example's own discrete sites stay summed out."""
        if shared := self.structure.having(Role.DISCRETE, local=False):
            given = funsor.config_enumerate(_Given(self._run, self._free(point), {}, ()))
            posterior = funsor.infer_discrete(given, -self.structure.nesting - 1, rng_key=key)
            trace = handlers.trace(posterior).get_trace()
        else:
            trace = self.trace(point, key)
        wanted = [*self.structure.having(Role.CONTINUOUS), *shared]
        return {site.name: jnp.reshape(trace[site.name]["value"], site.shape.at(self.count)) for site in wanted}

    def label_free(self, sites: Sites) -> Sites:
        return self.program.label_free(sites)

    def log_priors(self, sites: Sites) -> Sites:
        """Of each site that the examples share."""
        trace = self.trace(None, jax.random.key(0), sites)
        shared = self.structure.having(Role.CONTINUOUS, Role.DISCRETE, local=False)
        return {site.name: entrywise(site, trace[site.name]).sum() for site in shared if site.name in sites}

    def log_likelihoods(self, sites: Sites) -> Float[Array, " examples"]:
        """Of each example, given the sites that have values. Other discrete ones are summed out."""
        known = [site for site in self.structure.sites if site.name in sites]
        constants = self.structure.having(Role.FACTOR, local=False)

        def one(number: Array) -> Array:
            own = dict(sites)
            for site in known:
                for axis in (axis for axis, step in enumerate(site.shape.growth) if step):
                    own[site.name] = jnp.take(own[site.name], number[None], axis)
            alone = self.program.given(trees.take(self.examples, number[None]))
            is_observed = bool(self.structure.having(Role.OBSERVED, Role.FACTOR, local=True))
            return alone._log_density({}, own, [site.name for site in [*known, *constants * is_observed]]).sum()

        return jax.vmap(one)(jnp.arange(self.count))
