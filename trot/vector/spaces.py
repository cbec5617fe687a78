"""Validates an env's spaces, and maps their values to and from flat vectors."""

import copy
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete, Tuple

from trot.utils.errors import TrotError
from trot.vector.validation import InvalidResultError, describe_value, to_array

MAX_ACTION_BOUND = 1e18  # larger bounds, such as sys.maxsize and the largest float32, mean "unbounded"
MIN_IMAGE_SIDE = 16
MULTI_AGENT_HINT = "Use maddpg_tennis.py, which trains one policy for each agent"


class Agent(NamedTuple):
    """One of several agents, and its columns in their joined observations and actions."""

    name: str
    obs: slice
    action: slice

    @property
    def obs_size(self) -> int:
        return self.obs.stop - self.obs.start

    @property
    def action_size(self) -> int:
        return self.action.stop - self.action.start


class Leaf(NamedTuple):
    """A space that is not a Dict or a Tuple."""

    name: str
    path: tuple[Any, ...]  # the keys and indices that lead to it from the root
    space: Any


class Spaces:
    agents: tuple[Agent, ...] = ()  # a Gymnasium env has none
    reward_shape: tuple[int, ...] = ()
    score_thresholds: tuple[float, ...] = ()  # means of 100 episodes at which the summary reports the episode count

    def __init__(self, env_id: str, observation: gym.Space, action: gym.Space) -> None:
        self.observation, self.action = observation, action
        self.obs_leaves = list(iterate_leaves(observation, "observation"))
        self.action_leaves = list(iterate_leaves(action, "action"))
        for leaf in self.action_leaves:
            check_action_space(env_id, leaf)
        for leaf in self.obs_leaves:
            check_observation_space(env_id, leaf)
        self.layout, self.action_layout = create_layout(self.obs_leaves), create_layout(self.action_leaves)
        self.obs_size, self.action_size = (
            sum(entry["size"] for entry in layout) for layout in (self.layout, self.action_layout)
        )
        if not (self.obs_size and self.action_size):
            raise TrotError(f"{env_id} observes {observation} and acts in {action}, but neither space may be empty")
        self.box_shape = observation.shape if isinstance(observation, Box) else None
        self.action_shape = action.shape if isinstance(action, Box) else (self.action_size,)
        self.low = np.concatenate([leaf.space.low.ravel() for leaf in self.action_leaves])
        self.high = np.concatenate([leaf.space.high.ravel() for leaf in self.action_leaves])
        self.action_bias = (self.high.astype(float) + self.low) / 2
        self.action_scale = (self.high.astype(float) - self.low) / 2

    def __getstate__(self) -> dict[str, Any]:
        """Omits the Gymnasium spaces, whose classes may be importable only in the env's process."""
        omitted = ("observation", "action", "obs_leaves", "action_leaves")
        return {name: value for name, value in vars(self).items() if name not in omitted}

    @property
    def policy_spaces(self) -> Spaces:
        """The spaces of one row of the policy's batch."""
        return self

    @property
    def row_count(self) -> int:
        """The number of rows that one instance of the env has in the policy's batch."""
        return self.obs_size // self.policy_spaces.obs_size

    def matches(self, other: Spaces) -> bool:
        return self.layout == other.layout and np.array_equal([self.low, self.high], [other.low, other.high])

    def flatten(self, observation: Any, batch_shape: tuple[int, ...] = ()) -> np.ndarray:
        """Returns [*batch_shape, flat], which may share memory with `observation`."""
        shape = self.box_shape
        if shape is not None and type(observation) is np.ndarray and observation.shape == batch_shape + shape:
            return observation.reshape(*batch_shape, -1)
        return np.concatenate([flatten_leaf(leaf, observation, batch_shape) for leaf in self.obs_leaves], axis=-1)

    def unflatten_action(self, flat: np.ndarray) -> Any:
        """Clips actions in the env's units, [..., flat], and gives them the space's structure, dtypes and shapes."""
        if isinstance(self.action, Box):
            return clip_to_box(flat, self.action)
        parts = np.split(flat, [entry["start"] for entry in self.action_layout[1:]], axis=-1)
        boxes = [leaf.space for leaf in self.action_leaves]
        return build_structure(self.action, map(clip_to_box, parts, boxes, strict=True))

    def split_actions(self, flat: np.ndarray) -> Sequence[Any] | np.ndarray:
        """One action for each row of `flat`."""
        if isinstance(self.action, Box) and self.action_shape:
            return clip_to_box(flat, self.action)
        return [self.unflatten_action(row) for row in flat]

    def compute_score(self, returns: np.ndarray) -> float:
        """An episode's scalar score, from its returns."""
        return float(returns)

    def split_by_agent(self, returns: np.ndarray) -> dict[str, float]:
        return {agent.name: float(returns[index]) for index, agent in enumerate(self.agents)}


class MultiAgentSpaces(Spaces):
    def __init__(self, env_id: str, parts: dict[str, Spaces], metadata: dict[str, Any]) -> None:
        layout, action_layout, obs_size, action_size = [], [], 0, 0
        for name, part in parts.items():
            obs, action = slice(obs_size, obs_size + part.obs_size), slice(action_size, action_size + part.action_size)
            self.agents += (Agent(name, obs, action),)
            layout += [each | {"agent": name, "start": obs_size + each["start"]} for each in part.layout]
            action_layout += [
                each | {"agent": name, "start": action_size + each["start"]} for each in part.action_layout
            ]
            obs_size, action_size = obs.stop, action.stop
        low, high = np.hstack([(part.low, part.high) for part in parts.values()], dtype=float)
        super().__init__(env_id, Box(-np.inf, np.inf, (obs_size,)), Box(low, high, dtype=np.float64))
        self.layout, self.action_layout, self.reward_shape = layout, action_layout, (len(parts),)
        self.score_is_max = metadata.get("episode_score") == "best"
        self.score_thresholds = tuple(metadata.get("score_milestones", ()))

    def compute_score(self, returns: np.ndarray) -> float:
        return float(returns.max() if self.score_is_max else returns.mean())


