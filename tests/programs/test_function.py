import sys

import numpy as np
import numpyro
import pytest
from example_programs import classes, config, fitted, labelled, normal, raw_scores
from numpy.testing import assert_allclose
from numpyro.distributions import LogNormal, Normal, Poisson

import oneshot_jax as oneshot

VECTORS = classes(3, count=6, each=6)
SOURCE = """\
import numpyro
from numpyro.distributions import Normal

def program(examples):
    mean = numpyro.sample("mean", Normal(0, 1).expand([examples.shape[1]]).to_event(1))
    with numpyro.plate("examples", len(examples)):
        numpyro.sample("example", Normal(mean, {noise}).to_event(1), obs=examples)
"""
CONFIG = """\
[data]
source = "known.npz"
[features]
kind = "vectors"
[model]
kind = "program"
program = "of_my_own:program"
whiten = false
[calibration]
folds = 0
[prior.sites.mean]
distribution = "Laplace"
scale = 0.7
"""


def test_a_config_names_a_program_that_a_saved_model_may_not_import(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    (tmp_path / "of_my_own.py").write_text(SOURCE.format(noise=0.5))
    (tmp_path / "mine.toml").write_text(CONFIG)
    np.savez("known.npz", **dict(zip(("features", "labels"), labelled(VECTORS), strict=True)))
    shown = [" ".join(line.split()) for line in cli("show", "mine.toml")[1].splitlines()]
    assert "# mean latent (3) Laplace(scale=0.7), from the config" in shown
    assert "# example observed (examples, 3) Normal(scale=0.5, ...)" in shown
    taught = oneshot.fit("mine.toml").learn("it", VECTORS[0, :1])
    taught.save("mine.safetensors")
    del sys.modules["of_my_own"]
    with pytest.raises(oneshot.OneshotError, match="--plugin of_my_own"):
        oneshot.load("mine.safetensors")
    assert "of_my_own" not in sys.modules
    function = taught.config.model.program.function
    for recognizer in (taught, oneshot.load("mine.safetensors", [function])):
        assert recognizer.predict(VECTORS[0, 1])[0].probability == taught.predict(VECTORS[0, 1])[0].probability
    (tmp_path / "of_my_own.py").write_text(SOURCE.format(noise=2.5))
    with pytest.raises(oneshot.OneshotError, match="has changed since"):
        oneshot.load("mine.safetensors", ["of_my_own"]).predict(VECTORS[0, 1])


def unobserved(examples):
    numpyro.sample("example", Normal(numpyro.sample("mean", Normal()), 1))


def misshapen(examples):
    numpyro.sample("example", Normal(numpyro.sample("mean", Normal().expand([5])), 1), obs=examples)


def without_events(examples):
    mean = numpyro.sample("mean", Normal().expand([7]))
    with numpyro.plate("examples", len(examples)):
        numpyro.sample("example", Normal(mean, 1), obs=examples)


def negative_scale(examples):
    numpyro.sample("example", Normal(0, numpyro.sample("scale", Normal())), obs=examples)


def outside_support(examples):
    numpyro.sample("example", LogNormal(numpyro.sample("mean", Normal())), obs=-abs(examples))


def endless(examples):
    numpyro.sample("example", Normal(numpyro.sample("count", Poisson(2.0)), 1), obs=examples)


def looping(examples):
    mean = numpyro.sample("mean", Normal())
    for number, example in enumerate(examples):
        numpyro.sample(f"example{number}", Normal(mean, 1), obs=example)


def with_numpy(examples):
    numpyro.sample("example", Normal(np.exp(numpyro.sample("mean", Normal())), 1), obs=examples)


def with_numpy_on_a_param(examples):
    scale = np.sqrt(numpyro.param("variance", 1.0))
    numpyro.sample("example", Normal(numpyro.sample("mean", Normal()), scale), obs=examples)


@pytest.mark.parametrize(
    ("program", "message"),
    [
        (unobserved, "no observed site.*mean, example"),
        (misshapen, r"site 'example'.*shape \(2, 3\).*\(5,\)"),
        (without_events, "site 'example'"),
        (negative_scale, "not finite at the site 'example'"),
        (outside_support, "not finite at the site 'example'"),
        (endless, "site 'count'.*cannot be summed"),
        (looping, "site 'example2'.*plate"),
        (with_numpy_on_a_param, r"np.sqrt.*jax.numpy"),
        (with_numpy, r"np.exp.*jax.numpy"),
    ],
)
def test_a_bad_program_is_told_where(program, message):
    with pytest.raises(oneshot.OneshotError, match=message):
        fitted(program, VECTORS)


@pytest.mark.parametrize(
    ("sites", "message"),
    [
        ({"maen": {"distribution": "Normal"}}, "no site is named 'maen'. Did you mean 'mean'"),
        ({"example": {"distribution": "Normal"}}, "'example' is observed"),
        ({"mean": {"distribution": "Laplase"}}, "site 'mean'.*Did you mean 'Laplace'"),
        ({"mean": {"distribution": "Normal", "sigma": 1}}, "site 'mean'.*no keyword 'sigma'"),
        ({"mean": {"distribution": "Normal", "scale": -1}}, "site 'mean'.*invalid scale"),
        ({"mean": {"distribution": "Normal", "loc": [0, 1]}}, r"'mean' has shape \(3,\)"),
    ],
)
def test_a_bad_site_prior_is_named(sites, message):
    with pytest.raises(oneshot.OneshotError, match=message):
        fitted(normal, VECTORS, prior={"sites": sites})


def test_what_a_program_cannot_take_is_refused():
    with pytest.raises(oneshot.OneshotError, match="VBEM needs conjugate sufficient statistics"):
        fitted(normal, VECTORS, inference={"kind": "vbem"})
    with pytest.raises(oneshot.OneshotError, match="'vague' is not a prior for this model"):
        oneshot.load_config(config(normal, prior={"kind": "vague"}))


def test_nuts_learns_and_a_run_that_has_not_converged_is_an_error():
    expected = raw_scores(fitted(normal, VECTORS), VECTORS[0, :1], VECTORS[:, 1])
    assert_allclose(
        raw_scores(fitted(normal, VECTORS, inference={"kind": "nuts"}), VECTORS[0, :1], VECTORS[:, 1]),
        expected,
        atol=0.01,
    )
    hurried = oneshot.fit(
        config(normal, inference={"kind": "nuts"}), labelled(VECTORS), changes={"model.max_seconds": 1e-9}
    )
    with pytest.raises(oneshot.OneshotError, match=r"NUTS did not converge.*site 'mean'"):
        hurried.learn("it", VECTORS[0, :1])
