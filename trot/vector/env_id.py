"""Which env ids are trusted, which name PettingZoo envs, and the id that represents a Python callable."""

import functools
import hashlib
import inspect
import re
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any, Self

import gymnasium as gym

from trot.utils.errors import TrotError
from trot.utils.formatting import format_command, format_path
from trot.vector.suites import TRUSTED_PACKAGES

CALLABLE_PREFIX = "<callable>:"
ENV_ID_ALIASES = {"trot/Tennis-v0": "trot.envs.tennis"}  # a run records the second, so that its env has one name
TRUSTED_MULTI_AGENT_ENVS = re.compile(
    r"trot\.envs\.tennis|(mpe2|pettingzoo\.[a-z]+)\.[a-z_]+_v\d+|(atari|butterfly|classic|mpe|sisl)/\w+(-v\d+)?"
)


class CallableEnvId(str):
    """A label, which is never imported, with the callable that it describes. A copy is a plain string."""

    function: Callable[..., Any]

    def __new__(cls, function: Callable[..., Any]) -> Self:
        env_id = super().__new__(cls, CALLABLE_PREFIX + create_label(function))
        env_id.function = function
        return env_id

    def __str__(self) -> str:
        return self

    def __reduce_ex__(self, protocol: object) -> tuple[Any, ...]:
        return str, (str.__str__(self),)

    def find_importable_id(self) -> str | None:
        """The `file.py:function` that names the callable on a command line, if there is one."""
        module, name = sys.modules.get(self.function.__module__), getattr(self.function, "__qualname__", "")
        file = getattr(module, "__file__", None) or ""
        is_importable = getattr(module, name, None) is self.function and file.endswith(".py") and Path(file).is_file()
        return f"{format_path(file)}:{name}" if is_importable else None


def create_label(function: Any) -> str:
    """Lambdas, closures and partials share names, so their labels end in a hash of their code and bound values."""
    bound_values: list[Any] = []
    while isinstance(function, functools.partial):
        bound_values += [function.args, function.keywords]
        function = function.func
    name = getattr(function, "__qualname__", type(function).__qualname__)
    if "<" in name and inspect.isfunction(function):
        code, variables = function.__code__, inspect.getclosurevars(function)
        constants = {
            key: each for key, each in variables.globals.items() if isinstance(each, str | float | int | tuple)
        }
        bound_values += [
            code.co_code,
            code.co_consts,
            code.co_names,
            function.__defaults__,
            variables.nonlocals,
            constants,
        ]
    digest = hashlib.sha256(re.sub(r" at 0x\w+[^>]*", "", repr(bound_values)).encode()).hexdigest()
    return f"{function.__module__}.{name}" + (f"-{digest[:6]}" if bound_values else "")


def is_module_id(env_id: str) -> bool:
    """Whether the id has the form of a file or a module, which stands for its `parallel_env`."""
    return env_id.endswith(".py") or bool(re.fullmatch(r"[\w.]+", env_id))


def is_pettingzoo_id(env_id: str) -> bool:
    """Whether the id's form implies a PettingZoo env. An id that names a function may also give one."""
    return env_id not in gym.registry and (is_module_id(env_id) or bool(TRUSTED_MULTI_AGENT_ENVS.fullmatch(env_id)))


def is_trusted_env(env_id: str, multi_agent: bool) -> bool:
    """Whether resolving this id imports only trusted packages."""
    if multi_agent or is_pettingzoo_id(env_id):
        return bool(TRUSTED_MULTI_AGENT_ENVS.fullmatch(env_id))
    module = env_id.rpartition(":")[0]
    return not module or module in TRUSTED_PACKAGES


def require_trusted_env(env_id: str, multi_agent: bool, command: list[str]) -> None:
    """For an id that was read from a run directory, which may be untrusted."""
    if env_id.startswith(CALLABLE_PREFIX):
        raise TrotError(
            f"this run's env was the Python callable {env_id.removeprefix(CALLABLE_PREFIX)}, which is not saved: "
            f"pass it again as env_id, or name its file: {format_command(*command, '--env-id', 'FILE.py:FUNCTION')}"
        )
    if not is_trusted_env(env_id, multi_agent):
        raise TrotError(
            "this run's env would run code that its directory names; if you trust it, pass it explicitly: "
            + format_command(*command, "--env-id", env_id)
        )
