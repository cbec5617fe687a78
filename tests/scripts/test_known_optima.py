"""Each script's defaults optimize the user's own reward and discount."""

from types import SimpleNamespace

import numpy as np
import pytest
import torch
from harness import read_scalars, read_summary
from numpy_reference import create_agent

import trot
from trot.inference.onnx_policy import OnnxPolicy

pytestmark = [pytest.mark.slow, pytest.mark.sampled]

SCALAR_SIZES = {"num_envs": 1, "obs_size": 1, "action_size": 1, "time_limit": None}


def train_on(script, task, total_timesteps, time_limit=200, **flags):
    """Small networks and fewer updates keep this fast. PPO gets more steps, which are much cheaper."""
    function = "SingleAgentParallelEnv" if script.multi_agent else "make_env"
    if script.name == "ppo_continuous":
        flags = {"total_timesteps": 2 * total_timesteps, "num_envs": 8, "num_steps": 64, "learning_rate": 3e-3} | flags
    else:
        flags = {"total_timesteps": total_timesteps, "learning_starts": total_timesteps // 4, "batch_size": 128} | flags
        flags = {"updates_per_step": 800 / total_timesteps, "buffer_size": total_timesteps} | flags
    kwargs = {"task": task, "time_limit": time_limit}
    return script.train(env_id=f"known_optima:{function}", env_kwargs=kwargs, eval_frequency=0, **flags)


def compute_actions(run, *states):
    return OnnxPolicy.load(run / "policy.onnx")(np.float32(states)[:, None])[:, 0]


def test_policy_reaches_a_goal_that_terminates(script):
    assert read_summary(train_on(script, "Goal", 4000, time_limit=250))["final_return"] == pytest.approx(160)


def test_policy_maximizes_the_mean_of_a_rare_large_reward(script):
    run = train_on(script, "Lottery", 16_000, gamma=0, num_envs=8)
    assert compute_actions(run, 0) > 0.8


def test_policy_learns_opposite_actions_in_two_rare_states(single_agent_off_policy):
    module, args = single_agent_off_policy.module, single_agent_off_policy.parse_args(gamma=0, learning_rate=5e-3)
    agent = create_agent(single_agent_off_policy, SimpleNamespace(**SCALAR_SIZES), args)
    agent.obs_normalizer.update_statistics(torch.tensor([0.0] * 98 + [7, 10])[:, None])
    agent.obs_normalizer.update_statistics = lambda batch: None  # the batches below hold only the rare states
    obs, sign = torch.tensor([[7.0, -1], [10, 1]]).repeat(32, 1).split(1, dim=1)
    for count in range(700):
        action = torch.rand(64, 1) * 2 - 1
        agent.update(module.Batch(obs, action, (sign * action)[:, 0], torch.zeros(64), obs), update_actor=count > 500)
    assert agent.policy(obs[:2])[:, 0].tolist() == pytest.approx([-1, 1], abs=0.5)


def test_random_actions_do_not_lower_the_value_of_a_branch(single_agent_off_policy):
    flags = {"env_id": "known_optima:make_env", "env_kwargs": {"task": "Branch"}, "gamma": 0.5, "gamma_warmup": 0}
    flags |= {"total_timesteps": 1001, "learning_starts": 1000, "updates_per_step": 400, "final_lr_scale": 1}
    flags |= {"random_action_hold": 0}  # otherwise the second action would repeat the first
    run, args = single_agent_off_policy.train(**flags), single_agent_off_policy.parse_args(**flags)
    agent = create_agent(single_agent_off_policy, SimpleNamespace(**SCALAR_SIZES), args)
    trot.load_checkpoint(run, agent)
    critic = agent.critics[0] if hasattr(agent, "critics") else agent.critic
    value = critic(agent.obs_normalizer(torch.zeros(1, 1)), torch.tensor([[0.7]])).value * agent.compute_reward_scale()
    assert -0.3 < value.item() < 0.6  # it rises to 0.5, whereas a return that includes the random action averages -1


def test_support_contains_the_values_of_a_sparse_reward(single_agent_off_policy):
    flags = {"gamma": 0.9, "n_step": 1, "tau": 0.5, "gamma_warmup": 0, "recency": 0}
    run = train_on(single_agent_off_policy, "Sparse", 2000, time_limit=20, **flags)
    expected = 0.2 * 10 + 0.8 * 3.6  # the value before the reward solves v = 0.9 * (15 * v + 10) / 16
    assert np.mean(read_scalars(run, "losses/qf1_values")[-4:], 0)[1] == pytest.approx(expected, rel=0.08)
    assert read_scalars(run, "losses/outer_atom_mass")[-1][1] < 0.02


def test_training_ends_with_the_given_discount_in_long_episodes(single_agent_off_policy):
    flags = {"gamma": 0.9, "total_timesteps": 1200, "updates_per_step": 0.5, "learning_rate": 5e-3, "tau": 0.2}
    run = single_agent_off_policy.train(env_kwargs={"length": 100, "obs": "constant"}, **flags)
    assert read_scalars(run, "losses/qf1_values")[-1][1] == pytest.approx(10, abs=0.5)


def test_defaults_learn_pendulum(script):
    total_timesteps = {"ppo_continuous": 50_000, "maddpg_tennis": 4000}.get(script.name, 7000)
    env = {"env_id": "known_optima:SingleAgentParallelEnv", "env_kwargs": {"task": "Pendulum-v1"}}
    env = env if script.multi_agent else {"env_id": "Pendulum-v1"}
    result = script.module.train(script.module.Args(total_timesteps=total_timesteps, **env))
    assert result.final_return > -300  # a random policy scores about -1200, and the best -150
