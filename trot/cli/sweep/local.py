"""Runs jobs on this machine, as many at a time as its cores, memory and GPUs allow."""

import contextlib
import math
import subprocess

import psutil

from trot.cli.sweep.gpus import query_gpu_capacities, select_gpu
from trot.cli.sweep.job import Job
from trot.utils.console import print_message
from trot.utils.errors import TrotError
from trot.utils.resources import get_available_memory, get_cpu_count, require_memory
from trot.vector.placement import WORKER_BYTES


class LocalLauncher:
    def __init__(self, jobs: list[Job], workers: int | None) -> None:
        """`jobs` determine the number of workers. Only those given to `submit` run."""
        job_cpu_count = max(job.requested_cpu_count for job in jobs)
        memory = max(job.spec.memory_bytes for job in jobs) + WORKER_BYTES * (job_cpu_count - 1)
        max_workers = max(get_cpu_count() // job_cpu_count, 1)
        if workers and min(workers, len(jobs)) > max_workers:
            raise TrotError(
                f"--workers {workers} needs {workers * job_cpu_count} cores, and there are {get_cpu_count()}"
            )
        self.gpu_capacities = query_gpu_capacities() if any(job.spec.args["cuda"] for job in jobs) else {}
        gpu_limit = sum(self.gpu_capacities.values()) if self.gpu_capacities else math.inf
        default_workers = int(min(max_workers, get_available_memory() // memory, gpu_limit))
        self.workers = min(workers or max(default_workers, 1), len(jobs))
        require_memory(self.workers * memory, f"--workers {self.workers}")
        self.cpu_count = get_cpu_count() // self.workers
        self.queued: list[Job] = []
        self.blocked: set[Job] = set()
        self.running: dict[Job, subprocess.Popen[bytes]] = {}

    def submit(self, job: Job) -> None:
        job.cpu_count = self.cpu_count
        self.queued.append(job)

    def poll(self) -> list[Job]:
        """Starts a job for each free worker, and returns the running and queued jobs."""
        self.running = {job: process for job, process in self.running.items() if process.poll() is None}
        for job in self.queued.copy():
            if len(self.running) < self.workers and not self.is_locked(job):
                self.queued.remove(job)
                if self.gpu_capacities and job.spec.args["cuda"]:
                    job.gpu_id = select_gpu(self.gpu_capacities, [each.gpu_id for each in self.running])
                self.running[job] = job.start()
        return [*self.running, *self.queued]

    def is_locked(self, job: Job) -> bool:
        """A run of a killed sweep may still be saving its checkpoint."""
        try:
            with job.directory.acquire_lock() if job.directory.config_file.exists() else contextlib.nullcontext():
                return False
        except TrotError as error:
            if job not in self.blocked:
                self.blocked.add(job)
                print_message(f"Waiting, since {error}.")
            return True

    def cancel(self, job: Job) -> None:
        if job in self.running:
            job.request_stop()
        elif job in self.queued:
            self.queued.remove(job)

    def close(self) -> None:
        """Waits for the runs to save their checkpoints. A second Ctrl-C kills them."""
        try:
            for job in self.running:
                job.request_stop()
            for process in self.running.values():
                process.wait()
        finally:
            for process in self.running.values():
                if process.poll() is None:
                    for each in [*psutil.Process(process.pid).children(recursive=True), process]:
                        with contextlib.suppress(psutil.Error):
                            each.kill()
                    process.wait()
