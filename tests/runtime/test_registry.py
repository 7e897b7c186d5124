import json
import os
import subprocess
import sys
import zipfile

import pytest
from helpers import ROOT, python

from oneshot_jax.runtime import registry
from oneshot_jax.testing import check_contract
from oneshot_zoo.chopping.model import Chopping

EXAMPLE = ROOT / "examples/oneshot_example"


@pytest.fixture
def site(tmp_path, monkeypatch):
    """A folder on the path, as if packages were installed there."""
    monkeypatch.syspath_prepend(tmp_path)
    registry._installed.cache_clear()
    yield tmp_path
    registry._installed.cache_clear()


def wheel(project, folder):
    python("-m", "hatchling", "build", "-t", "wheel", "-d", folder, cwd=project)
    return zipfile.ZipFile(next(folder.glob("*.whl")))


def test_the_example_package_is_listed_evaluated_and_checked(site, cli):
    wheel(EXAMPLE, site / "dist").extractall(site)
    listed = json.loads(cli("list", "--json")[1])
    assert "spherical" in listed["models"]
    assert "rigid" in listed["priors"]
    assert json.loads(cli("evaluate", EXAMPLE / "spherical.toml", "--json")[1])["error"] < 0.3
    changes = ("prior.kind=rigid", "inference.start=random", "protocol.repeats=1")
    found = cli("evaluate", "compare-synthetic", "--json", *(f"--set={change}" for change in changes))[1]
    assert json.loads(found)["error"] < 0.1
    assert len((EXAMPLE / "oneshot_example/spherical.py").read_text().splitlines()) < 15
    check_contract(EXAMPLE / "spherical.toml")


def test_broken_and_duplicate_plugins_are_named_and_harm_no_others(site, cli):
    (info := site / "bad-1.dist-info").mkdir()
    (info / "METADATA").write_text("Name: bad\nVersion: 1\n")
    (info / "entry_points.txt").write_text(
        "[oneshot_jax.priors]\nbroken = no_such_module:Prior\nvague = json:JSONDecoder\n"
    )
    status, out, err = cli("list", "--check")
    assert (status, "lkj" in out) == (0, True)
    assert "'broken' (no_such_module:Prior) is broken" in err
    assert "'vague' is registered twice" in err
    assert cli("show", "background-centred")[0] == 0


class Forgetful(Chopping):
    def score(self, knowledge, posterior, queries):
        scores = super().score(knowledge, posterior, queries)
        return scores - scores.mean()


def test_the_contract_catches_a_model_whose_scores_depend_on_the_batch(symbols):
    from helpers import CHOPPING

    import oneshot_jax as oneshot

    with pytest.raises(AssertionError, match="batching of queries"):
        check_contract(oneshot.load_config(CHOPPING).replace(model=Forgetful(splits=64)), symbols)


def test_the_wheel_holds_everything_and_works_outside_the_checkout(tmp_path):
    built = wheel(ROOT, tmp_path / "dist")
    wanted = {
        "oneshot_jax/configs/photos.safetensors",
        "oneshot_jax/report/page.html",
        "oneshot_zoo/common/cmim.py",
    }
    assert wanted < set(built.namelist())
    built.extractall(tmp_path / "site")
    program = "from oneshot_jax.config import shipped; print(shipped.configs()['chopping'])"
    found = subprocess.check_output(
        [sys.executable, "-c", program], cwd=tmp_path, env=os.environ | {"PYTHONPATH": "site"}, text=True
    )
    assert "site" in found


def test_show_gives_a_local_plugins_settings(cli, monkeypatch):
    monkeypatch.chdir(ROOT / "examples/oneshot_example")
    status, out, _ = cli("show", "oneshot_example.rigid:Rigid")
    assert (status, out.startswith("oneshot_example.rigid:Rigid (priors)"), " = " in out) == (0, True, True)
    assert cli("show", "json:loads")[0] == 2
