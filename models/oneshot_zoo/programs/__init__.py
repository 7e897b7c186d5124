"""Models that are only a NumPyro function of whitened vectors."""
