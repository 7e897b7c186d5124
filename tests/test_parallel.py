import os
import socket
import subprocess
import sys

import jax
import numpy as np
from helpers import CHOPPING_TOML, python, write_folder

import oneshot_jax as oneshot

ON_CPU = os.environ | {"JAX_PLATFORMS": "cpu"}


def test_two_processes_on_loopback_give_the_model_that_one_does(symbols, tmp_path):
    (tmp_path / "a.toml").write_text(CHOPPING_TOML)
    learner = "model.learner={kind='cmim-perceptron', selected=64, pictures=128}"
    fit = [
        "fit",
        tmp_path / "a.toml",
        "--data",
        write_folder(tmp_path / "known", symbols),
        "--set",
        learner,
        "--set",
        "model.splits=20",
    ]
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = f"127.0.0.1:{free.getsockname()[1]}"
    cluster = [
        sys.executable,
        "-m",
        "oneshot_jax",
        "--coordinator",
        address,
        "--processes",
        "2",
        "--process-id",
    ]
    processes = [
        subprocess.Popen([*cluster, str(n), *fit, "-o", tmp_path / f"{n}.safetensors"], env=ON_CPU)
        for n in range(2)
    ]
    try:
        assert [process.wait(200) for process in processes] == [0, 0]
    finally:
        for process in processes:
            process.kill()
    python("-m", "oneshot_jax", *fit, "-o", tmp_path / "alone.safetensors", env=ON_CPU)
    together, alone = (oneshot.load(tmp_path / f"{name}.safetensors").scorer for name in ("0", "alone"))
    jax.tree.map(np.testing.assert_array_equal, together.knowledge, alone.knowledge)
    assert not (tmp_path / "1.safetensors").exists()


def test_restarts_and_queries_divide_among_devices_without_changing_scores():
    program = """
import oneshot_jax as oneshot
from oneshot_zoo.constellation.planted import generate
data = generate(8)
changes = {"calibration.folds": 0, "inference.start": "random"}
taught = oneshot.fit("compare-synthetic", data, changes=changes).learn("a", data.pictures[:3])
print(*(p.log_bayes_factors["a"] for p in taught.predict(data.pictures[4:11])))"""
    one, three = (
        np.array(python("-c", program, env=ON_CPU | {"JAX_NUM_CPU_DEVICES": n}).split(), float) for n in "13"
    )
    np.testing.assert_allclose(three, one, atol=1e-4)
