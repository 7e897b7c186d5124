"""Joining the processes of a run on several machines."""

import os
import re
import socket
import sys
import time

lazy import jax

from oneshot_jax.runtime import limits
from oneshot_jax.runtime.errors import OneshotError, note

_process: int | None = None


def _from_slurm() -> tuple[str, int, int]:
    """JAX can read these itself, but then listens on every interface and gives each process one GPU."""
    try:
        nodes, job, tasks, task = (
            os.environ[f"SLURM_{n}"] for n in ("STEP_NODELIST", "JOB_ID", "NTASKS", "PROCID")
        )
    except KeyError as error:
        raise OneshotError(
            f"--slurm needs {error.args[0]}, which is not set. Start the command with srun."
        ) from None
    first = re.sub(r"\[(\d+)[^]]*]", r"\1", nodes).partition(",")[0]  # node[07-09,12],other
    port = os.environ.get("JAX_COORDINATOR_PORT") or 61440 + int(job) % 4096
    return f"{first}:{port}", int(tasks), int(task)


def _slurm_gpus() -> list[int] | None:
    """This task's share of its node's GPUs. `None` is all that it can see."""
    tasks, local = len(os.environ.get("SLURM_GTIDS", "").split(",")), int(os.environ.get("SLURM_LOCALID", 0))
    gpus = len(os.environ.get("CUDA_VISIBLE_DEVICES", "").split(","))
    if tasks == 1 or "SLURM_GPUS_PER_TASK" in os.environ or "JAX_LOCAL_DEVICE_IDS" in os.environ:
        return None
    if "CUDA_VISIBLE_DEVICES" not in os.environ:
        return [local]
    return list(range(local, gpus, tasks)) if gpus >= tasks else None


def _host_and_port(address: str) -> tuple[str, int]:
    host, _, port = address.rpartition(":")
    if not (host and port.isdecimal() and 0 < int(port) < 2**16):
        raise OneshotError(
            f"The coordinator's address must be HOST:PORT, such as first-host:7000, not '{address}'."
        )
    return host.strip("[]"), int(port)


def _check_free(address: str) -> None:
    try:
        family, *_, resolved = socket.getaddrinfo(*_host_and_port(address), type=socket.SOCK_STREAM)[0]
        socket.create_server(resolved, family=family).close()
    except (OSError, UnicodeError) as error:
        remedy = "It must be a free port of the machine that runs process 0."
        raise OneshotError(f"Cannot listen at {address}: {error}. {remedy}") from error


def _wait_for(address: str) -> None:
    started, told = time.monotonic(), False
    while True:
        try:
            return socket.create_connection(_host_and_port(address), timeout=5).close()
        except (socket.gaierror, UnicodeError) as error:
            raise OneshotError(f"Cannot find the coordinator {address}: {error}.") from error
        except OSError as error:
            waited, subject = time.monotonic() - started, f"No coordinator answers at {address} ({error})"
            limits.WAIT.check(waited, subject, "Check the address, and that process 0 is running.")
        if waited > 5 and not told:
            note(f"Waiting for process 0 at {address}.")
            told = True
        time.sleep(0.2)


def join(coordinator: str | None, processes: int | None, process_id: int | None, slurm: bool) -> None:
    """Every process computes the same result. Only the first prints it and writes files."""
    global _process
    given = coordinator, processes, process_id
    if slurm:
        given = tuple(found if one is None else one for one, found in zip(given, _from_slurm(), strict=True))  # type: ignore[assignment]
    coordinator, processes, process_id = given
    if given == (None, None, None):
        return
    if coordinator is None or processes is None or process_id is None:
        raise OneshotError("--coordinator, --processes and --process-id go together.")
    if not 0 <= process_id < processes:
        raise OneshotError(f"--process-id must be from 0 to one less than --processes, not {process_id}.")

    # JAX aborts on a wrong address, so it is tried first.
    listening = os.environ.get("JAX_COORDINATOR_BIND_ADDRESS", coordinator)
    _wait_for(coordinator) if process_id else _check_free(listening)
    jax.config.update("jax_enable_preemption_service", False)  # It swallows SIGTERM.
    jax.distributed.initialize(
        coordinator,
        processes,
        process_id,
        local_device_ids=_slurm_gpus() if slurm else None,
        # Left to itself, JAX probes for cloud clusters and listens on every interface.
        cluster_detection_method="deactivate",
        coordinator_bind_address=listening,
        initialization_timeout=int(min(limits.WAIT.value(), 10**6)),
    )
    # The collectives library announces its connections on the real stdout, which --json needs for itself.
    real_stdout = os.dup(1)
    os.dup2(2, 1)
    _process = process_id
    sys.stdout = open(os.devnull if _process else real_stdout, "w", buffering=1, errors=sys.stdout.errors)  # noqa: SIM115


def is_first() -> bool:
    return not _process


def leave_at_once(status: int) -> None:
    """An ordinary exit would wait for the other processes, which may be waiting for this one."""
    if _process is not None:
        sys.stderr.flush()
        os._exit(status)
