"""The API that scripts use: everything that is not an algorithm."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from trot import envs  # registers the built-in envs
from trot.config.run_args import RunArgs
from trot.config.validation import Count, Fraction, NonNegative, Positive, Steps
from trot.training.progress import RunResult
from trot.utils import threads  # must be imported before torch
from trot.utils.errors import TrotError
from trot.utils.resources import require_memory
from trot.vector.creation import make_envs
from trot.vector.spaces import Agent
from trot.vector.vector_env import Envs, Transition

if TYPE_CHECKING:
    from trot.acceleration.compiled_update import accelerate
    from trot.inference.agent_policy import load_policy
    from trot.training.agent_loading import load_checkpoint
    from trot.training.entry_point import main
    from trot.training.initialization import setup
    from trot.training.run import Run

# Imported on first use, so that env workers and `trot eval` start without torch.
_LAZY_MODULES = {
    "accelerate": "acceleration.compiled_update",
    "load_checkpoint": "training.agent_loading",
    "load_policy": "inference.agent_policy",
    "main": "training.entry_point",
    "setup": "training.initialization",
    "Run": "training.run",
}


def __getattr__(name: str) -> Any:
    if name not in _LAZY_MODULES:
        raise AttributeError(f"module 'trot' has no attribute {name!r}")
    return getattr(import_module(f"trot.{_LAZY_MODULES[name]}"), name)
