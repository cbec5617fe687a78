"""Runs the scripts for the tests. A new script joins every shared test by adding its name to `SCRIPTS`."""

import dataclasses
import importlib.util
import json
import os
import subprocess
import sys
import time
import types
from pathlib import Path

import torch
from forked import Forked
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from trot.config.parser import parse_args
from trot.training.serialization import find_nodes
from trot.utils.formatting import format_flag

# Each script, with the flags of its own that make a run tiny.
OFF_POLICY = {"learning_starts": 50, "batch_size": 32, "buffer_size": 5000}
SCRIPTS = {
    "td3_continuous": OFF_POLICY,
    "ddpg_continuous": OFF_POLICY,
    "sac_continuous": OFF_POLICY,
    "ppo_continuous": {"num_envs": 1, "num_steps": 50, "num_minibatches": 2, "learning_rate": 3e-3},
    "maddpg_tennis": OFF_POLICY,
}

ROOT = Path(__file__).parents[2]
TINY = {
    "total_timesteps": 100,
    "hidden_sizes": (32, 32),
    "eval_episodes": 2,
    "env_workers": 0,
    "compile": False,
}
ENVIRON = os.environ | {"PYTHONPATH": str(ROOT / "tests/support")}


@dataclasses.dataclass
class Script:
    name: str
    copy: types.ModuleType | None = None  # a copy of that script, which is used in its place

    @property
    def module(self):
        return self.copy or importlib.import_module(self.name)

    @property
    def path(self):
        return Path(self.copy.__file__) if self.copy else ROOT / f"{self.name}.py"

    @property
    def multi_agent(self):
        return self.module.Args.multi_agent

    @property
    def agents(self):
        return 2 if self.multi_agent else 1

    @property
    def probe(self):
        return "probes" if self.multi_agent else "probes:Probe-v0"

    def filter_supported_flags(self, **flags):
        """Those of the flags that this script has."""
        names = {field.name for field in dataclasses.fields(self.module.Args)}
        return {name: value for name, value in flags.items() if name in names}

    def build_argv(self, **flags):
        """A tiny run's command line. A flag set to None is left out."""
        base = {"env_id": self.probe} | ({} if "resume" in flags else TINY | SCRIPTS[self.name])
        argv = []
        for name, value in (base | flags).items():
            if isinstance(value, bool):
                argv.append(format_flag(name if value else f"no_{name}"))
            elif isinstance(value, tuple):
                argv += [format_flag(name), *map(str, value)]
            elif value is not None:
                argv += [format_flag(name), json.dumps(value) if isinstance(value, dict) else str(value)]
        return argv

    def parse_args(self, **flags):
        return parse_args(self.module.Args, self.build_argv(**flags))

    def train(self, run_dir="run", **flags):
        self.module.train(self.parse_args(run_dir=run_dir, **flags))
        return Path(run_dir) if run_dir else None

    def resume(self, run, **flags):
        self.module.train(self.parse_args(resume=run, **flags))

    def start(self, file=None, environ=None, popen=None, **flags):
        return subprocess.Popen(
            [sys.executable, file or self.path, *self.build_argv(**flags)],
            env=ENVIRON | (environ or {}),
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            start_new_session=True,
            **(popen or {}),
        )

    def fork(self, file=None, **flags):
        """A faster `start`, for a test that does not need a new interpreter."""
        return Forked([file or self.path, *self.build_argv(**flags)])

    def run(self, **options):
        """In a process of its own. Returns the exit status and all that it printed."""
        return wait_for_exit(self.start(**options))


def load_script(path, like):
    """Imports a copy of the script named `like`."""
    name = f"copy_{len(sys.modules)}"
    loader = importlib.machinery.SourceFileLoader(name, str(Path(path).absolute()))
    module = sys.modules[name] = importlib.util.module_from_spec(importlib.util.spec_from_loader(name, loader))
    exec(compile(Path(path).read_text(), loader.path, "exec"), vars(module))  # no bytecode cache, since copies change
    return Script(like, module)


def edit_script(name, *replacements, file="variant.py"):
    """Writes and imports an edited copy, as a user would. Each old text must occur exactly once."""
    source = Script(name).path.read_text()
    for old, new in replacements:
        assert source.count(old) == 1, old
        source = source.replace(old, new)
    Path(file).write_text(source)
    return load_script(file, like=name)


def wait_for_exit(process):
    try:
        output = process.communicate(timeout=300)[0]
    finally:
        process.kill()
    return process.returncode, output


def wait_until(condition, seconds=90):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.002)


def read_summary(run):
    return json.loads((run / "summary.json").read_text())


def read_config(run):
    return json.loads((run / "config.json").read_text())


def read_checkpoint(run):
    return torch.load(run / "checkpoint.pt", weights_only=True)


def read_saved_step(run):
    return read_checkpoint(run)["progress"][1]["step"][1]


def read_weights(run):
    modules = find_nodes(read_checkpoint(run)["script"], "module").values()
    return torch.cat([tensor.flatten().double() for module in modules for tensor in module[1].values()])


def read_events(run):
    return EventAccumulator(str(run), size_guidance={"scalars": 0}).Reload()


def read_scalars(run, tag):
    return [(event.step, event.value) for event in read_events(run).Scalars(tag)]


def read_files(directory):
    return {file: file.read_bytes() for file in Path(directory).rglob("*") if file.is_file() and file.name != ".lock"}
