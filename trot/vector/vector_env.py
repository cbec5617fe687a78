"""The training envs as a script sees them: flat float32 observations, actions in [-1, 1], automatic resets."""

import contextlib
import itertools
import weakref
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, NamedTuple, Protocol, Self

import numpy as np

from trot.utils.errors import DivergenceError, TrotError
from trot.utils.resources import get_cpu_count, require_memory
from trot.utils.seeding import Stream, derive_seed, preserve_rng_states
from trot.vector import jobs
from trot.vector.env_factory import EnvFactory
from trot.vector.env_group import compute_done
from trot.vector.episode import Episode, InfoAccumulator
from trot.vector.placement import WORKER_BYTES, Placement, profile_env
from trot.vector.validation import is_finite
from trot.vector.vector_group import COPY_KEY
from trot.vector.worker import close_executors
from trot.vector.wrappers import Statistics, to_builtin_types

MESSAGE_SECONDS = 60e-6  # the cost of sending a step to a worker; a faster step runs in this process


class EnvArgs(Protocol):
    """The fields of `RunArgs` that this layer reads."""

    env_id: str
    env_kwargs: dict[str, Any]
    action_repeat: int
    num_envs: int
    seed: int
    env_workers: int | None
    eval_episodes: int
    multi_agent: ClassVar[bool]


class TransitionArrays(NamedTuple):
    obs: np.ndarray  # [envs, obs]
    action: np.ndarray  # [envs, action], clipped to [-1, 1]
    reward: np.ndarray  # [envs]
    next_obs: np.ndarray  # [envs, obs]; at an episode's end, its true final observation
    terminated: np.ndarray  # [envs]; the next state is terminal, so its value is 0
    truncated: np.ndarray  # [envs]; the episode ended in a non-terminal state
    first: np.ndarray  # [envs]; `obs` is the first of an episode


class Transition(TransitionArrays):
    """One step of every env. It unpacks as its seven arrays, which are never reused.

    Several agents' observations and actions are joined, and `reward` and `terminated` are then [envs, agents].
    """

    info: Sequence[dict[str, Any]] = ()  # each env's `info` from this step

    def __new__(cls, *arrays: np.ndarray, info: Sequence[dict[str, Any]] = (), **named_arrays: np.ndarray) -> Self:
        transition = super().__new__(cls, *arrays, **named_arrays)
        transition.info = info
        return transition


