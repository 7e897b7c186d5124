import pytest
from helpers import CHOPPING

import oneshot_jax as oneshot


@pytest.mark.parametrize("setting", ["calibration.lessons", "protocol.pairs"])
def test_an_absurd_count_is_refused_before_any_work_unless_the_limit_is_raised(setting, monkeypatch):
    with pytest.raises(oneshot.OneshotError, match=rf"{setting} = 1,000,000,000.*ONESHOT_MAX_GROWTH"):
        oneshot.load_config(CHOPPING, {setting: 1e9})
    monkeypatch.setenv("ONESHOT_MAX_GROWTH", "inf")
    assert oneshot.load_config(CHOPPING, {setting: 1e9}).value(setting) == 10**9


def test_a_seed_is_no_count():
    assert oneshot.load_config(CHOPPING, {"seed": 20270105}).seed == 20270105
