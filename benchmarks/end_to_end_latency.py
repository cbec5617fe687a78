"""Seconds that a user waits, as whole processes, beside Stable-Baselines3 at the same job.

    python benchmarks/end_to_end_latency.py --peer-python .venv-peers/bin/python [--only TEXT…] [--rounds N]

Training is `--preset cleanrl`, and ends with a saved run and one evaluation episode.
Both sides keep their default threads.
"""

import os
import shlex
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import tyro

from trot.utils.formatting import format_count

BENCHMARKS_DIRECTORY = Path(__file__).absolute().parent
ONLY_AVX2 = {"ATEN_CPU_CAPABILITY": "avx2", "ONEDNN_MAX_CPU_ISA": "AVX2", "MKL_ENABLE_INSTRUCTIONS": "AVX2"}


class Job(NamedTuple):
    """What each side passes to its Python."""

    trot: str
    peer: str = ""  # empty if Stable-Baselines3 has no such feature


class Case(NamedTuple):
    name: str
    timed: list[Job]  # started together
    before: Job | None = None  # run first, in the same directory
    variables: dict[str, str] | None = None


def create_training_job(
    algorithm: str, steps: int, flags: str = "", trot_side: str = "", starts: int = 100, run: str = "run"
) -> Job:
    flags += f" --total-timesteps {steps} --run-dir {run}" + f" --learning-starts {starts}" * (algorithm != "ppo")
    trot_side += " --preset cleanrl --eval-frequency 0 --eval-episodes 1"
    return Job(f"-m {algorithm}_continuous {flags} {trot_side}", f"-m baseline_runner {algorithm} {flags}")


def generate_cases() -> Iterator[Case]:
    pendulum, narrow, wide = (
        f"--env-id {name}" for name in ("Pendulum-v1", "dummy_envs:Narrow-v0", "dummy_envs:Wide-v0")
    )
    cheetah = "--env-id HalfCheetahBulletEnv-v0"  # its episodes last as long whatever the policy
    trained = create_training_job("td3", 1000, pendulum, starts=1000)

    yield Case("`--help`", [Job("-m td3_continuous --help", "-m baseline_runner --help")])
    yield Case("TD3, the first step", [create_training_job("td3", 1, pendulum)])
    compiled = [create_training_job("td3", 104, pendulum, "--compile", run=run) for run in ("run", "earlier")]
    cache = {"TORCHINDUCTOR_CACHE_DIR": "cache"}
    yield Case("TD3, the first compiled updates, cold cache", compiled[:1], variables=cache)
    yield Case("TD3, the first compiled updates, warm cache", compiled[:1], before=compiled[1])
    for algorithm, steps in [
        ("td3", 5000),
        ("sac", 5000),
        ("ddpg", 5000),
        ("ppo", 6144),
    ]:  # whole rollouts, so that the work is equal
        yield Case(f"{algorithm.upper()}, {steps:,} Pendulum steps", [create_training_job(algorithm, steps, pendulum)])
    for count in (1, 64):
        yield Case(
            f"TD3, 1,536 Ant steps, {format_count(count, 'env')}",
            [create_training_job("td3", 1536, f"--num-envs {count}")],
        )
    for count in (1, 8, 64):
        job = create_training_job("ppo", 8192, f"--num-envs {count}", f"--num-steps {2048 // count}")
        yield Case(f"PPO, 8,192 Ant steps, {format_count(count, 'env')}", [job])
    yield Case("TD3, 1,000 steps, 400 observations", [create_training_job("td3", 1000, wide)])
    yield Case("PPO, 8,192 steps, 400 observations", [create_training_job("ppo", 8192, wide)])
    yield Case("TD3, 300 steps, 1024-1024", [create_training_job("td3", 300, f"{narrow} --hidden-sizes 1024 1024")])
    yield Case("PPO, 2,048 steps, 1024-1024", [create_training_job("ppo", 2048, f"{narrow} --hidden-sizes 1024 1024")])
    yield Case("TD3, 1,500 steps, fp32", [create_training_job("td3", 1500, narrow, "--precision fp32")])
    yield Case(
        "TD3, 1,500 steps, only AVX2",
        [create_training_job("td3", 1500, narrow, "--precision fp32")],
        variables=ONLY_AVX2,
    )
    no_compiler = cache | {"CXX": "missing"}
    yield Case(
        "TD3, 1,500 steps, no compiler", [create_training_job("td3", 1500, narrow, "--compile")], variables=no_compiler
    )
    yield Case(
        "TD3, 300 steps, two runs side by side", [create_training_job("td3", 300, narrow, run=run) for run in "ab"]
    )

    flags = f"{narrow} --num-envs 64"
    more = f"{flags} --total-timesteps {10**6 + 64}"
    resumed = Job(f"-m td3_continuous {more} --resume run", f"-m baseline_runner td3 {more} --resume --run-dir run")
    yield Case("Resuming and saving a 1M replay", [resumed], create_training_job("td3", 10**6, flags, starts=2 * 10**6))
    for name, run, flags, video in [
        (
            "Evaluating 10 HalfCheetah episodes",
            create_training_job("td3", 1, cheetah),
            f"--episodes 10 {cheetah}",
            False,
        ),
        ("Recording a Pendulum episode", trained, f"--episodes 1 {pendulum}", True),
    ]:
        trot_side, peer_side = f"-m trot eval run {flags}", f"-m baseline_runner eval --run-dir run {flags}"
        yield Case(name, [Job(trot_side + " --video out.mp4" * video, peer_side + " --video" * video)], run)
    yield Case("Plotting a run", [Job("-m trot plot run", "-m baseline_runner plot --run-dir run")], trained)
    for scale in (1, 10):
        yield from generate_feature_cases(scale, trained)


