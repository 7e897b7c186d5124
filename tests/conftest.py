import gc
import os
import tempfile
from pathlib import Path

import hypothesis
import pytest

# Set before JAX is imported, and inherited by workers and subprocesses, which then share compiled kernels.
if "ONESHOT_TEST_RUN" not in os.environ:
    _scratch = tempfile.TemporaryDirectory(prefix="oneshot-tests-")
    os.environ.update(
        ONESHOT_TEST_RUN="1",
        ONESHOT_CACHE=_scratch.name,
        JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS="0.2",
        OPENBLAS_NUM_THREADS="1",
    )
    # Tests are small, so optimising their kernels would take most of their time.
    os.environ.setdefault("XLA_FLAGS", "--xla_backend_optimization_level=0")
    os.environ.setdefault("JAX_COMPILATION_CACHE_DIR", f"{_scratch.name}/compiled")

gc.set_threshold(200_000, 20, 20)  # As the command line does.
hypothesis.settings.register_profile("quick", max_examples=15, deadline=None, derandomize=True, database=None)
hypothesis.settings.load_profile("quick")


@pytest.fixture(scope="session")
def real_data():
    folder = Path(os.environ.get("ONESHOT_TEST_DATA", Path(__file__).parents[2] / "shared/data"))
    if not (folder / "coil-100.zip").exists():
        pytest.skip("needs the real data sets: set ONESHOT_TEST_DATA to a folder of their zips")
    return folder


@pytest.fixture(scope="session")
def symbols():
    from oneshot_jax.data.symbols import generate

    data = generate(12)
    return data.only(data.classes[:24])


@pytest.fixture(scope="session")
def fitted(symbols):
    import helpers

    import oneshot_jax

    return oneshot_jax.fit(helpers.CHOPPING, symbols.only(symbols.classes[:20]))


@pytest.fixture(scope="session")
def unseen(symbols):
    return {label: [picture.source for picture in symbols.only([label]).pictures] for label in symbols.classes[20:]}


@pytest.fixture(scope="session")
def taught(fitted, unseen):
    return fitted.learn_many({label: pictures[0] for label, pictures in unseen.items()})


@pytest.fixture
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("ONESHOT_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture
def cli(monkeypatch, capsys):
    """Runs the command line in this process, and gives its exit status, stdout and stderr."""
    import logging
    import sys

    from oneshot_jax.cli import main

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["oneshot", *map(str, arguments)])
        monkeypatch.setattr(logging.getLogger("oneshot_jax"), "handlers", [logging.StreamHandler()])
        with pytest.raises(SystemExit) as stopped:
            main()
        gc.unfreeze()
        return (stopped.value.code, *capsys.readouterr())

    return run


@pytest.fixture(scope="session")
def dinov2():
    from oneshot_jax import OneshotError
    from oneshot_zoo.features.vit.weights import DINOV2, locate

    try:
        return locate(DINOV2, "dinov2")
    except OneshotError:
        pytest.skip("needs DINOv2's weights, from the cache or the network")
