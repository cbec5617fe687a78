"""Exports a script's policy, with the env's action scaling, for evaluation and for `policy.onnx`."""

import copy
import json
import logging
import warnings
from typing import Any

import filelock
import numpy as np
import onnx
import torch
from torch import nn

from trot.acceleration.torch_internals import get_cache_directory, hash_graph
from trot.inference.onnx_policy import OnnxPolicy
from trot.storage.atomic_write import write_bytes
from trot.utils.console import suppress_native_output
from trot.utils.errors import DivergenceError
from trot.vector.spaces import Spaces
from trot.vector.vector_env import Envs
from trot.vector.wrappers import pool_statistics


def copy_module(module: nn.Module) -> nn.Module:
    """`deepcopy` alone rejects attributes with an autograd history, such as the weight that `spectral_norm` caches."""
    tensors = [each for layer in module.modules() for each in vars(layer).values() if torch.is_tensor(each)]
    return copy.deepcopy(module, {id(tensor): tensor.detach().clone() for tensor in tensors})


class FrozenPolicy(nn.Module):
    """Takes ownership of `policy`, and runs it on the CPU in evaluation mode, with actions in the env's units."""

    def __init__(self, policy: nn.Module, spaces: Spaces) -> None:
        super().__init__()
        self.policy, self.spaces = policy.cpu(), spaces
        self.bias, self.scale, self.low, self.high = (
            nn.Buffer(torch.tensor(values, dtype=torch.float32))
            for values in (spaces.action_bias, spaces.action_scale, spaces.low, spaces.high)
        )
        self.eval().requires_grad_(False)

    def forward(self, obs: torch.Tensor) -> torch.Tensor:
        return (self.bias + self.scale * self.policy(obs)).minimum(self.high).maximum(self.low)

    def act(self, obs: np.ndarray) -> np.ndarray:
        return self(torch.from_numpy(obs)).numpy()

    def export(self, obs: np.ndarray, metadata: dict[str, Any]) -> OnnxPolicy:
        """Raises unless the export matches the policy on observations near `obs`, [n, flat]."""
        samples = (obs[0] + np.random.default_rng(0).normal(size=(5, obs.shape[1]))).astype(np.float32)
        expected = self.act(samples)
        if not np.isfinite(expected).all():
            raise DivergenceError("the policy chose a NaN or infinite action")
        model = load_graph(self, torch.from_numpy(samples[:2]))
        weights = get_weights(self)
        for initializer in model.graph.initializer:
            if initializer.name in weights:
                initializer.CopyFrom(onnx.numpy_helper.from_array(weights[initializer.name].numpy(), initializer.name))

        exported = OnnxPolicy(add_metadata(model.SerializeToString(), metadata))
        tolerance = 0.01 * self.spaces.action_scale + 1e-6 * np.abs(expected)
        if not (np.abs(exported(samples) - expected) <= tolerance).all():  # also true for a NaN
            raise ValueError("the exported policy gives other actions: is it random, or does it branch on its input?")
        return exported


class TorchPolicy:
    """The interface of an `OnnxPolicy`, for a policy that cannot be exported."""

    def __init__(self, module: FrozenPolicy, metadata: dict[str, Any]) -> None:
        self.module, self.metadata = module, metadata
        self.obs_size, self.action_size = module.spaces.obs_size, module.spaces.action_size

    def __call__(self, obs: np.ndarray) -> np.ndarray:
        return self.module.act(obs)


def create_metadata(envs: Envs) -> dict[str, Any]:
    """What a program needs to run the policy on the env. Entries that do not apply are omitted."""
    spaces = envs.spaces
    metadata = {"observation_layout": spaces.layout, "action_shape": spaces.action_shape}
    metadata |= {"action_low": spaces.low.tolist(), "action_high": spaces.high.tolist()}
    optional = {
        "agents": [
            {"name": agent.name, "observation_size": agent.obs_size, "action_size": agent.action_size}
            for agent in spaces.agents
        ],
        "shared_agents": envs.shared_agents,
        "action_layout": any(entry["path"] for entry in spaces.action_layout) and spaces.action_layout,
        "action_repeat": envs.factory.action_repeat > 1 and envs.factory.action_repeat,
        "observation_normalizers": [each for each in pool_statistics(envs.statistics) if each["kind"] == "observation"],
    }
    return metadata | {key: value for key, value in optional.items() if value}


def get_weights(module: nn.Module) -> dict[str, torch.Tensor]:
    return dict([*module.named_parameters(remove_duplicate=False), *module.named_buffers(remove_duplicate=False)])


def load_graph(policy: nn.Module, obs: torch.Tensor) -> onnx.ModelProto:
    """The exporter takes seconds, so each distinct graph is exported once, and cached beside the compiled updates."""
    path = get_cache_directory() / f"{hash_graph(policy, obs)}.onnx"
    with filelock.FileLock(path.with_suffix(".lock")):
        if not path.exists():
            logging.getLogger("torch.onnx").setLevel(logging.ERROR)  # a notebook would show its warnings
            with warnings.catch_warnings(action="ignore"), suppress_native_output():
                program: Any = torch.onnx.export(
                    policy,
                    (obs,),
                    input_names=["observation"],
                    output_names=["action"],
                    dynamic_shapes=({0: "batch"},),
                    optimize=False,  # constant folding would merge the weights that `export` replaces by name
                    verbose=False,
                )
            model = program.model_proto
            for entry in (model.graph, *model.graph.node, *model.graph.value_info, *model.graph.input):
                entry.ClearField("metadata_props")  # these hold this machine's source paths
            for initializer in model.graph.initializer:
                if initializer.name in get_weights(policy):
                    initializer.ClearField("raw_data")  # other users of the machine may be able to read the cache
            write_bytes(path, model.SerializeToString())
        return onnx.load(path)


def add_metadata(model: bytes, metadata: dict[str, Any]) -> bytes:
    proto = onnx.load_from_string(model)
    entries = {entry.key: entry.value for entry in proto.metadata_props}
    onnx.helper.set_model_props(proto, entries | {key: json.dumps(value) for key, value in metadata.items()})
    return proto.SerializeToString()
