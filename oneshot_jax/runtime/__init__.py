"""Errors, limits, files, the cache, entry points, kernels, devices and trees of arrays."""