class Envs:
    shared_agents: tuple[str, ...] = ()  # the names of the agents of one instance, if each has a row of its own

    def __init__(self, args: EnvArgs, step_here: bool = False) -> None:
        self.factory = EnvFactory(args.env_id, args.env_kwargs, args.multi_agent, args.action_repeat)
        self.requested_num_envs, self.seed = args.num_envs, args.seed
        self.is_isolated = self.factory.is_custom and args.env_workers != 0  # no instance runs in this process
        placement = Placement(self.factory, args.num_envs, args.seed)
        self.executors = placement.executors
        self.close = weakref.finalize(self, close_executors, self.executors)
        with contextlib.ExitStack() as on_error:
            on_error.callback(self.close)
            if self.factory.is_custom:
                placement.start_custom_envs(args.env_workers)
            else:
                placement.count_builtin_instances()
                placement.start_builtin_envs(*self.choose_processes(args, placement.num_envs, step_here))
            on_error.pop_all()
        self.num_envs, self.env_slices = placement.num_envs, placement.env_slices
        self.spaces, self.render_modes = placement.groups[0].spaces, placement.groups[0].render_modes
        self.time_limit = placement.groups[0].time_limit  # in steps; None if the env declares none
        self.obs_size, self.action_size, self.agents = self.spaces.obs_size, self.spaces.action_size, self.spaces.agents
        self.statistics = [each for group in placement.groups for each in group.statistics]  # of normalizing wrappers

        self.obs = np.zeros((self.num_envs, self.obs_size), np.float32)
        self.first = np.ones(self.num_envs, bool)  # which envs are at the start of an episode
        self.returns, self.lengths = np.zeros((self.num_envs, *self.spaces.reward_shape)), np.zeros(self.num_envs, int)
        self.info_accumulators = [InfoAccumulator() for _ in range(self.num_envs)]
        self.episode_counts = [0] * self.num_envs
        self.finished: list[Episode] = []  # those that the run has yet to log

    def choose_processes(self, args: EnvArgs, env_count: int, step_here: bool) -> tuple[int, bool]:
        """The worker count for a built-in env, and whether this process also steps some instances."""
        workers = args.env_workers
        step_here = step_here and workers is None
        if workers is None and (get_cpu_count() == 1 or (env_count == 1 and args.eval_episodes == 0)):
            workers = 0
        if workers != 0 or env_count > 1:
            step_seconds, instance_bytes = profile_env(self.factory, self.seed)
            if workers is None:
                workers = min(get_cpu_count() - 1, int(step_seconds * env_count / MESSAGE_SECONDS))
            workers = min(workers, (1 if self.factory.is_batched else env_count) - step_here)
            require_memory(instance_bytes * env_count + WORKER_BYTES * workers, f"--num-envs {args.num_envs:,}")
        return workers, step_here or not workers

    def reset(self) -> np.ndarray:
        """Starts an episode in every env. Returns the observations, [envs, obs]."""
        self.first = np.ones(self.num_envs, bool)
        self.info_accumulators = [InfoAccumulator() for _ in range(self.num_envs)]
        return self.start_episodes(self.obs)

    def step(self, action: np.ndarray) -> tuple[Transition, np.ndarray]:
        """Returns the transition, and the observations to act on next."""
        self.send(action)
        return self.receive()

    def send(self, action: np.ndarray) -> None:
        """The first half of `step`. Envs in workers simulate from now on, while the caller does something else."""
        self.check_action_shape(action)
        if not is_finite(action):
            raise DivergenceError("the policy chose a NaN or infinite action")
        self.action = np.minimum(np.maximum(action, -1), 1, dtype=np.float32)
        scaled = self.spaces.action_bias + self.spaces.action_scale * self.action
        for executor, rows in zip(self.executors, self.env_slices, strict=True):
            executor.send(jobs.step_group, scaled[rows])

    def check_action_shape(self, action: np.ndarray) -> None:
        if action.shape != (self.num_envs, self.action_size):
            raise ValueError(f"expected actions of shape {(self.num_envs, self.action_size)}, got {action.shape}")

    def receive(self) -> tuple[Transition, np.ndarray]:
        """The second half of `step`."""
        results = [executor.receive() for executor in self.executors]
        joined: Any = results[0] if len(results) == 1 else map(concatenate, zip(*results, strict=True))
        next_obs, reward, terminated, truncated, raw_reward, infos, self.statistics = joined
        transition = Transition(self.obs, self.action, reward, next_obs, terminated, truncated, self.first, info=infos)
        self.returns += raw_reward
        self.lengths += 1
        if any(infos):
            for index, info in enumerate(infos):
                self.info_accumulators[index].add_info(info)
                if COPY_KEY in info:
                    transition.action[index] = transition.action[index + info[COPY_KEY]]
        self.obs, self.first = next_obs, compute_done(terminated, truncated)
        if np.count_nonzero(self.first):
            for index in np.flatnonzero(self.first).tolist():
                returns, length = self.returns[index], int(self.lengths[index])
                episode = self.info_accumulators[index].pop_episode(self.spaces, returns, length)
                if COPY_KEY not in infos[index]:
                    self.finished.append(episode)
                    self.episode_counts[index] += 1
            self.start_episodes(next_obs)
        return transition, self.obs

    def start_episodes(self, obs: np.ndarray) -> np.ndarray:
        self.obs = obs.copy()
        self.returns[self.first], self.lengths[self.first] = 0, 0
        indices, pending = np.flatnonzero(self.first).tolist(), []
        for executor, rows in zip(self.executors, self.env_slices, strict=True):
            if group_indices := [index for index in indices if rows.start <= index < rows.stop]:
                executor.send(
                    jobs.reset_group, {index - rows.start: self.derive_episode_seed(index) for index in group_indices}
                )
                pending.append((executor, group_indices))
        # Resetting a user's env seeds the global RNGs of its process.
        with preserve_rng_states() if self.factory.is_custom and not self.is_isolated else contextlib.nullcontext():
            for executor, group_indices in pending:
                self.obs[group_indices] = executor.receive()
        return self.obs

    def derive_episode_seed(self, index: int) -> int:
        return derive_seed(self.seed, Stream.TRAINING, index, self.episode_counts[index])

    def state_dict(self) -> dict[str, Any]:
        statistics = {"wrapper_statistics": list(map(to_builtin_types, self.statistics))} if self.statistics else {}
        return {"episode_counts": self.episode_counts} | statistics

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        self.episode_counts = state["episode_counts"]
        if "wrapper_statistics" in state:
            self.load_statistics(state["wrapper_statistics"])

    def load_observation_normalizers(self, saved: Statistics) -> None:
        """Starts each env's NormalizeObservation wrappers from the statistics that a policy was exported with."""
        remaining = iter(saved)
        entries = [next(remaining, each) if each["kind"] == "observation" else each for each in self.statistics[0]]
        self.load_statistics([entries] * self.num_envs)

    def load_statistics(self, statistics: list[Statistics]) -> None:
        saved, current = ([entry["kind"] for entry in next(iter(each), [])] for each in (statistics, self.statistics))
        if saved != current:
            raise TrotError(f"the run's env had normalizing wrappers for {saved}, but this one has them for {current}")
        for executor, rows in zip(self.executors, self.env_slices, strict=True):
            executor.send(jobs.set_statistics, statistics[rows])
            executor.receive()
        self.statistics = statistics


def concatenate(parts: Sequence[Any]) -> Any:
    return list(itertools.chain(*parts)) if isinstance(parts[0], list) else np.concatenate(parts)
