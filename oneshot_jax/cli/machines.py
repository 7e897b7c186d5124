"""Joining the processes of a run on several machines."""

import os
import sys

lazy import jax

from oneshot_jax.runtime.errors import OneshotError

_process: int | None = None


def join(coordinator: str | None, processes: int | None, process_id: int | None, slurm: bool) -> None:
    """Every process computes the same result. Only the first prints it and writes files."""
    global _process
    given = [value is not None for value in (coordinator, processes, process_id)]
    if not slurm and not any(given):
        return
    if not slurm and not all(given):
        raise OneshotError("--coordinator, --processes and --process-id go together.")

    # Left to itself, JAX listens on every interface and probes for cloud clusters.
    method = "slurm" if slurm else "deactivate"
    jax.distributed.initialize(
        coordinator,
        processes,
        process_id,
        cluster_detection_method=method,
        coordinator_bind_address=coordinator,
    )
    # The collectives library announces its connections on the real stdout, which --json needs for itself.
    real_stdout = os.dup(1)
    os.dup2(2, 1)
    _process = jax.process_index()
    sys.stdout = open(os.devnull if _process else real_stdout, "w", buffering=1)  # noqa: SIM115


def is_first() -> bool:
    return not _process


def leave_at_once(status: int) -> None:
    """An ordinary exit would wait for the other processes, which may be waiting for this one."""
    if _process is not None:
        sys.stderr.flush()
        os._exit(status)
