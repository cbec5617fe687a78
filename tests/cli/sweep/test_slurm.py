"""`trot sweep --slurm`, on a one-node cluster in its own network namespace."""

from pathlib import Path

import pytest
from harness import read_config, read_saved_step, read_summary
from one_node_slurm import run_on_cluster
from sweeps import INTERRUPTIBLE, MARKER_STEP, TROT, build_argv, list_runs

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("user_script", "forked_dry_runs")]


def test_preempted_job_resumes_and_arrays_respect_the_size_limit():
    options = "--slurm", "partition=low", "time=1:00:00", "job-name=mine"
    argv = build_argv("--seeds", "1", "2", "3", *options, **INTERRUPTIBLE)
    status, output = run_on_cluster("preempt", *TROT, "sweep", *argv)
    assert status == 0, output
    assert [read_summary(run)["steps"] for run in list_runs()] == [200] * 3
    resumed_steps = [resume["step"] for run in list_runs() for resume in read_config(run)["resumes"]]
    assert resumed_steps and MARKER_STEP <= max(resumed_steps) < 200
    assert "Calling checkpoint" in Path("runs/.slurm/1_0_0_log.out").read_text()
    assert "--job-name=mine" in Path("runs/.slurm/1_submission.sh").read_text()


def test_interrupt_cancels_the_jobs_which_save():
    argv = build_argv("--seeds", "1", "2", "--workers", "1", "--slurm", **INTERRUPTIBLE | {"total_timesteps": 9999})
    status, output = run_on_cluster("interrupt", *TROT, "sweep", *argv)
    assert status == 130, output
    (run,) = list_runs()
    assert MARKER_STEP <= read_saved_step(run) < 9999
