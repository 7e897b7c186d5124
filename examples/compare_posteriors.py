"""VBEM beside tempered Gibbs sampling on a planted constellation, with the draws handed to ArviZ."""

import arviz_stats

import oneshot_jax as oneshot

comparison = oneshot.compare("compare-synthetic")
print(*comparison.verdict, sep="\n")
print(arviz_stats.summary(comparison.reference.summary.to_arviz(), var_names=["shape_mean"]))
