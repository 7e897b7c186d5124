"""Projections fitted on the known classes, and the choice of their settings."""
