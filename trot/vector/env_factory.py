"""Resolves an `--env-id`, and creates instances of its env."""

import contextlib
import dataclasses
import difflib
import functools
import importlib
import importlib.util
import inspect
import os
import sys
import warnings
from collections.abc import Callable, Iterator
from typing import Any

import cloudpickle
import gymnasium as gym
from gymnasium.envs.registration import load_env_creator

from trot.utils.console import suppress_native_output
from trot.utils.errors import TrotError, format_exception
from trot.vector import suites
from trot.vector.display import configure_sdl
from trot.vector.env_id import (
    CALLABLE_PREFIX,
    CallableEnvId,
    is_module_id,
    is_pettingzoo_id,
    is_trusted_env,
    require_trusted_env,
)
from trot.vector.loading import load_module
from trot.vector.pettingzoo_adapter import PettingZooAdapter
from trot.vector.validation import LEGACY_API_HINT

__all__ = ["EnvFactory", "is_trusted_env", "require_trusted_env"]


class EnvFactory:
    """Creates instances of one env. It is sent to workers by value.

    With `multi_agent`, the policy acts for a PettingZoo env's agents jointly. Without it, they share one policy.
    """

    def __init__(self, env_id: str, kwargs: dict[str, Any], multi_agent: bool = False, action_repeat: int = 1) -> None:
        self.env_id, self.kwargs, self.multi_agent, self.action_repeat = env_id, kwargs, multi_agent, action_repeat
        self.function = env_id.function if isinstance(env_id, CallableEnvId) else None
        self.is_pettingzoo = multi_agent or is_pettingzoo_id(env_id)  # a function may return such an env regardless
        self.spec: Any = None  # from Gymnasium's or PettingZoo's registry
        self.module, _, self.name = ("", "", "") if self.function else env_id.rpartition(":")
        self.is_custom = not is_trusted_env(env_id, multi_agent)  # whether its instances may share global state
        # A function may make an env that this process has registered, and that a worker has not.
        self.custom_specs = [
            make_portable(each) for each in gym.registry.values() if self.is_custom and is_custom_spec(each)
        ]
        if self.function:
            return
        if env_id.startswith(CALLABLE_PREFIX):
            raise TrotError(f"{env_id} only describes a Python callable: pass the callable, or FILE.py:FUNCTION")
        if self.is_custom and os.getcwd() not in sys.path:
            sys.path.append(os.getcwd())
        if (
            not multi_agent
            and env_id.isidentifier()
            and not (env_id in sys.modules or importlib.util.find_spec(env_id))
        ):
            self.is_pettingzoo = False  # more likely a Gymnasium id without its version
        if self.is_pettingzoo and is_module_id(env_id):
            self.module, self.name = env_id, "parallel_env"
        if self.file:
            self.module = os.path.abspath(os.path.expanduser(self.module))
            if not os.path.isfile(self.module):
                raise TrotError(f"--env-id {env_id}: there is no file {self.module}")
        if not (self.name.isidentifier() and self.module and (self.file or self.is_pettingzoo)):
            with self.wrap_creation_errors():
                self.resolve_name()

    def __reduce__(self) -> tuple[Any, ...]:
        origin = get_origin(self.spec) if self.spec else ""
        packages = [each for each in suites.TRUSTED_PACKAGES if self.function or origin.startswith(each)]
        return unpickle_factory, ([each for each in packages if each in sys.modules], cloudpickle.dumps(vars(self)))

    @property
    def file(self) -> str | None:
        return self.module if self.module.endswith(".py") else None

    @property
    def is_batched(self) -> bool:
        """Whether this is one of trot's envs that steps many instances in one call."""
        spec = self.spec
        return not self.is_pettingzoo and bool(spec and spec.namespace == "trot" and spec.vector_entry_point)

    def resolve_name(self) -> None:
        """Looks up `name` in the registry. Only a user's module may define it as a function instead."""
        if suites.is_installed(suites.BULLET):
            importlib.import_module(suites.BULLET.modules[0])
        if self.name not in gym.registry and self.module in ("", *suites.TRUSTED_PACKAGES):
            suites.register_suite(self.name)
        module = load_module(self.module) if self.module else None
        if self.name not in gym.registry and self.name in getattr(
            sys.modules.get("pettingzoo"), "parallel_registry", ()
        ):
            self.is_pettingzoo = True
        if self.is_pettingzoo:
            self.spec = find_pettingzoo_spec(self.name)
        elif self.name in gym.registry or not (self.is_custom and hasattr(module, self.name)):
            self.spec = find_gymnasium_spec(self.name)
        else:
            return
        self.spec, self.is_custom, self.custom_specs = make_portable(self.spec), is_custom_spec(self.spec), []

    def load_creator(self) -> Callable[..., Any]:
        configure_sdl()
        if self.is_custom or not (self.is_pettingzoo or str(self.spec.entry_point).startswith("gymnasium.")):
            suites.preload_pybullet()
        module = load_module(self.module) if self.module else None
        for spec in self.custom_specs:
            gym.registry.setdefault(spec.id, spec)
        if self.spec and self.is_pettingzoo:
            return self.spec.make
        if self.spec:
            return functools.partial(gym.make, self.spec, disable_env_checker=True)
        function = self.function or getattr(module, self.name, None)
        if not callable(function):
            raise TrotError(f"{self.module} has no function called {self.name!r}")
        return function

    def takes_num_envs(self) -> bool:
        """Whether the env's function has a `num_envs` parameter, for the size of the VectorEnv that it returns."""
        with self.wrap_creation_errors():
            return "num_envs" in inspect.signature(self.load_creator()).parameters.keys() - self.kwargs.keys()

    def make(self, render_mode: str | None = None, num_envs: int = 1, seed: int = 0) -> Any:
        """`num_envs` and `seed` apply only to a VectorEnv."""
        with self.wrap_creation_errors():
            if self.is_batched and num_envs > 1 and self.action_repeat == 1:
                return gym.make_vec(self.name, num_envs, **self.kwargs)
            creator, kwargs = self.load_creator(), dict(self.kwargs)
            parameters = inspect.signature(creator).parameters
            takes_any_keyword = any(each.kind is each.VAR_KEYWORD for each in parameters.values())
            if self.takes_num_envs():
                kwargs = {"num_envs": num_envs} | ({"seed": seed} if "seed" in parameters else {}) | kwargs
            if render_mode and ("render_mode" in parameters or takes_any_keyword):
                kwargs["render_mode"] = render_mode
            env = creator(**kwargs)
            if render_mode and "render_mode" not in kwargs:
                with contextlib.suppress(AttributeError):  # most envs read this attribute when they render
                    getattr(env, "unwrapped", env).render_mode = render_mode
            return self.prepare_env(env)

    def prepare_env(self, env: Any) -> Any:
        is_gymnasium = isinstance(env, gym.Env | gym.vector.VectorEnv)
        if self.is_pettingzoo or (not is_gymnasium and hasattr(env, "possible_agents")):
            return PettingZooAdapter(self.env_id, env, shared_policy=not self.multi_agent)
        if not is_gymnasium:
            hint = "subclass gymnasium.Env"
            if any(cls.__module__ == "gym.core" for cls in type(env).__mro__):
                hint += f" in place of gym.Env; if it returns `done`, {LEGACY_API_HINT}"
            raise TrotError(f"{self.env_id} must return a gymnasium.Env or VectorEnv, not {type(env).__name__}; {hint}")
        if suites.is_bullet(env.unwrapped):
            with suppress_native_output():
                env.unwrapped.reset(seed=0)  # the first reset builds the scene, and differs from all later ones
                if not self.is_custom:  # a user's code may read or change anything that the original step does
                    importlib.import_module("trot.vector.pybullet_step").install_fast_step(env.unwrapped)
        return env

    @contextlib.contextmanager
    def wrap_creation_errors(self) -> Iterator[None]:
        try:
            with warnings.catch_warnings():
                warnings.filterwarnings("ignore", module="gymnasium")
                yield
        except TrotError:
            raise
        except Exception as error:
            if isinstance(error, ImportError | gym.error.DependencyNotInstalled):
                origin = self.spec.entry_point if self.spec else getattr(error, "name", None)
                for package, hint in suites.INSTALL_HINTS.items():
                    if package in str(origin):
                        raise TrotError(f"{self.env_id} needs {hint}") from error
            raise TrotError(f"cannot make {self.env_id}: {format_exception(error)}") from error


