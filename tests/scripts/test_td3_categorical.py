"""TD3's categorical critics against Algorithm 1 of Bellemare et al. 2017."""

import math
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from harness import Script, read_summary
from numpy_reference import (
    BATCH,
    OBS,
    ReferenceMLP,
    compute_gradient_error,
    make_agent,
    make_random_batch,
    perturb_parameters,
)

from trot import TrotError, accelerate

TD3 = Script("td3_continuous")


def softmax(logits):
    return np.exp(logits) / np.exp(logits).sum(1, keepdims=True)


def project_distribution(probs, reward, discount, atoms):
    target = np.zeros_like(probs)
    for atom, probability in zip(atoms, probs, strict=True):
        position = np.interp(reward + discount * atom, atoms, range(len(atoms)))
        below = math.floor(position)
        target[below] += probability * (below + 1 - position)
        target[math.ceil(position)] += probability * (position - below)
    return target


@pytest.mark.parametrize(("critic_count", "action_penalty"), [(1, 0), (2, 0), (2, 0.3), (1, 0.01)])
def test_an_update_follows_the_paper(critic_count, action_penalty):
    flags = {"preset": "cleanrl", "atoms": 7, "normalize_rewards": True, "gamma": 0.5, "policy_noise": 0}
    agent, args = make_agent(
        TD3,
        pessimism=0.8,
        actor_uses_both_critics=critic_count == 2,
        action_penalty=action_penalty,
        **flags,
    )
    perturb_parameters(agent.target_actor, *agent.target_critics)
    actor, *critics = (ReferenceMLP(module) for module in (agent.actor, *agent.critics))
    batch, atoms = make_random_batch(TD3), np.arange(-3.0, 4.0)
    s, a, r, discount, s2 = (tensor.double().numpy() for tensor in batch)
    r = r / np.sqrt(np.mean(r**2))

    next_inputs = np.hstack([s2, np.tanh(ReferenceMLP(agent.target_actor)(s2))])
    critic_probs = [softmax(ReferenceMLP(critic)(next_inputs)) for critic in agent.target_critics]
    target = []
    for row, pair in enumerate(zip(*critic_probs, strict=True)):
        lower, higher = sorted(pair, key=lambda probs: probs @ atoms)
        target.append(project_distribution(0.8 * lower + 0.2 * higher, r[row], discount[row], atoms))
    losses = []
    for critic in critics:
        probs = softmax(critic(np.hstack([s, a])))
        losses.append(-np.sum(target * np.log(probs)) / BATCH)
        critic.step_adam(critic.backward((probs - target) / BATCH)[0], args.learning_rate)
    action, values, by_action = np.tanh(actor(s)), [], 0
    for critic in critics[:critic_count]:
        probs = softmax(critic(np.hstack([s, action])))
        values.append(probs @ atoms)
        by_action += critic.backward(-probs * (atoms - values[-1][:, None]) / BATCH / critic_count)[1][:, OBS:]
    by_action += 2 * action_penalty * action / BATCH
    actor.step_adam(actor.backward(by_action * (1 - action**2))[0], args.learning_rate)

    logs = agent.update(batch, update_actor=True)
    actual = [logs[f"losses/{name}_loss"].item() for name in ("qf1", "qf2", "actor")]
    assert actual == pytest.approx([*losses, action_penalty * np.sum(action**2) / BATCH - np.mean(values)], rel=1e-3)
    assert compute_gradient_error(agent.critic_optimizer, *critics) < 1e-3
    assert compute_gradient_error(agent.actor_optimizer, actor) < 1e-3


@pytest.mark.parametrize(("reward", "atom"), [(-1e9, 0), (-3, 0), (0, 3), (2, 5), (3, 6), (1e9, 6)])
def test_projection_preserves_probability_mass(reward, atom):
    agent, _ = make_agent(TD3, atoms=7, gamma=0.5, n_step=1)
    batch = make_random_batch(TD3)._replace(reward=torch.full((BATCH,), float(reward)), discount=torch.zeros(BATCH))
    torch.testing.assert_close(agent.compute_target(batch).probs, torch.eye(7)[atom].expand(BATCH, 7))


@pytest.mark.slow
def test_an_undiscounted_task_is_learned():
    one_step_task = {"match": True, "length": 1, "ending": "terminate"}
    assert (
        read_summary(TD3.train(env_kwargs=one_step_task, gamma=1, total_timesteps=800, eval_episodes=30))[
            "final_return"
        ]
        > -0.05
    )


@pytest.mark.parametrize(
    ("flags", "advice"),
    [({"atoms": 1}, "2 or more"), ({"atoms": 10**12}, "--atoms 1,000"), ({"normalize_rewards": False}, "--atoms 0")],
)
def test_invalid_atom_count_is_rejected(flags, advice):
    with pytest.raises(TrotError, match=advice):
        TD3.train(**flags)


def test_critic_outputs_are_not_rounded_to_bf16():
    agent, args = make_agent(TD3, atoms=128, hidden_sizes=(128, 128), precision="bf16")
    bf16_weights = accelerate(agent.update, args).precision.bf16_weights
    for critic in agent.critics:
        assert critic.hidden_layers[3].weight in bf16_weights and critic.head.weight not in bf16_weights


@pytest.mark.parametrize(
    ("rewards", "ending", "expected"),
    [
        ([0, 30, 0], "terminated", 30),
        ([-1, -1], "terminated", 1.5),
        ([1, 1], "truncated", 2),  # values bootstrap past a truncation
        ([0, 0, 0, 1], "truncated", 2),
    ],
)
def test_support_contains_every_return(rewards, ending, expected):
    agent, _ = make_agent(TD3, gamma=0.5, n_step=1)
    agent.reward_normalizer.update_statistics(torch.full((1, 1), 1e-3))
    for index, reward in 100 * list(enumerate(rewards, 1)):
        done = {name: np.array([name == ending and index == len(rewards)]) for name in ("terminated", "truncated")}
        agent.return_bound.update(SimpleNamespace(reward=np.array([reward]), **done), 0.5)
    largest_atom = agent.critics[0].support[-1] * agent.compute_reward_scale()
    assert largest_atom.item() == pytest.approx(1.2 * expected, rel=1e-3)
