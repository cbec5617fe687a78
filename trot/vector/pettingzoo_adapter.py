"""A PettingZoo parallel env, presented as one Gymnasium env."""

from collections.abc import Mapping
from typing import Any

import gymnasium as gym
import numpy as np

from trot.utils.errors import EnvError, TrotError
from trot.vector.spaces import MULTI_AGENT_HINT, MultiAgentSpaces, SharedPolicySpaces, Spaces
from trot.vector.validation import RESULT_FIELDS, InvalidResultError, check_result, describe_value, to_scalar


class PettingZooAdapter(gym.Env):
    """Joins the agents' observations and actions in `possible_agents` order. Each has its own reward and termination.

    An agent is removed when it is terminated, truncated or absent from `env.agents`. If others remain, it counts as
    terminated, and has zero observations and rewards from the next step on. With `shared_policy` that raises instead,
    since a single-agent script would learn from those steps.
    """

    def __init__(self, env_id: str, env: Any, shared_policy: bool) -> None:
        from pettingzoo import AECEnv  # importing it sets SDL's audio driver, which other envs do not need

        if not hasattr(env, "possible_agents") or isinstance(env, AECEnv):
            raise TrotError(f"{env_id} must return a PettingZoo parallel env, not {type(env).__name__}")
        self.env_id, self.env, self.names = env_id, env, list(env.possible_agents)
        self.metadata, self.render_mode = getattr(env, "metadata", {}), getattr(env, "render_mode", None)
        self._max_episode_steps = getattr(getattr(env, "unwrapped", env), "max_cycles", None)
        for name in self.names:
            if isinstance(space := env.action_space(name), gym.spaces.Discrete):
                raise TrotError(
                    f"{name} of {env_id} acts in {space}, but trot needs a Box of floats: turn on the env's "
                    """continuous actions, which for MPE is --env-kwargs '{"continuous_actions": true}'"""
                )
        self.parts = [
            Spaces(f"{name} of {env_id}", env.observation_space(name), env.action_space(name)) for name in self.names
        ]
        self.shared_policy, spaces_class = shared_policy, SharedPolicySpaces if shared_policy else MultiAgentSpaces
        self.spaces = spaces_class(env_id, dict(zip(map(str, self.names), self.parts, strict=True)), self.metadata)
        self.observation_space, self.action_space = self.spaces.observation, self.spaces.action

    def reset(self, *, seed: int | None = None, options: dict | None = None) -> tuple[np.ndarray, dict]:
        observations, _ = check_dicts(self.env.reset(seed=seed), "reset")
        if absent := [name for name in self.names if name not in self.env.agents]:
            raise EnvError(
                f"{self.env_id}: agent {absent[0]} is not in env.agents after reset(); agents cannot join mid-episode"
            )
        self.active_agents = list(range(len(self.names)))
        return self.join_observations(observations, self.active_agents), {}

    def step(self, action: np.ndarray) -> tuple[np.ndarray, Any, Any, bool, dict]:
        names, agents, active = self.names, self.spaces.agents, self.active_agents
        actions = {names[i]: self.parts[i].unflatten_action(action[agents[i].action]) for i in active}
        observations, rewards, terminations, truncations, infos = check_dicts(self.env.step(actions), "step")
        terminal = [i for i in active if to_scalar(terminations.get(names[i], False), "terminated")]
        truncated = [i for i in active if to_scalar(truncations.get(names[i], False), "truncated")]
        remaining = [i for i in active if i not in terminal and i not in truncated and names[i] in self.env.agents]
        if self.shared_policy and 0 < len(remaining) < len(names):
            removed = ", ".join(str(names[i]) for i in active if i not in remaining)
            raise EnvError(
                f"{self.env_id}: {removed} left the episode before {names[remaining[0]]}, but agents that share one "
                f"policy must end each episode on the same step. {MULTI_AGENT_HINT}"
            )
        reward, terminated = np.zeros(len(names)), np.ones(len(names), bool)
        for i in active:
            if i in remaining or names[i] in rewards:
                reward[i] = to_scalar(get_agent_value(rewards, names[i], "reward"), "reward")
            # An agent that is removed without a flag ends as the episode does.
            terminated[i] = i not in remaining if remaining else i in terminal or not truncated
        obs = self.join_observations(observations, remaining)
        self.active_agents = remaining
        info = {name: each for name, each in (infos or {}).items() if not isinstance(each, dict) or each}
        return obs, reward, terminated, not remaining and not terminated.all(), info

    def join_observations(self, observations: Mapping, remaining_agents: list[int]) -> np.ndarray:
        """An agent that is removed without a final observation keeps its previous one."""
        obs = np.zeros(self.spaces.obs_size, np.float32)
        for i in self.active_agents:
            name, columns = self.names[i], self.spaces.agents[i].obs
            if i in remaining_agents or observations.get(name) is not None:
                obs[columns] = self.parts[i].flatten(get_agent_value(observations, name, "observation"))
            else:
                obs[columns] = self.previous_obs[columns]
        self.previous_obs: np.ndarray = obs
        return obs

    def render(self) -> Any:
        return self.env.render()

    def close(self) -> None:
        self.env.close()


def check_dicts(result: Any, method: str) -> Any:
    for value, field in zip(check_result(result, method)[:-1], RESULT_FIELDS[method], strict=False):
        if not isinstance(value, (dict, Mapping)):
            raise InvalidResultError(f"{describe_value(value)} as {field}, but must return a dict by agent name")
    return result


def get_agent_value(values: Mapping, name: Any, field: str) -> Any:
    if name not in values:
        raise InvalidResultError(f"no {field} for {name}, but must return one for every agent in env.agents")
    return values[name]
