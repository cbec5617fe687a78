"""Runs the benchmark's experiments through `trot sweep`, and records their results in benchmarks/results/.

    python benchmarks/run.py [NAME…]

A name may be a pattern, such as 'sac-*'. Run again, it skips what is finished and resumes the rest.
"""

import fnmatch
import shlex
import subprocess
import sys
from importlib import metadata
from pathlib import Path

import numpy as np
import tyro
from experiments import BENCHMARKS_DIRECTORY, CURVES_FILE, RUNS_FILE, Experiment, read_experiments, replace_rows

from trot.storage.event_reader import EVALUATION_TAG, read_curve
from trot.storage.run_directory import RunDirectory

SUMMARY_KEYS = "steps", "episodes", "stopped_early", "eval_return", "final_return", "wall_seconds"


def format_points(steps: np.ndarray, seconds: np.ndarray, returns: np.ndarray) -> list[dict[str, float]]:
    return [
        {"step": int(step), "seconds": round(elapsed), "return": round(float(value), 2)}
        for step, elapsed, value in zip(steps, seconds, returns, strict=True)
    ]


def record_results(experiment: Experiment, run_paths: list[Path]) -> None:
    """Replaces the experiment's rows. Of several runs with one seed, the last counts."""
    directories = {each.read_config()["args"]["seed"]: each for each in map(RunDirectory, run_paths)}
    runs, points = [], []
    for seed, directory in sorted(directories.items()):
        key, summary = {"experiment": experiment.name, "seed": seed}, directory.read_summary() or {}
        runs.append(
            key | {"release": metadata.version("trot")} | {name: round(summary[name], 2) for name in SUMMARY_KEYS}
        )
        points += [key | point for point in format_points(*read_curve(directory.path, EVALUATION_TAG))]
    replace_rows(RUNS_FILE, experiment.name, runs)
    replace_rows(CURVES_FILE, experiment.name, points if len(points) > len(runs) else [])


def main(names: tuple[str, ...] = ("*",), /, runs_dir: Path = Path("runs/benchmark")) -> None:
    experiments = [each for each in read_experiments() if any(fnmatch.fnmatch(each.name, name) for name in names)]
    if not experiments:
        sys.exit(f"error: no experiment of benchmarks/experiments.csv matches {' '.join(names)}")
    for experiment in experiments:
        directory = runs_dir / experiment.name
        command = [sys.executable, "-m", "trot", "sweep", str(BENCHMARKS_DIRECTORY.parent / experiment.script)]
        command += ["--env-ids", experiment.env_id, "--seeds", *experiment.seeds.split(), "--runs-dir", str(directory)]
        if status := subprocess.call([*command, "--", *shlex.split(experiment.flags)]):
            sys.exit(status)
        summaries = sorted(directory.glob("*/summary.json"), key=lambda file: file.stat().st_mtime)
        record_results(experiment, [file.parent for file in summaries])


if __name__ == "__main__":
    tyro.cli(main, description=__doc__)
