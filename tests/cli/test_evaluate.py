import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import imageio_ffmpeg
import pytest
from harness import Script, read_config, read_files, read_summary

from trot import TrotError
from trot.cli.evaluate import run as trot_eval


@pytest.fixture(scope="module")
def trained_run(tmp_path_factory):
    return Script("td3_continuous").train(
        tmp_path_factory.mktemp("eval") / "run", env_id="Pendulum-v1", env_kwargs={"g": 3}
    )


@pytest.fixture
def run(trained_run):
    """Like those in models/, it has no checkpoint and no script."""
    Path("run").mkdir()
    for name in ("config.json", "policy.onnx", "summary.json"):
        shutil.copy(trained_run / name, "run")
    return Path("run")


@pytest.mark.slow
def test_repeats_the_runs_final_score_without_torch(run):
    program = "import sys; from trot.cli.main import main; main(); assert 'torch' not in sys.modules"
    argv = ["eval", "run", "--json", "new/out.json"]
    output = subprocess.check_output([sys.executable, "-c", program, *argv], text=True, stderr=subprocess.STDOUT)
    report = json.loads(Path("new/out.json").read_text())
    assert report["mean_return"] == read_summary(run)["eval_return"]
    assert report["lengths"] == [200, 200]
    assert output.startswith(f"Pendulum-v1: return {report['mean_return']:.2f}") and output.count("\n") == 1


def test_env_kwargs_replace_the_runs(run):
    trot_eval(["run", "--episodes", "2", "--env-kwargs", '{"max_episode_steps": 7}', "--json", "out.json"])
    assert json.loads(Path("out.json").read_text())["lengths"] == [7, 7]


@pytest.mark.slow
@pytest.mark.parametrize("name", ["out.mp4", "-a b:%d;$x.GIF"])
def test_records_an_episode(run, name):
    trot_eval(["run", "--episodes", "1", f"--video={name}"])
    shutil.copy(name, "copy")
    metadata, *frames = imageio_ffmpeg.read_frames("copy")
    assert metadata["size"] == (500, 500)
    assert metadata["duration"] == pytest.approx(201 / 30, abs=0.1)
    assert frames[0] != frames[50]


@pytest.mark.slow
@pytest.mark.skipif(not all(map(shutil.which, ("xvfb-run", "xauth"))), reason="needs xvfb and xauth for a display")
def test_watches_in_a_window(run):
    program = "import pygame.display as d, trot.cli.main as m; d.quit = lambda: print(d.get_driver()); m.main()"
    environ = {name: value for name, value in os.environ.items() if name != "SDL_VIDEODRIVER"}
    command = ["xvfb-run", "-a", sys.executable, "-c", program, "eval", "run", "--episodes", "1", "--watch"]
    assert "x11" in subprocess.check_output(command, text=True, env=environ).split()


@pytest.mark.parametrize(
    ("argv", "message"),
    [
        ("nowhere", "not a run directory"),
        ("run --episodes 0", "--episodes must be 1 or more"),
        ("run --env-kwargs {g:1}", "--env-kwargs must be a JSON object"),
        ("run --video out.avi", "must end in .mp4 or .gif"),
        ("run --json run/config.json", "a run's own files"),
        ("run --env-id MountainCarContinuous-v0", "maps 3 observations to 1 actions, but .* has 2 and 1"),
        pytest.param(
            "run --watch", "needs a display", marks=pytest.mark.skipif(sys.platform != "linux", reason="has one")
        ),
    ],
)
def test_rejects_invalid_arguments(run, argv, message):
    before = read_files(".")
    with pytest.raises(TrotError, match=message):
        trot_eval(argv.split())
    assert read_files(".") == before


def test_a_config_whose_seed_was_saved_as_a_float_scores_the_same(run):
    (run / "config.json").write_text((run / "config.json").read_text().replace('"seed": 1,', '"seed": 1.0,'))
    trot_eval(["run", "--episodes", "2", "--json", "out.json"])
    assert json.loads(Path("out.json").read_text())["mean_return"] == read_summary(run)["eval_return"]


def test_imports_nothing_that_the_directory_names(run, monkeypatch):
    saved = read_config(run)
    saved["args"]["env_id"] = "planted:Env-v0; echo"
    (run / "config.json").write_text(json.dumps(saved))
    (run / "planted.py").write_text("open('imported', 'w')")
    monkeypatch.chdir(run)
    with pytest.raises(TrotError, match=r"trot eval \. --env-id 'planted:Env-v0; echo'$"):
        trot_eval(["."])
    assert not Path("imported").exists()


@pytest.mark.parametrize("content", [b"\x80\x02 a checkpoint", b'{"steps": 1}', b"[]"])
def test_json_replaces_only_an_earlier_report(run, content):
    Path("other").write_bytes(content)
    with pytest.raises(TrotError, match="trot eval did not write it"):
        trot_eval(["run", "--json", "other"])
    assert Path("other").read_bytes() == content
    for count in (1, 2):
        trot_eval(["run", "--episodes", str(count), "--json", "out.json"])
        assert json.loads(Path("out.json").read_text())["episodes"] == count


def test_uses_the_runs_action_repeat(td3):
    run = td3.train(env_id="Pendulum-v1", action_repeat=50, total_timesteps=4)
    trot_eval(["run", "--json", "out.json"])
    report = json.loads(Path("out.json").read_text())
    assert (report["mean_return"], report["lengths"]) == (read_summary(run)["eval_return"], [4, 4])
