"""The benchmark's experiments, and the CSV files that hold their results."""

import csv
import itertools
from pathlib import Path
from typing import Any, NamedTuple

BENCHMARKS_DIRECTORY = Path(__file__).absolute().parent
RUNS_FILE, CURVES_FILE, TIME_TO_RETURN_FILE = (
    BENCHMARKS_DIRECTORY / "results" / f"{name}.csv" for name in ("runs", "curves", "time-to-return")
)
TARGET_RETURN = 2500  # on Ant


class Experiment(NamedTuple):
    name: str
    script: str
    env_id: str
    flags: str
    seeds: str
    measure: str  # a column of runs.csv: final_return, eval_return, steps or episodes
    reference: str = ""  # a published result, as text
    table: str = ""  # the table that lists it, if not that of its script


# Each factor's flags: as in the defaults, and changed.
ABLATION_FACTORS = {
    "annealing in the first half of the run": ("--anneal-steps 25000", "--anneal-steps None"),
    "discount warm-up": ("--gamma-warmup 75000", "--gamma-warmup 0"),
    "the actor uses both critics": ("--actor-uses-both-critics", "--no-actor-uses-both-critics"),
    "one update per step, against one in two": ("--updates-per-step 1", "--updates-per-step 0.5"),
}
ABLATION_COLUMNS = 2, 4, 7, 3  # of the Hadamard matrix of order 8, one for each factor
ABLATION_ENV_IDS = [
    *(f"{name}BulletEnv-v0" for name in ("Ant", "HalfCheetah", "Hopper", "Walker2D")),
    *("trot/Reacher-v0", "Hopper-v4", "dm_control/cheetah-run-v0", "dm_control/walker-run-v0"),
]


def create_ablation() -> dict[Experiment, list[int]]:
    """A foldover design: each task runs one row of levels (1 is changed) and its complement."""
    design = {}
    for (row, env_id), complement in itertools.product(enumerate(ABLATION_ENV_IDS), (0, 1)):
        levels = [((row & column).bit_count() + complement) % 2 for column in ABLATION_COLUMNS]
        flags = [choices[level] for choices, level in zip(ABLATION_FACTORS.values(), levels, strict=True)]
        flags += ["--total-timesteps 5e4 --eval-frequency 0", *["--action-repeat 2"] * env_id.startswith("dm_control")]
        name = f"ablation-{row}-{complement}"
        experiment = Experiment(name, "td3_continuous.py", env_id, " ".join(flags), "101", "final_return")
        design[experiment._replace(table="ablation")] = levels
    return design


def read_rows(file: Path) -> list[dict[str, str]]:
    return list(csv.DictReader(file.read_text(encoding="utf-8").splitlines()))


def replace_rows(file: Path, experiment_name: str, rows: list[dict[str, Any]]) -> None:
    lines = file.read_text(encoding="utf-8").splitlines()
    kept = [row for row in csv.DictReader(lines) if row["experiment"] != experiment_name]
    with file.open("w", encoding="utf-8", newline="") as stream:
        writer = csv.DictWriter(stream, lines[0].split(","), lineterminator="\n")
        writer.writeheader()
        writer.writerows(sorted(kept + rows, key=lambda row: row["experiment"]))


def read_experiments() -> list[Experiment]:
    return [*(Experiment(**row) for row in read_rows(BENCHMARKS_DIRECTORY / "experiments.csv")), *create_ablation()]
