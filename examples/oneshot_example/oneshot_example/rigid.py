"""A conjugate prior for the constellation."""

from oneshot_jax.plugin import setting
from oneshot_zoo.constellation.parameters import Hyperparameters
from oneshot_zoo.constellation.prior import ConstellationPrior, PriorContext


class Rigid(ConstellationPrior):
    """Parts may lie anywhere, but hardly move from one picture to the next."""

    slack: float = setting(0.01, "The shape's covariance, as a share of that of random hypotheses.", gt=0)

    def hyperparameters(self, context: PriorContext) -> Hyperparameters:
        return Hyperparameters(
            shape=context.shape.prior(mean_strength=self.slack, extra_freedom=30, spread=self.slack),
            appearance=context.appearance.prior(mean_strength=0.3, extra_freedom=10, spread=0.3),
        )
