"""Runs jobs on a launcher under one progress bar, for `trot sweep` and `trot tune`."""

import contextlib
import glob
import itertools
import math
import os
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from trot.cli.sweep.job import Job
from trot.cli.sweep.local import LocalLauncher
from trot.cli.sweep.plan import resolve_precision, save_snapshots
from trot.cli.sweep.slurm import SlurmLauncher
from trot.config.parser import parse_dataclass
from trot.config.validation import Count
from trot.utils.console import ProgressBar, print_message
from trot.utils.errors import TrotError
from trot.utils.formatting import find_executable, format_command, format_count, format_path
from trot.utils.resources import require_disk
from trot.utils.signals import StopRequest

DIRECTORY_BYTES, LOG_BYTES_PER_STEP = 5e6, 20
POLL_INTERVAL_SECONDS = 0.3

Launcher = LocalLauncher | SlurmLauncher


@dataclass(kw_only=True)
class RunnerArgs:
    env_ids: tuple[str, ...] = ()
    """the envs; by default, the script's own"""
    workers: Count | None = None
    """number of concurrent runs; None is as many as the cores, the memory and the GPUs allow"""
    runs_dir: str = "runs"
    """parent of the run directories"""
    keep_replay: bool = False
    """keep each finished run's replay buffer, so that the run can be extended"""
    slurm: tuple[str, ...] | None = None
    """run on a Slurm cluster, with these options for sbatch: partition=cpu time=120 ..."""

    @property
    def runs_path(self) -> Path:
        return Path(self.runs_dir).expanduser().absolute()


def parse_command[Args: RunnerArgs](cls: type[Args], argv: list[str], prog: str) -> tuple[Args, list[str]]:
    """Returns the command's own arguments, and the script's, which follow `--`."""
    own_argv = list(itertools.takewhile(lambda arg: arg != "--", argv))
    return parse_dataclass(cls, own_argv, prog=prog), argv[len(own_argv) + 1 :]


def create_launcher(args: RunnerArgs, jobs: list[Job]) -> Launcher:
    """Rejects jobs that exceed the memory or the disk space, before anything is written."""
    launcher = (
        LocalLauncher(jobs, args.workers)
        if args.slurm is None
        else SlurmLauncher(jobs, args.workers, args.slurm, args.runs_path / ".slurm")
    )
    replay_sizes = sorted((job.spec.replay_bytes for job in jobs), reverse=True)
    active_bytes = sum(replay_sizes[: launcher.workers])  # each is on the disk twice while its checkpoint is replaced
    base_bytes = sum(DIRECTORY_BYTES + LOG_BYTES_PER_STEP * job.total_steps for job in jobs)
    kept_bytes = sum(replay_sizes) if args.keep_replay else active_bytes
    require_disk(base_bytes + active_bytes + kept_bytes, args.runs_path, format_count(len(jobs), "run"))
    save_snapshots(jobs)
    return launcher


def poll_launcher(launcher: Launcher, stop: StopRequest) -> Iterator[set[Job]]:
    """Yields the active jobs at intervals, and exits the program on a stop signal."""
    while not stop.signal:
        yield set(launcher.poll())
        time.sleep(POLL_INTERVAL_SECONDS)
    print_message("Stopping the runs, which save their checkpoints. The same command resumes.")
    raise SystemExit(128 + stop.signal)


def run_jobs(args: RunnerArgs, jobs: list[Job]) -> None:
    """Skips the jobs that have finished, and raises if any other fails."""
    precision = resolve_precision(jobs, is_local=args.slurm is None)
    if pending := [job for job in jobs if not job.finished]:
        launcher = create_launcher(args, pending)
        resumed_count = sum(job.directory.config_file.exists() for job in pending)
        print_message(
            f"{format_count(len(jobs), 'run')}: {len(jobs) - len(pending)} finished, {resumed_count} to resume, "
            f"{len(pending) - resumed_count} to start; {launcher.workers} at a time"
            + (f", in {precision}." if precision else ".")
        )
        if not args.keep_replay:
            size = math.ceil(max(job.spec.replay_bytes for job in pending) / 1e6)
            print_message(f"Each finished run drops its replay (up to {size:,} MB), unless you give --keep-replay.")
        for job in pending:
            job.extra_args.append("--keep-replay" if args.keep_replay else "--no-keep-replay")
            launcher.submit(job)
        wait_for_jobs(launcher, pending)
    if failed := [job for job in jobs if not job.finished]:
        logs = ", ".join(format_path(job.log_file) for job in failed)
        raise TrotError(
            f"{len(failed)} of {format_count(len(jobs), 'run')} failed; the same command retries them. See {logs}"
        )


def wait_for_jobs(launcher: Launcher, jobs: list[Job]) -> None:
    bar = ProgressBar(sum(job.read_step() for job in jobs), sum(job.total_steps for job in jobs))
    previous, failure_count = set(jobs), 0
    with StopRequest() as stop, contextlib.closing(bar), contextlib.closing(launcher):
        for active in poll_launcher(launcher, stop):
            for job in previous - active:
                if not job.finished:
                    failure_count += 1
                    print_message(job.format_failure())
            status = f"{len(jobs) - len(active)}/{len(jobs)} runs" + f", {failure_count} failed" * bool(failure_count)
            bar.update(sum(job.read_step() for job in jobs), status)
            if not (previous := active):
                break


def format_plot_command(jobs: list[Job], runs_dir: Path) -> str:
    """One pattern for each variant's seeds, in the jobs' order, so that the first is the baseline."""
    digests = dict.fromkeys(job.directory.path.name.rpartition("__")[2] for job in jobs)
    patterns = [f"{glob.escape(format_path(runs_dir))}{os.sep}*__{digest}" for digest in digests]
    return format_command(find_executable("trot"), "plot", *patterns, "--out", "curves.png")
