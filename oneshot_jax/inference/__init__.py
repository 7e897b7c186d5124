"""Fitting posteriors by VBEM and by sampling, and comparing them."""
