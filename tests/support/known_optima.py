"""Small envs whose optimal policy or value is known, for every script."""

import gymnasium as gym
import numpy as np
from gymnasium.spaces import Box


class ScalarEnv(gym.Env):
    """Observes its scalar state, and takes one action in [-1, 1]."""

    observation_space = Box(-np.inf, np.inf, (1,))
    action_space = Box(-1, 1, (1,))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.state = 0.0
        return np.float32([self.state]), {}

    def step(self, action):
        reward, terminated = self.apply_action(float(action[0]))
        return np.float32([self.state]), reward, terminated, False, {}


class Goal(ScalarEnv):
    """The reward is the distance moved, and reaching distance 150 terminates with 10 more. The optimum is 160."""

    def apply_action(self, action):
        distance = min(max(1 + 2 * action, 0), 1, 150 - self.state)
        self.state += distance
        terminated = self.state > 150 - 1e-9
        return distance + 10 * terminated, terminated


class Lottery(ScalarEnv):
    """One step. Action 1 gives 30 with probability 0.1, action -1 gives 1, and others mix them. The optimum is 3."""

    def apply_action(self, action):
        takes_risk, wins = self.np_random.random(2) < [(action + 1) / 2, 0.1]
        return 30.0 * wins if takes_risk else 1.0, True


class Sparse(ScalarEnv):
    """After 16 steps in state 0 without a reward, it stays in state 1 with a reward of 1."""

    def reset(self, *, seed=None, options=None):
        self.step_count = 0
        return super().reset(seed=seed)

    def apply_action(self, action):
        self.step_count += 1
        reward, self.state = self.state, float(self.step_count >= 16)
        return reward, False


class Branch(ScalarEnv):
    """A first action <= 0 terminates with 0.3. After any other, the second gives 3 * action - 2. The optimum is 1."""

    def apply_action(self, action):
        if self.state or action <= 0:
            return 3 * action - 2 if self.state else 0.3, True
        self.state = 1.0
        return 0.0, False


def make_env(task, time_limit=200):
    if task in gym.registry:
        return gym.make(task)
    return gym.wrappers.TimeLimit(globals()[task](), time_limit)


class SingleAgentParallelEnv:
    """A Gymnasium env as a PettingZoo parallel env."""

    possible_agents = ("agent",)

    def __init__(self, **kwargs):
        self.env = make_env(**kwargs)

    def observation_space(self, agent):
        return self.env.observation_space

    def action_space(self, agent):
        return self.env.action_space

    def reset(self, seed=None, options=None):
        self.agents = ["agent"]
        return tuple({"agent": each} for each in self.env.reset(seed=seed))

    def step(self, actions):
        result = self.env.step(actions["agent"])
        self.agents = [] if any(result[2:4]) else ["agent"]
        return tuple({"agent": each} for each in result)

    def close(self):
        self.env.close()
