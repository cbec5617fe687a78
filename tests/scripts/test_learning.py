"""Every script learns tasks whose answers are known."""

import subprocess
import sys

import numpy as np
import pytest
from harness import SCRIPTS, read_scalars, read_summary
from numpy_reference import make_agent, make_random_batch

from trot.inference.onnx_policy import OnnxPolicy

pytestmark = [pytest.mark.slow, pytest.mark.sampled]

ONE_STEP_TASK = {"match": True, "length": 1, "ending": "terminate"}  # a random policy scores -0.55, and the best 0


def learn_value(script, **env_kwargs):
    flags = script.filter_supported_flags(
        tau=0.2, policy_frequency=1, updates_per_step=0.5, gamma_warmup=0, update_epochs=5
    )
    run = script.train(env_kwargs=env_kwargs, gamma=0.9, total_timesteps=1200, learning_rate=5e-3, **flags)
    tag = "losses/values" if script.name == "ppo_continuous" else "losses/qf1_values"
    return np.mean([value for _, value in read_scalars(run, tag)[-4:]])


def test_values_bootstrap_through_a_truncation(script):
    assert learn_value(script, obs="constant", ending="truncate") == pytest.approx(10, abs=0.5)


@pytest.mark.parametrize("ending", ["terminate", "both"])
def test_values_stop_at_a_termination(script, ending):
    values_by_step = [(1 - 0.9**remaining) / 0.1 for remaining in range(5, 0, -1)]  # 4.1 at the start, 1 at the end
    assert learn_value(script, ending=ending) == pytest.approx(np.mean(values_by_step), abs=0.3)


@pytest.mark.parametrize("scale", [1e-6, 1e6])
def test_learning_is_invariant_to_the_reward_scale(script, scale):
    run = script.train(env_kwargs=ONE_STEP_TASK | {"scale": scale}, total_timesteps=800, eval_episodes=30)
    assert read_summary(run)["final_return"] / scale > -0.05


@pytest.mark.parametrize("script", [name for name in SCRIPTS if name != "maddpg_tennis"], indirect=True)
def test_action_penalty_ends_during_the_run_and_leaves_the_optimum(script):
    flags = {"total_timesteps": 1600, "eval_frequency": 400, "eval_episodes": 30}
    run = script.train(env_kwargs=ONE_STEP_TASK, action_penalty=100, **flags)
    steps, penalties = np.transpose(read_scalars(run, "charts/action_penalty"))
    assert penalties[0] > 50 and not penalties[steps > 900].any()
    returns = dict(read_scalars(run, "eval/episodic_return"))
    assert returns[400] < -0.1 and returns[1600] > -0.03  # an action of 0 scores -0.2


def test_learns_and_exports_with_offset_and_constant_observations(script):
    kwargs = ONE_STEP_TASK | {"obs": "far"}
    run = script.train(env_kwargs=kwargs, total_timesteps=800)
    obs = np.tile(np.float32([[999.5, 1000.1], [1000, 1000.1], [1000.5, 1000.1]]), script.agents)
    actions = OnnxPolicy.load(run / "policy.onnx")(obs)
    assert actions[:, 0] == pytest.approx([-0.5, 0, 0.5], abs=0.2)

    program = (
        "import onnxruntime, numpy; session = onnxruntime.InferenceSession('run/policy.onnx');"
        f"print(*session.run(['action'], {{'observation': numpy.float32({obs.tolist()})}})[0].ravel())"
    )
    output = subprocess.check_output([sys.executable, "-c", program], text=True)
    assert np.float32(output.split()) == pytest.approx(actions.ravel(), abs=1e-6)


def test_fine_tuning_starts_from_the_weights_and_normalizer(script):
    kwargs = ONE_STEP_TASK | {"obs": "far"}
    first = script.train("first", env_kwargs=kwargs, total_timesteps=150)
    second = script.train("second", env_kwargs=kwargs, total_timesteps=10, init_from=first, seed=2)
    obs = np.tile(np.float32([[999.5, 1000.1], [1000.5, 1000.1]]), script.agents)
    assert np.array_equal(*(OnnxPolicy.load(run / "policy.onnx")(obs) for run in (first, second)))
    assert read_summary(second)["steps"] == 10


@pytest.mark.parametrize("off_policy", ["td3_continuous", "ddpg_continuous", "maddpg_tennis"], indirect=True)
def test_the_saturation_penalty_recovers_a_saturated_actor(off_policy):
    agent, _ = make_agent(off_policy)
    actor = agent.actors[0] if off_policy.multi_agent else agent.actor
    actor.head.bias.data.fill_(20)  # the derivative of tanh is 0 there in float32
    batch = make_random_batch(off_policy)
    for _ in range(300):
        agent.update(batch, update_actor=True)
    assert actor(batch.obs, return_pre_tanh=True)[1].mean() < 4


def test_every_preset_trains(script):
    for preset in script.module.Args.presets:
        run = script.train(preset, preset=preset, hidden_sizes=None, total_timesteps=60)
        assert read_summary(run)["updates"] > 0
        assert read_summary(run)["eval_return"] == 5
