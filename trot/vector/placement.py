"""Decides which process runs each training env, and starts those processes.

The instances of a user's env may share global state, so each gets its own process unless `--env-workers` is given.
"""

import contextlib
import itertools
import math
import sys
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from trot.utils.errors import TrotError
from trot.utils.resources import require_memory
from trot.utils.seeding import Stream, derive_seed, preserve_rng_states
from trot.vector import jobs
from trot.vector.env_factory import EnvFactory
from trot.vector.spaces import Spaces
from trot.vector.vector_group import create_group
from trot.vector.worker import Executor, InProcessExecutor, start_workers

WORKER_BYTES = 100e6
FORKED_WORKER_BYTES = 10e6 if sys.platform == "linux" else WORKER_BYTES
MIN_ENV_BYTES = 10_000


class EnvProfile(NamedTuple):
    step_seconds: float
    instance_bytes: int


def profile_env(factory: EnvFactory, seed: int) -> EnvProfile:
    with preserve_rng_states():
        create_group(factory, 1, seed).close()  # so that imports are not counted
        initial_bytes = jobs.get_private_bytes()
        with contextlib.closing(create_group(factory, 1, seed)) as group:
            seconds = jobs.measure_step_seconds(group, derive_seed(seed, Stream.WORKER), step_count=7)
            return EnvProfile(seconds, max(jobs.get_private_bytes() - initial_bytes, MIN_ENV_BYTES))


class Placement:
    """`executors[i]` runs the envs in `env_slices[i]`.

    `num_envs` is given in rows of the policy's batch, and becomes the number of instances once the spaces are known.
    """

    def __init__(self, factory: EnvFactory, num_envs: int, seed: int) -> None:
        self.factory, self.num_envs, self.seed = factory, num_envs, seed
        self.executors: list[Executor] = []
        self.env_slices: list[slice] = []
        self.groups: list[jobs.GroupDescription] = []

    def count_builtin_instances(self) -> None:
        if self.factory.is_pettingzoo and not self.factory.multi_agent:
            with preserve_rng_states(), contextlib.closing(create_group(self.factory, 1, self.seed)) as group:
                self.count_instances(group.spaces)

    def count_instances(self, spaces: Spaces) -> None:
        self.num_envs = math.ceil(self.num_envs / spaces.row_count)

    def start_builtin_envs(self, worker_count: int, in_process: bool) -> None:
        # The in-process executor comes first, so that it steps its envs before this process waits for a worker.
        self.executors += [InProcessExecutor(self.factory.env_id)] if in_process else []
        self.executors += start_workers(self.factory.env_id, worker_count)
        self.divide_envs(len(self.executors))
        self.start_groups()

    def start_custom_envs(self, worker_count: int | None) -> None:
        """Starts one group first, to check the env and to measure its memory."""
        env_id, purpose = self.factory.env_id, f"--num-envs {self.num_envs:,}"
        require_memory(MIN_ENV_BYTES * self.num_envs, purpose)
        self.executors += [InProcessExecutor(env_id)] if worker_count == 0 else start_workers(env_id, 1)
        initial_bytes = self.run_first(jobs.get_private_bytes)
        if worker_count is None:
            worker_count = 1 if self.run_first(jobs.takes_num_envs, self.factory) else self.num_envs
        self.start_first_group(worker_count)
        if self.groups[0].spaces.row_count > 1:
            self.count_instances(self.groups[0].spaces)
            self.start_first_group(worker_count)
        with preserve_rng_states():
            self.run_first(jobs.check_group, derive_seed(self.seed, Stream.WORKER))
        if self.groups[0].env_count == self.num_envs:
            self.divide_envs(1)
        if remaining := len(self.env_slices) - 1:
            worker_bytes = self.run_first(jobs.get_private_bytes) - initial_bytes + FORKED_WORKER_BYTES
            require_memory(worker_bytes * remaining, f"{purpose} in {remaining + 1:,} processes (see --env-workers)")
            self.executors += start_workers(env_id, remaining)
            self.start_groups()

    def start_first_group(self, worker_count: int) -> None:
        """Divides the envs among the workers. An existing group is replaced only if its size changes."""
        previous_slices = self.env_slices
        self.divide_envs(min(max(worker_count, 1), self.num_envs))
        if self.env_slices[:1] != previous_slices[:1]:
            self.groups.clear()
            self.start_groups()

    def run_first(self, job: Callable[..., Any], *args: Any) -> Any:
        self.executors[0].send_by_value(job, *args)
        return self.executors[0].receive()

    def divide_envs(self, group_count: int) -> None:
        edges = np.linspace(0, self.num_envs, group_count + 1).round().astype(int).tolist()
        self.env_slices = [slice(start, stop) for start, stop in itertools.pairwise(edges)]

    def start_groups(self) -> None:
        """Creates the envs of each executor that has none yet."""
        pending = list(zip(self.executors, self.env_slices, strict=False))[len(self.groups) :]
        for executor, rows in pending:
            seed = derive_seed(self.seed, Stream.WORKER, rows.start)
            executor.send_by_value(jobs.start_group, self.factory, rows.stop - rows.start, seed)
        for executor, rows in pending:
            self.groups.append(group := executor.receive())
            if group.env_count not in (rows.stop - rows.start, self.num_envs):
                raise TrotError(
                    f"{self.factory.env_id} returns a VectorEnv of {group.env_count} envs, but --num-envs is "
                    f"{self.num_envs}: pass --num-envs {group.env_count}, or give the function a num_envs parameter"
                )
            if not group.spaces.matches(self.groups[0].spaces):
                raise TrotError(f"the instances of {self.factory.env_id} have different spaces, but must have the same")
