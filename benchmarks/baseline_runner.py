"""Does with Stable-Baselines3 or SBX what trot does with `--preset cleanrl`, under the same flags.

Run it with a Python that has benchmarks/requirements.txt. Training prints the steps per second after --timed-from.
"""

import importlib
import os
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

os.environ.pop("GOMP_SPINCOUNT", None)  # a caller that imports trot passes on its setting, and a peer keeps its default

import numpy as np
import tyro
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.noise import NormalActionNoise
from stable_baselines3.common.vec_env import SubprocVecEnv, VecEnv, VecVideoRecorder

ROLLOUT = 2048


@dataclass
class Args:
    job: tyro.conf.Positional[Literal["td3", "sac", "ddpg", "ppo", "eval", "plot"]]
    library: Literal["stable_baselines3", "sbx"] = "stable_baselines3"
    env_id: str = "AntBulletEnv-v0"
    num_envs: int = 1
    subprocesses: bool = False
    """one for each env"""
    hidden_sizes: tuple[int, ...] = ()
    total_timesteps: int = 0
    learning_starts: int = 0
    timed_from: int = 0
    run_dir: Path | None = None
    """where the model, its replay and its episodes' scores are saved, or are loaded from"""
    resume: bool = False
    episodes: int = 1
    """of evaluation, which also ends a training run"""
    video: bool = False


def make_envs(args: Args, monitor_dir: Path | None = None) -> VecEnv:
    return make_vec_env(
        "pybullet_envs_gymnasium:" * ("Bullet" in args.env_id) + args.env_id,
        args.num_envs,
        seed=1,
        monitor_dir=str(monitor_dir) if monitor_dir else None,
        vec_env_cls=SubprocVecEnv if args.subprocesses else None,
    )


def create_model(library: Any, envs: VecEnv, args: Args) -> Any:
    if args.job == "ppo":  # the peers' defaults are CleanRL's, without normalization
        networks = {"net_arch": list(args.hidden_sizes or (64, 64))}
        steps = ROLLOUT // args.num_envs
        return library.PPO("MlpPolicy", envs, n_steps=steps, policy_kwargs=networks, seed=1, device="cpu")
    options = {"batch_size": 256, "buffer_size": 1_000_000, "learning_starts": args.learning_starts}
    options |= {"gradient_steps": args.num_envs, "seed": 1}
    networks = {"net_arch": list(args.hidden_sizes or (256, 256))}
    if args.job == "sac":  # one actor update per step, which CleanRL makes as two every second step
        return library.SAC("MlpPolicy", envs, policy_kwargs=networks, device="cpu", **options)
    # The peers' own DDPG has no delayed actor, so it would do more work than CleanRL's.
    is_td3, (actions,) = args.job == "td3", envs.action_space.shape
    return library.TD3(
        "MlpPolicy",
        envs,
        learning_rate=3e-4,
        policy_delay=2,
        target_policy_noise=0.2 if is_td3 else 0,
        action_noise=NormalActionNoise(np.zeros(actions), np.full(actions, 0.1)),
        policy_kwargs=networks | {"n_critics": 2 if is_td3 else 1},
        device="cpu",
        **options,
    )


def train(library: Any, args: Args) -> None:
    envs, directory = make_envs(args, args.run_dir), args.run_dir
    if directory and args.resume:
        model = library.TD3.load(directory / "model", envs, device="cpu")
        model.load_replay_buffer(directory / "replay")
    else:
        model = create_model(library, envs, args)
        model.learn(args.timed_from)
    first, start = model.num_timesteps, time.perf_counter()
    model.learn(args.total_timesteps - first, reset_num_timesteps=False)
    print(f"\nspeed {(model.num_timesteps - first) / (time.perf_counter() - start)}", flush=True)
    if directory:
        model.save(directory / "model")
        if args.job != "ppo":
            model.save_replay_buffer(directory / "replay")
    evaluate_policy(model, envs, args.episodes)


def evaluate(library: Any, args: Args, directory: Path) -> None:
    envs = make_envs(args)
    if args.video:
        envs = VecVideoRecorder(
            envs, str(directory), lambda step: step == 0, envs.get_attr("spec")[0].max_episode_steps
        )
    evaluate_policy(library.TD3.load(directory / "model", device="cpu"), envs, args.episodes)
    envs.close()


def plot_curves(directory: Path) -> None:
    from stable_baselines3.common import results_plotter

    results_plotter.plot_results([str(directory)], None, results_plotter.X_TIMESTEPS, "return")
    results_plotter.plt.savefig(directory / "curves.png")


def main(args: Args) -> None:
    library = importlib.import_module(args.library)
    if args.job == "eval":
        evaluate(library, args, args.run_dir or Path())
    elif args.job == "plot":
        plot_curves(args.run_dir or Path())
    else:
        train(library, args)


if __name__ == "__main__":
    main(tyro.cli(Args, description=__doc__))
