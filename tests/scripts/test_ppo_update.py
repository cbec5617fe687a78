"""PPO's advantages and update against Schulman et al. 2016 and 2017, calculated independently."""

from types import SimpleNamespace

import numpy as np
import pytest
import torch
from harness import Script, read_scalars, read_summary, read_weights
from numpy_reference import (
    ACTIONS,
    BATCH,
    OBS,
    ReferenceMLP,
    compute_relative_error,
    count_compiled_graphs,
    make_agent,
    parametrize_three_modes,
)

import trot
from trot.acceleration.compiled_update import AcceleratedUpdate

PPO = Script("ppo_continuous")
UNSET_TINY_FLAGS = dict.fromkeys(["num_steps", "num_minibatches", "learning_rate"])  # so that a preset sets them


@pytest.mark.parametrize("seed", range(6))
def test_advantages_match_the_weighted_mean_of_n_step_returns(seed):
    rng = np.random.default_rng(seed)
    steps, count, gamma, lam = 30, 3, 0.9, rng.choice([0, 0.7, 1])
    envs = SimpleNamespace(num_envs=count, obs_size=1, action_size=1)
    rollout = PPO.module.RolloutBuffer(envs, PPO.parse_args(num_steps=steps))
    reward, value, final_value = rng.normal(size=(3, steps, count))
    terminated, truncated, interrupted = rng.random((3, steps, count)) < 0.1  # a resumed run abandons its episode
    last = terminated | truncated | interrupted
    last[-1] = True
    next_value = np.where(last, final_value, np.roll(value, -1, axis=0))
    for t in range(steps):
        rollout.add(trot.Transition(0, 0, reward[t], 0, terminated[t], truncated[t], last[t - 1]), 0)

    expected = np.zeros_like(reward)
    for start, env in np.ndindex(steps, count):
        length = last[start:, env].argmax() + 1
        for n in range(1, length + 1):
            end = start + n - 1
            future = 0 if terminated[end, env] else gamma**n * next_value[end, env]
            n_step_return = reward[start : end + 1, env] @ gamma ** np.arange(n) + future
            weight = lam ** (n - 1) * (1 - lam if n < length else 1)
            expected[start, env] += weight * (n_step_return - value[start, env])
    assert rollout.compute_advantages(reward, value, next_value, gamma, lam) == pytest.approx(expected)


def compute_reference_gradients(actor, critic, log_std, batch, args):
    s, a, old_log_prob, old_value, advantage = (tensor.double().numpy() for tensor in batch)
    mean, std, clip = np.tanh(actor(s)), args.exploration_noise * np.exp(log_std), args.clip_coef
    z = (a - mean) / std
    ratio = np.prod(np.exp(-(z**2) / 2) / (std * np.sqrt(2 * np.pi)), axis=1) / np.exp(old_log_prob)
    scaled = (advantage - advantage.mean()) / advantage.std()
    clipped = np.where(scaled > 0, ratio > 1 + clip, ratio < 1 - clip)
    assert 0.1 < clipped.mean() < 0.9
    by_log_prob = np.where(clipped, 0, -ratio * scaled / BATCH)[:, None]

    value, target = critic(s)[:, 0], old_value + advantage
    errors = value - target, np.clip(value, old_value - clip, old_value + clip) - target
    value_clipped = abs(errors[1]) > abs(errors[0])
    assert 0.1 < value_clipped.mean() < 0.9
    grads = [
        (by_log_prob * (z**2 - 1)).sum(0) - args.ent_coef,
        *actor.backward((by_log_prob * z / std + 2 * args.action_penalty * mean / BATCH) * (1 - mean**2))[0],
        *critic.backward(args.vf_coef * np.where(value_clipped, 0, errors[0])[:, None] / BATCH)[0],
    ]
    norm = np.sqrt(sum(np.sum(grad**2) for grad in grads))
    assert norm > args.max_grad_norm
    logs = {
        "policy_loss": -np.mean(np.where(clipped, np.clip(ratio, 1 - clip, 1 + clip), ratio) * scaled),
        "value_loss": np.mean(np.where(value_clipped, errors[1], errors[0]) ** 2) / 2,
        "entropy": np.log(std * np.sqrt(2 * np.pi * np.e)).sum(),
        "approx_kl": np.mean(ratio - 1 - np.log(ratio)),
        "explained_variance": 1 - advantage.var() / target.var(),
    }
    return [grad * args.max_grad_norm / norm for grad in grads], logs