def generate_feature_cases(scale: int, trained: Job) -> Iterator[Case]:
    """Features without a peer, at a usual size times `scale`."""
    once, count = "--eval-frequency 0 --eval-episodes 1 --total-timesteps", 2 * scale
    script, seeds = BENCHMARKS_DIRECTORY.parent / "ppo_continuous.py", " ".join(map(str, range(count)))
    script_flags = f"--env-ids Pendulum-v1 -- {once} 1024"
    acting = f"import trot; policy = trot.load_policy('run'); [policy([1., 0., 0.]) for _ in range({10_000 * scale})]"
    ppo, steps, env_count = f"-m ppo_continuous {once}", 4096 * scale, 4 * scale
    custom_envs = f"--env-id custom_envs:make_pendulum --num-envs {env_count}"
    sweep = f"-m trot sweep {shlex.quote(str(script))} --seeds {seeds}"
    commands = {
        f"one shared policy, {steps:,} Tennis steps": f"{ppo} {steps} --env-id trot/Tennis-v0",
        f"{env_count} isolated envs, 4,096 steps": f"{ppo} 4096 {custom_envs}",
        f"a sweep of {count} runs of 1,024 steps": f"{sweep} {script_flags}",
    }
    for name, command in commands.items():
        yield Case(f"Feature: {name}", [Job(command)])
    yield Case(f"Feature: `load_policy` and {10_000 * scale:,} actions", [Job(f"-c {shlex.quote(acting)}")], trained)


def measure_seconds(case: Case, side: str, python: str) -> float:
    paths = os.pathsep.join(map(str, (BENCHMARKS_DIRECTORY, BENCHMARKS_DIRECTORY.parent)))
    variables = os.environ | {"PYTHONPATH": paths} | (case.variables or {})
    with tempfile.TemporaryDirectory() as directory, tempfile.TemporaryFile() as log:

        def run_together(jobs: list[Job]) -> float:
            start = time.perf_counter()
            commands = [[python, *shlex.split(getattr(job, side))] for job in jobs]
            processes = [
                subprocess.Popen(each, cwd=directory, env=variables, stdout=log, stderr=log) for each in commands
            ]
            if any([process.wait() for process in processes]):  # noqa: C419 (waits for all)
                log.seek(0)
                sys.exit(f"{case.name}: {side} failed\n{log.read().decode(errors='replace')}")
            return time.perf_counter() - start

        run_together([case.before] if case.before else [])
        return run_together(case.timed)


def main(peer_python: Path = Path(sys.executable), only: tuple[str, ...] = ("",), rounds: int = 1) -> None:
    pythons = {"trot": sys.executable, "peer": str(peer_python.absolute())}
    print("| | trot | Stable-Baselines3 | Times as fast |\n|---|---|---|---|")
    for case in generate_cases():
        if any(text in case.name for text in only):
            sides = list(pythons.items())[: 2 if case.timed[0].peer else 1]
            times = [[measure_seconds(case, side, python) for side, python in sides] for _ in range(rounds)]
            own, *peer = map(statistics.median, zip(*times, strict=True))
            comparison = f"{peer[0]:.1f} | {peer[0] / own:.2f}" if peer else " | "
            print(f"| {case.name} | {own:.1f} | {comparison} |", flush=True)


if __name__ == "__main__":
    tyro.cli(main, description=__doc__)
