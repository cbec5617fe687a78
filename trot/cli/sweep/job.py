"""One run of a sweep: its process, its log and its progress."""

import contextlib
import json
import os
import subprocess
import sys
from dataclasses import dataclass, field
from pathlib import Path

from trot.cli.sweep.gpus import VISIBLE_DEVICES_VARIABLE
from trot.config.grid import join_flags
from trot.storage.run_directory import RunDirectory
from trot.training.dry_run import JobSpec
from trot.training.supervision import SUPERVISION_VARIABLE
from trot.utils.formatting import format_path
from trot.utils.resources import CPU_COUNT_VARIABLE


@dataclass(eq=False)
class Job:
    source: bytes
    snapshot: Path  # a copy of `source`, so that editing the script does not affect queued jobs
    script_directory: Path  # contains the modules that the script imports
    spec: JobSpec
    seed: int
    directory: RunDirectory
    extra_args: list[str] = field(default_factory=list)
    cpu_count: int = 1
    gpu_id: str | None = None  # the only GPU that the run sees; None inherits this process's
    last_step: int = 0

    @property
    def log_file(self) -> Path:
        return self.directory.path.parent / "logs" / f"{self.directory.path.name}.log"

    @property
    def stop_file(self) -> Path:
        return self.log_file.with_suffix(".stop")

    @property
    def finished(self) -> bool:
        return self.directory.summary_file.exists()

    @property
    def total_steps(self) -> int:
        return self.spec.args["total_timesteps"]

    @property
    def requested_cpu_count(self) -> int:
        return (self.spec.args["threads"] or 1) + (self.spec.args["env_workers"] or 0)

    def format_failure(self) -> str:
        last_line = get_last_line(self.log_file.read_bytes()) if self.log_file.exists() else ""
        return f"Failed: {format_path(self.log_file)}: {last_line}"

    def read_step(self) -> int:
        with contextlib.suppress(OSError, ValueError):  # the run may be rewriting the file
            self.last_step = json.loads(self.directory.progress_file.read_bytes())["step"]
        return self.total_steps if self.finished else self.last_step

    def request_stop(self) -> None:
        """The run saves a checkpoint and exits."""
        self.stop_file.touch()

    def start(self) -> subprocess.Popen[bytes]:
        """Starts or resumes the run in a new session, so that the terminal's signals reach only the sweep."""
        option = "--resume" if self.directory.config_file.exists() else "--run-dir"
        argv = [
            *join_flags(self.spec.flags),
            *self.extra_args,
            f"--seed={self.seed}",
            f"{option}={self.directory.path}",
        ]
        limits = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", CPU_COUNT_VARIABLE), str(self.cpu_count))
        limits |= {VISIBLE_DEVICES_VARIABLE: self.gpu_id} if self.gpu_id else {}
        settings = {"stop_file": str(self.stop_file), "parent_pid": os.getpid(), "code_digests": self.spec.code_digests}
        self.log_file.parent.mkdir(parents=True, exist_ok=True)
        self.stop_file.unlink(missing_ok=True)
        with self.log_file.open("ab") as log:
            return subprocess.Popen(
                [sys.executable, self.snapshot, *argv],
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=subprocess.STDOUT,
                env=create_environment(self.script_directory) | limits | {SUPERVISION_VARIABLE: json.dumps(settings)},
                start_new_session=True,
                creationflags=getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0),  # the equivalent on Windows
            )


def create_environment(script_directory: Path) -> dict[str, str]:
    paths = [str(script_directory), *filter(None, [os.environ.get("PYTHONPATH")])]
    return os.environ | {"PYTHONPATH": os.pathsep.join(paths)}


def get_last_line(output: bytes) -> str:
    return output.decode(errors="replace").strip().rpartition("\n")[2]
