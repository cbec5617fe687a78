"""A wheel holds every script."""

import tomllib

from harness import ROOT


def test_every_script_is_packaged():
    listed = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["setuptools"]["py-modules"]
    assert {file.stem for file in ROOT.glob("*.py")} <= set(listed)
