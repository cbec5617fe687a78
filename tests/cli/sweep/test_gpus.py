"""Listing the GPUs, with a mock of nvidia-smi."""

import subprocess
from math import inf
from unittest.mock import Mock

import pytest

from trot.cli.sweep.gpus import query_gpu_capacities, select_gpu

OUTPUT = "0, GPU-aa-11, 8191\n1, GPU-bb-22, 500\n2, GPU-cc-33, [N/A]\n"


@pytest.fixture(autouse=True)
def nvidia_smi(monkeypatch):
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    monkeypatch.setattr(subprocess, "check_output", Mock(return_value=OUTPUT))
    return subprocess.check_output


def test_capacities_follow_the_free_memory():
    assert query_gpu_capacities() == {"GPU-aa-11": 7, "GPU-bb-22": 0, "GPU-cc-33": inf}


@pytest.mark.parametrize(
    ("visible_devices", "expected"),
    [
        ("1, 0", {"1": 0, "0": 7}),
        ("GPU-aa", {"GPU-aa": 7}),
        ("MIG-x,MIG-y", {"MIG-x": inf, "MIG-y": inf}),
        ("0,-1,2", {"0": 7}),
        ("", {}),
    ],
)
def test_inherited_visible_devices_limit_the_gpus(monkeypatch, visible_devices, expected):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible_devices)
    assert query_gpu_capacities() == expected


@pytest.mark.parametrize("error", [FileNotFoundError(), subprocess.CalledProcessError(9, "nvidia-smi")])
def test_only_inherited_devices_are_listed_without_nvidia_smi(nvidia_smi, monkeypatch, error):
    nvidia_smi.side_effect = error
    assert query_gpu_capacities() == {}
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "2,3")
    assert query_gpu_capacities() == {"2": inf, "3": inf}


def test_idle_gpu_with_no_free_memory_is_not_selected():
    assert select_gpu({"full": 0, "shared": 4}, ["shared", "shared"]) == "shared"
