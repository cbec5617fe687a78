"""The off-policy scripts' replay buffers."""

from types import SimpleNamespace

import numpy as np
import pytest
from harness import read_checkpoint
from numpy_reference import AGENTS

from trot import Transition
from trot.config.parser import parse_args
from trot.training.serialization import find_nodes


@pytest.mark.parametrize("seed", range(6))
def test_n_step_rows_match_a_direct_sum_over_each_episode(off_policy, seed):
    rng = np.random.default_rng(seed)
    count, n_step, gamma, steps = int(rng.integers(1, 4)), int(rng.integers(1, 6)), 0.9, 60
    capacity = int(rng.integers(count * n_step, 250))
    envs = SimpleNamespace(num_envs=count, obs_size=2, action_size=1, agents=AGENTS)
    per_agent = (len(AGENTS),) if off_policy.multi_agent else ()
    replay = off_policy.module.ReplayBuffer(
        envs,
        off_policy.parse_args(
            n_step=n_step, buffer_size=capacity, total_timesteps=999, **off_policy.filter_supported_flags(recency=0)
        ),
        "cpu",
    )

    rewards = rng.normal(size=(steps, count, *per_agent))
    terminated = rng.random(rewards.shape) < 0.1 ** (1 / off_policy.agents)
    truncated, interrupted = rng.random((2, steps, count)) < 0.1  # a resumed run abandons its episode
    last = terminated.reshape(steps, count, -1).all(2) | truncated | interrupted
    for t in range(steps):
        obs = np.float32([[t, env] for env in range(count)])
        first = last[t - 1] if t else np.ones(count, bool)
        replay.add(Transition(obs, obs[:, :1] / 100, rewards[t], obs + 0.5, terminated[t], truncated[t], first))

    seen = set()
    for obs, action, reward, discount, next_obs in zip(*replay.sample(3000, gamma), strict=True):
        start, env = obs.int().tolist()
        if (start, env) in seen:
            continue
        seen.add((start, env))
        end = next(t for t in range(start, steps) if last[t, env] or t in (start + n_step - 1, steps - 1))
        assert action.item() == pytest.approx(start / 100)
        assert reward.numpy() == pytest.approx(
            sum(gamma ** (t - start) * rewards[t, env] for t in range(start, end + 1)), abs=1e-5
        )
        assert discount.numpy() == pytest.approx(np.where(terminated[end, env], 0, gamma ** (end - start + 1)))
        assert next_obs.tolist() == [end + 0.5, env + 0.5]
    assert seen == set([(t, env) for t in range(steps) for env in range(count)][-capacity:])


@pytest.mark.parametrize("insert_count", [4, 10])
def test_recency_favors_the_newest_rows_before_and_after_the_buffer_wraps(single_agent_off_policy, insert_count):
    off_policy = single_agent_off_policy
    envs = SimpleNamespace(num_envs=1, obs_size=1, action_size=1, agents=AGENTS)
    replay = off_policy.module.ReplayBuffer(envs, off_policy.parse_args(buffer_size=4, recency=2, n_step=1), "cpu")
    for t in range(insert_count):
        obs, no = np.float32([[t]]), np.zeros(1, bool)
        replay.add(Transition(obs, obs, np.zeros(1), obs, no, no, no))
    fractions = np.bincount(replay.sample(20_000, 0.9).obs[:, 0].int(), minlength=insert_count) / 20_000
    assert fractions == pytest.approx([0] * (insert_count - 4) + [1 / 64, 7 / 64, 19 / 64, 37 / 64], abs=0.01)


def test_n_step_return_does_not_include_a_later_random_action(off_policy):
    envs = SimpleNamespace(num_envs=1, obs_size=1, action_size=1, agents=AGENTS)
    replay = off_policy.module.ReplayBuffer(envs, off_policy.parse_args(n_step=3), "cpu")
    for t in range(4):
        obs, no = np.float32([[t]]), np.zeros(1, bool)
        reward = np.ones((1, len(AGENTS)) if off_policy.multi_agent else 1)
        replay.add(Transition(obs, obs, reward, obs + 1, reward == 0, no, no), is_random=t < 2)
    assert replay.next_obs[:4, 0].tolist() == [1, 4, 4, 4]


def test_short_run_allocates_only_the_rows_that_it_fills(off_policy):
    envs = SimpleNamespace(num_envs=1, obs_size=50_000, action_size=1, agents=AGENTS)
    args = off_policy.parse_args(buffer_size="1e6", total_timesteps=300)
    assert len(off_policy.module.ReplayBuffer(envs, args, "cpu").obs) == 301


@pytest.mark.parametrize(
    ("argv", "expected"),
    [
        ("--num-envs 15", (128, 1)),
        ("--num-envs 1.6e1", (256, 0.5)),
        ("--num-envs=64", (256, 0.25)),
        ("--num-envs 64 --batch-size 128 --updates-per-step 1", (128, 1)),
    ],
)
def test_many_envs_default_to_fewer_and_larger_updates(off_policy, argv, expected):
    args = parse_args(off_policy.module.Args, argv.split())
    assert (args.batch_size, args.updates_per_step) == expected


def test_presets_do_not_depend_on_the_number_of_envs(off_policy):
    for preset in off_policy.module.Args.presets:
        one, many = (off_policy.module.Args(preset=preset, num_envs=count) for count in (1, 64))
        assert (one.batch_size, one.updates_per_step) == (many.batch_size, many.updates_per_step)


@pytest.mark.slow
def test_extended_run_keeps_every_transition(off_policy):
    run = off_policy.train(total_timesteps=20)
    off_policy.resume(run, total_timesteps=45)
    step_counts = find_nodes(read_checkpoint(run)["script"], "array")["state.1.step_counts"][1][1]
    assert step_counts.count_nonzero() == 45
