import json

import arviz_stats
import jax
import numpy as np
import pytest
from example_programs import ByHand, classes, labelled, normal
from helpers import CHOPPING
from numpyro.infer import Predictive
from scipy import stats

import oneshot_jax as oneshot
from oneshot_jax.report.reports import comparison_report
from oneshot_jax.testing import check_contract

DATA = labelled(classes(3, count=12, each=30))


BY_HAND = {"features": {"kind": "vectors"}, "model": ByHand(), "calibration": {"folds": 0}}


@pytest.mark.parametrize(
    ("fault", "failing"),
    [
        (None, set()),
        ("shifted", {"parameters", "predictions"}),
        ("narrowed", {"parameters"}),
        ("widened", {"parameters"}),
        ("the prior returned", {"parameters", "predictions"}),
        ("a wrong score", {"predictions"}),
    ],
)
def test_a_planted_fault_fails_the_answer_that_it_should(fault, failing, monkeypatch):
    monkeypatch.setattr("example_programs.FAULT", fault)
    result = oneshot.compare(BY_HAND, DATA)
    assert {name for name, answer in result.answers.items() if answer.holds is False} == failing
    assert result.agrees is (not failing)
    assert "closed form" not in result.candidate.name


@pytest.mark.parametrize(
    ("fault", "message"), [("a wrong score", "`score` give the declared"), ("narrowed", "`draw` give the declared")]
)
def test_the_contract_holds_a_fast_path_to_its_declaration(fault, message, monkeypatch):
    monkeypatch.setattr("example_programs.FAULT", fault)
    with pytest.raises(AssertionError, match=message):
        check_contract(BY_HAND, DATA)


def test_the_export_is_shaped_as_declared_and_serves_arviz():
    result = oneshot.compare(BY_HAND, DATA)
    tree, examples = result.reference.summary.to_arviz(), result.reference.summary.examples
    assert set(tree.children) == {
        "posterior", "log_likelihood", "log_prior", "observed_data", "sample_stats",
        "posterior_predictive", "prior", "prior_predictive",
    }  # fmt: skip
    mean = tree.posterior["mean"].values
    assert tree.posterior["mean"].dims == ("chain", "draw", "dimension")
    np.testing.assert_allclose(
        tree.log_likelihood["example"], stats.norm(mean[:, :, None], 0.5).logpdf(examples).sum(-1), rtol=1e-4
    )
    drawn = Predictive(lambda: ByHand().declare(None, None), {"mean": mean[0]})(jax.random.key(0))["example"]
    assert np.std(drawn[:, 0] - mean[0]) == pytest.approx(0.5, abs=0.05)
    assert len(arviz_stats.summary(tree)) == len(arviz_stats.psense(tree)["mean"]) == 3
    exact = [
        stats.norm(np.delete(examples, n, 0).sum(0) * 4 / 17, (1 / 17 + 0.25) ** 0.5).logpdf(examples[n])
        for n in range(5)
    ]
    assert arviz_stats.loo(tree).elpd == pytest.approx(np.sum(exact), abs=0.5)


def test_several_rivals_are_set_beside_the_first_with_intervals(tmp_path):
    far = BY_HAND | {"model": {"kind": "program", "program": normal, "whiten": False}}
    far |= {"prior": {"sites": {"mean": {"distribution": "Normal", "loc": 4, "scale": 0.3}}}}
    result = oneshot.compare(
        BY_HAND | {"features": {"kind": "vectors", "centred": False}}, DATA, against=[far, BY_HAND]
    )
    first, worse, other_units = result.as_json()["contenders"]
    examples = result.candidate.summary.examples

    def log_evidence(loc, scale):
        return stats.multivariate_normal(np.full(5, loc), scale**2 + 0.25 * np.eye(5)).logpdf(examples.T).sum()

    assert first["log_evidence"]["value"] == pytest.approx(log_evidence(0, 1), abs=0.05)
    assert worse["log_evidence"]["difference"] == pytest.approx(log_evidence(4, 0.3) - log_evidence(0, 1), abs=0.05)
    assert worse["log_predictive_density"]["interval"][1] < 0
    assert other_units["log_evidence"]["difference"] is None
    assert other_units["error"]["interval"][0] <= 0 <= other_units["error"]["interval"][1]
    comparison_report(result, tmp_path / "page.html")
    assert "favour" in result._repr_html_()


def test_vbem_is_judged_on_planted_data(cli, tmp_path):
    status, out, _ = cli("compare", "compare-synthetic", "--json", "--report", tmp_path / "page.html")
    found = json.loads(out)
    assert (status, found["agrees"]) == (0, True)
    assert found["reference"]["max_r_hat"] < 1.01
    assert min(found["reference"]["min_ess"], found["reference"]["min_tail_ess"]) > 400
    assert found["candidate"]["log_evidence"] >= max(found["candidate"]["bounds"]) - 0.05
    assert "Good enough for predictions? Yes" in (tmp_path / "page.html").read_text()


def test_a_run_that_has_not_mixed_gives_no_verdict(tmp_path):
    result = oneshot.compare("compare-synthetic", changes={"compare.max_seconds": 1e-3})
    assert (result.agrees, result.as_json()["verdict"], result.agreement) == (None, None, {})
    assert not result.as_json()["reference"]["converged"]
    comparison_report(result, tmp_path / "page.html")
    assert "did not converge" in (tmp_path / "page.html").read_text()


def test_choppings_closed_form_agrees_with_its_graph(symbols):
    result = oneshot.compare(CHOPPING, symbols, changes={"compare.shots": 1})
    assert result.agrees
    assert result.agreement["log_bayes_factors"]["mean_gap"] < 1e-3
    assert result.reference.summary.draws["label"].shape == (4, 1000, 64)


def test_a_prior_that_is_not_conjugate_is_refused_by_vbem():
    with pytest.raises(oneshot.OneshotError, match=r"VBEM needs a conjugate prior.*'svi' or 'nuts'"):
        oneshot.fit("compare-synthetic", changes={"prior.kind": "lkj", "inference.kind": "vbem"})
