"""Run directories of format version 1 open whole, and the scripts of 0.7.0 run unedited."""

import json
import shutil
from pathlib import Path

import pytest
import torch
from harness import ROOT, Script, load_script, read_checkpoint, read_config, read_summary, read_weights

from trot import TrotError
from trot.storage.migrations import RENAMED

FIXTURES = ROOT / "tests/fixtures/format-1"
RELEASED_SCRIPTS = sorted(path.name for path in (FIXTURES / "early").iterdir())
REMOVED_FLAGS = {
    "td3_continuous": {"fall_penalty", "final_horizon_scale", "final_smoothing_scale", "priority_exponent"}
    | {"noise_correlation", "slope_limit"},
    "ddpg_continuous": {"pessimism"},
    "maddpg_tennis": {"actor_layer_norm", "gamma_warmup", "random_action_hold", "recency"},
}
# The aliases of other modules, and the attributes of removed mechanisms.
REMOVED_ATTRIBUTES = {"policy", "normalize", "networks", "capacity", "error", "drawn", "priority_exponent", "smoothing"}
REMOVED_ATTRIBUTES |= {"horizon_scale", "steps_lost_by_falling", "growing"}


def flatten_checkpoint(value, path=()):
    """Every leaf by its path, read without the code under test. Type tags are not part of a path."""
    if isinstance(value, tuple) and value and isinstance(value[0], str) and len(value) > 1:
        return {} if value[0] in ("rebuilt", "skipped", "reference") else flatten_checkpoint(value[1], path)
    if isinstance(value, tuple) and len(value) == 2 and isinstance(value[0], list):
        return flatten_checkpoint(value[0], path)  # a sequence, without its maxlen
    if isinstance(value, tuple) and len(value) == 2 and torch.is_tensor(value[1]):
        return {path: value[1]}  # an array, without its shape
    if isinstance(value, dict | list | tuple):
        items = value.items() if isinstance(value, dict) else enumerate(value)
        children = [flatten_checkpoint(item, (*path, *str(key).split("."))) for key, item in items]
        return {key: leaf for child in children for key, leaf in child.items()}
    return {path: value}


def load_and_save(script, fixture):
    """Resumes an unfinished copy that has no step left, so that it writes back exactly what it loaded."""
    run = Path(shutil.copytree(fixture, "run"))
    (run / "summary.json").unlink()
    script.resume(run, env_id=None, eval_episodes=0)
    return run


@pytest.mark.slow
@pytest.mark.parametrize("fixture", sorted(FIXTURES.glob("*/*")), ids=lambda path: f"{path.parent.name}-{path.name}")
def test_resume_preserves_weights_optimizers_buffers_counters_and_flags(fixture, capsys):
    script = Script(read_config(fixture)["script"]["name"])
    run = load_and_save(script, fixture)
    before, after = (flatten_checkpoint(read_checkpoint(each)) for each in (fixture, run))
    removed = REMOVED_ATTRIBUTES | {"td3_continuous": {"correlation"}, "maddpg_tennis": {"recency"}}.get(
        script.name, set()
    )
    compared = set()
    for path, expected in before.items():
        if path[0] == "generators" or path[-1] == "wall_seconds" or (path[0] == "script" and removed & set(path[2:3])):
            continue
        if "param_groups" in path and "params" in path:
            continue  # PPO's single group has been split
        actual = after[tuple(RENAMED.get(name, name) for name in path)]
        if torch.is_tensor(expected) and expected.shape != actual.shape:  # the unused rows of a replay buffer
            assert not expected[len(actual) :].any() and not actual[len(expected) :].any()
            actual, expected = actual[: len(expected)], expected[: len(actual)]
        assert torch.equal(actual, expected) if torch.is_tensor(expected) else actual == expected, path
        compared.update(path)
    assert compared >= {"weight", "exp_avg", "exp_avg_sq", "next_obs", "rng", "updates", "episode_counts"}

    saved, resumed = read_config(fixture)["args"], read_config(run)["args"]
    removed_flags = REMOVED_FLAGS.get(script.name, set()) & saved.keys()
    for name in saved.keys() - removed_flags - {"eval_episodes", "run_dir"}:
        assert resumed[RENAMED.get(name, name)] == saved[name]
    assert read_config(run)["format_version"] == 2
    notices = [line for line in capsys.readouterr().out.splitlines() if "no longer exist" in line]
    assert len(notices) == bool(removed_flags)
    assert all(name.replace("_", "-") in notices[0] for name in removed_flags)


@pytest.mark.slow
@pytest.mark.parametrize("script", RELEASED_SCRIPTS, indirect=True)
def test_early_run_continues_without_the_later_extensions(script):
    fixture = FIXTURES / "early" / script.name
    run = Path(shutil.copytree(fixture, "run"))
    script.resume(run, env_id=None, total_timesteps=read_summary(fixture)["steps"] + 50)
    assert read_summary(run)["steps"] == read_summary(fixture)["steps"] + 50
    assert read_summary(run)["updates"] > read_summary(fixture)["updates"]
    expected = script.filter_supported_flags(
        **dict.fromkeys(["random_action_hold", "atoms", "weight_decay", "action_penalty"], 0),
        **dict.fromkeys(["desired_kl", "anneal_steps", "average_from"]),
        pessimism=0.5,
        actor_lr_scale=1,
        actor_uses_both_critics=False,
    )
    assert read_config(run)["args"].items() >= expected.items()


@pytest.mark.slow
@pytest.mark.parametrize("name", RELEASED_SCRIPTS)
def test_init_from_loads_every_network(name):
    fixture = FIXTURES / "0.7.0" / name
    flags = {"env_id": read_config(fixture)["args"]["env_id"], "hidden_sizes": (16, 16), "total_timesteps": 1}
    run = Script(name).train(init_from=fixture, eval_episodes=0, **flags)
    before, after = (flatten_checkpoint(read_checkpoint(each)["script"]) for each in (fixture, run))
    paths = [path for path in before if path[-1] in ("weight", "mean") and path[1] not in REMOVED_ATTRIBUTES]
    assert paths and all(before[path].equal(after[tuple(RENAMED.get(name, name) for name in path)]) for path in paths)


@pytest.mark.slow
@pytest.mark.parametrize("name", RELEASED_SCRIPTS)
def test_released_script_trains_and_continues_its_own_run(name, capsys):
    fixture = FIXTURES / "0.7.0" / name
    script = load_script(fixture / f"{name}.py", like=name)
    new_run = script.train("new")
    assert read_summary(new_run)["updates"] > 0 and read_summary(new_run)["eval_return"] == 5

    run = Path(shutil.copytree(fixture, "run"))
    script.resume(run, env_id=None, total_timesteps=400)
    assert read_summary(run)["updates"] > read_summary(fixture)["updates"] and read_weights(run).isfinite().all()
    assert read_config(run)["args"] | {"total_timesteps": 300} | read_config(fixture)["args"] | {"run_dir": None} == (
        read_config(run)["args"] | {"total_timesteps": 300}
    )
    assert "no longer exist" not in capsys.readouterr().out


def test_removed_flag_of_format_1_is_an_error_in_format_2(td3):
    run = td3.train(total_timesteps=5)
    config = read_config(run)
    config["args"]["fall_penalty"] = 2
    (run / "config.json").write_text(json.dumps(config))
    with pytest.raises(TrotError, match=r"--fall-penalty \(2\), which this script's Args does not define"):
        td3.resume(run, total_timesteps=10)
