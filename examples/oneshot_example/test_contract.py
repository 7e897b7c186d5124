from pathlib import Path

from oneshot_jax.testing import check_contract


def test_the_model():
    check_contract(Path(__file__).with_name("spherical.toml"))


def test_the_prior():
    check_contract("compare-synthetic", changes={"prior": {"kind": "rigid"}})
