"""The variant that docs/variants.md follows: prioritized replay, as a patch on a copy of the DDPG script."""

import shutil
import subprocess
import sys
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from harness import OFF_POLICY, ROOT, SCRIPTS, Script, read_scalars, read_summary, read_weights
from numpy_reference import ACTIONS, BATCH, OBS

from trot import Transition

ENVS = SimpleNamespace(num_envs=1, obs_size=1, action_size=1)


@pytest.fixture
def variant(monkeypatch):
    if not shutil.which("git"):
        pytest.skip("needs git to apply the patch")
    shutil.copy(ROOT / "ddpg_continuous.py", "ddpg_prioritized.py")
    subprocess.run(["git", "apply", ROOT / "docs/prioritized.patch"], check=True)
    monkeypatch.syspath_prepend(".")
    monkeypatch.delitem(sys.modules, "ddpg_prioritized", raising=False)
    monkeypatch.setitem(SCRIPTS, "ddpg_prioritized", OFF_POLICY)
    return Script("ddpg_prioritized")


def make_replay(variant, errors, capacity):
    replay = variant.module.ReplayBuffer(
        ENVS, variant.parse_args(buffer_size=capacity, n_step=1, priority_exponent=0.5), "cpu"
    )
    for t in range(len(errors)):
        add_transition(replay, t + 1)
    replay.sampled_rows = np.arange(len(errors))
    replay.update_priorities(torch.tensor(errors) - 1e-3)
    return replay


def add_transition(replay, number):
    obs, no = np.float32([[number]]), np.zeros(1, bool)
    replay.add(Transition(obs, obs, np.zeros(1), obs, no, no, no))


def sample_frequencies(replay):
    return np.bincount(replay.sample(40_000, 0.9).obs[:, 0].int()) / 40_000


def test_rows_are_sampled_by_priority_and_a_new_one_gets_the_highest(variant):
    replay = make_replay(variant, [1.0, 4, 16], capacity=3)
    assert sample_frequencies(replay) == pytest.approx([0, 1 / 7, 2 / 7, 4 / 7], abs=0.01)
    add_transition(replay, 4)  # replaces the first
    assert sample_frequencies(replay) == pytest.approx([0, 0, 0.2, 0.4, 0.4], abs=0.01)


@pytest.mark.parametrize("correction", [0, 0.5, 1])
def test_importance_weights_match_the_paper(variant, correction):
    batch = make_replay(variant, [1.0, 4, 16], capacity=10).sample(200, 0.9, correction)
    expected = (3 * np.array([1, 2, 4]) / 7) ** -correction
    assert batch.importance.numpy() == pytest.approx((expected / expected.max())[batch.obs[:, 0].int() - 1], rel=1e-4)


@pytest.mark.parametrize("filled", [1, 3, 4, 11])
def test_no_empty_row_is_sampled_at_any_quantile(variant, filled):
    replay = make_replay(variant, np.random.default_rng(filled).random(filled).tolist(), capacity=100)
    rows, _ = replay.priorities.find_rows(np.linspace(0, 1, 1000))
    assert set(rows) == set(range(filled))


def test_the_loss_is_weighted_by_importance(variant):
    agent = variant.module.DDPG(
        SimpleNamespace(obs_size=OBS, action_size=ACTIONS, num_envs=1, time_limit=None),
        variant.parse_args(atoms=0),
        "cpu",
    )
    shapes = [(BATCH, OBS), (BATCH, ACTIONS), BATCH, BATCH, (BATCH, OBS), BATCH]
    batch = variant.module.Batch(*map(torch.rand, shapes))
    logs = agent.update(batch, update_actor=False)
    torch.testing.assert_close(logs["losses/qf1_loss"], (batch.importance * logs["losses/td_error"] ** 2).mean())


def test_the_cross_entropy_is_weighted_by_importance(variant):
    prediction, target = (variant.module.CategoricalReturn(each, None) for each in torch.rand(2, 4, 3).softmax(2))
    expected = 0.5 * -(target.probs[1] @ prediction.probs[1].log()) / 4
    torch.testing.assert_close(prediction.compute_loss(target, torch.tensor([0, 0.5, 0, 0])), expected)


@pytest.mark.slow
def test_variant_learns_logs_its_new_metric_and_resumes(variant):
    run = variant.train(env_kwargs={"match": True, "length": 1, "ending": "terminate"}, total_timesteps=500, atoms=0)
    variant.resume(run, total_timesteps=600)
    assert read_summary(run)["final_return"] > -0.02 and read_weights(run).isfinite().all()
    assert len(read_scalars(run, "losses/td_error")) == 6
