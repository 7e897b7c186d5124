"""A program's sites, found by tracing it with two examples and with three."""

import contextlib
import enum
import math
import traceback
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import jax
import numpy as np
import numpyro
from numpyro import distributions, handlers
from numpyro.distributions import constraints

from oneshot_jax.runtime import trees
from oneshot_jax.runtime.errors import OneshotError

Shape = tuple[int, ...]


class Role(enum.StrEnum):
    CONTINUOUS = "latent"
    DISCRETE = "discrete"
    OBSERVED = "observed"
    FACTOR = "factor"
    PARAM = "learned"


class Extent(NamedTuple):
    """A shape that may grow with the number of examples."""

    fixed: Shape
    growth: Shape

    @classmethod
    def of(cls, with_two: Shape, with_three: Shape) -> Extent:
        growth = tuple(three - two for two, three in zip(with_two, with_three, strict=True))
        return cls(tuple(two - 2 * step for two, step in zip(with_two, growth, strict=True)), growth)

    def at(self, count: int) -> Shape:
        return tuple(size + count * step for size, step in zip(self.fixed, self.growth, strict=True))


class Site(NamedTuple):
    name: str
    role: Role
    shape: Extent
    free_shape: Extent
    """Of a continuous latent's unconstrained value."""
    plates: tuple[tuple[int, str], ...]
    """Axes of its value, and the plates that they run over."""
    choices: int = 0
    """The number of values that each entry of a discrete one has."""
    block_axis: int | None = None

    @property
    def is_local(self) -> bool:
        """There is one for each example."""
        return any(self.shape.growth)


class Structure(NamedTuple):
    sites: tuple[Site, ...]
    nesting: int
    """Of plates."""
    blocks: int = 1
    """Sets of latents that are independent given the examples, such as one for each dimension."""

    def having(self, *roles: Role, local: bool | None = None) -> list[Site]:
        """Those that examples share come first."""
        found = (site for site in self.sites if site.role in roles and local in (None, site.is_local))
        return sorted(found, key=lambda site: site.is_local)

    def rows(self, count: int, local: bool | None = None) -> int:
        sizes = (math.prod(site.free_shape.at(count)) for site in self.having(Role.CONTINUOUS, local=local))
        return sum(sizes) // self.blocks

    def divided(self, blocks: int) -> Structure | None:
        """A guess: each site's last axis of that length is its blocks, if every latent has one."""

        def axis(site: Site) -> int | None:
            extents = enumerate(zip(*site.shape, *site.free_shape, strict=False))
            return max((n for n, sizes in extents if sizes == (blocks, 0, blocks, 0)), default=None)

        guess = Structure(tuple(site._replace(block_axis=axis(site)) for site in self.sites), self.nesting, blocks)
        latents = guess.having(Role.CONTINUOUS)
        is_possible = latents and not self.having(Role.DISCRETE) and None not in (s.block_axis for s in latents)
        return guess if is_possible and blocks > 1 else None


def bijection(distribution: Any) -> Any:
    """From unconstrained values, entry by entry where the support allows."""
    support = distribution.support
    while isinstance(support, constraints.independent):
        support = support.base_constraint
    return distributions.biject_to(support)


def _place(error: BaseException) -> str:
    frames = [frame for frame, _ in traceback.walk_tb(error.__traceback__)]
    for frame in frames:
        if frame.f_code is numpyro.sample.__code__:
            return f"at the site '{frame.f_locals['name']}'"
    ours = ("jax", "numpyro", "funsor", "numpy", "oneshot_jax", "contextlib")
    places = zip(frames, traceback.extract_tb(error.__traceback__), strict=True)
    own = [place for frame, place in places if frame.f_globals.get("__name__", "").partition(".")[0] not in ours]
    return f"in line {own[-1].lineno}, `{own[-1].line}`" if own else "when it is run"


