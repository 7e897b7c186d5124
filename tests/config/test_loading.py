import pytest
from helpers import CHOPPING_TOML

import oneshot_jax as oneshot
from oneshot_jax.config import shipped


@pytest.mark.parametrize("name", shipped.configs())
def test_shipped_configs_are_valid_and_survive_a_round_trip(name):
    config = oneshot.load_config(name)
    assert oneshot.load_config(config.table()) == config


def test_a_byte_order_mark_crlf_and_whole_numbers_change_nothing(tmp_path):
    text = shipped.configs()["convnet"].read_text()
    (tmp_path / "a.toml").write_bytes(b"\xef\xbb\xbf" + text.replace("30.0", "30").replace("\n", "\r\n").encode())
    assert (
        oneshot.load_config(tmp_path / "a.toml").model.fingerprint()
        == oneshot.load_config("convnet").model.fingerprint()
    )


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("splits", "splitz", r"a\.toml: model\.splitz: .*Did you mean 'splits'"),
        ('"chopping"', '"choping"', r"a\.toml: model\.kind: .*Did you mean 'chopping'"),
        ("[calibration]", "[calibraton]", "calibraton: .*Did you mean 'calibration'"),
        ("= 64", "= 0", r"model\.splits: .*greater than or equal to 1 \(given: 0\)"),
        ("= 64", "= true", r"model\.splits: .*true or false"),
        (
            "[protocol]",
            '[prior]\nkind = "vague"\n[protocol]',
            r"a\.toml: prior\.kind: 'vague' is not a ChoppingPrior",
        ),
        ("[protocol]", "[prior]\nsam = 0.1\n[protocol]", r"prior\.sam: .*Did you mean 'same'"),
        ("= 64", "= ", "not valid TOML.*line 8"),
        ("= 64", "=\xa064", r"line 8.*splits =\\xa064"),
        ('"chopping"', "\u201cchopping\u201d", r"line 7.*\\u201cchopping"),
        ('"chopping"', '"CHOPPING"', "Did you mean 'chopping'"),
        ("[protocol]", "[priors]\n[protocol]", r"a\.toml: priors: .*Did you mean 'prior'"),
        ("= 64", "= 64\nprior = { same = 0.1 }\n[prior]\nlabel = 0.4", r"both as \[prior\] and in \[model\]"),
        ("lessons = 24", "shots = 1", r"calibration\.shots: must be a list"),
        ("[protocol]", '[data]\nsource = "data\\new"\n[protocol]', r"data\.source: .*backslash"),
        ("[protocol]", '[data]\nsource = ""\n[protocol]', r"data\.source: .*at least 1"),
        ("[protocol]", '[sweep]\n"model.splitz" = [1]\n[protocol]', r"a\.toml: sweep: .*Did you mean 'splits'"),
        ("[protocol]", '[sweep]\n"model.splits" = [1, 0]\n[protocol]', r"a\.toml: sweep: model\.splits: .*0"),
    ],
)
def test_faults_name_the_file_the_key_and_the_nearest_name(tmp_path, old, new, message):
    (tmp_path / "a.toml").write_text(CHOPPING_TOML.replace(old, new), "utf-8")
    with pytest.raises(oneshot.OneshotError, match=message):
        oneshot.load_config(tmp_path / "a.toml")


def test_paths_and_local_modules_are_found_beside_the_config(tmp_path):
    (tmp_path / "beside_config.py").write_text(
        "from oneshot_zoo.priors.coin_flips import CoinFlips\nclass Mine(CoinFlips): pass\n"
    )
    (tmp_path / "a.toml").write_text(
        CHOPPING_TOML + '[data]\nsource = "pictures"\n[prior]\nkind = "beside_config:Mine"\n'
    )
    config = oneshot.load_config(tmp_path / "a.toml").with_changes({"prior.same": 0.1})
    assert (config.data.source, type(config.model.prior).__name__, config.model.prior_same()) == (
        str(tmp_path / "pictures"),
        "Mine",
        0.1,
    )


def test_changing_a_kind_drops_the_old_kinds_settings():
    config = oneshot.load_config("chopping-coil100", {"model.learner.penalty": 2, "model.learner.kind": "ridge"})
    assert (config.model.learner.penalty, config.model.classes_per_split) == (2.0, 50)


def test_sweep_keys_need_no_quotes(tmp_path):
    (tmp_path / "a.toml").write_text(CHOPPING_TOML + "[sweep]\nmodel.splits = [1, 2]\n")
    assert oneshot.load_config(tmp_path / "a.toml").sweep == {"model.splits": (1, 2)}


def test_utf_16_as_powershell_writes_it_is_named(tmp_path):
    (tmp_path / "a.toml").write_text(CHOPPING_TOML, "utf-16")
    with pytest.raises(oneshot.OneshotError, match="Save the config as UTF-8"):
        oneshot.load_config(tmp_path / "a.toml")


def test_a_model_and_a_config_in_each_others_place_are_named():
    with pytest.raises(oneshot.OneshotError, match="a saved model, where a config is needed"):
        oneshot.load_config("photos")
    with pytest.raises(oneshot.OneshotError, match="a config, where a saved model is needed"):
        oneshot.load("chopping")
