"""A training run: logging, evaluation, checkpoints and stopping, between the steps of a script's loop."""

import contextlib
import json
import math
import signal
import time
from collections.abc import Iterator, Mapping, Sequence
from statistics import fmean
from types import TracebackType
from typing import Any, NoReturn

import torch

from trot.acceleration.compiled_update import AcceleratedUpdate, should_compile
from trot.acceleration.mixed_precision import uses_bf16
from trot.acceleration.torch_internals import start_compiler_checks
from trot.config.code_digest import has_env_changed
from trot.config.run_args import RunArgs
from trot.inference.onnx_policy import OnnxPolicy
from trot.inference.rollout import Policy
from trot.inference.video import VideoRecorder
from trot.storage.atomic_write import write_json
from trot.storage.run_directory import RunDirectory
from trot.training import dry_run
from trot.training.episode_log import get_episode_metrics, get_evaluation_metrics, get_info_metrics
from trot.training.evaluator import Evaluator
from trot.training.logger import Logger, require_tracker
from trot.training.messages import format_next_command, format_resume_command, format_summary
from trot.training.progress import RunResult
from trot.training.provenance import record_launch
from trot.training.run_state import PolicySource, RunState
from trot.training.serialization import find_nodes, serialize_state
from trot.training.weight_average import SAMPLE_INTERVAL
from trot.utils.console import ProgressBar, print_message
from trot.utils.errors import DivergenceError, EnvError, TrotError
from trot.utils.formatting import format_score
from trot.utils.seeding import Stream, derive_episode_seeds
from trot.utils.signals import CallInterrupted, StopRequest
from trot.vector.episode import Episode, compute_mean_return
from trot.vector.vector_env import Envs

LOG_INTERVAL = 100  # steps
INFO_LOG_INTERVAL = 1000  # steps; an env may report dozens of numbers, in short episodes


