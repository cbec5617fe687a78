"""Single-agent scripts on PettingZoo envs, whose agents share one policy."""

import json
import os
from pathlib import Path

import numpy as np
import probes
import pytest
import torch
from env_helpers import collect_transitions, create_envs, evaluate_run, read_frames
from harness import ROOT, Script, read_config, read_scalars, read_summary, read_weights

import trot
from trot import TrotError

UNEQUAL_REWARDS = {"each": [{"scale": 1}, {"scale": -3}]}


@pytest.mark.parametrize(
    ("env_id", "env_workers"), [("probes", 0), ("probes", 2), ("probes", None), ("trot/Tennis-v0", 2)]
)
def test_rows_are_the_agents_of_the_joint_transitions(env_id, env_workers):
    kwargs = UNEQUAL_REWARDS if env_id == "probes" else {"max_cycles": 5}
    shared = create_envs(env_id, num_envs=5, env_workers=env_workers, **kwargs)
    joint = create_envs(env_id, num_envs=3, multi_agent=True, **kwargs)
    assert (shared.num_envs, 2 * shared.obs_size, shared.agents) == (6, joint.obs_size, ())
    for rows, expected in zip(collect_transitions(shared, 12), collect_transitions(joint, 12), strict=True):
        for field in ("obs", "action", "reward", "next_obs", "terminated"):
            assert len(getattr(rows, field)) == 6
            np.testing.assert_array_equal(getattr(rows, field).ravel(), getattr(expected, field).ravel())
        for field in ("truncated", "first"):
            assert getattr(rows, field).reshape(3, 2).T.tolist() == [getattr(expected, field).tolist()] * 2
    assert len(shared.finished) == 6
    assert shared.finished == joint.finished


def test_each_row_has_its_own_ending_and_info():
    class InfoProbe(probes.ParallelProbe):
        def step(self, actions):
            return *super().step(actions)[:4], {"agent_1": {"speed": 3}}

    envs = create_envs(InfoProbe, num_envs=4, length=1, each=[{"ending": "terminate"}, {"ending": "truncate"}])
    (step,) = collect_transitions(envs, 1)
    assert (step.terminated.tolist(), step.truncated.tolist()) == ([True, False] * 2, [False, True] * 2)
    assert step.info == [{}, {"speed": 3}] * 2


@pytest.mark.parametrize(
    "env_id",
    ["probes:ParallelProbe", f"{ROOT}/tests/support/probes.py", "mpe2.simple_spread_v4", "mpe/simple_spread-v4"],
)
def test_every_form_of_id_is_accepted(env_id):
    is_mpe = env_id.startswith("mpe") and pytest.importorskip("mpe2")
    envs = create_envs(env_id, **{"continuous_actions": True} if is_mpe else {})
    assert collect_transitions(envs, 1)[0].obs.shape == ((3, 18) if is_mpe else (2, 2))


def test_gymnasium_id_without_a_version_is_not_taken_for_a_module():
    with pytest.raises(TrotError, match="did you mean Pendulum-v1"):
        create_envs("Pendulum")


@pytest.mark.parametrize("difference", [{"obs": "matrix"}, {"action": "lopsided"}])
def test_unequal_spaces_are_rejected_before_a_directory_exists(td3, difference):
    with pytest.raises(TrotError, match=r"those of agent_2 differ from those of agent_0.*maddpg_tennis\.py"):
        td3.train(None, env_id="probes", env_kwargs={"each": [{}, {}, difference]})
    assert os.listdir() == []


@pytest.mark.parametrize("action_repeat", [1, 5])
@pytest.mark.parametrize("ending", ["terminate", "truncate"])
def test_agent_that_leaves_early_is_rejected(ending, action_repeat):
    kwargs = {"action_repeat": action_repeat, "each": [{}, {"length": 3, "ending": ending}]}
    with pytest.raises(TrotError, match=r"agent_1 left the episode before agent_0.*maddpg_tennis\.py"):
        collect_transitions(create_envs("probes", **kwargs), 3)


def test_no_update_precedes_the_first_transitions(single_agent_off_policy):
    flags = {"env_kwargs": {"each": [{}] * 3}, "learning_starts": 0, "total_timesteps": 9, "updates_per_step": 1}
    summary = read_summary(single_agent_off_policy.train(env_id="probes", **flags))
    assert (summary["steps"], summary["updates"]) == (9, 6)


