"""`trot eval`: scores, records or displays the policy in a run directory, without running any code from it."""

import contextlib
import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import tyro
from tqdm import tqdm

from trot.config.parser import parse_dataclass
from trot.config.run_args import RunArgs
from trot.config.validation import Count, Steps, convert_fields, parse_json_object
from trot.inference.onnx_policy import OnnxPolicy
from trot.inference.rollout import PROBE_STEP_LIMIT, EpisodeRunner, open_evaluation_env
from trot.inference.video import VideoRecorder, require_video_suffix
from trot.storage.atomic_write import write_json
from trot.storage.run_directory import RunDirectory
from trot.utils.console import print_message
from trot.utils.errors import TrotError
from trot.utils.formatting import find_executable, format_count, format_score
from trot.utils.seeding import Stream, derive_episode_seeds
from trot.vector.display import has_display
from trot.vector.env_factory import EnvFactory
from trot.vector.env_id import ENV_ID_ALIASES, is_trusted_env, require_trusted_env
from trot.vector.episode import Episode, compute_mean_info, compute_mean_return, compute_success_rate
from trot.vector.worker import InProcessExecutor

INHERITED_FLAGS = ("seed", "eval_episodes", "eval_max_steps", "action_repeat")
REPORT_KEYS = {"env_id", "seed", "episodes", "mean_return", "returns", "lengths"}
MAX_REPORT_BYTES = 100e6


@dataclass
class EvalArgs:
    """Score, record or watch the best policy of a run."""

    run: tyro.conf.Positional[str]
    """a run directory"""
    env_id: str | None = None
    """the env; None is the run's, if it comes from a trusted package"""
    env_kwargs: str | None = None
    """a JSON object for the env's constructor; None is the run's, on the run's env"""
    episodes: Count | None = None
    """number of episodes; None is the run's --eval-episodes, or 10 if that is 0"""
    eval_max_steps: Count | None = None
    """step limit of an episode if the env declares none; None is the run's"""
    seed: Steps | None = None
    """seeds the episodes; None is the run's seed, which repeats its final evaluation"""
    video: str | None = None
    """record the first episode to this .mp4 or .gif"""
    watch: bool = False
    """render in a window"""
    json: str | None = None
    """write the scores to this file"""


def run(argv: list[str]) -> None:
    evaluate(parse_dataclass(EvalArgs, argv, prog="trot eval"), argv)


def evaluate(args: EvalArgs, argv: list[str]) -> None:
    directory = RunDirectory(args.run)
    saved = directory.read_config()["args"]
    policy = OnnxPolicy.load(directory.policy_file)
    multi_agent = "agents" in policy.metadata
    if args.env_id is None:
        require_trusted_env(saved["env_id"], multi_agent, [find_executable("trot"), "eval", *argv])
    video, report = (Path(name).expanduser() if name else None for name in (args.video, args.json))
    check_outputs(video, report)
    if args.watch and not has_display():
        raise TrotError("--watch needs a display, and there is none: use --video out.mp4")

    env_id = ENV_ID_ALIASES.get(args.env_id, args.env_id) if args.env_id else saved["env_id"]
    same_env = env_id.rpartition(":")[2] == saved["env_id"].rpartition(":")[2] or not any(
        is_trusted_env(each, multi_agent) for each in (env_id, saved["env_id"])
    )
    kwargs = parse_json_object(args.env_kwargs or (saved["env_kwargs"] if same_env else {}), "--env-kwargs")
    flags = convert_fields(RunArgs, {name: saved.get(name, getattr(RunArgs, name)) for name in INHERITED_FLAGS})
    factory = EnvFactory(env_id, kwargs, multi_agent, flags["action_repeat"])
    seed = flags["seed"] if args.seed is None else args.seed
    seeds = derive_episode_seeds(seed, Stream.REPORT, args.episodes or flags["eval_episodes"] or RunArgs.eval_episodes)
    max_steps = args.eval_max_steps or flags["eval_max_steps"]

    if video:
        with contextlib.closing(VideoRecorder(factory)) as recorder:
            print_message(f"Recording {video}")
            recorder.record(policy, seeds[0], max_steps or PROBE_STEP_LIMIT, video)
    runner, episodes = EpisodeRunner(factory, max_steps), []
    with contextlib.closing(InProcessExecutor(env_id)) as executor:
        open_evaluation_env(executor.worker_state, factory, "human" if args.watch else None)
        for episode_seed in tqdm(seeds, unit="episode", leave=False, disable=None):
            episodes += runner.run_episodes([executor], policy, [episode_seed])
    results = {"env_id": env_id, "seed": seed} | summarize_episodes(episodes)
    print_results(results)
    if report:
        report.parent.mkdir(parents=True, exist_ok=True)
        write_json(report, results)


def check_outputs(video: Path | None, report: Path | None) -> None:
    if video:
        require_video_suffix(video)
    if video and report and video.resolve() == report.resolve():
        raise TrotError(f"--video and --json both name {video}: choose another name")
    for path in filter(None, (video, report)):
        if path.exists() and not path.is_file():
            raise TrotError(f"{path} is not a regular file: choose another name")
    if report:
        run = RunDirectory(report.parent)
        if run.config_file.exists() and report in (
            run.config_file,
            run.summary_file,
            run.policy_file,
            run.checkpoint_file,
        ):
            raise TrotError(f"--json {report} is one of a run's own files: choose another name")
        if report.exists() and report.stat().st_size and not is_report(report):
            raise TrotError(f"--json {report} exists, and trot eval did not write it: choose another name")


def is_report(path: Path) -> bool:
    with contextlib.suppress(ValueError, AttributeError, RecursionError):
        return path.stat().st_size < MAX_REPORT_BYTES and json.loads(path.read_bytes()).keys() >= REPORT_KEYS
    return False


def summarize_episodes(episodes: list[Episode]) -> dict[str, Any]:
    returns = [episode.score for episode in episodes]
    results = {
        "episodes": len(episodes),
        "mean_return": compute_mean_return(episodes),
        "std_return": float(np.std(returns)),
        "returns": returns,
        "lengths": [episode.length for episode in episodes],
    }
    if names := episodes[0].agent_returns:
        results["agent_returns"] = {name: [episode.agent_returns[name] for episode in episodes] for name in names}
    if (success_rate := compute_success_rate([episode.success for episode in episodes])) is not None:
        results |= {"success_rate": success_rate, "successes": [bool(episode.success) for episode in episodes]}
    return results | compute_mean_info(episodes)


def print_results(results: dict[str, Any]) -> None:
    line = "{env_id}: return {mean_return:.2f} +/- {std_return:.2f}".format_map(results)
    line += f" over {format_count(results['episodes'], 'episode')} of {np.mean(results['lengths']):.0f} steps"
    print_message(line + (f", success rate {results['success_rate']:.2f}" if "success_rate" in results else ""))
    for name, returns in results.get("agent_returns", {}).items():
        print_message(f"  {name}: {np.mean(returns):.2f} +/- {np.std(returns):.2f}")
    for key, mean in results.get("info", {}).items():
        print_message(f"  info/{key}: mean {format_score(mean)}, last {format_score(results['info_last'][key])}")
