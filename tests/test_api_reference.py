"""docs/api.md lists the names that `trot` exports, and the members that the scripts use."""

import ast
import re
from pathlib import Path
from types import ModuleType

from harness import ROOT

import trot

DOCUMENTED = set(re.findall(r"`([\w.]+)[`(]", (ROOT / "docs/api.md").read_text(encoding="utf-8")))


def test_exported_names_match_the_reference():
    imports = [node for node in ast.walk(ast.parse(Path(trot.__file__).read_bytes())) if type(node) is ast.ImportFrom]
    names = [alias.name for node in imports if node.module.startswith("trot") for alias in node.names]
    exported = {f"trot.{name}" for name in names if not isinstance(getattr(trot, name), ModuleType)}
    assert exported == {name for name in DOCUMENTED if name.startswith("trot.")}


def test_members_that_a_script_uses_are_in_the_reference(script):
    attributes = [node for node in ast.walk(ast.parse(script.path.read_bytes())) if type(node) is ast.Attribute]
    used = {name for name in map(ast.unparse, attributes) if re.fullmatch(r"(run|envs|transition|update)\.\w+", name)}
    assert used and not used - {".".join(name.split(".")[:2]) for name in DOCUMENTED}
