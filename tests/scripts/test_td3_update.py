"""TD3's update against Algorithm 1 of Fujimoto et al. 2018."""

import numpy as np
import pytest
import torch
from harness import Script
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
    parametrize_all_modes,
    perturb_parameters,
)

import trot

TD3 = Script("td3_continuous")


def compute_reference_update(nets, targets, batch, noise, t, args):
    (actor, *critics), (target_actor, *target_critics) = nets, targets
    s, a, r, discount, s2 = (tensor.double().numpy() for tensor in batch)
    a2 = np.clip(np.tanh(target_actor(s2)) + np.clip(noise, -args.noise_clip, args.noise_clip), -1, 1)
    y = r + discount * np.minimum(*(critic(np.hstack([s2, a2]))[:, 0] for critic in target_critics))
    losses = {}
    for name, critic in zip(("qf1_loss", "qf2_loss"), critics, strict=True):
        error = critic(np.hstack([s, a])) - y[:, None]
        losses[name] = np.mean(error**2)
        critic.step_adam(critic.backward(2 * error / BATCH)[0], args.learning_rate)
    if t % 2 == 0:
        action = np.tanh(actor(s))
        losses["actor_loss"] = -critics[0](np.hstack([s, action])).mean()
        by_action = critics[0].backward(np.full((BATCH, 1), -1 / BATCH))[1][:, OBS:]
        actor.step_adam(actor.backward(by_action * (1 - action**2))[0], args.learning_rate)
        for net, target in zip(nets, targets, strict=True):
            target.update_target(net, args.tau)
    return losses


@pytest.mark.slow
@parametrize_all_modes
@pytest.mark.usefixtures("eager_backend")  # test_compiled_update.py checks this script's generated code
def test_updates_follow_the_paper(compiled, precision, tolerance, capsys):
    flags = {"preset": "cleanrl", "hidden_sizes": (128, 128), "tau": 0.3, "policy_noise": 0.8, "noise_clip": 0.9}
    agent, args = make_agent(TD3, compile=compiled, precision=precision, **flags)
    modules = [agent.actor, *agent.critics, agent.target_actor, *agent.target_critics]
    perturb_parameters(*modules[3:])
    nets, starts = ([ReferenceMLP(module) for module in modules] for _ in range(2))
    update = trot.accelerate(agent.update, args)

    for t in (1, 2, 3, 4):
        batch = make_random_batch(TD3)
        torch.manual_seed(t)
        noise = 0.8 * torch.randn(BATCH, ACTIONS).double().numpy()
        expected = compute_reference_update(nets[:3], nets[3:], batch, noise, t, args)
        torch.manual_seed(t)
        logs = update(batch, update_actor=t % 2 == 0)

        assert ("losses/actor_loss" in logs) == ("actor_loss" in expected)
        for name, loss in expected.items():
            assert logs[f"losses/{name}"].item() == pytest.approx(loss, rel=tolerance / 10)
        assert all(error < tolerance for error in map(compute_step_error, modules, nets, starts, strict=True))

    assert compute_gradient_error(agent.actor_optimizer, nets[0]) < tolerance
    assert compute_gradient_error(agent.critic_optimizer, *nets[1:3]) < tolerance
    assert "uncompiled" not in capsys.readouterr().out
    assert count_compiled_graphs() == 2 * compiled


@pytest.mark.parametrize(("pessimism", "value"), [(1, 1), (0.75, 1.5), (0.5, 2)])
def test_pessimism_weights_the_lower_critic(pessimism, value):
    agent, _ = make_agent(TD3, pessimism=pessimism, atoms=0)
    for critic, constant in zip(agent.target_critics, (3, 1), strict=True):
        critic.head.weight.zero_()
        critic.head.bias.fill_(constant)
    batch = make_random_batch(TD3)
    torch.testing.assert_close(agent.compute_target(batch).value, batch.reward + batch.discount * value)


@pytest.mark.parametrize("atoms", [0, 7, BATCH])
def test_textbook_formulas_on_a_critic_are_correct_or_raise(atoms):
    agent, _ = make_agent(TD3, atoms=atoms)
    batch, log_prob = make_random_batch(TD3), torch.randn(BATCH)
    q1, q2 = (critic(batch.obs, batch.action) for critic in agent.critics)
    for formula in (
        lambda: q1 - 0.2 * log_prob,
        lambda: q1 + q2,
        lambda: torch.minimum(q1, q2),
        lambda: batch.reward + batch.discount * q1,
        lambda: q1.compute_loss(q2.value),
    ):
        with pytest.raises((TypeError, AttributeError)):
            formula()
    assert q1.value.shape == (BATCH,)


@pytest.mark.parametrize(
    ("flags", "time_limit", "expected"),
    [({}, 1000, 0.995), ({}, 10**6, 0.995), ({}, 200, 0.975), ({}, 5, 0.95), ({}, None, 0.99), ({"gamma": 0}, 200, 0)],
)
def test_default_discount_follows_the_time_limit(flags, time_limit, expected):
    assert TD3.parse_args(**flags).get_gamma(time_limit) == pytest.approx(expected)


def test_each_row_gets_its_own_smoothing_noise():
    agent, _ = make_agent(TD3, atoms=0)
    identical = TD3.module.Batch(*(column[:1].expand_as(column) for column in make_random_batch(TD3)))
    assert len(agent.compute_target(identical._replace(discount=torch.ones(BATCH))).value.unique()) > BATCH * 0.9
