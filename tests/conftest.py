import gc
import zlib
from collections import defaultdict

import probes
import pytest
import torch
import torch._inductor.config
from harness import OFF_POLICY, SCRIPTS, Script

from trot.acceleration import torch_internals

torch._inductor.config.cpp.extra_cflags = ["-O0"]  # compilation time dominates in tests
torch._inductor.config.cpp.vec_isa_ok = True  # skips the test programs for each instruction set
torch.set_num_threads(1)  # the test processes share the cores, and a waiting thread spins
gc.freeze()  # as `trot.main` does, so that collections skip torch's millions of objects
gc.set_threshold(50_000)


def pytest_addoption(parser):
    parser.addoption("--all-scripts", action="store_true", help="run the tests marked `sampled` on every script")


def get_script_name(item):
    params = item.callspec.params.values() if hasattr(item, "callspec") else ()
    return next((each for each in params if isinstance(each, str) and each in SCRIPTS), None)


def pytest_collection_modifyitems(config, items):
    """Each case of a slow test that is marked `sampled` runs on TD3 and on one other script, chosen by its name."""
    if config.getoption("--all-scripts"):
        return
    cases = defaultdict(list)
    for item in items:
        is_sampled, name = item.get_closest_marker("sampled") and item.get_closest_marker("slow"), get_script_name(item)
        if is_sampled and name not in (None, "td3_continuous"):
            cases[item.name.replace(name, "")].append(item)
    for case, candidates in cases.items():
        selected = candidates[zlib.crc32(case.encode()) % len(candidates)]
        for item in candidates:
            if item is not selected:
                item.add_marker(pytest.mark.skip(reason="runs on this script with --all-scripts"))


def pytest_unconfigure():
    gc.unfreeze()  # or Triton reports leaks


@pytest.fixture(params=SCRIPTS)
def script(request):
    return Script(request.param)


@pytest.fixture(params=[name for name, flags in SCRIPTS.items() if flags is OFF_POLICY])
def off_policy(request):
    return Script(request.param)


@pytest.fixture(params=["td3_continuous", "ddpg_continuous", "sac_continuous"])
def single_agent_off_policy(request):
    return Script(request.param)


@pytest.fixture(params=["td3_continuous", "maddpg_tennis"])
def single_and_multi_agent_script(request):
    """For behavior of trot/ that differs between Gymnasium and PettingZoo envs."""
    return Script(request.param)


@pytest.fixture
def td3():
    """For behavior of trot/ that is the same for every script."""
    return Script("td3_continuous")


@pytest.fixture
def aot_eager_backend(monkeypatch):
    """Traces and installs guards as usual, but generates no code."""
    backend = torch._dynamo.lookup_backend("aot_eager")
    monkeypatch.setattr(torch_internals, "compile_with_inductor", lambda graph, inputs, cuda: backend(graph, inputs))


@pytest.fixture
def eager_backend(monkeypatch):
    """Traces and installs guards, and then runs the graph as it is, which takes half the time."""
    monkeypatch.setattr(torch_internals, "compile_with_inductor", lambda graph, inputs, cuda: graph.forward)


@pytest.fixture(autouse=True)
def isolated_working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("DISPLAY", raising=False)
    monkeypatch.delenv("WAYLAND_DISPLAY", raising=False)
    probes.INSTANCES.clear()
