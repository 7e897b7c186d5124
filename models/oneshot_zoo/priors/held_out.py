"""A prior on a part's appearance, learned by predicting one picture of a known category from another."""

from oneshot_jax.distributions.normal_wishart import NormalWishart
from oneshot_jax.plugin import setting
from oneshot_jax.runtime.errors import OneshotError
from oneshot_zoo.priors.blocks import BlockContext, Moments
from oneshot_zoo.priors.conjugate import BackgroundCentred


class HeldOut(BackgroundCentred):
    """The background-centred prior, moved towards what best predicts held-out pictures of the known categories.

    That is one step of EM on the predictive likelihood from one example, which is taken to be Gaussian.
    Further steps fit the known categories better and new ones worse. The shape's prior stays as it is.
    """

    categories: int = setting(100, "Known categories to learn from, at most.", ge=0, le=10**5)
    pictures: int = setting(30, "Pictures of each.", ge=2)
    share: float = setting(0.5, "How far it moves.", ge=0, lt=1)

    def block(self, context: BlockContext) -> NormalWishart:
        centred = super().block(context)
        if context.name == "shape":
            return centred
        if context.sightings is None:
            raise OneshotError(f"The prior '{self.kind}' is for the constellation alone.")
        taught, found = context.sightings(centred, self.categories, self.pictures)
        if not len(found):
            return centred
        # One example pulls the expected appearance this far towards itself, and leaves this much doubt about it.
        pull, mean = 1 / (1 + self.mean_strength), found.mean(0)
        errors = found - mean - pull * (taught - mean)
        covariance = errors.T @ errors / len(errors) / (1 + pull)
        # A covariance needs many rows for each dimension.
        share = self.share * len(found) / (len(found) + 10 * centred.size)
        moments = Moments(
            centred.mean + share * (mean - centred.mean),
            centred.covariance + share * (covariance - centred.covariance),
        )
        return moments.prior(self.mean_strength, self.extra_freedom)
