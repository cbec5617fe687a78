"""DDPG's update against Algorithm 1 of Lillicrap et al. 2016, and the parts of its presets."""

import numpy as np
import pytest
import torch
from harness import Script, read_checkpoint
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
    parametrize_three_modes,
    perturb_parameters,
)

import trot
from trot.inference.onnx_policy import OnnxPolicy
from trot.training.checkpoint import copy_weights

DDPG = Script("ddpg_continuous")


class LateCritic(ReferenceMLP):
    """The action joins after the first hidden layer."""

    def __call__(self, obs, action):
        self.stem, self.rest = ReferenceMLP(), ReferenceMLP()
        self.stem.params, self.rest.params = self.params[:2], self.params[2:]
        self.hidden = np.maximum(self.stem(obs), 0)
        return self.rest(np.hstack([self.hidden, action]))

    def backward(self, upstream):
        """The gradients of the parameters, and of the action."""
        rest_grads, by_input = self.rest.backward(upstream)
        return self.stem.backward(by_input[:, :-ACTIONS] * (self.hidden > 0))[0] + rest_grads, by_input[:, -ACTIONS:]


def compute_reference_update(actor, critic, target_actor, target_critic, batch, args):
    s, a, r, discount, s2 = (tensor.double().numpy() for tensor in batch)
    error = critic(s, a) - (r + discount * target_critic(s2, np.tanh(target_actor(s2)))[:, 0])[:, None]
    grads = critic.backward(2 * error / BATCH)[0]
    norm = np.sqrt(sum(np.sum(grad**2) for grad in grads))
    assert norm > args.critic_max_grad_norm
    clipped = [grad * args.critic_max_grad_norm / norm for grad in grads]
    critic.step_adam([grad + 1e-2 * param for grad, param in zip(clipped, critic.params, strict=True)], 1e-3)

    action = np.tanh(actor(s))
    actor_loss = args.action_penalty * np.sum(action**2) / BATCH - critic(s, action).mean()
    by_action = critic.backward(np.full((BATCH, 1), -1 / BATCH))[1] + 2 * args.action_penalty * action / BATCH
    actor.step_adam(actor.backward(by_action * (1 - action**2))[0], 1e-4)
    target_actor.update_target(actor, args.tau)
    target_critic.update_target(critic, args.tau)
    return {"qf1_loss": np.mean(error**2), "actor_loss": actor_loss}


@pytest.mark.slow
@parametrize_three_modes
@pytest.mark.usefixtures("eager_backend")  # test_compiled_update.py checks this script's generated code
def test_updates_follow_the_paper(compiled, precision, tolerance):
    flags = {"preset": "paper", "hidden_sizes": (128, 128), "tau": 0.3, "critic_max_grad_norm": 0.1, "head_init": 0.1}
    agent, args = make_agent(DDPG, compile=compiled, precision=precision, action_penalty=0.05, **flags)
    modules = [agent.actor, agent.critic, agent.target_actor, agent.target_critic]
    perturb_parameters(*modules[2:])
    nets, starts = (
        [kind(each) for kind, each in zip([ReferenceMLP, LateCritic] * 2, modules, strict=True)] for _ in range(2)
    )
    update = trot.accelerate(agent.update, args)
    agent.set_learning_rate(args.learning_rate)

    for _ in range(3):
        batch = make_random_batch(DDPG)
        expected, logs = compute_reference_update(*nets, batch, args), update(batch, update_actor=True)
        for name, loss in expected.items():
            assert logs[f"losses/{name}"].item() == pytest.approx(loss, rel=tolerance / 10, abs=tolerance / 100)
        assert all(error < tolerance for error in map(compute_step_error, modules, nets, starts, strict=True))

    assert compute_gradient_error(agent.actor_optimizer, nets[0]) < tolerance
    assert compute_gradient_error(agent.critic_optimizer, nets[1]) < tolerance
    assert count_compiled_graphs() == compiled


def test_paper_preset_has_the_papers_initialization():
    agent, _ = make_agent(DDPG, preset="paper", hidden_sizes=None)
    layers = [each for net in (agent.actor, agent.critic) for each in net.modules() if type(each) is torch.nn.Linear]
    assert [layer.in_features for layer in layers] == [OBS, 400, 300, OBS, 400 + ACTIONS, 300]
    bounds = [OBS**-0.5, 400**-0.5, 3e-3, OBS**-0.5, (400 + ACTIONS) ** -0.5, 3e-3]
    assert [layer.weight.abs().max().item() for layer in layers] == pytest.approx(bounds, rel=0.03)


@pytest.mark.slow
@pytest.mark.parametrize("compiled", [False, True])
@pytest.mark.usefixtures("eager_backend")
def test_batch_norm_gathers_statistics_only_in_its_own_networks_update(compiled):
    agent, args = make_agent(DDPG, preset="reacher", target_batch_statistics=False, tau=0.25, compile=compiled)
    update, batch = trot.accelerate(agent.update, args), make_random_batch(DDPG)
    input_layers = [agent.actor.hidden_layers, agent.critic.input_layer]
    means = [stem[:2](batch.obs).mean(0).detach() for stem in input_layers]
    update(batch, update_actor=True)
    alone, together = agent.act(batch.obs[:1].numpy()), agent.act(batch.obs.numpy())

    assert alone[0] == pytest.approx(together[0], abs=1e-6)
    for stem, target, mean in zip(
        input_layers, [agent.target_actor.hidden_layers, agent.target_critic.input_layer], means, strict=True
    ):
        torch.testing.assert_close(stem[2].running_mean, 0.1 * mean)  # torch's momentum, applied once
        torch.testing.assert_close(target[2].running_mean, 0.25 * 0.1 * mean)
    assert count_compiled_graphs() == compiled


@pytest.mark.parametrize("by_batch", [False, True])
def test_a_target_depends_on_the_rest_of_its_batch_only_with_batch_statistics(by_batch):
    agent, _ = make_agent(DDPG, preset="reacher", target_batch_statistics=by_batch)
    batch = make_random_batch(DDPG)
    half = type(batch)(*[column[: len(column) // 2] for column in batch])
    alone, together = (agent.compute_target(each).value[: len(half.obs)] for each in (half, batch))
    assert alone.allclose(together, atol=1e-6) != by_batch


@pytest.mark.slow
def test_batch_norm_is_exported_with_its_running_statistics():
    flags = {"preset": "reacher", "env_id": "Pendulum-v1", "eval_episodes": 0}
    run, args = DDPG.train(**flags), DDPG.parse_args(**flags)
    envs = trot.make_envs(args)
    agent = DDPG.module.DDPG(envs, args, torch.device("cpu"))
    copy_weights([agent], read_checkpoint(run)["script"], same_script=True)
    assert agent.actor.hidden_layers[2].running_mean.any()
    obs = envs.reset()
    assert OnnxPolicy.load(run / "policy.onnx")(obs) == pytest.approx(2 * agent.act(obs), abs=1e-6)
