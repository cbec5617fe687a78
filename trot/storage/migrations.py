"""The names and defaults of earlier releases, which their run directories still contain.

A name is migrated only if the running script lacks it and has its replacement. So a run's own script copy resumes it
unchanged.
"""

from collections.abc import Collection, Iterable
from typing import Any

FORMAT_VERSION = 2

# Flags, attributes, submodules, checkpoint keys and type tags: the name in format 1, and the name in format 2.
RENAMED = {
    "added": "insert_count",
    "ages": "steps_since_resample",
    "batches": "batch_count",
    "body": "hidden_layers",
    "climb_both_critics": "actor_uses_both_critics",
    "copies": "perturbed_policies",
    "episodes": "episode_count",
    "evaluations": "evaluation_count",
    "filled": "step_count",
    "generator": "rng",
    "generators": "rng_states",
    "plain": "primitive",
    "rebuilt": "skipped",
    "record": "namedtuple",
    "samples": "sample_count",
    "span": "step_counts",
    "stem": "input_layer",
    "updates": "update_count",
}
# Flags and attributes of format 1 that one or more of today's scripts no longer have.
REMOVED = {
    *("actor_layer_norm", "fall_penalty", "final_horizon_scale", "final_smoothing_scale", "gamma_warmup"),
    *("noise_correlation", "pessimism", "priority_exponent", "random_action_hold", "recency", "slope_limit"),
    *("capacity", "correlation", "drawn", "error", "growing", "horizon_scale", "smoothing", "steps_lost_by_falling"),
    *("networks", "normalize", "policy"),  # aliases of other saved modules
}
# The value that describes a run which started before the flag existed.
ADDED_FLAGS = {
    "action_penalty": 0.0,
    "actor_lr_scale": 1.0,
    "actor_uses_both_critics": False,
    "anneal_steps": None,
    "atoms": 0,
    "average_from": None,
    "desired_kl": None,
    "fall_penalty": 0.0,
    "final_horizon_scale": 1.0,
    "final_smoothing_scale": 1.0,
    "pessimism": 0.5,
    "priority_exponent": 0.0,
    "random_action_hold": 0.0,
    "slope_limit": None,
    "weight_decay": 0.0,
}
ADDED_SHAPE_FLAGS = {"atoms"}  # those that determine the shape of a weight, so that --init-from needs them too


def migrate_name(name: Any, current_names: Collection[Any]) -> Any:
    return RENAMED[name] if name not in current_names and name in RENAMED and RENAMED[name] in current_names else name


def migrate_path(path: str, current_paths: Iterable[str]) -> str:
    """Migrates each component of a dotted path, such as a key of a state dict."""
    current_names = {name for current_path in current_paths for name in current_path.split(".")}
    return ".".join(migrate_name(name, current_names) for name in path.split("."))


def migrate_flags(saved: dict[str, Any], current_names: Collection[str], version: int = 1) -> dict[str, Any]:
    if version > 1:
        return {migrate_name(name, current_names): value for name, value in saved.items()}
    added = {name: ADDED_FLAGS[key] for name in current_names if (key := RENAMED.get(name, name)) in ADDED_FLAGS}
    kept = {name: value for name, value in saved.items() if name in current_names or name not in REMOVED}
    return added | {migrate_name(name, current_names): value for name, value in kept.items()}


def migrate_param_groups(saved: list[dict[str, Any]], current: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """If the script has since split an optimizer's only group, each part takes that group's settings."""
    if len(saved) == 1 and saved[0]["params"] == [index for group in current for index in group["params"]]:
        return [saved[0] | {"params": group["params"]} for group in current]
    return saved
