"""The last line that a run prints: its result, and the next command."""

from typing import Any

from trot.config.run_args import RunArgs
from trot.config.script import Script
from trot.storage.run_directory import RunDirectory
from trot.utils.formatting import find_executable, format_command, format_count, format_path, format_score
from trot.vector.display import has_display
from trot.vector.env_id import CallableEnvId, is_trusted_env
from trot.vector.vector_env import Envs


def format_summary(args: RunArgs, summary: dict[str, Any], is_trained: bool) -> str:
    line = f"Finished {summary['steps']:,} steps in {summary['wall_seconds']:.0f} s."
    for score, episode in summary.get("episodes_to_score", {}).items():
        outcome = f"reached {score} at episode {episode:,}" if episode else f"stayed below {score}"
        line += f" The 100-episode mean {outcome}."
    if not is_trained:
        return (
            f"{line} The run was too short for a single update, so the policy learned nothing: raise --total-timesteps."
        )
    if summary["eval_return"] is not None:
        episodes = format_count(args.eval_episodes, "new episode")
        line += f" The best policy scores {format_score(summary['eval_return'])} over {episodes}"
        line += f" (the last, {format_score(summary['final_return'])})"
        line += (
            f", with a success rate of {summary['eval_success_rate']:.2f}." if "eval_success_rate" in summary else "."
        )
    return line


def format_next_command(args: RunArgs, directory: RunDirectory, envs: Envs) -> str:
    env_args = get_env_args(args)
    if envs.factory.is_custom and env_args == []:  # the script registered this id
        path = Script(type(args)).path
        env_args = ["--env-id", f"{format_path(path)}:{args.env_id}"] if path else None
    if env_args is None:
        return f"Load it: trot.load_policy({str(directory)!r})"
    command = [find_executable("trot"), "eval", directory, *env_args]
    if has_display() and "human" in envs.render_modes:
        return f"Watch it: {format_command(*command, '--watch')}"
    if "rgb_array" in envs.render_modes:
        return f"Watch it: {format_command(*command, '--video', f'{directory}/policy.mp4')}"
    return f"Evaluate it: {format_command(*command)}"


def format_resume_command(args: RunArgs, directory: RunDirectory) -> str:
    script, env_args = Script(type(args)), get_env_args(args)
    if env_args is None:
        return f"train(Args(resume={str(directory)!r}, env_id=...)), with the same callable"
    tracking = ["--track", "--wandb-project-name", args.wandb_project_name] if args.track else []
    tracking += ["--wandb-entity", args.wandb_entity] if args.track and args.wandb_entity else []
    return format_command(*script.get_launch_command(), "--resume", directory, *env_args, *tracking)


def get_env_args(args: RunArgs) -> list[str] | None:
    """None if no command line can name the env."""
    env_id = args.env_id.find_importable_id() if isinstance(args.env_id, CallableEnvId) else args.env_id
    if env_id is None:
        return None
    return [] if is_trusted_env(env_id, args.multi_agent) else ["--env-id", env_id]
