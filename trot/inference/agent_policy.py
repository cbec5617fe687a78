"""`trot.load_policy`: a run's best policy, which takes the env's own observations and returns its own actions."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from trot.inference.onnx_policy import OnnxPolicy
from trot.storage.run_directory import RunDirectory
from trot.utils.errors import TrotError
from trot.vector.wrappers import freeze_normalizers

Leaf = dict[str, Any]  # an entry of the metadata's `observation_layout` or `action_layout`


def load_policy(run_dir: str | Path) -> AgentPolicy:
    """Takes a run directory or its `policy.onnx`. It imports no torch, and runs no code from the directory."""
    directory = RunDirectory(run_dir)
    return AgentPolicy(OnnxPolicy.load(directory.path if directory.path.is_file() else directory.policy_file))


class AgentPolicy:
    """`policy(observation)` is the noise-free action. Leading batch dimensions are kept.

    For a PettingZoo env, the observation and the action are dicts by agent. A policy that the agents share also takes
    one agent's observation.
    """

    def __init__(self, network: OnnxPolicy) -> None:
        self.network, self.metadata = network, network.metadata
        self.action_repeat: int = self.metadata.get("action_repeat", 1)
        self.needs_env = "observation_normalizers" in self.metadata
        self.action_layout = self.metadata.get("action_layout") or create_action_layout(self.metadata)
        bounds = np.array([self.metadata["action_low"], self.metadata["action_high"]])
        self.low, self.high = bounds.astype(np.float32) if (bounds.astype(np.float32) == bounds).all() else bounds

    def prepare_env(self, env: Any) -> None:
        """Loads the run's statistics into the NormalizeObservation wrappers of `env`, and freezes them."""
        freeze_normalizers(env, self.metadata.get("observation_normalizers"))
        self.needs_env = False

    def __call__(self, observation: Any) -> Any:
        if self.needs_env:
            raise TrotError("this policy was trained with NormalizeObservation: call policy.prepare_env(env) first")
        shared_agents = self.metadata.get("shared_agents", ())
        if isinstance(observation, Mapping) and any(str(name) in shared_agents for name in observation):
            return {name: self.compute_action(each) for name, each in observation.items()}
        return self.compute_action(observation)

    def compute_action(self, observation: Any) -> Any:
        layout = self.metadata["observation_layout"]
        if "agents" in self.metadata and not (isinstance(observation, Mapping) and observation):
            raise TrotError(f"the observation must be a dict by agent, not {observation!r}")
        # An agent that has left the episode observes zeros, as in training.
        present = [leaf for leaf in layout if "agent" not in leaf or get_key(observation, leaf["agent"]) in observation]
        if not present:
            raise TrotError(f"the observation has none of this policy's agents, such as {layout[0]['agent']!r}")
        parts = [flatten_leaf(leaf, select_leaf(leaf, observation)) for leaf in present]
        flat = np.zeros((*parts[0].shape[:-1], self.network.obs_size), np.float32)
        for leaf, part in zip(present, parts, strict=True):
            flat[..., leaf["start"] : leaf["start"] + leaf["size"]] = part
        actions = self.network(flat.reshape(-1, flat.shape[-1])).reshape(*flat.shape[:-1], -1).clip(self.low, self.high)
        if "agents" not in self.metadata:
            return build_action(self.action_layout, actions)
        leaves = {
            name: [leaf for leaf in self.action_layout if str(leaf["agent"]) == str(name)] for name in observation
        }
        return {name: build_action(each, actions) for name, each in leaves.items() if each}


def create_action_layout(metadata: dict[str, Any]) -> list[Leaf]:
    """For a Box of actions, or one for each agent."""
    layout, start = [], 0
    for agent in metadata.get("agents", [{"name": None, "action_size": len(metadata["action_low"])}]):
        size = agent["action_size"]
        shape = [size] if "agents" in metadata else metadata["action_shape"]
        layout.append({"agent": agent["name"], "start": start, "size": size, "shape": shape, "path": []})
        start += size
    return layout


def get_key(container: Any, key: Any) -> Any:
    """The metadata holds keys as text."""
    if isinstance(container, Mapping):
        return next((each for each in container if str(each) == str(key)), key)
    return int(key) if isinstance(container, tuple | list) else str(key)


def select_leaf(leaf: Leaf, observation: Any) -> np.ndarray:
    path = leaf.get("path", leaf["name"].split(".")[1:])  # format 1 has only the name
    try:
        for key in [leaf["agent"], *path] if "agent" in leaf else path:
            observation = observation[get_key(observation, key)]
        return np.asarray(observation, np.float64)
    except (LookupError, TypeError, ValueError) as error:
        raise TrotError(f"this policy needs an array as {leaf['name']} ({type(error).__name__}: {error})") from error


def flatten_leaf(leaf: Leaf, value: np.ndarray) -> np.ndarray:
    """Discrete values are one-hot encoded, as Gymnasium flattens them."""
    shape = tuple(leaf["shape"])
    batch_shape = value.shape[: value.ndim - len(shape)]
    if value.shape != batch_shape + shape:
        raise TrotError(f"{leaf['name']} has shape {value.shape}, but this policy was trained on shape {shape}")
    value = value.reshape(*batch_shape, -1)
    if "category_counts" not in leaf and value.shape[-1] == leaf["size"]:
        return value
    if "category_counts" not in leaf and shape:
        raise TrotError(f"{leaf['name']} is MultiDiscrete, and this older policy.onnx does not record its categories")
    counts, indices = leaf.get("category_counts", [leaf["size"]]), value - leaf.get("category_starts", 0)
    encoded = np.concatenate([indices[..., [i]] == np.arange(count) for i, count in enumerate(counts)], axis=-1)
    if (encoded.sum(-1) != len(counts)).any():
        raise TrotError(f"{leaf['name']} is {value}, which is outside the space that this policy was trained on")
    return encoded


def build_action(leaves: list[Leaf], flat: np.ndarray, depth: int = 0) -> Any:
    """Nests the leaves by their paths, in which a string is a Dict's key and an integer is a Tuple's index."""
    first = leaves[0]
    if len(first["path"]) == depth:
        values = flat[..., first["start"] : first["start"] + first["size"]].astype(first.get("dtype", flat.dtype))
        return values.reshape((*flat.shape[:-1], *first["shape"]))
    keys = dict.fromkeys(leaf["path"][depth] for leaf in leaves)
    parts = {
        key: build_action([each for each in leaves if each["path"][depth] == key], flat, depth + 1) for key in keys
    }
    return tuple(parts.values()) if list(keys) == list(range(len(keys))) else parts
