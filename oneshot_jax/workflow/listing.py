"""A config's sites, with their shapes and priors, found without fitting it."""

from typing import Any

import jax
import numpy as np
from numpyro import handlers, validation_enabled
from numpyro.distributions import MaskedDistribution

from oneshot_jax.config.schema import Config
from oneshot_jax.data.sources import open_dataset
from oneshot_jax.model import Known, Model, optional
from oneshot_jax.programs.analysis import program_of
from oneshot_jax.programs.density import Conditioned, plain
from oneshot_jax.programs.structure import Role, Site
from oneshot_jax.runtime import trees
from oneshot_jax.runtime.errors import OneshotError
from oneshot_jax.runtime.kernels import brief, program_kernel
from oneshot_jax.runtime.streams import Stream

_ANY_WIDTH = 37  # Stands for a width that only the data would tell. No other size is likely to be it.


def _width(config: Config) -> int:
    if config.features.array_rank != 1:
        return _ANY_WIDTH
    try:
        return config.features.prepare(open_dataset(None, config.data, 1).pictures[0]).size
    except OneshotError:
        return _ANY_WIDTH


def _sketch(model: Model, width: int) -> tuple[Any, Any]:
    if isinstance(model, optional.Sketched):
        return model.sketch(width)
    rng, classes = Stream.PROBES.rng(0), np.repeat(np.arange(64), 4)
    vectors = (rng.normal(size=(64, width))[classes] + rng.normal(size=(len(classes), width))).astype(np.float32)
    knowledge = trees.to_host(model.fit(Known(vectors, classes, vectors, 0, groups=np.arange(64) // 32)))
    unknown = jax.tree.map(lambda leaf: leaf * np.nan if leaf.dtype.kind == "f" else leaf, knowledge)
    return unknown, model.encode(knowledge, vectors[:1])


@program_kernel
@brief
def _arguments(density: Conditioned) -> dict[str, Any]:
    """With NaN for every latent and param, so that only constants are left."""
    unknown = {site.name: np.full(site.shape.at(1), np.nan) for site in density.structure.having(Role.PARAM)}
    with handlers.substitute(data=unknown), validation_enabled(False):
        trace = density.trace(np.full(density.shape, np.nan), jax.random.key(0))
    found = {}
    for name, message in trace.items():
        if message["type"] == "sample":
            own = plain(message["fn"])
            own = plain(own.base_dist) if isinstance(own, MaskedDistribution) else own
            given = {
                f"{place} {key}": vars(own)[key]
                for place, key in enumerate(own.arg_constraints)
                if key in vars(own)
            }
            found[name] = {type(own).__name__.removesuffix("Probs").removesuffix("Logits"): given}
    return found


def _call(family: str, arguments: dict[str, Any]) -> str:
    constant = {key: own.flat[0] for key, own in arguments.items() if own.size and (own == own.flat[0]).all()}
    shown = [f"{key.partition(' ')[2]}={value:g}" for key, value in constant.items()]
    return f"{family}({', '.join(shown + ['...'] * (len(constant) < len(arguments) or not shown))})"


def _shape(site: Site, width: int) -> str:
    sizes = (
        "examples" if step else "D" if size == width == _ANY_WIDTH else str(size)
        for size, step in zip(*site.shape, strict=True)
    )
    return f"({', '.join(sizes)})"


def _rows(model: Model, width: int) -> list[dict[str, str]]:
    knowledge, codes = _sketch(model, width)
    density = program_of(model, knowledge, codes).given(codes)
    arguments, rows = _arguments(density), []
    for site in density.structure.sites:
        prior = "" if site.role in (Role.PARAM, Role.FACTOR) else _call(*next(iter(arguments[site.name].items())))
        if table := dict(model.prior.sites.get(site.name, {})):
            family, keywords = table.pop("distribution"), [f"{key}={value}" for key, value in table.items()]
            prior = f"{family}({', '.join(keywords)}), from the config"
        rows.append({"site": site.name, "is": site.role.value, "shape": _shape(site, width), "distribution": prior})
    return rows


def sites(config: Config) -> list[tuple[str, list[dict[str, str]]]]:
    """For the model, or each factor of a product, its kind and its rows. D is the features' width."""
    model, width = config.model.resolved(), _width(config)
    models = [factor.model for factor in model.factors] if isinstance(model, optional.Composite) else [model]  # type: ignore[attr-defined]
    return [(own.kind, _rows(own, width)) for own in models if own.defines("declare")]
