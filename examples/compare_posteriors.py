"""VBEM beside tempered Gibbs sampling on a planted constellation, with the draws in ArviZ's form."""

import oneshot_jax as oneshot

comparison = oneshot.compare("compare-synthetic")
print(*comparison.verdict, sep="\n")
draws = comparison.reference.summary.to_arviz()
print(draws.posterior["shape_mean"].mean(["chain", "draw"]))
