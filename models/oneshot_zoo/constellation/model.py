"""Fei-Fei, Fergus and Perona, A Bayesian Approach to Unsupervised One-Shot Learning of Object Categories (2003)."""

import functools
from typing import Any, ClassVar, NamedTuple

import numpy as np

from oneshot_jax.distributions.normal_wishart import NormalWishart
from oneshot_jax.inference.summary import Budget, Summary
from oneshot_jax.model import Known, Model, Plots
from oneshot_jax.plugin import setting
from oneshot_jax.runtime import trees
from oneshot_jax.runtime.batches import in_batches
from oneshot_jax.runtime.errors import OneshotError, note
from oneshot_jax.signals import Regions
from oneshot_zoo.constellation import scoring, summaries
from oneshot_zoo.constellation.hypotheses import Search
from oneshot_zoo.constellation.parameters import Hyperparameters, Modes
from oneshot_zoo.constellation.prior import ConstellationPrior, checked
from oneshot_zoo.constellation.prior_context import prior_context
from oneshot_zoo.constellation.problem import Inference, Problem
from oneshot_zoo.constellation.scenes import Background, Scene, as_scenes, fit_background, mirrored
from oneshot_zoo.constellation.variational import Vbem
from oneshot_zoo.gaussian import model as gaussian
lazy from oneshot_jax.evaluation.results import Exhibit
lazy from oneshot_zoo.constellation import plots
lazy from oneshot_zoo.constellation.declaration import program

_DOUBT = 16  # Fewer background pictures than this say little about their mean.


class Knowledge(NamedTuple):
    background: Background
    prior: Hyperparameters
    whole: gaussian.Knowledge | None


class View(NamedTuple):
    scene: Scene
    whole: np.ndarray
    """Empty without a whole-picture part."""


class Codes(NamedTuple):
    plain: View
    mirrored: View | None


class Posterior(NamedTuple):
    modes: Modes
    whole: NormalWishart | None
    likeness: np.ndarray
    """The mean product of two examples' whole pictures."""


def _scenes(background: Background, regions: Regions) -> Scene:
    return in_batches(functools.partial(as_scenes, background), Regions(*regions[:5]), 64)


def _mean_product(vectors: np.ndarray) -> np.ndarray:
    """Over pairs of different rows. Zero if there are none."""
    pairs = (vectors @ vectors.T)[np.triu_indices(len(vectors), 1)]
    return np.array(pairs.sum() / max(len(pairs), 1), float)


