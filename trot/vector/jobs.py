"""The jobs that create, check and step a group of training envs in an executor."""

import statistics
import time
from typing import Any, NamedTuple

import numpy as np
import psutil

from trot.utils.seeding import seed_global_rngs
from trot.vector.env_factory import EnvFactory
from trot.vector.env_group import EnvGroup, StepResult, compute_done
from trot.vector.spaces import Spaces
from trot.vector.vector_group import create_group
from trot.vector.wrappers import Statistics


class GroupDescription(NamedTuple):
    spaces: Spaces
    env_count: int
    time_limit: int | None
    render_modes: tuple[str, ...]
    statistics: list[Statistics]


def get_private_bytes(worker_state: object = None) -> int:
    memory = psutil.Process().memory_info()
    return memory.rss - getattr(memory, "shared", 0)


def takes_num_envs(worker_state: dict[str, Any], factory: EnvFactory) -> bool:
    return factory.takes_num_envs()


def start_group(worker_state: dict[str, Any], factory: EnvFactory, count: int, seed: int) -> GroupDescription:
    if previous := worker_state.pop("training", None):
        previous.close()
    seed_global_rngs(seed)
    group = worker_state["training"] = create_group(factory, count, seed)
    render_modes = tuple(map(str, group.envs[0].metadata.get("render_modes") or ()))
    return GroupDescription(
        group.spaces, group.count, group.get_time_limit(), render_modes, group.monitor.get_statistics()
    )


def check_group(worker_state: dict[str, Any], seed: int) -> None:
    """Raises unless a reset and a step return valid values. Normalizing wrappers do not count them."""
    group = worker_state["training"]
    initial_statistics = group.monitor.get_statistics()
    measure_step_seconds(group, seed, step_count=1)
    group.discard_autoresets()
    if initial_statistics:
        group.monitor.set_statistics(initial_statistics)


def measure_step_seconds(group: EnvGroup, seed: int, step_count: int) -> float:
    durations, done = [], True
    for _ in range(step_count):
        if done:
            group.start_seeded_episode(seed)
        start = time.perf_counter()
        _, _, terminated, truncated, *_ = group.step(np.tile(group.spaces.action_bias, (group.count, 1)))
        durations.append(time.perf_counter() - start)
        done = bool(compute_done(terminated, truncated).any())
    return statistics.median(durations)


def reset_group(worker_state: dict[str, Any], seeds: dict[int, int]) -> np.ndarray:
    return worker_state["training"].reset(seeds)


def step_group(worker_state: dict[str, Any], actions: np.ndarray) -> StepResult:
    return worker_state["training"].step(actions)


def set_statistics(worker_state: dict[str, Any], values: list[Statistics]) -> None:
    worker_state["training"].monitor.set_statistics(values)
