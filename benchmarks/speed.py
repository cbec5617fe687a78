"""Steps per second on Ant at equal work: `--preset cleanrl` beside SBX and Stable-Baselines3.

    python benchmarks/speed.py td3 --peer-python .venv-peers/bin/python

The configurations alternate, each in a fresh process. Timing starts well into
learning, after every library has compiled. `--only SBX` times just trot and SBX.
"""

import re
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Literal

import tyro

from trot import RunArgs
from trot.acceleration.mixed_precision import uses_bf16
from trot.storage.event_reader import CLOCK_TAG, read_curve

BENCHMARKS_DIRECTORY = Path(__file__).parent
LEARNING_STARTS, TIMED_FROM = 1000, 2048  # spans are whole rollouts of PPO


def measure_trot_speed(algorithm: str, total: int, flags: str) -> float:
    with tempfile.TemporaryDirectory() as directory:
        arguments = "--preset cleanrl --compile --eval-frequency 0 --eval-episodes 1"
        arguments += f" --learning-starts {LEARNING_STARTS}" * (algorithm != "ppo")
        command = [
            sys.executable,
            str(BENCHMARKS_DIRECTORY.parent / f"{algorithm}_continuous.py"),
            *arguments.split(),
            *flags.split(),
        ]
        subprocess.run(
            [*command, "--total-timesteps", str(total), "--run-dir", directory], check=True, capture_output=True
        )
        steps, seconds, _ = read_curve(Path(directory), CLOCK_TAG)
    first = steps.searchsorted(TIMED_FROM)
    return (steps[-1] - steps[first]) / (seconds[-1] - seconds[first])


def measure_peer_speed(algorithm: str, total: int, python: str, library: str) -> float:
    arguments = f"--library {library} --learning-starts {LEARNING_STARTS} --timed-from {TIMED_FROM} --episodes 1"
    command = [
        python,
        str(BENCHMARKS_DIRECTORY / "baseline_runner.py"),
        algorithm,
        *arguments.split(),
        "--total-timesteps",
        str(total),
    ]
    output = subprocess.run(command, check=True, capture_output=True, text=True).stdout
    return float(re.findall(r"^speed (\S+)", output, re.MULTILINE)[0])


def main(
    algorithm: Literal["td3", "sac", "ddpg", "ppo"],
    /,
    peer_python: str = sys.executable,
    rounds: int = 3,
    only: tuple[str, ...] = (),
) -> None:
    total = TIMED_FROM * (5 if algorithm == "ppo" else 2)
    configurations = {
        "trot": lambda: measure_trot_speed(algorithm, total, ""),
        "SBX": lambda: measure_peer_speed(algorithm, total, peer_python, "sbx"),
        "trot --threads 1": lambda: measure_trot_speed(algorithm, total, "--threads 1"),
        "Stable-Baselines3": lambda: measure_peer_speed(algorithm, total, peer_python, "stable_baselines3"),
    }
    if uses_bf16(RunArgs()):
        configurations["trot --precision fp32"] = lambda: measure_trot_speed(algorithm, total, "--precision fp32")
    configurations = {name: configurations[name] for name in ("trot", "SBX", *(only or configurations))}
    speeds: dict[str, list[float]] = {name: [] for name in configurations}
    for _ in range(rounds):
        for name, measure in configurations.items():
            speeds[name].append(measure())
    medians = {name: statistics.median(each) for name, each in speeds.items()}
    print("| | Steps per second | Each round | To SBX |\n|---|---|---|---|")
    for name, median in medians.items():
        each = ", ".join(f"{speed:.0f}" for speed in speeds[name])
        print(f"| {name} | {median:.0f} | {each} | {median / medians['SBX']:.2f} |")


if __name__ == "__main__":
    tyro.cli(main, description=__doc__)
