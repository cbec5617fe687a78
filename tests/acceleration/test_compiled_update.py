"""The compiled update computes what the eager one does, and falls back to it if compilation fails."""

import copy
import logging
import math
import os
import queue
from pathlib import Path

import pytest
import torch
from harness import read_summary
from numpy_reference import count_compiled_graphs, make_agent, make_random_batch
from torch import nn

import trot
from trot.acceleration import torch_internals
from trot.acceleration.traceable_adam import ParamGroup

pytestmark = [pytest.mark.slow, pytest.mark.sampled]


@pytest.mark.parametrize(
    ("optimizer_type", "options"),
    [
        (torch.optim.Adam, {}),
        (torch.optim.Adam, {"weight_decay": 0.1, "betas": (0.0, 0.9), "eps": 1e-3}),
        (torch.optim.AdamW, {"weight_decay": 0.1}),
    ],
)
def test_traceable_adam_matches_torch(optimizer_type, options):
    torch.manual_seed(0)
    networks = [first := nn.Linear(4, 3), copy.deepcopy(first)]
    optimizers = [optimizer_type([{"params": [net.weight]}, {"params": [net.bias]}], **options) for net in networks]
    traced_groups = [ParamGroup(optimizers[1], group) for group in optimizers[1].param_groups]
    for step in range(30):
        inputs = torch.randn(8, 4)
        for network, optimizer in zip(networks, optimizers, strict=True):
            optimizer.param_groups[0]["lr"] = 0.1 / (step + 1)
            optimizer.zero_grad()
            network(inputs).square().mean().backward(inputs=list(network.parameters())[: 1 + step % 2])
        optimizers[0].step()
        for traced_group, group in zip(traced_groups, optimizers[1].param_groups, strict=True):
            traced_group.read_settings(group)
            traced_group.step()
    torch.testing.assert_close(networks[1].state_dict(), networks[0].state_dict())
    torch.testing.assert_close(optimizers[1].state_dict()["state"], optimizers[0].state_dict()["state"])


def test_default_update_compiles_to_one_graph_and_matches_eager_mode(off_policy):
    logs, delay = [], 2 if off_policy.name == "td3_continuous" else 1  # a second graph is slow to compile
    for compiled in (False, True):
        agent, args = make_agent(off_policy, compile=compiled)
        update = trot.accelerate(agent.update, args)
        for t in range(6):
            agent.set_learning_rate(1e-2 / (t + 1))
            logs.append(dict(update(make_random_batch(off_policy), update_actor=(t + 1) % delay == 0)))
    torch.testing.assert_close(logs[6:], logs[:6], rtol=1e-3, atol=1e-4)
    assert count_compiled_graphs() == delay
    assert not torch._dynamo.utils.counters["aot_autograd"]["autograd_cache_bypass"]


def test_cached_trace_is_reused_until_a_gradient_hook_is_edited():
    class Regression:
        def __init__(self):
            self.layer = nn.Linear(3, 2)

        def update(self, obs):
            output = self.layer(obs)
            output.register_hook(lambda gradient: self.transform(gradient))
            (gradient,) = torch.autograd.grad(output.sum(), self.layer.bias)
            return {"gradient": gradient}

    hits = []
    for transform, expected in [(torch.neg, -4), (torch.neg, -4), (torch.exp, 4 * math.e)]:
        torch._dynamo.reset()
        torch._dynamo.utils.counters.clear()
        regression = Regression()
        regression.transform = transform
        logs = trot.accelerate(regression.update, trot.RunArgs(compile=True))(torch.ones(4, 3))
        assert logs["gradient"].tolist() == pytest.approx([expected] * 2) and count_compiled_graphs() == 1
        hits.append(torch._dynamo.utils.counters["aot_autograd"]["autograd_cache_hit"])
    assert hits[1] == 1


def test_optimizer_that_breaks_the_graph_matches_eager_mode(td3, aot_eager_backend):
    logs = []
    for compiled in (False, True):
        agent, args = make_agent(td3, compile=compiled)
        for name in ("actor_optimizer", "critic_optimizer"):
            setattr(agent, name, torch.optim.SGD(getattr(agent, name).param_groups[0]["params"], 0.1))
        update = trot.accelerate(agent.update, args)
        logs += [dict(update(make_random_batch(td3), update_actor=True)) for _ in range(3)]
    torch.testing.assert_close(logs[3:], logs[:3], rtol=1e-3, atol=1e-4)