def test_scores_thresholds_and_stopping_count_episodes_of_instances(td3, monkeypatch):
    monkeypatch.setattr(probes.ParallelProbe, "metadata", {"episode_score": "best", "score_milestones": (1.0, 2.0)})
    flags = {"num_envs": 8, "total_timesteps": 1000, "learning_starts": 1000, "stop_at_score": 1}
    run = td3.train(env_id="probes", env_kwargs=UNEQUAL_REWARDS | {"length": 1}, **flags)
    summary = read_summary(run)
    assert (summary["steps"], summary["episodes"], summary["eval_return"]) == (200, 100, 1)
    assert summary["episodes_to_score"] == {"1.0": 100, "2.0": None}
    assert [read_scalars(run, f"agents/agent_{i}/episodic_return")[-1][1] for i in (0, 1)] == [1, -3]


def test_resuming_takes_the_original_flags_and_init_from_copies_the_weights(td3):
    flags = {"env_id": "probes", "num_envs": 3}
    expected = read_weights(td3.train("whole", **flags, total_timesteps=80, anneal_steps=60, gamma_warmup=0))
    run = td3.train(**flags, total_timesteps=60, anneal_steps=60, gamma_warmup=0)
    td3.resume(run, **flags, total_timesteps=80)
    assert torch.equal(read_weights(run), expected)
    assert (read_config(run)["args"]["num_envs"], read_summary(run)["episodes"]) == (3, 8)
    td3.train("next", env_id="probes", init_from=run, total_timesteps=2)
    obs = np.float32([0.5, 1])
    assert trot.load_policy("next")(obs) == trot.load_policy("whole")(obs)


@pytest.mark.parametrize("env_id", ["planted", "gymnasium:planted.py"])
def test_module_that_the_directory_names_is_not_imported(td3, env_id):
    run = td3.train(env_id="probes", total_timesteps=2)
    config = read_config(run)
    config["args"]["env_id"] = env_id
    (run / "config.json").write_text(json.dumps(config))
    with pytest.raises(TrotError, match=f"--env-id {env_id}$"):
        td3.resume(run, env_id=None, total_timesteps=10)
    with pytest.raises(TrotError, match=f"--env-id {env_id}$"):
        evaluate_run(run)


def test_loaded_policy_distinguishes_a_dict_observation_from_a_dict_by_agent(td3):
    policy = trot.load_policy(td3.train(env_id="probes", env_kwargs={"obs": "dict"}, total_timesteps=2))
    obs = {"time": [1.0], "cue": [0.5]}
    assert policy({"agent_1": obs}) == {"agent_1": policy(obs)}


@pytest.mark.slow
def test_shared_policy_learns_each_agents_own_cue():
    """Each agent observes an independent cue, and its optimal action equals that cue."""
    flags = {"env_kwargs": {"match": True, "length": 1}, "num_envs": 8, "num_steps": 25, "total_timesteps": 4000}
    run = Script("ppo_continuous").train(env_id="probes", gamma=0, **flags)
    policy = trot.load_policy(run)
    actions = policy({"agent_0": [-0.5, 0], "agent_1": [0.5, 0]})
    assert [actions["agent_0"][0], actions["agent_1"][0]] == pytest.approx([-0.5, 0.5], abs=0.15)
    assert policy([[-0.5, 0], [0.5, 0]]) == pytest.approx(np.stack(list(actions.values())), abs=1e-6)
    report = evaluate_run(run, "--env-id", "probes", "--episodes", 20)
    assert min(map(np.mean, report["agent_returns"].values())) > -0.02  # a constant action scores -0.21 at best


@pytest.mark.slow
def test_tennis_is_scored_by_the_max_return_and_evaluated_without_an_env_id(td3):
    run = td3.train(env_id="trot/Tennis-v0", total_timesteps=400, learning_starts=1000, env_kwargs={"max_cycles": 40})
    rackets = [read_scalars(run, f"agents/racket_{index}/episodic_return") for index in (0, 1)]
    assert read_scalars(run, "charts/episodic_return") == list(map(max, *rackets, strict=True))
    assert read_config(run)["args"]["env_id"] == "trot.envs.tennis"
    assert evaluate_run(run, "--video", "rally.mp4")["mean_return"] == read_summary(run)["eval_return"]
    assert len(read_frames(Path("rally.mp4"))) > 1
