"""Fei-Fei, Fergus and Perona, A Bayesian Approach to Unsupervised One-Shot Learning of Object Categories (2003)."""

import functools
from typing import Any, ClassVar, NamedTuple

import jax
import numpy as np
lazy from numpyro import handlers

from oneshot_jax.distributions.dirichlet import Dirichlet
from oneshot_jax.distributions.normal_wishart import NormalWishart
from oneshot_jax.inference.conjugate import evenly
from oneshot_jax.inference.method import Inference, Modes, Sites
from oneshot_jax.model import Known, Model, Plots
from oneshot_jax.plugin import setting
from oneshot_jax.programs.conjugate import ConjugateModel
from oneshot_jax.runtime import trees
from oneshot_jax.runtime.batches import in_batches
from oneshot_jax.runtime.errors import OneshotError
from oneshot_jax.signals import Regions
from oneshot_zoo.constellation import scoring
from oneshot_zoo.constellation.hypotheses import Search
from oneshot_zoo.constellation.parameters import Hyperparameters
from oneshot_zoo.constellation.prior import hyperparameters_of
from oneshot_zoo.constellation.problem import PartsProblem
from oneshot_zoo.constellation.scenes import Background, Scene, as_scenes, fit_background
from oneshot_zoo.priors.blocks import GaussianPrior
lazy from oneshot_zoo.constellation import declaration, plots
lazy from oneshot_zoo.constellation.prior_context import prior_context

_DRAWN_RADII = np.linspace(0.04, 0.08, 20)
_SVI_RESTARTS = 16


class Knowledge(NamedTuple):
    background: Background
    prior: Hyperparameters


class Codes(NamedTuple):
    plain: Scene
    mirrored: Scene | None = None


class Posterior(NamedTuple):
    modes: Modes[Hyperparameters]


