"""Lists this machine's GPUs without torch, and assigns runs to them."""

import itertools
import math
import os
import subprocess
from typing import NamedTuple

VISIBLE_DEVICES_VARIABLE = "CUDA_VISIBLE_DEVICES"
GPU_BYTES_PER_RUN = 2**30  # an estimate for a CUDA context, its library workspaces and small networks
QUERY_TIMEOUT_SECONDS = 30


class Gpu(NamedTuple):
    device_index: str
    uuid: str
    capacity: float  # the number of runs that fit in its free memory; infinite if that is unknown


def query_gpus() -> list[Gpu]:
    """Empty if nvidia-smi is missing or fails."""
    command = ["nvidia-smi", "--query-gpu=index,uuid,memory.free", "--format=csv,noheader,nounits"]
    try:
        output = subprocess.check_output(command, text=True, stderr=subprocess.DEVNULL, timeout=QUERY_TIMEOUT_SECONDS)
    except OSError, subprocess.SubprocessError:
        return []
    rows = [line.split(", ") for line in output.splitlines() if line.count(", ") == 2]
    return [
        Gpu(index, uuid, int(free_mib) * 2**20 // GPU_BYTES_PER_RUN if free_mib.isdigit() else math.inf)
        for index, uuid, free_mib in rows
    ]


def query_gpu_capacities() -> dict[str, float]:
    """The capacity of each visible GPU, by the value of CUDA_VISIBLE_DEVICES that selects it."""
    gpus = query_gpus()
    if VISIBLE_DEVICES_VARIABLE not in os.environ:
        return {gpu.uuid: gpu.capacity for gpu in gpus}  # CUDA may number the GPUs differently from nvidia-smi
    entries = map(str.strip, os.environ[VISIBLE_DEVICES_VARIABLE].split(","))
    # CUDA ignores the entries from the first invalid one, such as -1.
    gpu_ids = itertools.takewhile(lambda entry: entry.isdigit() or entry.startswith(("GPU-", "MIG-")), entries)
    return {
        gpu_id: next(
            (gpu.capacity for gpu in gpus if gpu_id == gpu.device_index or gpu.uuid.startswith(gpu_id)), math.inf
        )
        for gpu_id in gpu_ids
    }


def select_gpu(capacities: dict[str, float], assigned_ids: list[str | None]) -> str:
    """The GPU with the fewest runs, preferring those below their capacity. `assigned_ids` has one entry per run."""
    run_counts = {gpu_id: assigned_ids.count(gpu_id) for gpu_id in capacities}
    return min(capacities, key=lambda gpu_id: (run_counts[gpu_id] >= capacities[gpu_id], run_counts[gpu_id]))
