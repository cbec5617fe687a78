"""Times trot's TD3 and SBX's to a return of 2500 on Ant, one run at a time, and records their curves.

    python benchmarks/time_to_return.py --peer-python .venv-peers/bin/python

It takes hours, on an idle machine. trot's seconds are those of its whole process; SBX's are as in zoo.py.
"""

import itertools
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

import tyro
from experiments import BENCHMARKS_DIRECTORY, TARGET_RETURN, TIME_TO_RETURN_FILE, read_rows, replace_rows
from run import format_points

from trot.storage.event_reader import EVALUATION_TAG, read_curve

type Points = list[dict[str, Any]]


def time_trot(flags: list[str], run_path: Path) -> Points:
    command = [sys.executable, BENCHMARKS_DIRECTORY.parent / "td3_continuous.py", "--env-id", "AntBulletEnv-v0"]
    start = time.perf_counter()
    subprocess.run([*map(str, command), *flags, "--run-dir", run_path], check=True)
    process_seconds = time.perf_counter() - start
    steps, seconds, returns = read_curve(run_path, EVALUATION_TAG)
    seconds = seconds + process_seconds - seconds[-1]  # adds the start-up and the exit
    return format_points(steps, seconds, returns)


def time_sbx(peer_python: Path, flags: list[str], curve_file: Path) -> Points:
    subprocess.run([peer_python, BENCHMARKS_DIRECTORY / "zoo.py", curve_file, *flags], check=True)
    return read_rows(curve_file)


def main(
    peer_python: Path,
    seeds: tuple[int, ...] = (21, 22),
    peer_seeds: tuple[int, ...] = (21,),
    runs_dir: Path = Path("runs/time-to-return"),
) -> None:
    runs_dir.mkdir(parents=True)  # must be new, since a resumed run would be timed only in part
    curves: dict[str, Points] = {"trot": [], "SBX": []}
    for seed_pair in itertools.zip_longest(seeds, peer_seeds):  # interleaved, since a machine's speed drifts
        for library, seed in zip(curves, seed_pair, strict=True):
            if seed is None:
                continue
            flags, path = ["--seed", str(seed), "--stop-at-return", str(TARGET_RETURN)], runs_dir / f"{library}-{seed}"
            points = time_trot(flags, path) if library == "trot" else time_sbx(peer_python, flags, path)
            curves[library] += [point | {"experiment": library, "seed": seed} for point in points]
            replace_rows(TIME_TO_RETURN_FILE, library, curves[library])


if __name__ == "__main__":
    tyro.cli(main, description=__doc__)