class Variant:
    """A user's own critic, and an update that prints and reads a Python value which changes."""

    def __init__(self):
        torch.manual_seed(0)
        self.critic = nn.Sequential(nn.Linear(3, 128), nn.ReLU(), nn.Linear(128, 128), nn.ReLU(), nn.Linear(128, 128))
        nn.init.zeros_(self.critic[-1].weight)
        nn.init.constant_(self.critic[-1].bias, 300.9)
        self.optimizer = torch.optim.Adam(self.critic.parameters(), 1e-2)
        self.target = 0.0

    def update(self, obs):
        values = self.critic(obs)
        loss = (values - self.target).square().mean()
        print("target", self.target)
        self.optimizer.zero_grad()
        loss.backward()
        self.optimizer.step()
        return {"value": values.detach().mean(), "loss": loss.detach()}


@pytest.mark.parametrize("compiled", [False, True])
def test_bf16_applies_to_hidden_layers_and_not_to_outputs(compiled, aot_eager_backend):
    variant, obs = Variant(), torch.ones(4, 3)
    update = trot.accelerate(variant.update, trot.RunArgs(precision="bf16", compile=compiled, hidden_sizes=(128, 128)))
    assert [layer.weight in update.precision.bf16_weights for layer in variant.critic[::2]] == [False, True, False]
    assert all(type(layer) is nn.Linear for layer in variant.critic[::2])
    assert update(obs)["value"].item() == pytest.approx(300.9, abs=1e-3)
    update(obs)
    gradients = [variant.critic[index].weight.grad for index in (2, 4)]
    assert [each.any() and each.equal(each.bfloat16().float()) for each in gradients] == [True, False]


def test_fp32_precision_is_not_reduced():
    left, right = torch.randn(2, 256, 256, generator=torch.Generator().manual_seed(0))
    args = trot.RunArgs(precision="fp32", compile=False, hidden_sizes=(256, 256))
    multiply = trot.accelerate(lambda: {"product": left @ right}, args)
    assert (multiply()["product"] - left.double() @ right.double()).abs().max() < 1e-3


def test_a_compiled_update_prints_and_sees_python_values_change(capsys, aot_eager_backend):
    losses = []
    for compiled in (False, True):
        variant = Variant()
        update = trot.accelerate(variant.update, trot.RunArgs(precision="fp32", compile=compiled))
        for variant.target in (300.0, 302.0, 299.0):
            losses.append(update(torch.ones(4, 3))["loss"].item())
    assert losses[3:] == pytest.approx(losses[:3], rel=1e-3)
    output = capsys.readouterr().out
    assert output.count("target 299.0") == 2 and "uncompiled" not in output


def test_a_compiled_update_sees_replaced_layers_and_optimizer(aot_eager_backend):
    def replace_head(variant):
        torch.manual_seed(1)
        variant.critic[1], variant.critic[-1] = nn.Tanh(), nn.Linear(128, 2)
        variant.optimizer = torch.optim.SGD(variant.critic.parameters(), 1e-2)

    losses = []
    for compiled in (False, True):
        variant = Variant()
        update = trot.accelerate(variant.update, trot.RunArgs(precision="fp32", compile=compiled))
        for count in range(4):
            if count == 2:
                replace_head(variant)
            losses.append(update(torch.ones(4, 3))["loss"].item())
    assert losses[4:] == pytest.approx(losses[:4], rel=1e-3)


def test_backend_failure_is_reported_once_and_training_continues(td3, monkeypatch, capsys):
    def fail_to_compile(*_):
        raise OSError("the cache is full")

    monkeypatch.setattr(torch_internals, "compile_with_inductor", fail_to_compile)
    torch._dynamo.reset()
    assert read_summary(td3.train(compile=True))["updates"] == 50
    assert capsys.readouterr().out.count("compiling failed (the cache is full)") == 1


def test_missing_compiler_is_reported_once_and_training_continues(td3):
    environ = {"CXX": "no-such-compiler", "TORCHINDUCTOR_CACHE_DIR": os.path.abspath("cache")}
    status, output = td3.run(run_dir="run", compile=True, environ=environ)
    assert status == 0
    assert output.count("Running uncompiled") == 1 and "Traceback" not in output
    assert read_summary(Path("run"))["updates"] > 0


def test_early_compiler_checks_do_not_log_the_missing_gpu(monkeypatch):
    """The checks import torch.utils.cpp_extension, which logs it, before the first update."""
    logger, is_enabled = logging.getLogger("torch.utils.cpp_extension"), queue.SimpleQueue()
    logger.setLevel(logging.WARNING)
    monkeypatch.setattr(
        "torch._inductor.cpu_vec_isa.valid_vec_isa_list", lambda: is_enabled.put(logger.isEnabledFor(logging.WARNING))
    )
    torch_internals.start_compiler_checks.__wrapped__()
    assert not is_enabled.get(timeout=60)
