import os
from pathlib import Path

import pytest
from fork_client import DRY_RUNS_ONLY_VARIABLE, SOCKET_VARIABLE
from fork_server import run_fork_server
from harness import ENVIRON, ROOT
from sweeps import SCRIPT, SOURCE


@pytest.fixture
def user_script(isolated_working_directory, monkeypatch):
    """It imports a sibling module, which its snapshot must find too."""
    Path("sibling.py").write_text("LABEL = 'from sibling'\n")
    Path(SCRIPT).write_text(SOURCE)
    monkeypatch.setenv("PYTHONPATH", os.pathsep.join([ENVIRON["PYTHONPATH"], str(ROOT)]))
    return Path(SCRIPT).absolute()


@pytest.fixture
def forked_runs(monkeypatch):
    """The user's script runs in a process that has already imported torch."""
    with run_fork_server() as socket_path:
        monkeypatch.setenv(SOCKET_VARIABLE, socket_path)
        yield


@pytest.fixture
def forked_dry_runs(forked_runs, monkeypatch):
    """Training runs start a new interpreter, for a test of their signals or their process tree."""
    monkeypatch.setenv(DRY_RUNS_ONLY_VARIABLE, "1")
