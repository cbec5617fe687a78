"""Resolves a run's flags from the defaults, a preset, a resumed run's saved values and the explicit values."""

import dataclasses
from pathlib import Path
from typing import Any

from trot.config.code_digest import compute_digest, get_saved_env_digest, read_env_sources
from trot.config.run_args import NOT_INHERITED, OVERRIDABLE_ON_RESUME, RunArgs
from trot.config.script import Script
from trot.config.validation import convert_fields
from trot.storage.migrations import ADDED_FLAGS, ADDED_SHAPE_FLAGS, migrate_flags
from trot.storage.run_directory import RunDirectory
from trot.utils.errors import TrotError
from trot.utils.formatting import format_flag
from trot.vector.env_id import require_trusted_env


def resolve_args[Args: RunArgs](cls: type[Args], explicit_values: dict[str, Any]) -> Args:
    run = explicit_values.get("resume")
    saved = {} if run is None else load_saved_values(cls, run)
    source = explicit_values.get("init_from") if run is None else None
    required = {} if source is None else load_required_values(cls, source)
    args = cls(**cls.apply_preset(required | saved | explicit_values))
    args.check()
    if run is None:
        return args
    if "env_id" not in explicit_values:
        require_trusted_env(args.env_id, cls.multi_agent, [*Script(cls).get_launch_command(), "--resume", run])
    if is_same_env(args.env_id, RunDirectory(run).read_config()):
        del saved["env_id"]
    for name, value in saved.items():
        if name not in OVERRIDABLE_ON_RESUME and getattr(args, name) != value:
            raise TrotError(
                f"--resume keeps the run's own {format_flag(name)} ({value}); "
                "to change it, start a new run with --init-from"
            )
    return args


def is_same_env(env_id: str, config: dict[str, Any]) -> bool:
    """A resumed run's env file may have moved or been edited, but not both, which would be another task."""
    (file, function), (saved_file, saved_function) = map(split_env_id, (env_id, config["args"]["env_id"]))
    if function != saved_function:
        return False
    if file.is_file() and file.resolve() == saved_file.resolve():
        return True
    if (digest := get_saved_env_digest(config)) is None:
        return file.is_file() and file.name == saved_file.name
    sources = read_env_sources(env_id)
    return bool(sources) and compute_digest(*sources) == digest


def split_env_id(env_id: str) -> tuple[Path, str]:
    """The file or module, and the unqualified name of the function in it."""
    module, _, name = env_id.rpartition(":")
    return Path(module or name).expanduser(), name.rpartition(".")[2] if module else "parallel_env"


def resolve_in_place(args: RunArgs) -> None:
    """Resolves an `Args` that was constructed in Python. A field that was assigned afterwards counts as explicit."""
    explicit_values = args.explicit_values  # type: ignore[attr-defined]
    constructed = vars(type(args)(**explicit_values))
    assigned = {name: vars(args)[name] for name in get_flag_names(type(args)) if vars(args)[name] != constructed[name]}
    vars(args).update(vars(resolve_args(type(args), explicit_values | assigned)))


def get_flag_names(cls: type[RunArgs]) -> list[str]:
    return [field.name for field in dataclasses.fields(cls) if field.init]


def load_required_values(cls: type[RunArgs], run: str) -> dict[str, Any]:
    """The values at which the weights of `run` fit this script, for flags that were added after it was trained."""
    directory = RunDirectory(run)
    if not directory.config_file.is_file() or (config := directory.read_config())["script"]["name"] != Script(cls).name:
        return {}
    added = (ADDED_SHAPE_FLAGS & set(get_flag_names(cls))) - config["args"].keys()
    return {name: ADDED_FLAGS[name] for name in added}


def load_saved_values(cls: type[RunArgs], run: str) -> dict[str, Any]:
    directory, script = RunDirectory(run), Script(cls)
    config = directory.read_config()
    if config["script"]["name"] != script.name and config["script"].get("sha256") != script.sha256:
        raise TrotError(
            f"{directory} was written by {config['script']['name']}.py, not {script.name}.py: "
            "resume it with that script, or start from its weights with --init-from"
        )
    field_names = {field.name for field in dataclasses.fields(cls)}
    saved = migrate_flags(config["args"], field_names, config["format_version"])
    if unknown := [f"{format_flag(name)} ({value})" for name, value in saved.items() if name not in field_names]:
        raise TrotError(
            f"{directory} was run with {', '.join(unknown)}, which this script's Args does not define: "
            "restore that field, or start from the run's weights with --init-from"
        )
    inherited = set(get_flag_names(cls)) - NOT_INHERITED
    return convert_fields(cls, {name: value for name, value in saved.items() if name in inherited})
