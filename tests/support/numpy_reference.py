"""Networks and Adam in NumPy with explicit gradients, against which the scripts' updates are checked."""

from types import SimpleNamespace

import numpy as np
import pytest
import torch

from trot import Agent

OBS, ACTIONS, BATCH = 5, 3, 64
AGENTS = [Agent("small", slice(0, 2), slice(0, 1)), Agent("large", slice(2, OBS), slice(1, ACTIONS))]

MODES = [(False, "fp32", 1e-3), (True, "fp32", 1e-3), (False, "bf16", 0.15), (True, "bf16", 0.15)]
parametrize_all_modes = pytest.mark.parametrize(("compiled", "precision", "tolerance"), MODES)
# Compiling is slow, so only one algorithm is tested compiled in bf16.
parametrize_three_modes = pytest.mark.parametrize(("compiled", "precision", "tolerance"), MODES[:3])


class ReferenceMLP:
    """A ReLU network with its own Adam state."""

    def __init__(self, *modules):
        self.params = [param.detach().double().numpy().copy() for module in modules for param in module.parameters()]
        self.exp_avgs, self.exp_avg_sqs = ([np.zeros_like(param) for param in self.params] for _ in range(2))
        self.step_count = 0

    def __call__(self, x):
        self.inputs = []
        for index in range(0, len(self.params), 2):
            self.inputs.append(np.maximum(x, 0) if index else x)
            x = self.inputs[-1] @ self.params[index].T + self.params[index + 1]
        return x

    def backward(self, upstream):
        """The gradients of the parameters, and of the input."""
        grads = []
        for layer, x in reversed(list(enumerate(self.inputs))):
            grads = [upstream.T @ x, upstream.sum(0), *grads]
            upstream = upstream @ self.params[2 * layer] * (x > 0 if layer else 1)
        return grads, upstream

    def step_adam(self, grads, learning_rate):
        self.step_count += 1
        for param, grad, mean, square in zip(self.params, grads, self.exp_avgs, self.exp_avg_sqs, strict=True):
            mean[:] = 0.9 * mean + 0.1 * grad
            square[:] = 0.999 * square + 0.001 * grad**2
            param -= (
                learning_rate
                * mean
                / (1 - 0.9**self.step_count)
                / (np.sqrt(square / (1 - 0.999**self.step_count)) + 1e-8)
            )

    def update_target(self, net, tau):
        self.params = [tau * new + (1 - tau) * old for new, old in zip(net.params, self.params, strict=True)]


def make_random_batch(script):
    shape = (BATCH, len(AGENTS)) if script.multi_agent else (BATCH,)
    action, discount = torch.rand(BATCH, ACTIONS) * 2 - 1, 0.99 * (torch.rand(shape) > 0.2)
    return script.module.Batch(torch.randn(BATCH, OBS), action, torch.randn(shape), discount, torch.randn(BATCH, OBS))


def create_agent(script, envs, args):
    torch.manual_seed(0)
    algorithm = getattr(script.module, script.name.partition("_")[0].upper())
    return algorithm(envs, args, torch.device("cuda" if args.cuda else "cpu"))


def make_agent(script, **flags):
    torch._dynamo.reset()
    torch._dynamo.utils.counters.clear()
    args = script.parse_args(**flags)
    envs = SimpleNamespace(num_envs=1, obs_size=OBS, action_size=ACTIONS, agents=AGENTS, time_limit=None)
    return create_agent(script, envs, args), args


def count_compiled_graphs():
    return torch._dynamo.utils.counters["stats"]["unique_graphs"]


def perturb_parameters(*targets):
    """Makes the target networks differ from the online ones, so that a test can tell which an update uses."""
    for target in targets:
        for param in target.parameters():
            param.add_(0.05 * torch.randn_like(param))


def compute_relative_error(actual, expected):
    actual, expected = (np.concatenate([np.ravel(each) for each in arrays]) for arrays in (actual, expected))
    return np.linalg.norm(actual - expected) / max(np.linalg.norm(expected), 1e-30)


def compute_step_error(module, net, start):
    """The relative error of a module's change since `start`, against that of its NumPy reference."""
    actual, expected = (
        [now - before for now, before in zip(params, start.params, strict=True)]
        for params in (ReferenceMLP(module).params, net.params)
    )
    return compute_relative_error(actual, expected)


def compute_gradient_error(optimizer, *nets):
    """Adam's steps hide the size of a gradient, but its running mean does not."""
    exp_avgs = [optimizer.state[param]["exp_avg"] for param in optimizer.param_groups[0]["params"]]
    return compute_relative_error(exp_avgs, [mean for net in nets for mean in net.exp_avgs])
