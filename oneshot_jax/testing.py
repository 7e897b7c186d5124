"""Checks for plugin authors: that a model, prior or features keep the promises that the framework relies on."""

import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from oneshot_jax.config.loading import load_config
from oneshot_jax.plugin import Function, Settings
from oneshot_jax.recognition.recognizer import Recognizer, load
from oneshot_jax.training import fit, open_data
lazy from oneshot_jax.workflow.fast_paths import check_declaration

_LABEL = "taught"


def _factors(recognizer: Recognizer, pictures: Any) -> np.ndarray:
    return np.array([prediction.log_bayes_factors[_LABEL] for prediction in recognizer.predict(pictures)], float)


def _local_code(settings: Any) -> list[Any]:
    if isinstance(settings, Function):
        return [settings.partition(":")[0] if settings != Function.of(settings.function) else settings.function] * (
            ":" in settings
        )
    if not isinstance(settings, Settings):
        return []
    own = [kind.partition(":")[0]] if ":" in (kind := getattr(settings, "kind", "")) else []
    return own + [code for member in settings.members() for code in _local_code(member)]


def check_contract(config: Any, data: Any = None, *, changes: Mapping[str, Any] | None = None) -> None:
    """Fit on all classes but one, teach that one, and raise `AssertionError` at the first broken promise.

    Arguments are as for `fit`. The last class must have at least four pictures.
    """
    config = load_config(config, changes)
    dataset = open_data(config, data)
    own = dataset.only(dataset.classes[-1:]).pictures
    known = dataset.without(dataset.classes[-1:])
    examples, same, others = own[:2], own[2:14], known.thinned(2).pictures[:12]
    queries, fitted = [*same, *others], fit(config, known)
    taught = fitted.learn(_LABEL, examples)
    factors = _factors(taught, queries)

    def check(promise: str, again: np.ndarray, expected: np.ndarray = factors) -> None:
        np.testing.assert_allclose(again, expected, rtol=1e-3, atol=1e-3, err_msg=f"Broken promise: {promise}")

    assert np.isfinite(factors).all(), "Broken promise: scores of ordinary pictures are finite"
    assert factors[: len(same)].mean() > factors[len(same) :].mean(), "Broken promise: a class outscores others"
    assert np.isfinite(_factors(fitted.learn(_LABEL, examples[:1]), queries)).all(), (
        "Broken promise: one example is enough"
    )
    check("the order of queries does not matter", _factors(taught, queries[::-1])[::-1])
    check("the batching of queries does not matter", _factors(taught, queries[-1:]), factors[-1:])
    check(
        "the order of teaching does not matter",
        _factors(fitted.learn(_LABEL, examples[1]).learn(_LABEL, examples[0]), queries),
    )
    check("the seed decides the model", _factors(fit(config, known).learn(_LABEL, examples), queries))
    with tempfile.TemporaryDirectory() as folder:
        taught.save(path := Path(folder) / "model.safetensors")
        loaded = load(path, _local_code(config))
    check("saving and loading change nothing", _factors(loaded, queries))
    check(
        "a loaded model can learn more",
        _factors(loaded.learn(_LABEL, same[0]), others),
        _factors(taught.learn(_LABEL, same[0]), others),
    )
    for number in range(len(getattr(taught.scorer.model, "factors", [None]))):
        if (scorer := taught.scorer.factor(number)).model.defines("declare"):
            check_declaration(scorer, examples, same)
