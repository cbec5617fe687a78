"""Scores a Crawler policy over episodes that differ by a negligible action noise, since the env always starts alike.

python benchmarks/crawler_score.py RUN_DIRECTORY…
"""

import sys
from collections.abc import Iterator

import gymnasium as gym
import numpy as np

import trot
import trot.envs

EPISODE_COUNT, ACTION_NOISE = 20, 1e-6


def generate_returns(run_directory: str, episode_count: int = EPISODE_COUNT) -> Iterator[float]:
    policy, rng = trot.load_policy(run_directory), np.random.default_rng(0)
    with gym.make("trot/Crawler-v0") as env:
        for episode in range(episode_count):
            obs, episode_return, done = env.reset(seed=episode)[0], 0.0, False
            while not done:
                action = policy(obs)
                obs, reward, terminated, truncated, _ = env.step(rng.normal(action, ACTION_NOISE))
                episode_return += float(reward)
                done = terminated or truncated
            yield episode_return


if __name__ == "__main__":
    for path in sys.argv[1:]:
        scores = np.fromiter(generate_returns(path), float)
        print(f"{path}: mean {scores.mean():.0f}, range {scores.min():.0f}-{scores.max():.0f}")
