"""Checks for plugin authors: that a model, prior or features keep the promises that the framework relies on."""

import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import jax
import numpy as np
lazy from numpyro import handlers

from oneshot_jax.config.loading import load_config
from oneshot_jax.recognition.recognizer import Recognizer, load
from oneshot_jax.runtime import trees
from oneshot_jax.training import fit, open_data

_LABEL = "taught"


def _factors(recognizer: Recognizer, pictures: Any) -> np.ndarray:
    return np.array([prediction.log_bayes_factors[_LABEL] for prediction in recognizer.predict(pictures)], float)


def _local_modules(table: Any) -> list[str]:
    if not isinstance(table, dict):
        return []
    own = [table["kind"].partition(":")[0]] if ":" in table.get("kind", "") else []
    return own + [module for value in table.values() for module in _local_modules(value)]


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
        loaded = load(path, _local_modules(config.table()))
    check("saving and loading change nothing", _factors(loaded, queries))
    check(
        "a loaded model can learn more",
        _factors(loaded.learn(_LABEL, same[0]), others),
        _factors(taught.learn(_LABEL, same[0]), others),
    )
    if config.model.is_declared():
        _check_declaration(taught, examples)


def _check_declaration(taught: Recognizer, examples: Any) -> None:

    scorer = taught.scorer
    with jax.enable_x64(True):
        program = handlers.seed(scorer.model.declare, 0)
        sites = handlers.trace(program).get_trace(scorer.knowledge, trees.to_host(scorer.codes(examples)))
    draws = scorer.model.draw(scorer.knowledge, taught.lessons[_LABEL].posterior, 3, 0)
    assert any(site.get("is_observed") for site in sites.values()), (
        "Broken promise: `declare` observes the examples"
    )
    assert draws.keys() & sites.keys(), "Broken promise: `draw` names the sites that `declare` does"
    for name in draws.keys() & sites.keys():
        assert draws[name].shape == (3, *np.shape(sites[name]["value"])), (
            f"Broken promise: draws of '{name}' have its shape"
        )
