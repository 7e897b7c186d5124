import os
import signal
from unittest import mock

import jax
import pytest

from oneshot_jax import OneshotError
from oneshot_jax.runtime import kernels


@pytest.mark.parametrize("backend", ["cpu", "gpu", "tpu"])
def test_options_that_tune_the_cpu_go_to_no_other_compiler(backend):
    """`make gpu-compile` runs a GPU's compiler itself."""
    with mock.patch.object(jax, "default_backend", return_value=backend), mock.patch.object(jax, "jit") as jit:
        kernels.jitted(abs)
    assert bool(jit.call_args.kwargs["compiler_options"]) == (backend == "cpu")


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_worker_is_told_the_remedy_and_does_not_hang(taught, unseen):
    pictures = next(iter(unseen.values()))
    before = taught.predict(pictures)
    if not (child := os.fork()):
        signal.alarm(30)
        try:
            taught.predict(pictures)
        except OneshotError as error:
            os._exit(0 if "spawn" in str(error) else 1)
        finally:
            os._exit(1)
    assert os.waitpid(child, 0)[1] == 0
    assert [p.log_bayes_factors for p in taught.predict(pictures)] == [p.log_bayes_factors for p in before]
