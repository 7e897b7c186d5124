"""Each paper's experiments and claims, for `oneshot reproduce`."""
