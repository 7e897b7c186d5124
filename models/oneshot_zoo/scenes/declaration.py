"""A thing in scenes, as a NumPyro program. It shares no likelihood code with learning and searching."""

from typing import Any

import jax
import jax.numpy as jnp
import numpyro
from jax.scipy.special import logsumexp
from numpyro.distributions import Normal

from oneshot_zoo.scenes.candidates import IMPOSSIBLE, Candidates, Traits, mirror_order
from oneshot_zoo.scenes.things import Spread


def thing(spreads: Traits[Spread]) -> Traits[Any]:
    priors = (Normal(own.centre, own.between**0.5).to_event() for own in spreads)
    return Traits(*map(numpyro.sample, Traits._fields, priors, strict=True))


def _log_ratio(spread: Spread, mean: Any, values: Any) -> Any:
    background = Normal(spread.centre, (spread.between + spread.within) ** 0.5)
    return (Normal(mean, spread.within**0.5).log_prob(values) - background.log_prob(values)).sum(-1)


def observe(spreads: Traits[Spread], means: Traits[Any], scenes: Candidates, occlusion: float) -> None:
    """Scenes' density over that as background. One segment is the thing, perhaps mirrored and with parts hidden."""
    look, colour, parts, proportion = map(_log_ratio, spreads, means, scenes.traits, strict=True)
    in_mirror = _log_ratio(spreads.parts, means.parts[mirror_order(len(means.parts))], scenes.traits.parts)
    either = jnp.logaddexp(jnp.stack([parts, in_mirror]) + jnp.log1p(-occlusion), jnp.log(occlusion)).sum(-1)
    shape = jnp.where(scenes.is_boxed[:, None], parts.sum(-1), logsumexp(either, 0, b=0.5)) + proportion
    with numpyro.plate("pictures", len(look)):
        numpyro.factor("scene", logsumexp(scenes.log_prior + look + colour + shape, -1))


def draw_boxed(spreads: Traits[Spread], means: Traits[Any], candidates: int) -> Candidates:
    drawn = (
        numpyro.sample(f"seen_{name}", Normal(mean, own.within**0.5).to_event())
        for name, own, mean in zip(Traits._fields, spreads, means, strict=True)
    )
    traits = jax.tree.map(lambda own: jnp.broadcast_to(own, (1, candidates, *own.shape)), Traits(*drawn))
    log_prior: Any = jnp.where(jnp.arange(candidates) == 0, 0, IMPOSSIBLE)
    return Candidates(traits, log_prior[None], jnp.ones(1, bool))