def unpickle_factory(packages: list[str], payload: bytes) -> EnvFactory:
    """Imports `packages` first, which registers their ids, and suppresses the notices that they print."""
    for package in packages:
        suites.import_quietly(package)
    factory = EnvFactory.__new__(EnvFactory)
    vars(factory).update(cloudpickle.loads(payload))
    return factory


def get_origin(spec: Any) -> str:
    """A string that starts with the name of the module that defines the spec's entry point."""
    entry_point = spec.entry_point or spec.vector_entry_point
    return entry_point if isinstance(entry_point, str) else getattr(entry_point, "func", entry_point).__module__


def is_custom_spec(spec: Any) -> bool:
    return not get_origin(spec).startswith(tuple(f"{each}." for each in (*suites.TRUSTED_PACKAGES, "pettingzoo")))


def make_portable(spec: Any) -> Any:
    """A worker's `__main__` is not the script, so an entry point in the script must be sent by value."""
    if isinstance(spec.entry_point, str) and spec.entry_point.startswith("__main__:"):
        return dataclasses.replace(spec, entry_point=load_env_creator(spec.entry_point))
    return spec


def find_gymnasium_spec(name: str) -> Any:
    if name not in gym.registry:
        raise create_unknown_id_error(name, gym.registry, "give module:id or path/file.py:function for your own")
    return gym.registry[name]


def find_pettingzoo_spec(name: str) -> Any:
    import pettingzoo

    try:
        return pettingzoo.spec("parallel", name)
    except pettingzoo.env_registry.exceptions.PettingZooRegistryError:
        hint = "--env-id must name a module or file with a PettingZoo parallel_env, or an id in PettingZoo's registry"
        raise create_unknown_id_error(name, pettingzoo.parallel_registry, hint) from None


def create_unknown_id_error(name: str, registry: dict[str, Any], hint: str) -> TrotError:
    names = {each.lower(): each for each in registry}
    if matches := [names[each] for each in difflib.get_close_matches(name.lower(), names, n=2)]:
        hint = f"did you mean {' or '.join(matches)}?"
    return TrotError(f"there is no env called {name!r}: {hint}")