@pytest.mark.slow
@parametrize_three_modes
@pytest.mark.usefixtures("eager_backend")  # the next test runs generated code
def test_an_update_follows_the_paper(compiled, precision, tolerance):
    flags = {"activation": "relu", "layer_norm": False, "squash_mean": True, "learn_noise": True, "ent_coef": 0.1}
    flags["action_penalty"] = 0.5
    agent, args = make_agent(PPO, compile=compiled, precision=precision, hidden_sizes=(128, 128), **flags)
    agent.actor.head.weight.data *= 50
    agent.actor.log_std_factor.data.uniform_(-0.5, 0.5)
    with torch.no_grad():
        obs = torch.randn(BATCH, OBS)
        mean = agent.actor(obs)
        action = mean + agent.actor.compute_std() * torch.randn(BATCH, ACTIONS)
        log_prob, value = (
            now + 0.5 * torch.randn(BATCH) for now in (agent.actor.compute_log_prob(mean, action), agent.critic(obs))
        )
    batch = PPO.module.Batch(obs, action, log_prob, value, 1 + 2 * torch.randn(BATCH))
    before = ReferenceMLP(agent.actor, agent.critic).params
    nets = ReferenceMLP(agent.actor.hidden_layers, agent.actor.head), ReferenceMLP(agent.critic)
    grads, expected = compute_reference_gradients(*nets, before[0], batch, args)

    agent.set_learning_rate(args.learning_rate)
    rates = args.learning_rate * np.where(np.arange(len(grads)) <= len(nets[0].params), args.actor_lr_scale, 1)
    logs = trot.accelerate(agent.update, args)(batch)
    for name, value in expected.items():
        assert logs[f"losses/{name}"].item() == pytest.approx(value, rel=tolerance / 10, abs=tolerance / 100)
    means = [
        agent.optimizer.state[param]["exp_avg"] for net in (agent.actor, agent.critic) for param in net.parameters()
    ]
    moves = [now - then for now, then in zip(ReferenceMLP(agent.actor, agent.critic).params, before, strict=True)]
    assert all(
        compute_relative_error([mean], [0.1 * grad]) < tolerance for mean, grad in zip(means, grads, strict=True)
    )
    steps = [-rate * grad / (abs(grad) + 1e-5) for rate, grad in zip(rates, grads, strict=True)]
    assert compute_relative_error(moves, steps) < tolerance
    assert count_compiled_graphs() == compiled


@pytest.mark.slow
@pytest.mark.parametrize(("compiled", "precision"), [(False, "fp32"), (True, "bf16")])
def test_each_rollouts_first_probability_ratios_are_one(monkeypatch, compiled, precision):
    divergences, call = [], AcceleratedUpdate.__call__

    def record_divergence(update, batch):
        logs = call(update, batch)
        divergences.append(logs["losses/approx_kl"].item())
        return logs

    monkeypatch.setattr(AcceleratedUpdate, "__call__", record_divergence)
    torch._dynamo.reset()
    torch._dynamo.utils.counters.clear()
    flags = {"hidden_sizes": (128, 128), "exploration_noise": 0.02, "update_epochs": 2, "total_timesteps": 200}
    PPO.train(env_kwargs={"match": True}, compile=compiled, precision=precision, **flags)
    by_rollout = np.reshape(divergences, (4, 4))
    assert abs(by_rollout[:, 0]).max() < 1e-7 < by_rollout[:, 1:].min()
    assert count_compiled_graphs() == compiled


def test_log_probabilities_are_those_of_the_policy_that_collected_the_rollout():
    agent, args = make_agent(PPO, num_steps=20)
    agent.actor.head.weight.data *= 50
    rollout = PPO.module.RolloutBuffer(SimpleNamespace(num_envs=1, obs_size=OBS, action_size=ACTIONS), args)
    rng = np.random.default_rng(0)
    for center in (1, 3):  # the second rollout moves the normalizer
        rollout.step_count, noise = 0, 3 * rng.standard_normal((20, 1, ACTIONS))  # far outside the action space
        for sample in noise:
            obs = center + rng.standard_normal((1, OBS), np.float32)
            rollout.add(trot.Transition(obs, None, 1, obs, False, False, False), agent.act(obs, sample))
        density = -(noise**2) / 2 - np.log(args.exploration_noise * np.sqrt(2 * np.pi))
        assert agent.prepare_batch(rollout, 0.9).log_prob.numpy() == pytest.approx(density.sum((1, 2)), abs=1e-3)


def test_minibatches_cover_a_rollout_once_and_one_row_gives_no_nan():
    rollout = PPO.module.RolloutBuffer(SimpleNamespace(num_envs=1, obs_size=1, action_size=1), PPO.parse_args())
    parts = list(rollout.sample_minibatches(PPO.module.Batch(*[torch.arange(5)] * 5), 3))
    assert sorted(torch.cat([part.obs for part in parts]).tolist()) == [0, 1, 2, 3, 4]
    assert len(parts[-1].obs) == 1 and all(part.obs.equal(part.advantage) for part in parts)
    assert read_weights(PPO.train(num_steps=5, num_minibatches=3, total_timesteps=10)).isfinite().all()


