"""The trusted packages whose envs are available by id, and the commands that install them."""

import importlib
import importlib.util
import re
import sys
import warnings
from typing import NamedTuple

from trot.utils.console import suppress_native_output
from trot.utils.errors import TrotError


class Suite(NamedTuple):
    id_pattern: str
    modules: tuple[str, ...]  # importing the first registers the ids
    install_hint: str


BULLET = Suite(
    r".*Bullet",
    ("pybullet_envs_gymnasium",),
    "PyBullet: pip install pybullet pybullet-envs-gymnasium (or, with no C++ compiler, use MuJoCo's Ant-v5)",
)
MPE = Suite(r"mpe/", ("mpe2",), "MPE: pip install mpe2")
SUITES = (
    BULLET,
    MPE,
    Suite(
        r"dm_control/",
        ("shimmy", "dm_control", "mujoco"),
        # dm_control requires labmaze, which has no wheel for this Python, and which only its maze tasks import.
        "DeepMind Control: pip install shimmy 'gymnasium[mujoco]' dm-env dm-tree lxml scipy requests "
        "&& pip install --no-deps dm_control",
    ),
    Suite(
        r"Fetch|Hand(Reach|Manipulate)|AdroitHand|(Point|Ant)Maze|FrankaKitchen",
        ("gymnasium_robotics", "mujoco"),
        "Gymnasium-Robotics: pip install gymnasium-robotics",
    ),
)
TRUSTED_PACKAGES = ("gymnasium", "trot.envs", *(suite.modules[0] for suite in SUITES))
# By a substring of the entry point that failed to import, or of the missing module's name.
INSTALL_HINTS = {
    "Bullet": BULLET.install_hint,
    "trot.envs.crawler": "PyBullet: pip install pybullet",
    "mujoco": 'MuJoCo: pip install "gymnasium[mujoco]"',
    "box2d": "Box2D: pip install swig setuptools && pip install --no-build-isolation box2d-py",
    "mpe2": MPE.install_hint,
    "envpool": "EnvPool: pip install envpool",
    "pettingzoo.sisl": 'PettingZoo\'s SISL envs: pip install "pettingzoo[sisl]"',
}


def is_installed(suite: Suite) -> bool:
    return all(importlib.util.find_spec(module) for module in suite.modules)


def import_quietly(module: str) -> None:
    with warnings.catch_warnings(action="ignore"), suppress_native_output():
        importlib.import_module(module)


def register_suite(name: str) -> None:
    """Registers the ids of the suite to which the id `name` belongs, if there is one."""
    for suite in SUITES:
        if re.match(suite.id_pattern, name):
            if not is_installed(suite):
                raise TrotError(f"{name} needs {suite.install_hint}")
            import_quietly(suite.modules[0])


def preload_pybullet() -> None:
    """Registers PyBullet's ids, and imports it without the build time that it prints."""
    for module in ("pybullet", *BULLET.modules):
        if module not in sys.modules and importlib.util.find_spec(module):
            import_quietly(module)


def is_bullet(env: object) -> bool:
    return type(env).__module__.startswith(BULLET.modules[0])


def is_dm_control(env: object) -> bool:
    return type(env).__module__ == "shimmy.dm_control_compatibility"


def is_envpool(env: object) -> bool:
    return any(cls.__module__.startswith("envpool.") for cls in type(env).__mro__)
