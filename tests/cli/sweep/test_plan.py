"""Naming and sizing of a sweep's jobs. The dry run happens in the test's process."""

import contextvars
import shutil
import sys
from dataclasses import replace
from pathlib import Path
from unittest.mock import Mock

import psutil
import pytest
from sweeps import SCRIPT, TD3, build_argv

from trot import TrotError
from trot.cli.sweep.command import run as trot_sweep
from trot.cli.sweep.local import LocalLauncher
from trot.cli.sweep.plan import Planner, resolve_precision
from trot.training import dry_run


@pytest.fixture
def create_test_jobs(user_script, monkeypatch):
    def run_dry_run(script, request, memory_bytes):
        dry_run.is_active.set(True)
        return list(dry_run.create_job_specs(TD3.module.train, TD3.module.Args, request))

    def create_jobs(env_id=TD3.probe, slurm_options=None, **flags):
        planner = Planner(str(user_script), Path("runs").absolute(), slurm_options)
        (spec,) = planner.create_specs((env_id,), TD3.build_argv(env_id=None, **flags))
        return [planner.create_job(spec, seed) for seed in (1, 2, 3)]

    monkeypatch.setattr("trot.cli.sweep.plan.run_dry_run", lambda *args: contextvars.Context().run(run_dry_run, *args))
    return create_jobs


@pytest.mark.slow
@pytest.mark.parametrize("edited_file", [SCRIPT, "my_env.py", "env_helper.py"])
def test_edited_code_gets_new_run_directories(create_test_jobs, edited_file, monkeypatch):
    monkeypatch.syspath_prepend(Path.cwd())
    Path("env_helper.py").write_text("from probes import make")
    Path("my_env.py").write_text("def make():\n    import env_helper\n    return env_helper.make()")
    monkeypatch.delitem(sys.modules, "env_helper", raising=False)
    first, repeated = (create_test_jobs("my_env.py:make")[0].directory.path for _ in range(2))
    with open(edited_file, "a") as file:
        file.write("\n# edited")
    assert first == repeated != create_test_jobs("my_env.py:make")[0].directory.path


def test_cluster_jobs_are_not_checked_against_this_machine(create_test_jobs):
    (job, *_) = create_test_jobs(slurm_options=("gres=gpu:1", "cpus-per-task=999"), cuda=True, threads=999)
    assert (job.spec.args["cuda"], job.requested_cpu_count) == (True, 999)


def test_workers_are_limited_by_cores_and_memory(create_test_jobs, monkeypatch):
    jobs = create_test_jobs(total_timesteps="1e6", buffer_size="5e5", n_step=1)
    assert jobs[0].spec.replay_bytes == pytest.approx(5e5 * 29, rel=0.01)  # 7 floats and a flag
    monkeypatch.setattr("trot.cli.sweep.local.get_cpu_count", lambda: 4)
    launchers = LocalLauncher(jobs, None), LocalLauncher(jobs, 2)
    assert [(launcher.workers, launcher.cpu_count) for launcher in launchers] == [(3, 1), (2, 2)]
    jobs[0].spec.args["threads"] = 2
    with pytest.raises(TrotError, match="--workers 3 needs 6 cores"):
        LocalLauncher(jobs, 3)
    for module in ("trot.cli.sweep.local", "trot.utils.resources"):
        monkeypatch.setattr(f"{module}.get_available_memory", lambda: 1.5 * jobs[0].spec.memory_bytes)
    assert LocalLauncher(jobs, None).workers == 1
    with pytest.raises(TrotError, match=r"--workers 2 needs .* GB of memory"):
        LocalLauncher(jobs, 2)


@pytest.fixture
def launch_jobs(create_test_jobs, monkeypatch):
    """Polls a launcher on a 16-core machine with two GPUs, whose processes are mocks."""

    def launch(cuda_flags, capacities, workers=None):
        monkeypatch.setattr("trot.cli.sweep.local.query_gpu_capacities", lambda: capacities)
        jobs = [replace(job, spec=job.spec._replace(args=job.spec.args | {"cuda": cuda})) for cuda in cuda_flags]
        launcher = LocalLauncher(jobs, workers)
        for each in jobs:
            launcher.submit(each)
        launcher.poll()
        return launcher

    def create_process(command, env, **options):
        return Mock(poll=Mock(return_value=None), visible_devices=env["CUDA_VISIBLE_DEVICES"])

    job, *_ = create_test_jobs()
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "0,1")
    monkeypatch.setattr("trot.cli.sweep.local.get_cpu_count", lambda: 16)
    for module in ("trot.cli.sweep.local", "trot.utils.resources"):
        monkeypatch.setattr(f"{module}.get_available_memory", lambda: 1e15)
    monkeypatch.setattr("subprocess.Popen", create_process)
    return launch


def list_visible_devices(launcher):
    return [process.visible_devices for process in launcher.running.values()]


def test_cuda_runs_share_the_gpus_up_to_their_capacities(launch_jobs):
    launcher = launch_jobs([True] * 7, {"0": 2, "1": 3})
    assert list_visible_devices(launcher) == ["0", "1", "0", "1", "1"]
    list(launcher.running.values())[1].poll.return_value = 0
    launcher.poll()
    assert list_visible_devices(launcher) == ["0", "0", "1", "1", "1"] and len(launcher.queued) == 1


def test_explicit_workers_override_the_gpu_capacities(launch_jobs):
    assert list_visible_devices(launch_jobs([True] * 5, {"0": 1, "1": 1}, workers=4)) == ["0", "1", "0", "1"]


def test_cpu_runs_and_runs_with_no_listed_gpu_inherit_the_visible_devices(launch_jobs):
    assert list_visible_devices(launch_jobs([True, False, True], {"0": 9, "1": 9})) == ["0", "0,1", "1"]
    assert list_visible_devices(launch_jobs([True, True], {})) == ["0,1", "0,1"]


def test_job_waits_while_another_process_holds_its_directory(create_test_jobs, monkeypatch):
    job, *_ = create_test_jobs()
    job.directory.path.mkdir(parents=True)
    job.directory.config_file.touch()
    monkeypatch.setattr(job, "start", Mock())
    launcher = LocalLauncher([job], 1)
    launcher.submit(job)
    with job.directory.acquire_lock():
        assert launcher.poll() == [job] and not job.start.called
    assert launcher.poll() == [job] and job.start.called


def test_sweep_that_exceeds_the_disk_writes_nothing(create_test_jobs, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda _: psutil.disk_usage(".")._replace(free=1e7))
    with pytest.raises(TrotError, match=r"needs .* GB of disk"):
        trot_sweep(build_argv())
    assert not Path("runs").exists()


@pytest.mark.slow
def test_automatic_precision_follows_existing_runs(create_test_jobs):
    jobs = create_test_jobs()
    TD3.train(jobs[0].directory.path, precision="bf16")
    assert resolve_precision(jobs, is_local=False) == "bf16"
    assert jobs[2].extra_args[-1] == "--precision=bf16"
