"""A user's script for the tests of `trot sweep` and `trot tune`."""

import subprocess
import sys
from pathlib import Path

from harness import Script

from trot.config import grid
from trot.config.parser import parse_args
from trot.training.dry_run import JobSpec

TD3 = Script("td3_continuous")
TROT = [sys.executable, "-m", "trot"]
SCRIPT = "my variant.py"
SOURCE = """
import fork_client

fork_client.delegate_to_server()

from dataclasses import dataclass

import trot
import td3_continuous
from sibling import LABEL


@dataclass(kw_only=True)
class Args(td3_continuous.Args):
    label: str = LABEL


if __name__ == "__main__":
    trot.main(td3_continuous.train, Args)
"""
# The env creates `marker` at its 80th step, and is slow from then on. The env check takes one of those steps.
MARKER_STEP = 79
INTERRUPTIBLE = {"env_kwargs": {"fault": "mark", "fault_at": 80, "marker": "marker"}, "total_timesteps": 200}


def build_argv(*own_argv, **flags):
    return [SCRIPT, "--env-ids", TD3.probe, *own_argv, "--", *TD3.build_argv(env_id=None, env_workers=None, **flags)]


def start_process(*command):
    return subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, start_new_session=True
    )


def list_runs():
    return sorted(file.parent for file in Path("runs").glob("*/config.json"))


def create_search_space(command_line):
    """Parses the flags as a dry run does, without starting one."""
    from trot.cli.tune.space import SearchSpace, extract_ranges

    argv, ranges = extract_ranges(command_line.split())
    choices = grid.parse_choices(argv, TD3.module.Args)
    varied_flags = [name for name, each in choices.items() if len(each) > 1]
    specs = [
        JobSpec(flags, vars(parse_args(TD3.module.Args, grid.join_flags(flags))), varied_flags, {}, False, 0, 0)
        for flags in grid.vary_choices(choices)
    ]
    return SearchSpace(specs, ranges)
