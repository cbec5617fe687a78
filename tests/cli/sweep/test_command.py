"""`trot sweep`, with real processes."""

import os
import re
import shlex
import signal
from pathlib import Path

import psutil
import pytest
from harness import read_config, read_files, read_saved_step, read_summary, wait_for_exit, wait_until
from sweeps import INTERRUPTIBLE, MARKER_STEP, TROT, build_argv, list_runs, start_process

from trot import TrotError
from trot.cli.plot.command import run as trot_plot
from trot.cli.sweep.command import run as trot_sweep

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("user_script")]


@pytest.mark.usefixtures("forked_runs")
def test_sweep_continues_after_a_failure_and_skips_finished_runs(capsys):
    with pytest.raises(TrotError, match=r"1 of 2 runs failed.*runs/logs/.*learning_rate=1e\+30__7__\w+\.log$"):
        trot_sweep(build_argv("--seeds", "7", learning_rate=("1e30", "1e-3")))
    assert re.search("drops its replay.*--keep-replay.*Failed: .*error: at step", capsys.readouterr().out, re.S)
    finished, failed = list_runs()
    assert read_summary(finished)["steps"] == 100 and not (failed / "summary.json").exists()
    assert read_config(finished)["args"]["precision"] != "auto"
    assert read_config(finished)["args"]["label"] == "from sibling"

    before = read_files("runs")
    trot_sweep(build_argv("--seeds", "7", learning_rate=("0.001", "1e-3")))
    assert read_files("runs") == before
    trot_plot(shlex.split(capsys.readouterr().out.partition(" plot ")[2]))
    assert Path("curves.png").exists()


@pytest.mark.usefixtures("forked_dry_runs")
def test_interrupted_sweep_saves_and_resumes_from_its_snapshot(user_script):
    command = [*TROT, "sweep", *build_argv("--seeds", "1", "2", "--workers", "1", **INTERRUPTIBLE)]
    process = start_process(*command)
    wait_until(Path("marker").exists)
    children = psutil.Process(process.pid).children(recursive=True)
    os.killpg(process.pid, signal.SIGINT)
    status, output = wait_for_exit(process)
    assert status == 130 and "Traceback" not in output
    assert children and not any(child.is_running() for child in children)
    (first,) = list_runs()
    saved_step = read_saved_step(first)
    assert MARKER_STEP <= saved_step < 200

    Path("marker").unlink()
    process = start_process(*command)
    wait_until(Path("marker").exists)
    user_script.write_text("raise SystemExit('an incomplete edit')")
    status, output = wait_for_exit(process)
    assert status == 0 and "1 to resume, 1 to start" in output
    assert [read_summary(run)["steps"] for run in list_runs()] == [200, 200]
    assert [resume["step"] for resume in read_config(first)["resumes"]] == [saved_step]


@pytest.mark.usefixtures("forked_runs")
def test_queued_run_rejects_a_module_that_was_edited_during_the_sweep():
    argv = build_argv("--seeds", "1", "2", "--workers", "1", **INTERRUPTIBLE | {"total_timesteps": 9999})
    process = start_process(*TROT, "sweep", *argv)
    wait_until(Path("marker").exists)
    (first,) = list_runs()
    Path("sibling.py").write_text("LABEL = 'edited'")
    Path("runs/logs", f"{first.name}.stop").touch()
    assert "has changed since the sweep started" in wait_for_exit(process)[1]
    assert list_runs() == [first]


def test_invalid_value_stops_the_sweep_before_any_run():
    with pytest.raises(TrotError, match=r"my variant\.py: --gamma must be between"):
        trot_sweep(build_argv(gamma=(0.9, 2)))
    assert not Path("runs").exists()
