"""Every socket here is on loopback."""

import socket

import jax
import pytest

from oneshot_jax import OneshotError
from oneshot_jax.cli import machines


@pytest.fixture
def taken():
    """An address that is in use, and at which nothing answers."""
    with socket.socket() as holder:
        holder.bind(("127.0.0.1", 0))
        yield f"127.0.0.1:{holder.getsockname()[1]}"


@pytest.mark.parametrize(
    ("address", "process", "message"),
    [
        ("127.0.0.1", 0, "must be HOST:PORT"),
        ("127.0.0.1:70000", 1, "must be HOST:PORT"),
        (None, 0, "Cannot listen"),
        (None, 1, "No coordinator answers"),
        (None, 2, "--process-id must be"),
    ],
)
def test_a_wrong_address_gives_a_message(cli, taken, monkeypatch, address, process, message):
    monkeypatch.setenv("ONESHOT_MAX_WAIT_SECONDS", "0")
    status, _, err = cli("--coordinator", address or taken, "--processes", 2, "--process-id", process, "list")
    assert (status, message in err) == (2, True)


def test_an_unknown_host_gives_a_message(monkeypatch):
    def unknown(*_, **__):
        raise socket.gaierror(socket.EAI_NONAME, "Name or service not known")

    monkeypatch.setattr(socket, "getaddrinfo", unknown)
    with pytest.raises(OneshotError, match="Cannot find the coordinator"):
        machines.join("localhost:7000", 2, 1, False)


@pytest.mark.parametrize(("tasks_here", "gpus"), [("0", None), ("0,1", [0, 2])])
def test_slurm_listens_at_the_first_nodes_address_only_and_uses_every_gpu(monkeypatch, tasks_here, gpus):
    def initialize(*arguments, **options):
        raise InterruptedError(arguments, options)

    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    slurm = {"STEP_NODELIST": "127.0.0.[1-3,7],other", "JOB_ID": 5, "NTASKS": 4, "PROCID": 0, "GTIDS": tasks_here}
    environment = {"JAX_COORDINATOR_PORT": port, "CUDA_VISIBLE_DEVICES": "0,1,2,3"}
    for name, value in (environment | {f"SLURM_{name}": value for name, value in slurm.items()}).items():
        monkeypatch.setenv(name, str(value))
    monkeypatch.setattr(jax.distributed, "initialize", initialize)
    with pytest.raises(InterruptedError) as called:
        machines.join(None, None, None, slurm=True)
    arguments, options = called.value.args
    assert arguments == (options["coordinator_bind_address"], 4, 0) == (f"127.0.0.1:{port}", 4, 0)
    assert (options["local_device_ids"], options["cluster_detection_method"]) == (gpus, "deactivate")


def test_slurm_outside_srun_says_so(cli, monkeypatch):
    monkeypatch.delenv("SLURM_STEP_NODELIST", raising=False)
    status, _, err = cli("--slurm", "list")
    assert (status, "srun" in err) == (2, True)
