"""The benchmark's commands are valid, and the docs' tables match its results."""

import importlib
import shlex

import numpy as np
import pytest
from harness import ROOT, Script

from trot.config.parser import parse_args


@pytest.fixture
def report(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "benchmarks")
    return importlib.import_module("report")


def test_tables_are_current(report):
    tables = report.create_tables()
    for page in report.PAGES:
        text = page.read_text(encoding="utf-8")
        assert "<!-- table: " in text and report.replace_tables(text, tables) == text, "run benchmarks/report.py"


@pytest.mark.slow
def test_every_experiment_has_valid_flags(report):
    for script, flags in {(each.script, each.flags) for each in report.read_experiments()}:
        args = parse_args(Script(script.removesuffix(".py")).module.Args, shlex.split(flags))
        assert args.planned_updates > 0


def test_ablation_recovers_known_effects_whatever_the_tasks_score(report):
    levels, effects = np.array([*report.create_ablation().values()]), np.array([0.3, -0.2, 0, 0.5])
    task_scores = np.repeat(np.random.default_rng(0).random(8), 2)
    estimates, errors = report.estimate_effects(levels, task_scores - levels @ effects)
    assert estimates == pytest.approx(effects) and errors == pytest.approx(0, abs=1e-9)
