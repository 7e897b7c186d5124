"""Protocols that test a model on unseen classes, their controls, and their metrics."""
