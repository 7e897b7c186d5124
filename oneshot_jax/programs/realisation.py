"""Which code does a model's work under its settings."""

from typing import Any

from oneshot_jax.model import Model
from oneshot_jax.plugin import Settings
from oneshot_jax.runtime.errors import OneshotError, note
lazy from oneshot_jax.programs.inferred import Inferred


def realised(model: Model) -> Model:
    """The model itself where its fast path serves, and otherwise inference on its declaration."""
    model = model.resolved()
    if model.has_fast_path():
        return model
    if not model.defines("declare"):
        fault = (
            "takes no [inference] and no [prior.sites]" if model.defines("learn") else "must define learn and score"
        )
        raise OneshotError(f"The model '{model.kind}' is not declared as a generative model, so it {fault}.")
    return Inferred.of(model)


def announce_inference(settings: Any) -> None:
    """Say so wherever a prior has taken a model off its usual inference."""
    is_model = isinstance(settings, Model) and settings.defines("learn") and settings.inference is None
    if is_model and not settings.keeps_conjugacy():
        method = getattr(settings, "general_inference", "importance")
        note(f"This prior is not conjugate for '{settings.kind}', so its declaration is inferred by '{method}'.")
    for member in settings.members() if isinstance(settings, Settings) else ():
        announce_inference(member)
