"""The constellation as a NumPyro program (equations 9 and 10). The fast code is tested against it."""

from typing import Any

import jax
import jax.numpy as jnp
import numpyro
from numpyro import distributions
from numpyro.ops.indexing import Vindex

from oneshot_zoo.constellation.hypotheses import combinations, every_hypothesis
from oneshot_zoo.constellation.parameters import Hyperparameters, Parameters
from oneshot_zoo.constellation.prior import ConstellationPrior
from oneshot_zoo.constellation.scenes import Scene


def parameters(prior: ConstellationPrior, hyperparameters: Hyperparameters) -> Parameters:
    hyperparameters = jax.tree.map(jnp.asarray, hyperparameters)
    mixing: Any = jnp.ones(1)
    if hyperparameters.components > 1:
        mixing = numpyro.sample("mixing", distributions.Dirichlet(hyperparameters.mixing.concentration))
    # A single part has no shape.
    shape = (
        prior.declare("shape", hyperparameters.shape) if hyperparameters.parts > 1 else hyperparameters.shape[::3]
    )
    return Parameters._make([mixing, *shape, *prior.declare("appearance", hyperparameters.appearance)])


def program(
    prior: ConstellationPrior,
    hyperparameters: Hyperparameters,
    scenes: Scene | None = None,
    pictures: int = 1,
) -> None:
    """With scenes, their density over that as background. Without, it draws the parts of new pictures."""
    theta, parts = parameters(prior, hyperparameters), hyperparameters.parts
    with numpyro.plate("pictures", pictures if scenes is None else len(scenes.radius)) as picture:
        component = numpyro.sample("component", distributions.Categorical(theta.mixing))
        shape = appearance = None
        if scenes is not None:
            scenes = jax.tree.map(jnp.asarray, scenes)
            table = jnp.asarray(combinations(scenes.radius.shape[1], parts))
            valid = scenes.present[:, table].all(-1)
            hypothesis = numpyro.sample(
                "hypothesis", distributions.Categorical(logits=jnp.where(valid, 0.0, -jnp.inf))
            )
            shape = Vindex(jax.vmap(lambda scene: every_hypothesis(scene, parts).shape.T)(scenes))[
                picture, hypothesis, :
            ]
            regions = table[hypothesis]
            appearance = scenes.appearance[picture[:, None], regions]
            uniform_shape = 2 * (parts - 1) * jnp.log(scenes.radius[picture, regions[..., 0]])
            numpyro.factor("background", -scenes.log_background[picture[:, None], regions].sum(-1) - uniform_shape)

        def normal(mean: Any, precision: Any) -> distributions.Distribution:
            return distributions.MultivariateNormal(mean[component], precision_matrix=precision[component])

        if parts > 1:
            numpyro.sample("shape", normal(theta.shape_mean, theta.shape_precision), obs=shape)
        numpyro.sample(
            "appearance",
            normal(theta.appearance_mean, theta.appearance_precision).to_event(1),
            obs=appearance,
        )
