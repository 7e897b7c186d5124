"""Conjugate families. A prior and its posterior have the same type."""
