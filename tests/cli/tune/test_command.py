"""`trot tune`, with real processes."""

import json
from pathlib import Path

import psutil
import pytest
from harness import read_config, read_saved_step, wait_for_exit, wait_until
from sweeps import INTERRUPTIBLE, MARKER_STEP, TD3, TROT, build_argv, list_runs, start_process

from trot.cli.plot.runs import format_env


@pytest.mark.slow
@pytest.mark.usefixtures("user_script", "forked_runs")
def test_killed_search_resumes_prunes_and_compares_on_new_seeds():
    flags = INTERRUPTIBLE | {"learning_rate": "log:1e-4:1e-2"}
    command = [*TROT, "tune", *build_argv("--trials", "4", "--seeds", "7", "--workers", "1", **flags)]
    process = start_process(*command)
    wait_until(Path("marker").exists)
    children = psutil.Process(process.pid).children()
    process.kill()
    wait_for_exit(process)
    wait_until(lambda: all(not each.is_running() or each.status() == psutil.STATUS_ZOMBIE for each in children))
    (file,) = Path("runs/.tune").glob("*/trials.json")
    first_run = file.with_name("trial-0__env-0")
    assert MARKER_STEP <= read_saved_step(first_run) < 200

    # Three recorded trials with unreachable returns make the resumed one fall below them.
    (first,) = json.loads(file.read_text())["trials"]
    env = format_env(read_config(first_run)["args"])
    record = {"state": "complete", "evaluations": {env: [[0], [99]]}, "planned_step_count": 200}
    others = [
        first | record | {"number": i, "scores": {env: i}, "params": {"learning_rate": i / 1000}} for i in (1, 2, 3)
    ]
    file.write_text(json.dumps({"trials": [first, *others]}))
    status, output = wait_for_exit(start_process(*command))
    assert status == 0, output
    assert "3 complete, 1 pruned, 0 failed" in output and "| defaults | 1 | 200 |" in output
    assert output.rstrip().endswith("--learning-rate=0.003")
    settings = [(config["args"]["seed"], config["args"]["learning_rate"]) for config in map(read_config, list_runs())]
    assert sorted(settings) == sorted([(7, TD3.module.Args.learning_rate), (7, 0.003)])