class SharedPolicySpaces(MultiAgentSpaces):
    """The joined spaces of agents that have equal spaces, and that are each one row of the policy's batch."""

    def __init__(self, env_id: str, parts: dict[str, Spaces], metadata: dict[str, Any]) -> None:
        super().__init__(env_id, parts, metadata)
        (first_name, first), *others = parts.items()
        unequal = {
            name: part for name, part in others if not part.matches(first) or part.action_layout != first.action_layout
        }
        if unequal:
            name, part = next(iter(unequal.items()))
            raise TrotError(
                f"one shared policy needs agents with equal spaces, but in {env_id} those of {', '.join(unequal)} "
                f"differ from those of {first_name}: {name} observes {part.observation} and acts in {part.action}, and "
                f"{first_name} observes {first.observation} and acts in {first.action}. {MULTI_AGENT_HINT}"
            )
        self.agent_spaces = copy.copy(first)
        self.agent_spaces.score_thresholds = self.score_thresholds

    @property
    def policy_spaces(self) -> Spaces:
        return self.agent_spaces


def iterate_leaves(space: gym.Space, name: str, path: tuple[Any, ...] = ()) -> Iterator[Leaf]:
    """In the order in which Gymnasium flattens them."""
    if isinstance(space, Dict | Tuple):
        for key, part in space.spaces.items() if isinstance(space, Dict) else enumerate(space.spaces):
            yield from iterate_leaves(part, f"{name}.{key}", (*path, key))
    else:
        yield Leaf(name, path, space)


def build_structure(space: gym.Space, leaf_values: Iterator[Any]) -> Any:
    if isinstance(space, Dict):
        return {key: build_structure(part, leaf_values) for key, part in space.spaces.items()}
    if isinstance(space, Tuple):
        return tuple(build_structure(part, leaf_values) for part in space.spaces)
    return next(leaf_values)


def create_layout(leaves: list[Leaf]) -> list[dict[str, Any]]:
    layout, start = [], 0
    for name, path, space in leaves:
        size, keys = gym.spaces.flatdim(space), [key if type(key) is int else str(key) for key in path]
        entry = {
            "name": name,
            "start": start,
            "size": size,
            "shape": space.shape,
            "path": keys,
            "dtype": str(space.dtype),
        }
        if isinstance(space, Discrete | MultiDiscrete):  # these are one-hot encoded
            counts = space.n if isinstance(space, Discrete) else space.nvec
            entry |= {"category_counts": np.ravel(counts).tolist(), "category_starts": np.ravel(space.start).tolist()}
        layout.append(entry)
        start += size
    return layout


def check_action_space(env_id: str, leaf: Leaf) -> None:
    space, subject = leaf.space, f"{env_id} has {leaf.space} as its {leaf.name} space"
    if not isinstance(space, Box) or not np.issubdtype(space.dtype, np.floating):
        raise TrotError(
            f"{subject}, but trot needs continuous actions: a gymnasium.spaces.Box of floats, or a Dict or Tuple of "
            "them. Convert from a Box with gymnasium.wrappers.TransformAction"
        )
    if not (
        np.abs([space.low, space.high], dtype=float) < min(MAX_ACTION_BOUND, float(np.finfo(space.dtype).max))
    ).all():
        raise TrotError(
            f"{subject}, which is unbounded, but the policy's output is scaled to the bounds: "
            "set low and high in action_space to the range that the env uses"
        )


def check_observation_space(env_id: str, leaf: Leaf) -> None:
    if not (isinstance(leaf.space, gym.Space) and leaf.space.is_np_flattenable) or is_image(leaf.space):
        raise TrotError(
            f"{env_id} has {leaf.space} as its {leaf.name} space, but trot needs a gymnasium space of numbers with a "
            "fixed size, not images or sequences. Convert it with gymnasium.wrappers.TransformObservation"
        )


def is_image(space: gym.Space) -> bool:
    has_pixel_range = isinstance(space, Box) and space.dtype == np.uint8 and (space.high == 255).all()
    return bool(has_pixel_range) and sum(length >= MIN_IMAGE_SIDE for length in space.shape) >= 2


def flatten_leaf(leaf: Leaf, observation: Any, batch_shape: tuple[int, ...]) -> np.ndarray:
    value, space = observation, leaf.space
    try:
        for key in leaf.path:
            value = value[key]
    except LookupError, TypeError:
        raise InvalidResultError(
            f"{describe_value(observation)} as observation, which lacks {leaf.name}; make it match observation_space"
        ) from None
    if isinstance(space, Box | MultiBinary):
        return to_array(value, batch_shape + space.shape, leaf.name).reshape(*batch_shape, -1)
    rows = value if batch_shape else [value]
    if isinstance(space, Discrete | MultiDiscrete):
        numbers = to_array(value, batch_shape + space.shape, leaf.name)
        rows = numbers.astype(space.dtype).reshape(-1, *space.shape)
        if (rows.ravel() != numbers.ravel()).any() or not all(map(space.contains, rows)):
            raise InvalidResultError(
                f"{value} as {leaf.name}, which is not in {space}; make it match observation_space"
            )
    return np.reshape([gym.spaces.flatten(space, row) for row in rows], (*batch_shape, -1))


def clip_to_box(flat: np.ndarray, box: Box) -> np.ndarray:
    values = flat.astype(box.dtype).reshape(flat.shape[:-1] + box.shape)
    return np.minimum(np.maximum(values, box.low, out=values), box.high, out=values)
