import json
import os
import socket
import subprocess
import sys
import threading
import time

import jax
import numpy as np
import pytest
from helpers import CHOPPING_TOML, python, write_folder

import oneshot_jax as oneshot
from oneshot_jax.runtime.cache import Checkpoint
from oneshot_jax.runtime.threads import is_abandoned, thread_map
from oneshot_zoo.chopping.predictors import Predictors

ON_CPU = os.environ | {"JAX_PLATFORMS": "cpu"}


def on_two_processes(arguments_of, caches, program=("-m", "oneshot_jax")):
    """Each one's stdout."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = f"127.0.0.1:{free.getsockname()[1]}"
    cluster = [sys.executable, *program, "--coordinator", address, "--processes", "2", "--process-id"]
    processes = [
        subprocess.Popen(
            [*cluster, str(n), *arguments_of(n)], env=ON_CPU | {"ONESHOT_CACHE": str(cache)}, stdout=subprocess.PIPE
        )
        for n, cache in enumerate(caches)
    ]
    try:
        printed = [process.communicate(timeout=200)[0] for process in processes]
        assert [process.returncode for process in processes] == [0, 0]
    finally:
        for process in processes:
            process.kill()
    return printed


@pytest.fixture
def job(symbols, tmp_path):
    learner = "splits = 20\nlearner = { kind = 'cmim-perceptron', selected = 64, pictures = 128 }"
    (tmp_path / "a.toml").write_text(CHOPPING_TOML.replace("splits = 64", learner))
    return tmp_path / "a.toml", write_folder(tmp_path / "known", symbols)


@pytest.mark.skipif(jax.default_backend() != "cpu", reason="compares bits with processes that run on the CPU")
def test_two_processes_resume_the_first_ones_checkpoint_and_give_the_model_that_one_does(
    job, own_cache, tmp_path, monkeypatch
):
    with monkeypatch.context() as patch:
        patch.setattr(Checkpoint, "is_due", lambda self: self.resume(Predictors) is None)
        patch.setattr(Checkpoint, "clear", lambda self: None)
        alone = oneshot.fit(*job).scorer
    assert len(list((own_cache / "checkpoints").iterdir())) == 1
    fit = ["fit", job[0], "--data", job[1], "-o"]
    on_two_processes(lambda n: [*fit, tmp_path / f"{n}.safetensors"], [own_cache, tmp_path / "other"])
    together = oneshot.load(tmp_path / "0.safetensors").scorer
    jax.tree.map(np.testing.assert_array_equal, *((s.knowledge, s.calibration) for s in (together, alone)))
    assert not (tmp_path / "1.safetensors").exists()
    assert not list((own_cache / "checkpoints").iterdir())


def test_episodes_divide_between_processes_without_changing_the_result(job, tmp_path):
    evaluate = ["evaluate", job[0], "--data", job[1], "--json", "--report", tmp_path / "page.html"]
    first, second = on_two_processes(lambda _: evaluate, [tmp_path] * 2)
    assert (tmp_path / "page.html").exists()
    for together, alone in zip(json.loads(first)["rows"], oneshot.evaluate(*job).rows, strict=True):
        assert [together["error"], together["log_loss"]] == pytest.approx([alone.error, alone.log_loss], abs=1e-4)
    assert not second


SHARES = """
import sys, jax, numpy as np
from oneshot_jax import OneshotError
from oneshot_jax.cli import machines
from oneshot_jax.data.pictures import Picture
from oneshot_jax.fitting.extraction import extract
from oneshot_jax.model import Features
machines.join(sys.argv[2], 2, int(sys.argv[6]), False)

class Marked(Features):
    def prepare(self, picture):
        if picture.name == "7":
            raise OneshotError("7 is broken")
        return np.array([int(picture.name), jax.process_index()], np.float64)
    def extractor(self, state):
        return lambda batch: batch

pictures, features = [Picture(str(n), None) for n in range(8)], Marked.model_construct()
rows = extract(features, None, pictures[:5])
assert (rows.tolist(), rows.dtype) == ([[n, n % 2] for n in range(5)], np.float64)
try:
    sys.exit(f"no fault in {extract(features, None, pictures)}")
except OneshotError as error:
    assert str(error) == "7 is broken"
"""


def test_each_process_extracts_a_share_and_all_get_every_row_or_the_fault(tmp_path):
    on_two_processes(lambda _: [], [tmp_path] * 2, ["-c", SHARES])


def test_one_failure_tells_the_jobs_still_running_to_stop():
    started, told = threading.Event(), []

    def job(fails):
        if fails:
            started.wait(20)
            raise KeyboardInterrupt
        started.set()
        told.append(any(time.sleep(0.01) or is_abandoned() for _ in range(2000)))

    with pytest.raises(KeyboardInterrupt):
        list(thread_map(job, [True, False], least=2))
    assert told == [True]
    assert list(thread_map(lambda _: is_abandoned(), range(3), least=2)) == [False] * 3


def test_jobs_restarts_and_queries_divide_among_devices_without_changing_scores():
    program = """
import jax
import oneshot_jax as oneshot
from oneshot_jax.runtime.devices import job_map
from oneshot_jax.runtime.kernels import kernel
from oneshot_zoo.constellation.planted import generate
assert {result.device for result in job_map(kernel(lambda x: x + 1), range(6))} == set(jax.devices())
data = generate(8)
changes = {"calibration.folds": 0, "inference.start": "random"}
taught = oneshot.fit("compare-synthetic", data, changes=changes).learn("a", data.pictures[:3])
print(*(p.log_bayes_factors["a"] for n in (11, 24) for p in taught.predict(data.pictures[4:n])))"""
    one, three = (
        np.array(python("-c", program, env=ON_CPU | {"JAX_NUM_CPU_DEVICES": n}).split(), float) for n in "13"
    )
    np.testing.assert_allclose(three, one, atol=1e-4)
