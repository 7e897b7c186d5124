"""Chopping's priors."""

from abc import abstractmethod

from oneshot_jax.model import Prior
from oneshot_jax.plugin import setting


class ChoppingPrior(Prior):
    """What is believed about a pair of pictures, and about a new class, before looking."""

    @abstractmethod
    def probability_of_same(self) -> float: ...

    @abstractmethod
    def probability_of_label(self) -> float:
        """That a new class has the label 1 in any one split."""


class CoinFlips(ChoppingPrior):
    """Independent coins for "same" and for each split's label. The paper's are fair."""

    same: float = setting(0.5, "Probability that two pictures show the same thing.", gt=0, lt=1)
    label: float = setting(0.5, "Probability that a new class has the label 1 in a split.", gt=0, lt=1)

    def probability_of_same(self) -> float:
        return self.same

    def probability_of_label(self) -> float:
        return self.label
