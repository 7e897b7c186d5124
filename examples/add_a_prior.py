"""A prior of your own, with no packaging, set beside the config's on the same examples."""

import oneshot_jax as oneshot
from oneshot_zoo.constellation.parameters import Hyperparameters
from oneshot_zoo.constellation.prior import ConstellationPrior, PriorContext


class Floppy(ConstellationPrior):
    """Parts keep their looks, and wander as freely as random regions do."""

    def hyperparameters(self, context: PriorContext) -> Hyperparameters:
        return Hyperparameters(
            shape=context.shape.prior(mean_strength=1, extra_freedom=20),
            appearance=context.appearance.prior(mean_strength=0.1, extra_freedom=10, spread=0.1),
        )


if __name__ == "__main__":
    # From a shell in this folder: oneshot compare compare-synthetic --against add_a_prior:Floppy
    comparison = oneshot.compare("compare-synthetic", against="add_a_prior:Floppy", changes={"compare.episodes": 1})
    print(*comparison.verdict, sep="\n")