class Run:
    """Owns the run directory, and logs, evaluates, saves and stops between steps.

    `policy` is a module that maps raw observations to actions in [-1, 1], or a function that returns the current one.
    `state` lists the objects that resuming restores.
    """

    result: RunResult  # set when the run has finished

    def __init__(self, args: RunArgs, envs: Envs, *, policy: PolicySource, state: Sequence[object]) -> None:
        self.args, self.envs, self.state = args, envs, RunState(args, envs, policy, state)
        self.progress = self.state.progress
        self.pending_metrics: dict[str, Any] = {}
        self.pending_episodes: list[Episode] = []  # whose info has not been written
        self.eval_return: float | None = None
        self.last_evaluation_step = -1
        self.last_save_time = -math.inf
        self.already_finished = False

    def __enter__(self) -> Run:
        with contextlib.ExitStack() as self.resources:
            self.resources.callback(self.envs.close)
            self.open()
            self.resources = self.resources.pop_all()
        return self

    def open(self) -> None:
        """Everything is validated before anything is written."""
        args, enter = self.args, self.resources.enter_context
        require_tracker(args)
        if dry_run.is_active.get():
            raise dry_run.DryRunComplete(uses_bf16(args), should_compile(args), self.estimate_array_bytes())
        self.recorder = None
        if args.capture_video:
            in_process = self.envs.factory.is_custom and not self.envs.is_isolated
            self.recorder = enter(contextlib.closing(VideoRecorder(self.envs.factory, in_process)))
        self.evaluator = enter(contextlib.closing(Evaluator(args, self.envs, self.state.copy_policy)))
        self.evaluator.start_executors()
        if args.resume is None:
            self.load_initial_weights()
            self.directory = self.create_directory()
            enter(self.directory.acquire_lock())
            self.directory.require_empty()
        else:
            self.directory = RunDirectory(args.resume)
            enter(self.directory.acquire_lock())
            self.load()
            if self.already_finished:
                self.load_result()
                return
        self.evaluator.open_directory(self.directory)
        if args.resume is not None and self.has_evaluation_changed():
            self.evaluator.rescore_best_policy()
        self.initial_checksum = self.compute_policy_checksum()
        self.stop_request = enter(StopRequest())
        self.start_time = time.monotonic() - self.progress.wall_seconds
        self.directory.summary_file.unlink(missing_ok=True)
        config = record_launch(
            args, self.state.script, self.directory, self.progress.step, self.envs.requested_num_envs
        )
        if self.last_save_time == -math.inf:
            self.save()
        self.logger = enter(Logger(args, self.directory, self.progress.step, config["run_id"]))
        self.writer = self.logger.writer
        print_message(f"{'Resuming' if args.resume else 'Training in'} {self.directory}")

    def has_evaluation_changed(self) -> bool:
        config = self.directory.read_config()
        return has_env_changed(self.args, config) or config["args"]["eval_episodes"] != self.args.eval_episodes

    def compute_policy_checksum(self) -> float:
        return sum(parameter.detach().double().sum().item() for parameter in self.state.get_policy().parameters())

    def estimate_array_bytes(self) -> float:
        """The bytes that the script's arrays reach, if each gains at most one row per step."""
        arrays = [content for _, content in find_nodes(serialize_state(self.state.objects), "array").values()]
        steps = self.args.total_timesteps
        return sum(min([*shape, 1][0], steps) * math.prod(shape[1:]) * rows.element_size() for shape, rows in arrays)

    def create_directory(self) -> RunDirectory:
        args = self.args
        if args.run_dir is None:
            return RunDirectory.create_unique(args.env_id, args.exp_name or self.state.script.name, args.seed)
        directory = RunDirectory(args.run_dir)
        directory.require_empty()
        directory.path.mkdir(parents=True, exist_ok=True)
        return directory

    def load_initial_weights(self) -> None:
        if self.args.init_from is not None:
            source = RunDirectory(self.args.init_from)
            self.state.load_weights(source)
            if self.envs.statistics and source.policy_file.exists():
                self.envs.load_observation_normalizers(
                    OnnxPolicy.load(source.policy_file).metadata.get("observation_normalizers", [])
                )

    def load(self) -> None:
        directory, total, progress = self.directory, self.args.total_timesteps, self.progress
        extended = total > directory.read_config()["args"]["total_timesteps"]
        if directory.summary_file.exists() and not extended:
            self.already_finished = True
            print_message(f"{directory} has finished. To extend it, give a larger --total-timesteps.")
        elif not directory.has_training_output():
            self.load_initial_weights()  # the run was killed before its first checkpoint
        else:
            self.state.load(directory)
            if extended and progress.stopped_early:
                progress.stopped_early = False
            else:
                self.last_save_time = time.monotonic()  # the checkpoint is current, and can be slow to write
            if total <= progress.step - self.envs.num_envs:
                raise TrotError(f"--total-timesteps {total:,} is below the {progress.step:,} that {directory} has run")

    def save(self) -> None:
        self.progress.wall_seconds = time.monotonic() - self.start_time
        self.state.save(self.directory)
        self.last_save_time = time.monotonic()

    def steps(self) -> Iterator[int]:
        """Yields the number of transitions so far. The loop's body must step the envs once."""
        if self.already_finished:
            return
        args, progress = self.args, self.progress
        self.bar = self.resources.enter_context(contextlib.closing(ProgressBar(progress.step, args.total_timesteps)))
        if should_compile(args) and not args.cuda:
            start_compiler_checks()  # they run on another core during the random steps and the tracing
        self.first_step, self.first_step_time = progress.step, time.monotonic()
        while progress.step < args.total_timesteps and not progress.stopped_early and not self.stop_request.signal:
            call_count = AcceleratedUpdate.call_count
            yield progress.step
            progress.update_count += AcceleratedUpdate.call_count - call_count
            progress.step += self.envs.num_envs
            if self.envs.finished:
                self.log_episodes()
            if self.is_interval_due(LOG_INTERVAL):
                self.write_metrics()
            if self.is_interval_due(INFO_LOG_INTERVAL):
                self.write_info_metrics()
            if args.average_from is not None and self.is_interval_due(SAMPLE_INTERVAL):
                self.state.average.add_sample(self.state.get_policy(), progress.step)
            if self.is_interval_due(args.eval_frequency):
                self.evaluate()
            if time.monotonic() - self.last_save_time >= args.checkpoint_seconds:
                self.write_metrics()
                self.writer.flush()
                self.save()

    def is_interval_due(self, interval: int) -> bool:
        return interval > 0 and self.progress.step % interval < self.envs.num_envs

    def log(self, values: Mapping[str, Any]) -> None:
        """Takes numbers or tensors by tag. The latest of each is written every 100 steps, a tensor as its mean."""
        self.pending_metrics.update(values)

    def write_metrics(self) -> None:
        values = {
            tag: torch.as_tensor(each).detach().double().mean().item() for tag, each in self.pending_metrics.items()
        }
        self.pending_metrics.clear()
        for tag, value in values.items():
            if "loss" in tag.rpartition("/")[2] and not math.isfinite(value):
                raise DivergenceError(f"{tag} became {value}")
        step, seconds = self.progress.step, max(time.monotonic() - self.first_step_time, 1e-9)
        self.logger.write(values | {"charts/SPS": (step - self.first_step) / seconds}, step)
        if self.bar.update(step, self.progress.format_returns(self.eval_return)):
            self.directory.progress_file.write_text(json.dumps({"step": step}))

    def write_info_metrics(self) -> None:
        if self.pending_episodes:
            self.logger.write(get_info_metrics(self.pending_episodes), self.progress.step)
            self.pending_episodes.clear()

    def log_episodes(self) -> None:
        progress, spaces, target = self.progress, self.envs.spaces, self.args.stop_at_score
        for episode in self.envs.finished:
            progress.add_episode(episode, spaces.score_thresholds)
            self.logger.write(get_episode_metrics(episode, progress), progress.step)
        self.pending_episodes += [episode for episode in self.envs.finished if episode.info]
        self.envs.finished.clear()
        if target is not None and progress.has_reached(target):
            progress.stopped_early = True
            score = format_score(fmean(progress.recent_returns))
            print_message(f"The last 100 episodes average {score} at episode {progress.episode_count:,}: stopping.")

    def evaluate(self) -> None:
        progress, target = self.progress, self.args.stop_at_return
        episodes, self.last_evaluation_step = self.evaluator.evaluate(progress.step), progress.step
        progress.evaluation_count += 1
        if episodes:
            self.eval_return = compute_mean_return(episodes)
            self.logger.write(get_evaluation_metrics(episodes, progress), progress.step)
            if target is not None and self.eval_return >= target and not progress.stopped_early:
                progress.stopped_early = True
                score = format_score(self.eval_return)
                print_message(f"An evaluation averaged {score} at step {progress.step:,}: stopping.")
        if round(progress.evaluation_count ** (1 / 3)) ** 3 == progress.evaluation_count:
            self.record_video(self.evaluator.latest, f"step-{progress.step}")

    def record_video(self, policy: Policy | None, name: str) -> None:
        if self.recorder and policy:
            (seed,) = derive_episode_seeds(self.args.seed, Stream.REPORT, 1)
            path = self.directory.path / "videos" / f"{name}.mp4"
            self.recorder.record(policy, seed, self.evaluator.runner.step_limit, path)

    def __exit__(self, error_type: type | None, error: BaseException | None, traceback: TracebackType | None) -> None:
        with self.resources:
            if self.already_finished:
                return
            try:
                if error is not None:
                    raise error
                self.finish()
            except CallInterrupted as interruption:
                self.save()
                print_message(f"{interruption} did not return from a step or an evaluation after the stop signal.")
                self.exit_after_signal()
            except (TrotError, OSError) as failure:
                if isinstance(failure, EnvError):
                    self.save()
                advice = f"The last checkpoint is intact: {format_resume_command(self.args, self.directory)}"
                raise TrotError(f"at step {self.progress.step:,}, {failure}. {advice}") from failure

    def finish(self) -> None:
        args, progress, directory = self.args, self.progress, self.directory
        self.write_metrics()
        self.write_info_metrics()
        self.bar.close()
        self.writer.flush()
        self.save()
        if self.stop_request.signal:
            self.exit_after_signal()
        if self.last_evaluation_step != progress.step:
            self.evaluate()
        best_episodes, last_episodes = self.evaluator.run_final_episodes()
        self.record_video(self.evaluator.best, "best")
        progress.wall_seconds = time.monotonic() - self.start_time
        summary = progress.create_summary(best_episodes, last_episodes, self.envs.spaces.score_thresholds)
        write_json(directory.summary_file, summary)
        directory.progress_file.unlink(missing_ok=True)
        if not args.keep_replay:
            self.state.save_weights(directory)
        self.load_result()
        # A script that does not call `trot.accelerate` has no update count.
        is_trained = progress.update_count > 0 or self.compute_policy_checksum() != self.initial_checksum
        message = format_summary(args, summary, is_trained)
        if directory.policy_file.exists():
            message += f" {format_next_command(args, directory, self.envs)}"
        print_message(message)

    def exit_after_signal(self) -> NoReturn:
        command = format_resume_command(self.args, self.directory)
        print_message(f"Saved at step {self.progress.step:,}. To resume: {command}")
        number = self.stop_request.signal or 0
        raise KeyboardInterrupt if number == signal.SIGINT else SystemExit(128 + number)  # a notebook expects the first

    def load_result(self) -> None:
        self.result = RunResult(self.directory.read_summary() or {}, run_dir=self.directory.path)