@contextlib.contextmanager
def explained(program: str, site: str | None = None, advice: str = "") -> Iterator[None]:
    """Whatever a user's program raises is bad input."""
    try:
        yield
    except OneshotError, jax.errors.JAXTypeError:
        raise
    except Exception as error:
        reason = str(error).partition("\n")[0] or "this distribution cannot be drawn from or unconstrained"
        place = f"at the site '{site}'" if site else _place(error)
        raise OneshotError(
            f"The program '{program}' fails {place}: {type(error).__name__}: {reason} {advice}".rstrip()
        ) from error


def _role(message: dict[str, Any]) -> Role:
    if message["type"] == "param":
        return Role.PARAM
    if message["infer"].get("is_auxiliary") and message["is_observed"]:
        return Role.FACTOR
    if message["is_observed"]:
        return Role.OBSERVED
    if not message["fn"].support.is_discrete:
        return Role.CONTINUOUS
    if not message["fn"].has_enumerate_support:
        raise ValueError("it has endlessly many values, so cannot be summed out")
    return Role.DISCRETE


def _described(message: dict[str, Any]) -> tuple[Role, Shape, Shape, tuple[tuple[int, str], ...], int, int]:
    role, shape, own = _role(message), np.shape(message["value"]), message["fn"]
    if role is Role.PARAM:
        return role, shape, shape, (), 0, 0
    if role is Role.OBSERVED:
        try:
            if (
                np.broadcast_shapes(shape, own.shape()) != shape
                or shape[len(shape) - own.event_dim :] != own.event_shape
            ):
                raise ValueError
        except ValueError:
            raise ValueError(
                f"it observes values of shape {shape}, and its distribution's is {own.shape()}"
            ) from None
    terms = np.shape(own.log_prob(message["value"]))
    plates = tuple((len(terms) + frame.dim, frame.name) for frame in message["cond_indep_stack"])
    shape = terms if role is Role.FACTOR else shape
    free = bijection(own).inverse_shape(shape) if role is Role.CONTINUOUS else shape
    choices = len(own.enumerate_support(False)) if role is Role.DISCRETE else 0
    return role, shape, free, plates, choices, max((-frame.dim for frame in message["cond_indep_stack"]), default=0)


def find_structure(name: str, declare: Callable[[Any, Any], Any], knowledge: Any, examples: Any) -> Structure:
    def with_count(count: int) -> dict[str, Any]:
        found = {}

        def run(knowledge: Any, examples: Any) -> None:
            with explained(name):
                trace = handlers.trace(handlers.seed(declare, 0)).get_trace(knowledge, examples)
            for site, message in trace.items():
                if message["type"] in ("sample", "param"):
                    with explained(name, site):
                        found[site] = _described(message)

        jax.eval_shape(run, knowledge, trees.take(examples, np.zeros(count, int)))
        return found

    two, three = with_count(2), with_count(3)
    for site in sorted(two.keys() ^ three.keys()):
        raise OneshotError(
            f"The program '{name}' has the site '{site}' only for some numbers of examples. "
            "Use one site in a numpyro.plate, in place of a loop."
        )
    sites = tuple(
        Site(site, role, Extent.of(shape, three[site][1]), Extent.of(free, three[site][2]), plates, choices)
        for site, (role, shape, free, plates, choices, _) in two.items()
    )
    structure = Structure(sites, max((own[-1] for own in two.values()), default=0))
    if not structure.having(Role.OBSERVED, Role.FACTOR):
        raise OneshotError(
            f"The program '{name}' has no observed site: "
            f"give obs=examples to one of {', '.join(two) or 'its sites'}."
        )
    if not structure.having(Role.CONTINUOUS, Role.DISCRETE, local=False):
        raise OneshotError(
            f"The program '{name}' has no latent site that a class's examples share, so they could teach it "
            f"nothing. Its sites are {', '.join(two)}."
        )
    for param in structure.having(Role.PARAM, local=True):
        raise OneshotError(
            f"The program '{name}': the shape of '{param.name}' may not depend on the number of examples."
        )
    return structure
