"""The Bayesian workflow: `compare` and `check`."""
