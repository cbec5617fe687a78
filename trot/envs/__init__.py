"""Making, checking and stepping envs. Importing this registers trot's own with Gymnasium."""

import gymnasium as gym

UNITY_EPISODE_STEPS = 1001

gym.register(
    "trot/Reacher-v0",
    entry_point="trot.envs.reacher:ReacherEnv",
    vector_entry_point="trot.envs.reacher:ReacherVectorEnv",
    max_episode_steps=UNITY_EPISODE_STEPS,
    reward_threshold=30.0,
)
gym.register(
    "trot/Crawler-v0",
    entry_point="trot.envs.crawler:CrawlerEnv",
    max_episode_steps=UNITY_EPISODE_STEPS,
    reward_threshold=2000.0,
)
