"""SAC's update against Algorithm 1 of Haarnoja et al. 2018."""

import numpy as np
import pytest
import torch
from harness import Script, read_scalars
from numpy_reference import (
    ACTIONS,
    BATCH,
    OBS,
    ReferenceMLP,
    compute_gradient_error,
    compute_step_error,
    count_compiled_graphs,
    make_agent,
    make_random_batch,
    perturb_parameters,
)
from torch import distributions

import trot

SAC = Script("sac_continuous")


def sample_reference_action(actor, obs):
    """The action, its log-probability, and a function that maps their gradients to that of the actor's output."""
    noise = torch.randn(BATCH, ACTIONS).double().numpy()
    mean, raw = np.split(actor(obs), 2, axis=1)
    std = np.exp(-5 + 3.5 * (np.tanh(raw) + 1))
    action = np.tanh(mean + std * noise)
    density = np.exp(-(noise**2) / 2) / (std * np.sqrt(2 * np.pi)) / (1 - action**2)

    def backward(by_action, by_log_prob):
        by_pre_tanh = by_action * (1 - action**2) + by_log_prob * 2 * action
        return np.hstack([by_pre_tanh, (by_pre_tanh * std * noise - by_log_prob) * 3.5 * (1 - np.tanh(raw) ** 2)])

    return action, np.log(density).sum(1), backward


def compute_reference_update(temperature, actor, critics, targets, batch, actor_update_count, args):
    s, a, r, discount, s2 = (tensor.double().numpy() for tensor in batch)
    a2, log_prob, _ = sample_reference_action(actor, s2)
    next_value = np.minimum(*(critic(np.hstack([s2, a2]))[:, 0] for critic in targets))
    y = r + discount * (next_value - np.exp(temperature.params[0]) * log_prob)
    losses = {}
    for name, critic in zip(("qf1_loss", "qf2_loss"), critics, strict=True):
        error = critic(np.hstack([s, a])) - y[:, None]
        losses[name] = np.mean(error**2)
        critic.step_adam(critic.backward(2 * error / BATCH)[0], args.q_lr)
    for _ in range(actor_update_count):
        alpha, (action, log_prob, backward) = np.exp(temperature.params[0]), sample_reference_action(actor, s)
        q1, q2 = (critic(np.hstack([s, action])) for critic in critics)
        losses["actor_loss"] = np.mean(alpha * log_prob - np.minimum(q1, q2)[:, 0])
        by_input = critics[0].backward((q1 < q2) / -BATCH)[1] + critics[1].backward((q1 >= q2) / -BATCH)[1]
        losses["actor_loss"] += args.action_penalty * np.sum(action**2) / BATCH
        by_action = by_input[:, OBS:] + 2 * args.action_penalty * action / BATCH
        actor.step_adam(actor.backward(backward(by_action, alpha / BATCH))[0], args.policy_lr)
        losses["alpha_loss"] = np.mean(-alpha * (log_prob - ACTIONS))  # also its derivative by log alpha
        temperature.step_adam([losses["alpha_loss"]], args.q_lr)
    for critic, target in zip(critics, targets, strict=True):
        target.update_target(critic, args.tau)
    return losses


@pytest.mark.slow
@pytest.mark.parametrize("compiled", [False, True])
@pytest.mark.usefixtures("eager_backend")  # test_compiled_update.py checks this script's generated code
def test_updates_follow_the_paper(compiled):
    tolerance = 1e-3
    flags = {"preset": "cleanrl", "hidden_sizes": (128, 128), "tau": 0.3, "alpha": 0.5, "q_lr": 2e-3}
    agent, args = make_agent(SAC, compile=compiled, precision="fp32", action_penalty=0.05 * compiled, **flags)
    agent.set_learning_rate(args.learning_rate)
    modules = [agent.temperature, agent.actor, *agent.critics, *agent.target_critics]
    perturb_parameters(agent.target_critics)
    nets, starts = ([ReferenceMLP(module) for module in modules] for _ in range(2))
    update = trot.accelerate(agent.update, args)

    for t in (1, 2, 3, 4):
        batch = make_random_batch(SAC)
        torch.manual_seed(t)
        expected = compute_reference_update(*nets[:2], nets[2:4], nets[4:], batch, 2 * (t % 2 == 0), args)
        torch.manual_seed(t)
        logs = update(batch, update_actor=t % 2 == 0)

        assert ("losses/actor_loss" in logs) == ("actor_loss" in expected)
        for name, loss in expected.items():
            assert logs[f"losses/{name}"].item() == pytest.approx(loss, rel=tolerance / 10)
        assert all(error < tolerance for error in map(compute_step_error, modules, nets, starts, strict=True))

    assert compute_gradient_error(agent.temperature_optimizer, nets[0]) < tolerance
    assert compute_gradient_error(agent.actor_optimizer, nets[1]) < tolerance
    assert compute_gradient_error(agent.critic_optimizer, *nets[2:4]) < tolerance
    assert count_compiled_graphs() == 2 * compiled


@pytest.mark.parametrize("mean", [0.3, -4, 30])
def test_log_probability_is_exact_for_saturated_actions(mean):
    agent, _ = make_agent(SAC)
    agent.actor.head.weight.data.zero_()
    agent.actor.head.bias.data.copy_(torch.tensor([mean] * ACTIONS + [0] * ACTIONS))
    noise, std = torch.randn(BATCH, ACTIONS), np.exp(-1.5)
    pre_tanh = mean + std * noise.double()
    expected = distributions.Normal(mean, std).log_prob(pre_tanh) + 2 * pre_tanh.cosh().log()
    assert agent.actor(torch.randn(BATCH, OBS), noise)[1].detach() == pytest.approx(expected.sum(1), abs=1e-3)


def test_categorical_target_includes_the_entropy_unless_the_episode_terminated():
    agent, _ = make_agent(SAC, alpha=0.7)
    batch = make_random_batch(SAC)
    torch.manual_seed(1)
    action, log_prob = agent.actor(batch.next_obs, torch.randn(BATCH, ACTIONS))
    for critic in agent.target_critics:
        critic.head.bias[:10] = critic.head.bias[-10:] = -100  # no probability leaves the support
    next_value = sum(critic(batch.next_obs, action).value for critic in agent.target_critics) / 2
    torch.manual_seed(1)
    expected = batch.reward + batch.discount * (next_value - 0.7 * log_prob)
    torch.testing.assert_close(agent.compute_target(batch).value, expected, atol=1e-4, rtol=1e-4)


def test_fixed_temperature_and_delayed_targets_do_not_change():
    agent, _ = make_agent(SAC, autotune=False)
    perturb_parameters(agent.target_critics)
    before = [ReferenceMLP(agent.temperature, agent.target_critics).params]
    agent.update(make_random_batch(SAC), update_actor=True, update_targets=False)
    np.testing.assert_equal([ReferenceMLP(agent.temperature, agent.target_critics).params], before)


@pytest.mark.slow
def test_entropy_converges_to_its_target():
    task = {"match": True, "length": 1, "ending": "terminate"}
    run = SAC.train(env_kwargs=task, total_timesteps=1200, target_entropy=-1, policy_frequency=1, learning_rate=1e-2)
    assert np.mean(read_scalars(run, "losses/entropy")[-4:], 0)[1] == pytest.approx(-1, abs=0.2)


def test_unreachable_target_entropy_is_rejected():
    with pytest.raises(trot.TrotError, match="--target-entropy must be below"):
        SAC.parse_args(target_entropy=0.7)
