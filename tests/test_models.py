"""The trained policies in models/ keep their scores."""

import importlib
import json
from pathlib import Path

import pytest
from harness import ROOT, read_config

from trot.cli.evaluate import run as trot_eval

MODELS = ROOT / "models"
# About a tenth below each one's mean, because another CPU's rounding gives other trajectories.
MIN_RETURNS = {
    "td3-ant": 2750,
    "td3-reacher": 33,
    "ddpg-reacher": 33,
    "ddpg-psne-reacher": 33,
    "ppo-reacher": 35,
    "sac-humanoid": 6400,
    "maddpg-tennis": 1.95,
    "ddpg-pendulum": -165,
    "ddpg-mountain-car": 90,
    "ddpg-lunar-lander": 235,
    "ddpg-bipedal-walker": 280,
}
# For the models whose returns vary too much for a mean of 4 episodes.
EPISODE_COUNTS = {
    "td3-reacher": 10,
    "ddpg-psne-reacher": 10,
    "maddpg-tennis": 20,
    "ddpg-pendulum": 100,
    "ddpg-lunar-lander": 20,
}
CRAWLER_MIN_RETURNS = {
    "ppo-crawler": 1600,
    "td3-crawler": 1750,
    "sac-crawler": 1700,
    "ddpg-crawler": 1080,
    "ddpg-psne-crawler": 1100,
}


@pytest.mark.slow
@pytest.mark.parametrize("name", MIN_RETURNS)
def test_model_reaches_its_min_return(name):
    env_id = read_config(MODELS / name)["args"]["env_id"]
    if "Bullet" in env_id:
        pytest.importorskip("pybullet")
    if "LunarLander" in env_id or "BipedalWalker" in env_id:
        pytest.importorskip("Box2D")
    if "Humanoid" in env_id:
        pytest.importorskip("mujoco")
    trot_eval([str(MODELS / name), "--episodes", str(EPISODE_COUNTS.get(name, 4)), "--json", "out.json"])
    assert json.loads(Path("out.json").read_text())["mean_return"] >= MIN_RETURNS[name]


@pytest.mark.slow
@pytest.mark.parametrize("name", CRAWLER_MIN_RETURNS)
def test_crawler_model_reaches_its_min_return_within_four_episodes(name, monkeypatch):
    """Rounding decides whether a given episode ends in a fall."""
    pytest.importorskip("pybullet")
    monkeypatch.syspath_prepend(ROOT / "benchmarks")
    returns = importlib.import_module("crawler_score").generate_returns(str(MODELS / name), 4)
    assert any(episode_return >= CRAWLER_MIN_RETURNS[name] for episode_return in returns)


def test_every_model_is_listed_and_total_size_is_bounded():
    assert {each.name for each in MODELS.iterdir() if each.is_dir()} == {*MIN_RETURNS, *CRAWLER_MIN_RETURNS}
    assert sum(file.stat().st_size for file in MODELS.rglob("*")) < 15e6
