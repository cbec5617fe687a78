"""Rolls out whole episodes with a fixed policy."""

from collections.abc import Callable, Sequence
from typing import Any, Protocol

import numpy as np

from trot.utils.console import print_message
from trot.utils.errors import DivergenceError, TrotError
from trot.utils.seeding import preserve_rng_states, seed_global_rngs
from trot.vector.env_factory import EnvFactory
from trot.vector.env_group import EnvGroup, compute_done
from trot.vector.episode import Episode, InfoAccumulator
from trot.vector.suites import is_bullet, is_envpool
from trot.vector.vector_group import create_group
from trot.vector.worker import Executor
from trot.vector.wrappers import freeze_normalizers

# For an env that declares no time limit. The first episode to reach the default limit continues up to the probe limit.
DEFAULT_STEP_LIMIT = 10_000
PROBE_STEP_LIMIT = 200_000


class Policy(Protocol):
    """Maps flat observations [batch, obs_size] to actions in the env's units [batch, action_size]."""

    obs_size: int
    action_size: int
    metadata: dict[str, Any]

    def __call__(self, obs: np.ndarray) -> np.ndarray: ...


class EvaluationEnv:
    """An instance for episodes that depend only on the policy and the seed. Of a VectorEnv, it scores sub-env 0."""

    def __init__(self, factory: EnvFactory, render_mode: str | None = None) -> None:
        self.factory, self.render_mode = factory, render_mode
        self.group = self.create_group(seed=0)

    def create_group(self, seed: int) -> EnvGroup:
        with preserve_rng_states():
            seed_global_rngs(seed)  # a constructor may sample from them
            return create_group(self.factory, 1, seed, self.render_mode)

    def start_episode(self, policy: Policy, seed: int) -> np.ndarray:
        spaces = self.group.spaces.policy_spaces
        if (spaces.obs_size, spaces.action_size) != (policy.obs_size, policy.action_size):
            raise TrotError(
                f"this policy maps {policy.obs_size} observations to {policy.action_size} actions, "
                f"but {self.factory.env_id} has {spaces.obs_size} and {spaces.action_size}"
            )
        if is_envpool(self.group.envs[0].unwrapped) and self.factory.takes_num_envs():  # it is seeded at creation
            self.group.close()
            self.group = self.create_group(seed)
        freeze_normalizers(self.group.envs[0], policy.metadata.get("observation_normalizers"))
        return self.group.start_seeded_episode(seed)

    def run_episode(
        self, policy: Policy, seed: int, step_limit: int, on_step: Callable[[], object] | None = None
    ) -> Episode:
        """`step_limit` applies if the env declares no time limit. `on_step` is also called after the reset."""
        with preserve_rng_states():
            obs, group = self.start_episode(policy, seed), self.group
            returns, infos, length = np.zeros(group.spaces.reward_shape), InfoAccumulator(), 0
            step_limit, done = group.get_time_limit() or step_limit, np.zeros(group.count, bool)
            while True:
                if on_step:
                    on_step()
                if done[0] or length == step_limit:
                    return infos.pop_episode(group.spaces, returns, length)._replace(hit_step_limit=not done[0])
                if group.count > 1 and done.any():
                    obs = obs.copy()
                    obs[done] = group.reset({index: seed + index for index in np.flatnonzero(done).tolist()})
                actions = policy(obs.reshape(-1, policy.obs_size)).reshape(group.count, -1)  # a row per shared agent
                if np.isnan(actions).any():
                    raise DivergenceError("the policy chose a NaN action")
                obs, _, terminated, truncated, raw_rewards, step_infos, _ = group.step(actions)
                returns += raw_rewards[0]
                infos.add_info(step_infos[0])
                length, done = length + 1, compute_done(terminated, truncated)

    def close(self) -> None:
        self.group.close()


def open_evaluation_env(worker_state: dict[str, Any], factory: EnvFactory, render_mode: str | None = None) -> None:
    if "evaluation" not in worker_state:
        worker_state["evaluation"] = EvaluationEnv(factory, render_mode)


def run_episodes_in_worker(
    worker_state: dict[str, Any], factory: EnvFactory, policy: Policy, seeds: list[int], step_limit: int
) -> list[Episode]:
    open_evaluation_env(worker_state, factory)
    env = worker_state["evaluation"]
    # Other envs render and limit their frame rate in `step`.
    on_step = env.group.render if env.render_mode == "human" and is_bullet(env.group.envs[0].unwrapped) else None
    return [env.run_episode(policy, seed, step_limit, on_step) for seed in seeds]


class EpisodeRunner:
    """Distributes episodes over executors, and chooses the step limit for an env that declares no time limit."""

    def __init__(self, factory: EnvFactory, max_steps: int | None) -> None:
        self.factory, self.step_limit = factory, max_steps or DEFAULT_STEP_LIMIT
        self.is_limit_final, self.reported_limit = max_steps is not None, False

    def run_episodes(self, executors: Sequence[Executor], policy: Policy, seeds: list[int]) -> list[Episode]:
        episodes = self.distribute_episodes(executors, policy, seeds, self.step_limit)
        truncated_seeds = [seed for seed, episode in zip(seeds, episodes, strict=True) if episode.hit_step_limit]
        if truncated_seeds and not self.is_limit_final:
            # The limit changes at most once, before it has affected any score, so all scores are comparable.
            self.is_limit_final = True
            (probe,) = self.distribute_episodes(executors, policy, truncated_seeds[:1], PROBE_STEP_LIMIT)
            if not probe.hit_step_limit:
                self.step_limit = 2 * probe.length
                return self.run_episodes(executors, policy, seeds)
        if truncated_seeds and not self.reported_limit:
            self.reported_limit = True
            print_message(
                f"An episode was truncated at the limit of {self.step_limit:,} steps, because the env "
                "declares no time limit. To change the limit, pass --eval-max-steps, or add a TimeLimit wrapper."
            )
        return episodes

    def distribute_episodes(
        self, executors: Sequence[Executor], policy: Policy, seeds: list[int], step_limit: int
    ) -> list[Episode]:
        executors = executors[: len(seeds)]
        for index, executor in enumerate(executors):
            executor.send_by_value(
                run_episodes_in_worker, self.factory, policy, seeds[index :: len(executors)], step_limit
            )
        results = [executor.receive() for executor in executors]
        return [results[index % len(executors)][index // len(executors)] for index in range(len(seeds))]
