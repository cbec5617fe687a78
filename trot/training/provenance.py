"""Records how a run was launched: `config.json` and a copy of its script."""

import contextlib
import dataclasses
import importlib.metadata
import platform
import subprocess
import sys
import uuid
from typing import Any

import torch

from trot.acceleration.compiled_update import should_compile
from trot.acceleration.mixed_precision import uses_bf16
from trot.config.code_digest import compute_code_digests, has_env_changed
from trot.config.literals import is_json_lossless
from trot.config.run_args import RunArgs
from trot.config.script import Script
from trot.storage.atomic_write import write_bytes, write_json
from trot.storage.migrations import FORMAT_VERSION, migrate_name
from trot.storage.run_directory import RunDirectory
from trot.training.supervision import require_expected_code
from trot.utils.console import print_message
from trot.utils.formatting import format_command, format_flag

LIBRARIES = ("trot", "torch", "gymnasium", "numpy", "onnxruntime", "pybullet", "box2d-py", "mujoco")


def record_launch(args: RunArgs, script: Script, directory: RunDirectory, step: int, num_envs: int) -> dict[str, Any]:
    """Writes the config of a new run, or updates that of a resumed one.

    `num_envs` is the flag's value before `make_envs` rounded it, so that the original flags resume the run.
    """
    values = dataclasses.asdict(args) | {"num_envs": num_envs}
    code_digests = compute_code_digests(args)
    require_expected_code(code_digests)
    launch = {
        "command": format_command("python", *sys.orig_argv[1:]),
        "script": {"name": script.name, "sha256": script.sha256},
        "code_digests": code_digests,
        "precision": "bf16" if uses_bf16(args) else "fp32",
        "compiled": should_compile(args),
        "threads": torch.get_num_threads(),
        "versions": get_versions(),
        "git_commit": get_git_commit(script),
    }
    config: dict[str, Any]
    copy_name = None
    if args.resume is None:
        config = {"format_version": FORMAT_VERSION, "run_id": uuid.uuid4().hex[:12], **launch, "resumes": []}
        copy_name = f"{script.name}.py"
    else:
        config = directory.read_config() | {"format_version": FORMAT_VERSION}
        if launch["script"] != [config, *config["resumes"]][-1]["script"]:
            copy_name = f"{script.name}.from-step-{step}.py"
            print_message(f"The script has changed since the last launch. Continuing with it, saved as {copy_name}.")
        if has_env_changed(args, config):
            print_message("The env's code has changed since the last launch. Continuing with it.")
        if removed := {name: old for name, old in config["args"].items() if migrate_name(name, values) not in values}:
            print_message(f"These settings of the run no longer exist: {', '.join(map(format_flag, removed))}.")
            launch["removed_args"] = removed
        config["resumes"].append({"step": step, **launch})
    config["args"] = values | {"resume": None, "exp_name": args.exp_name or script.name}
    if not is_json_lossless(args.env_kwargs):
        config["env_kwargs_literal"] = repr(args.env_kwargs)
    write_json(directory.config_file, config)
    if script.path and copy_name:
        write_bytes(directory.path / copy_name, script.source)
    return config


def get_versions() -> dict[str, str]:
    versions = {"python": platform.python_version()}
    for name in LIBRARIES:
        with contextlib.suppress(importlib.metadata.PackageNotFoundError):
            versions[name] = importlib.metadata.version(name)
    return versions


def get_git_commit(script: Script) -> str | None:
    with contextlib.suppress(OSError, subprocess.CalledProcessError):
        command, directory = ["git", "rev-parse", "HEAD"], script.path.parent if script.path else None
        return subprocess.check_output(command, cwd=directory, text=True, stderr=subprocess.DEVNULL).strip()
    return None