class Constellation(Model):
    """A category is a few parts, each with an appearance, in a shape that shifts and scales."""

    knowledge_type: ClassVar[Any] = Knowledge
    posterior_type: ClassVar[Any] = Posterior

    parts: int = setting(4, "P.", ge=1, le=12)
    components: int = setting(1, "Omega: constellations mixed in one category.", ge=1, le=32)
    dimensions: int = setting(10, "Principal components of appearance.", ge=1)
    background_components: int = setting(1, "Gaussians mixed in the background's appearance.", ge=1, le=256)
    occlusion: float = setting(0.0, "Probability that one part of a query is hidden.", ge=0, lt=1)
    mirrored: bool = setting(False, "A thing may face either way.")
    whole_weight: float = setting(0.0, "Weight of a further part that is the whole picture. 0 has none.", ge=0)
    whole: gaussian.Gaussian = setting({}, "")
    search: Search = setting({}, "")
    prior: ConstellationPrior = setting({"kind": "background-centred"}, "")
    inference: Inference = setting({"kind": "vbem"}, "")
    judge: Inference | None = setting(
        None, "The reference in comparisons. If unset, Gibbs, or NUTS without conjugacy."
    )
    max_seconds: float = setting(300.0, "Time that a sampler may take to learn one class.", gt=0)

    def _whole_views(self, regions: Regions) -> Any:
        if getattr(regions, "whole", None) is None:
            raise OneshotError("model.whole_weight needs regions with a whole picture: set features.whole.")
        return trees.concatenate([regions.whole, *([mirrored(regions).whole] if self.mirrored else [])])

    def _wholes(self, known: Known) -> Known:
        return Known(self._whole_views(known.signals), np.tile(known.classes, 1 + self.mirrored), None, known.seed)

    def settled(self, known: Known) -> "Constellation":
        return self.replace(whole=self.whole.settled(self._wholes(known))) if self.whole_weight else self

    def _fit_whole(self, known: Known) -> gaussian.Knowledge:
        """What is not the thing is as often background as another thing, so the origin lies halfway."""
        fitted = self.whole.fit(self._wholes(known))
        if known.background is known.signals:
            return fitted
        views, own = self._whole_views(known.background), fitted.whitening.centre
        centre = own + (views - own).sum(0) / (len(views) + _DOUBT) / 2
        return fitted._replace(whitening=fitted.whitening._replace(centre=centre))

    def fit(self, known: Known) -> Knowledge:
        if not isinstance(known.signals, Regions):
            raise OneshotError("The constellation needs features that give regions, such as 'salient-regions'.")
        background = fit_background(known.background, self.dimensions, self.background_components, known.seed)
        context = prior_context(known, functools.partial(_scenes, background), self.parts, self.search)
        whole = self._fit_whole(known) if self.whole_weight else None
        return Knowledge(background, checked(self.prior, context, self.components, self.parts), whole)

    def encode(self, knowledge: Knowledge, signals: Regions) -> Codes:
        def view(regions: Regions) -> View:
            nothing = np.zeros((len(regions.present), 0), np.float32)
            whole = self.whole.encode(knowledge.whole, regions.whole) if knowledge.whole else nothing
            return View(_scenes(knowledge.background, regions), whole)

        return Codes(view(signals), view(mirrored(signals)) if self.mirrored else None)

    def unusable(self, examples: Codes) -> dict[int, str]:
        counts = np.asarray(examples.plain.scene.present).sum(1)
        return {
            int(row): f"it has {counts[row]} regions, fewer than the {self.parts} parts"
            for row in np.flatnonzero(counts < self.parts)
        }

    def _facing_one_way(self, examples: Codes) -> View:
        """Each example as it is or mirrored, whichever is more like the others as a whole."""
        plain, flipped = examples
        if flipped is None or not plain.whole.size:
            return plain
        both, count = trees.concatenate([plain, flipped]), len(plain.whole)
        # The leading eigenvector of the asymmetries' similarities says which examples agree.
        direction = np.linalg.svd(plain.whole - flipped.whole, full_matrices=False)[0][:, 0]
        return trees.take(both, np.arange(count) + count * (direction * direction[0] < 0))

    def _problem(self, knowledge: Knowledge, examples: Codes) -> Problem:
        return Problem.of(knowledge.prior, self._facing_one_way(examples).scene)

    def _check_suits_prior(self, inference: Inference) -> None:
        if inference.needs_conjugacy and not self.prior.conjugate:
            raise OneshotError(
                f"{inference.title} needs a conjugate prior, and '{self.prior.kind}' is not conjugate. "
                "Set inference.kind to 'svi' or 'nuts'."
            )

    def learn(self, knowledge: Knowledge, examples: Codes, seed: int) -> Posterior:
        self._check_suits_prior(self.inference)
        view = self._facing_one_way(examples)
        fit = self.inference.infer(
            Problem.of(knowledge.prior, view.scene), self.prior, self.search, Budget(seed, self.max_seconds)
        )
        if fit.convergence and not fit.convergence.converged:
            note(
                f"{self.inference.title} did not converge: R-hat {fit.convergence.max_r_hat:.2f}, "
                f"ESS {fit.convergence.min_ess:.0f}."
            )
        whole = knowledge.whole and self.whole.learn(knowledge.whole, view.whole, seed)
        return Posterior(fit.modes, whole, _mean_product(view.whole))

    def likeness(self, posterior: Posterior) -> float:
        return float(posterior.likeness)

    def prior_posterior(self, knowledge: Knowledge) -> Posterior | None:
        if not self.prior.conjugate:
            return None
        return Posterior(Modes.evenly(trees.take(knowledge.prior, None)), None, np.zeros(()))

    def _score_parts(self, inference: Inference, modes: Modes, scenes: Scene) -> np.ndarray:
        each = functools.partial(
            scoring.log_bayes_factors, modes.each, search=self.search, occlusion=self.occlusion
        )
        return inference.pool(modes.log_weight, in_batches(each, scenes, 8))

    def score(self, knowledge: Knowledge, posterior: Posterior, queries: Codes) -> np.ndarray:
        def of_view(view: View) -> np.ndarray:
            parts = self._score_parts(self.inference, posterior.modes, view.scene)
            if knowledge.whole is None or posterior.whole is None:
                return parts
            return parts + self.whole_weight * self.whole.score(knowledge.whole, posterior.whole, view.whole)

        views = [of_view(view) for view in queries if view is not None]
        return np.logaddexp.reduce(views) - np.log(len(views))

    def locate(self, knowledge: Knowledge, posterior: Posterior, queries: Codes) -> np.ndarray:
        """The best hypothesis, in the picture as it is. NaN where a picture has too few regions."""
        scenes = queries.plain.scene
        regions, terms = in_batches(
            functools.partial(scoring.best_hypotheses, posterior.modes.each, search=self.search), scenes, 8
        )
        circles = np.take_along_axis(np.dstack([scenes.position, scenes.radius]), regions[..., None], 1)
        return np.where(np.isfinite(terms)[:, None, None], circles, np.nan)

    def declare(self, knowledge: Knowledge, examples: Codes | None) -> None:

        program(self.prior, knowledge.prior, examples and self._problem(knowledge, examples).scenes)

    def draw(self, knowledge: Knowledge, posterior: Posterior, count: int, seed: int) -> dict[str, np.ndarray]:
        return summaries.draw_parameters(posterior.modes, count, seed)._asdict()

    def _summary(self, inference: Inference, knowledge: Knowledge, examples: Codes, budget: Budget) -> Summary:
        self._check_suits_prior(inference)
        problem = self._problem(knowledge, examples)
        fit = inference.infer(problem, self.prior, self.search, budget)

        def score(queries: Codes) -> np.ndarray:
            return self._score_parts(inference, fit.modes, queries.plain.scene)

        return summaries.summarise(fit, inference.title, problem, self.search, budget.seed, score)

    def summarise(self, knowledge: Knowledge, examples: Codes, budget: Budget) -> Summary:
        inference = self.inference
        if isinstance(inference, Vbem) and not self.prior.conjugate:
            note(f"VBEM needs a conjugate prior, and '{self.prior.kind}' is not conjugate: SVI takes its place.")
            inference = Inference.model_validate({"kind": "svi"})
        return self._summary(inference, knowledge, examples, budget)

    def reference(self, knowledge: Knowledge, examples: Codes, budget: Budget) -> Summary:
        judge = self.judge or Inference.model_validate({"kind": "gibbs" if self.prior.conjugate else "nuts"})
        return self._summary(judge, knowledge, examples, budget)

    def evaluation_plots(self, exhibit: "Exhibit") -> Plots:

        return plots.for_evaluation(exhibit)

    def comparison_plots(self, knowledge: Knowledge, summaries: dict[str, Summary]) -> Plots:

        return plots.for_comparison(self, knowledge, summaries)
