"""Bayesian models that learn to recognise a thing from one picture."""

from oneshot_jax.runtime.errors import OneshotError

# Lazy, so that `oneshot --help` does not wait for JAX.
lazy from oneshot_jax.config.loading import load_config
lazy from oneshot_jax.data.catalog import fetch
lazy from oneshot_jax.evaluation.run import evaluate
lazy from oneshot_jax.recognition.recognizer import Recognizer, load
lazy from oneshot_jax.report.reproduction import reproduce
lazy from oneshot_jax.training import fit
lazy from oneshot_jax.workflow.checking import check
lazy from oneshot_jax.workflow.comparison import compare

__all__ = [
    "OneshotError",
    "Recognizer",
    "check",
    "compare",
    "evaluate",
    "fetch",
    "fit",
    "load",
    "load_config",
    "reproduce",
]
