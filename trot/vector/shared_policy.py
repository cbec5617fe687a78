"""A PettingZoo env as a single-agent script sees it: each agent is one row of the batch."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from trot.vector.vector_env import Envs, Transition


class SharedPolicyEnvs(Envs):
    """Row `i * agent_count + j` is agent `j` of instance `i`, with its own reward, termination and info.

    `joint` steps the instances and scores their episodes, as it does for a multi-agent script.
    """

    def __init__(self, joint: Envs) -> None:
        self.joint, self.factory, self.executors, self.close = joint, joint.factory, joint.executors, joint.close
        self.is_isolated, self.render_modes, self.time_limit = joint.is_isolated, joint.render_modes, joint.time_limit
        self.finished, self.statistics = joint.finished, joint.statistics
        self.spaces, self.shared_agents = joint.spaces.policy_spaces, tuple(agent.name for agent in joint.agents)
        self.obs_size, self.action_size, self.agents = self.spaces.obs_size, self.spaces.action_size, ()
        self.num_envs, self.requested_num_envs = joint.num_envs * len(self.shared_agents), joint.requested_num_envs
        self.update_rows()

    def reset(self) -> np.ndarray:
        self.joint.reset()
        self.update_rows()
        return self.obs

    def send(self, action: np.ndarray) -> None:
        self.check_action_shape(action)
        self.joint.send(action.reshape(self.joint.num_envs, -1))

    def receive(self) -> tuple[Transition, np.ndarray]:
        step, _ = self.joint.receive()
        terminated = step.terminated.ravel()
        infos = [{str(name): value for name, value in info.items()} for info in step.info]
        transition = Transition(
            obs=self.obs,
            action=step.action.reshape(self.num_envs, -1),
            reward=step.reward.ravel(),
            next_obs=step.next_obs.reshape(self.num_envs, -1),
            terminated=terminated,
            truncated=step.truncated.repeat(len(self.shared_agents)) & ~terminated,
            first=self.first,
            info=[info.get(name) or {} for info in infos for name in self.shared_agents],
        )
        self.update_rows()
        return transition, self.obs

    def update_rows(self) -> None:
        self.obs = self.joint.obs.reshape(self.num_envs, -1)
        self.first = self.joint.first.repeat(len(self.shared_agents))

    def state_dict(self) -> dict[str, Any]:
        return self.joint.state_dict()

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        self.joint.load_state_dict(state)
