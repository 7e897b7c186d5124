"""Choosing the segment of each example that shows the thing."""

import numpy as np

from oneshot_jax.runtime import trees
from oneshot_zoo.scenes.candidates import Candidates, Traits
from oneshot_zoo.scenes.things import LogRatios, Spread, Thing, mirrored, updated

_STARTING_EXAMPLES, _STARTS, _SWEEPS = 3, 24, 2


def _best(
    spreads: Traits[Spread], thing: Thing, example: Candidates, occlusion: float
) -> tuple[float, Traits[np.ndarray]]:
    """The log ratio of its likeliest segment, and that one's traits, turned to face as the thing does."""
    each = LogRatios.for_one(spreads, thing, example.traits)
    # The parts count as one here. At full weight they choose any piece that repeats, before the whole.
    ratios = each._replace(each_part=each.each_part / len(each.each_part)).total(occlusion, example.is_boxed)[:, 0]
    ratios += example.log_prior
    is_mirrored, number = np.unravel_index(ratios.argmax(), ratios.shape)
    traits = trees.take(example.traits, number)
    return ratios.max(), mirrored(traits) if is_mirrored else traits


def learn(spreads: Traits[Spread], examples: Candidates, occlusion: float) -> Thing:
    """The posterior given a segment of each example, chosen by conditional modes. With boxes it is exact."""
    each = [trees.take(examples, row) for row in range(len(examples.is_boxed))]
    firsts = trees.take(examples.traits, (slice(None), 0))
    if len(each) == 1 or examples.is_boxed.all():
        return updated(spreads, firsts)

    def from_start(row: int, number: int) -> tuple[float, list[Traits[np.ndarray]]]:
        start = trees.take(each[row].traits, number)
        thing = updated(spreads, trees.take(start, None))
        found = [_best(spreads, thing, other, occlusion) for other in each]
        found[row] = each[row].log_prior[number], start
        return sum(ratio for ratio, _ in found), [traits for _, traits in found]

    rows = np.argsort(~examples.is_boxed, kind="stable")[: 1 if examples.is_boxed.any() else _STARTING_EXAMPLES]
    starts = (
        from_start(row, number) for row in rows for number in range(min(_STARTS, examples.log_prior.shape[1]))
    )
    _, chosen = max(starts, key=lambda start: start[0])
    for row in np.tile(np.flatnonzero(~examples.is_boxed), _SWEEPS):
        others = updated(spreads, trees.stack(chosen[:row] + chosen[row + 1 :]))
        _, chosen[row] = _best(spreads, others, each[row], occlusion)
    return updated(spreads, trees.stack(chosen))
