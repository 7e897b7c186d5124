"""A NumPyro program as a model: its sites, its density, and Bayes factors from it."""
