import sys

import pytest
from helpers import CHOPPING_TOML

import oneshot_jax as oneshot
from oneshot_jax.runtime import source_code
from oneshot_zoo.chopping.model import Chopping

PLUGIN = """
from oneshot_zoo.chopping.model import Chopping
import edited_sign

class Signed(Chopping):
    def score(self, knowledge, posterior, queries):
        return edited_sign.SIGN * super().score(knowledge, posterior, queries)
"""
SWEEP = {"sweep.protocol.shots": [1], "calibration.folds": 0}


def test_a_sweep_runs_again_when_a_module_that_its_plugin_imports_has_changed(symbols, tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    (tmp_path / "edited_model.py").write_text(PLUGIN)
    (config := tmp_path / "a.toml").write_text(CHOPPING_TOML.replace('"chopping"', '"edited_model:Signed"'))

    def error(sign):
        (tmp_path / "edited_sign.py").write_text(f"SIGN = {sign}")
        for module in ("edited_model", "edited_sign"):
            sys.modules.pop(module, None)
        return oneshot.evaluate(config, symbols, changes=SWEEP).error

    assert error(1) + error(-1) == pytest.approx(1)


def test_a_built_in_models_results_are_filed_under_the_code_of_both_packages():
    fingerprint = Chopping().fingerprint()
    assert source_code.as_imported("oneshot_zoo") in fingerprint
    assert source_code.as_imported("oneshot_jax")[:64] in fingerprint


def test_any_file_of_a_package_changes_its_digest(tmp_path, monkeypatch):
    (inner := tmp_path / "edited_package/inner").mkdir(parents=True)
    monkeypatch.syspath_prepend(tmp_path)
    __import__("edited_package")
    digests = []
    for text in ("x = 1", "x = 2", "x = 1"):
        (inner / "helper.py").write_text(text)
        digests.append(source_code.on_disk("edited_package.model"))
    assert digests[0] == digests[2] != digests[1]