class Constellation(ConjugateModel):
    """A category is a few parts, each with an appearance, in a shape that shifts and scales."""

    knowledge_type: ClassVar[Any] = Knowledge
    posterior_type: ClassVar[Any] = Posterior
    needs_float64: ClassVar[bool] = True
    general_inference: ClassVar[str] = "svi"

    parts: int = setting(4, "P.", ge=1, le=12)
    components: int = setting(1, "Omega: constellations mixed in one category.", ge=1, le=32)
    dimensions: int = setting(10, "Principal components of appearance.", ge=1)
    normalised: bool = setting(False, "Give appearances one length, so that only their directions are compared.")
    background_components: int = setting(1, "Gaussians mixed in the background's appearance.", ge=1, le=256)
    occlusion: float = setting(0.0, "Probability that one part of a query is hidden.", ge=0, lt=1)
    mirrored: bool = setting(False, "A thing may face either way.")
    whole_weight: float = setting(
        0.0, "Above 0, this is a `product` of the parts and `whole`, with this weight.", ge=0
    )
    whole: Model = setting({"kind": "gaussian", "background_pull": 0.5}, "")
    search: Search = setting({}, "")
    prior: GaussianPrior = setting({"kind": "background-centred"}, "")

    def resolved(self) -> Model:
        if not self.whole_weight:
            return self
        parts = self.model_copy(update={"whole_weight": 0.0, "mirrored": False})
        factors = [{"model": parts}, {"model": self.whole, "weight": self.whole_weight, "signal": "whole"}]
        product = Model.model_validate({"kind": "product", "factors": factors, "mirrored": self.mirrored})
        return product.model_copy(update={"kind": self.kind})

    def has_fast_path(self) -> bool:
        """Under any prior: draws of the parameters score as modes do."""
        return True

    def method(self) -> Inference:
        method = super().method()
        is_single_run = method.kind == "svi" and "restarts" not in method.model_fields_set
        return method.replace(restarts=_SVI_RESTARTS) if is_single_run else method

    def _scenes(self, background: Background, regions: Regions) -> Scene:
        describe = functools.partial(as_scenes, background, normalised=self.normalised)
        return in_batches(describe, Regions(*regions[:5]), 64)

    def fit(self, known: Known) -> Knowledge:
        if not isinstance(known.signals, Regions):
            raise OneshotError("The constellation needs features that give regions, such as 'salient-regions'.")
        background = fit_background(
            known.background, self.dimensions, self.background_components, self.normalised, known.seed
        )
        context = prior_context(known, functools.partial(self._scenes, background), self.parts, self.search)
        knowledge = Knowledge(background, hyperparameters_of(self.prior, context, self.components, self.parts))
        self.check_prior(knowledge, self.encode(knowledge, trees.take(known.signals, slice(1))))
        return knowledge

    def encode(self, knowledge: Knowledge, signals: Regions) -> Codes:
        mirrored = self._scenes(knowledge.background, signals.mirror()) if self.mirrored else None
        return Codes(self._scenes(knowledge.background, signals), mirrored)

    def unusable(self, examples: Codes) -> dict[int, str]:
        counts = np.asarray(examples.plain.present).sum(1)
        return {
            int(row): f"it has {counts[row]} regions, fewer than the {self.parts} parts"
            for row in np.flatnonzero(counts < self.parts)
        }

    def problem(self, knowledge: Knowledge, examples: Codes) -> PartsProblem:
        return PartsProblem.of(knowledge.prior, examples.plain, self.search)

    def from_modes(self, modes: Modes[Hyperparameters]) -> Posterior:
        return Posterior(modes)

    def as_modes(self, posterior: Posterior) -> Modes[Hyperparameters]:
        return posterior.modes

    def prior_posterior(self, knowledge: Knowledge) -> Posterior | None:
        return Posterior(evenly(trees.take(knowledge.prior, None))) if self.keeps_conjugacy() else None

    def score_modes(self, knowledge: Knowledge, posterior: Posterior, queries: Codes) -> np.ndarray:
        densities = scoring.predictive(posterior.modes.each, occlusion=self.occlusion)
        each = functools.partial(scoring.log_bayes_factors, densities, search=self.search)
        return np.stack([in_batches(each, view, 8) for view in queries if view is not None])

    def locate(self, knowledge: Knowledge, posterior: Posterior, queries: Codes) -> np.ndarray:
        """The best hypothesis, in the picture as it is. NaN where a picture has too few regions."""
        scenes, densities = queries.plain, scoring.predictive(posterior.modes.each, occlusion=0.0).whole
        regions, terms = in_batches(
            functools.partial(scoring.best_hypotheses, densities, search=self.search), scenes, 8
        )
        circles = np.take_along_axis(np.dstack([scenes.position, scenes.radius]), regions[..., None], 1)
        return np.where(np.isfinite(terms)[:, None, None], circles, np.nan)

    def declare(
        self, knowledge: Knowledge, examples: Codes | None, queries: Codes | None = None, radii: Any = _DRAWN_RADII
    ) -> Codes | None:
        """Examples are whole, and face one way. Queries, whose sites begin with `query_`, need not.

        Without examples, it draws a picture with regions of these radii, and returns it as `learn` takes it.
        """
        theta = declaration.parameters(self.prior, knowledge.prior)
        if examples is None:
            scene = declaration.draw_scene(theta, knowledge.background, radii)
            return Codes(scene, scene if self.mirrored else None)
        declaration.observe(theta, [examples.plain])
        if queries is not None:
            with handlers.scope(prefix="query", divider="_"):
                declaration.observe(theta, [view for view in queries if view is not None], self.occlusion)
        return None

    def draw_example(self, knowledge: Knowledge, like: Codes) -> Any:
        radius, present = like.plain.radius[0], like.plain.present[0]
        return self.declare(knowledge, None, radii=jax.numpy.where(present, radius, radius[0]))

    def conjugate_sites(self, knowledge: Knowledge, sites: Sites) -> Sites:
        if self.prior.conjugate:
            return sites
        return handlers.substitute(declaration.parameters, sites)(self.prior, knowledge.prior)

    def axes(self) -> dict[str, tuple[str, ...]]:
        return {
            "mixing": ("component",),
            "shape_mean": ("component", "coordinate"),
            "shape_precision": ("component", "coordinate", "coordinate_2"),
            "appearance_mean": ("component", "part", "feature"),
            "appearance_precision": ("component", "part", "feature", "feature_2"),
        }

    def sketch(self, width: int) -> tuple[Knowledge, Codes]:
        def unknown(*shape: int) -> NormalWishart:
            return NormalWishart.around(np.full(shape, np.nan), np.eye(shape[-1]) * np.nan, np.nan, np.nan)

        shape, looks = (
            unknown(self.components, 2 * self.parts - 2),
            unknown(self.components, self.parts, self.dimensions),
        )
        ones: Any = np.ones((1, self.parts, 1))
        scene = Scene(
            ones.repeat(2, 2), ones[..., 0], ones.repeat(self.dimensions, 2), ones[..., 0], ones[..., 0] > 0
        )
        prior = Hyperparameters(shape, looks, Dirichlet(np.full(self.components, np.nan)))
        return Knowledge(None, prior), Codes(scene)  # type: ignore[arg-type]

    def evaluation_plots(self, exhibit: Any) -> Plots:
        return plots.for_evaluation(exhibit)

    def comparison_plots(self, comparison: Any) -> Plots:
        return plots.for_comparison(comparison)