def test_target_kl_skips_the_remaining_epochs():
    assert read_summary(PPO.train(env_kwargs={"match": True}, target_kl=1e-12))["updates"] == 2 * 2


@pytest.mark.slow
@pytest.mark.parametrize("actor_lr_scale", [1e-3, 1])
def test_actor_learning_rate_adapts_to_the_desired_kl(actor_lr_scale):
    flags = {"desired_kl": 1e-3, "anneal_lr": False, "learning_rate": 0.03, "final_noise_scale": 1, "update_epochs": 2}
    run = PPO.train(env_kwargs={"match": True}, actor_lr_scale=actor_lr_scale, total_timesteps=2500, **flags)
    divergences = [kl for _, kl in read_scalars(run, "losses/approx_kl")]
    assert not 0.1 < divergences[0] / 1e-3 < 10
    assert 0.3 < np.median(divergences[-10:]) / 1e-3 < 3


@pytest.mark.slow
def test_the_annealed_preset_shares_hidden_layers_and_schedules_its_noise():
    agent, _ = make_agent(PPO, preset="annealed")
    assert agent.critic.hidden_layers is agent.actor.hidden_layers
    run = PPO.train(preset="annealed", total_timesteps=400)
    rollout_starts = np.array([50, 150, 250, 350])
    assert [std for _, std in read_scalars(run, "charts/action_std")] == pytest.approx(0.5 - 0.4 * rollout_starts / 400)


@pytest.mark.slow
def test_splitting_envs_between_processes_does_not_change_the_weights(monkeypatch):
    monkeypatch.setattr("trot.vector.vector_env.MESSAGE_SECONDS", 1e-9)
    monkeypatch.setattr("trot.vector.vector_env.get_cpu_count", lambda: 2)
    flags = {"env_id": "Pendulum-v1", "num_envs": 3, "total_timesteps": 300}
    executors = trot.make_envs(PPO.parse_args(env_workers=None, **flags), step_here=True).executors
    assert [type(executor).__name__ for executor in executors] == ["InProcessExecutor", "Worker"]
    assert read_weights(PPO.train("here", **flags)).equal(read_weights(PPO.train("shared", env_workers=None, **flags)))


def test_a2c_preset_takes_one_rmsprop_step_on_the_policy_gradient():
    agent, args = make_agent(PPO, preset="a2c", activation="relu", num_envs=4, **UNSET_TINY_FLAGS)
    agent.actor.head.weight.data *= 50
    actor, critic = ReferenceMLP(agent.actor.hidden_layers, agent.actor.head), ReferenceMLP(agent.critic)
    before, rng = ReferenceMLP(agent.actor, agent.critic).params, np.random.default_rng(0)
    rollout = PPO.module.RolloutBuffer(SimpleNamespace(num_envs=4, obs_size=OBS, action_size=ACTIONS), args)
    obs, noise = rng.uniform(-2, 2, (6, 4, OBS)).astype(np.float32), rng.standard_normal((5, 4, ACTIONS))
    reward = rng.normal(size=(5, 4))
    for t in range(5):
        rollout.add(trot.Transition(obs[t], 0, reward[t], obs[t + 1], False, False, False), agent.act(obs[t], noise[t]))
    assert (args.num_minibatches, args.update_epochs) == (1, 1)
    agent.update(agent.prepare_batch(rollout, args.gamma))

    # Mnih et al. 2016, Algorithm S3, for a Gaussian with a standard deviation of 1.
    returns, reward_scale = [critic(obs[5])[:, 0]], agent.reward_normalizer.compute_root_mean_square().item()
    for t in reversed(range(5)):
        returns.insert(0, reward[t] / reward_scale + args.gamma * returns[0])
    states, noise = obs[:5].reshape(20, OBS), noise.reshape(20, ACTIONS)
    advantage = np.reshape(returns[:5], (20, 1)) - critic(states)
    actor(states)
    grads = [-(advantage * (noise**2 - 1)).mean(0), *actor.backward(-advantage * noise / 20)[0]]
    grads += critic.backward(-advantage / 20)[0]
    scale = min(args.max_grad_norm / np.sqrt(sum(np.sum(grad**2) for grad in grads)), 1)
    grads = [scale * grad for grad in grads]
    steps = [-7e-4 * grad / (np.sqrt(0.01 * grad**2) + 1e-5) for grad in grads]
    params = [*agent.actor.parameters(), *agent.critic.parameters()]
    assert compute_relative_error([param.grad for param in params], grads) < 1e-4
    moves = [param.detach().numpy() - start for param, start in zip(params, before, strict=True)]
    assert compute_relative_error(moves, steps) < 1e-3
