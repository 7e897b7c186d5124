"""Bayesian models that learn to recognise a thing from one picture."""

import importlib
from typing import TYPE_CHECKING, Any

from oneshot_jax.errors import OneshotError

if TYPE_CHECKING:
    from oneshot_jax.config import load_config
    from oneshot_jax.data.catalog import fetch
    from oneshot_jax.evaluation.run import evaluate
    from oneshot_jax.inference.comparison import compare
    from oneshot_jax.recognizer import Recognizer
    from oneshot_jax.reproduction import reproduce
    from oneshot_jax.storage import load
    from oneshot_jax.training import fit

__all__ = [
    "OneshotError",
    "Recognizer",
    "compare",
    "evaluate",
    "fetch",
    "fit",
    "load",
    "load_config",
    "reproduce",
]

# Imported on first use, so that `oneshot --help` does not wait for JAX.
_HOMES = {
    "Recognizer": "recognizer",
    "compare": "inference.comparison",
    "evaluate": "evaluation.run",
    "fetch": "data.catalog",
    "fit": "training",
    "load": "storage",
    "load_config": "config",
    "reproduce": "reproduction",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module '{__name__}' has no attribute '{name}'")
    return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
