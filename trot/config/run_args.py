"""The flags that every script shares."""

from dataclasses import dataclass, field
from typing import Any, ClassVar, Literal, Self

from trot.config.validation import Count, Positive, Seed, Steps, convert_fields
from trot.utils.errors import TrotError
from trot.vector.env_id import ENV_ID_ALIASES, CallableEnvId

# A run directory may be untrusted, so it never determines where a resumed run writes or uploads.
NOT_INHERITED = {"resume", "run_dir", "track", "wandb_project_name", "wandb_entity"}
OVERRIDABLE_ON_RESUME = NOT_INHERITED | {
    *("total_timesteps", "stop_at_return", "stop_at_score", "checkpoint_seconds", "capture_video"),
    *("eval_frequency", "eval_episodes", "threads", "env_workers", "precision", "compile", "cuda", "keep_replay"),
}
# Runs that differ only in these fields belong to one variant.
NON_EXPERIMENT_FIELDS = NOT_INHERITED | {"seed", "checkpoint_seconds", "capture_video", "keep_replay"}


@dataclass(kw_only=True)
class RunArgs:
    __slots__ = ("__dict__", "__weakref__", "explicit_values")  # keeps `explicit_values` out of `vars(args)`

    presets: ClassVar[dict[str, dict[str, Any]]] = {}
    env_defaults: ClassVar[dict[str, dict[str, Any]]] = {}
    multi_agent: ClassVar[bool] = False  # whether the script takes a PettingZoo env's agents jointly, as one row

    env_id: str = "AntBulletEnv-v0"
    """a Gymnasium or PettingZoo id, module:id, module:function or path/file.py:function; in Python, also a callable"""
    env_kwargs: dict[str, Any] = field(default_factory=dict)
    """keyword arguments of the env's constructor, as a JSON object"""
    action_repeat: Count = 1
    """env steps per action, whose rewards are summed; every other flag counts actions as steps"""
    preset: str | None = None
    """a named set of flag values; explicit flags override it"""
    total_timesteps: Count = 300_000
    """number of transitions, summed over all envs"""
    num_envs: Count = 1
    """number of training envs; agents that share one policy each count as an env, rounded up to whole instances"""
    seed: Seed = 1
    """seed of the networks, the noise and every episode"""
    hidden_sizes: tuple[Count, ...] = (128, 128)
    """widths of the networks' hidden layers"""

    exp_name: str | None = None
    """experiment name in the run directory's name; None is the script's name"""
    run_dir: str | None = None
    """the run directory; None is runs/{env}__{exp_name}__{seed}__{time}"""
    resume: str | None = None
    """run directory to continue with its saved flags; a larger --total-timesteps extends it"""
    init_from: str | None = None
    """run directory whose weights and normalizer statistics initialize this new run"""
    checkpoint_seconds: Positive = 60.0
    """seconds between checkpoints; one is also written at the end, on Ctrl-C and on SIGTERM"""
    keep_replay: bool = True
    """keep the replay buffer and optimizer state in the final checkpoint, which extending the run requires"""

    eval_frequency: Steps = 10_000
    """steps between noise-free evaluations; 0 leaves only the final one"""
    eval_episodes: Steps = 10
    """episodes per evaluation; 0 creates no evaluation env and exports the last policy"""
    eval_max_steps: Count | None = None
    """step limit of an evaluation episode if the env declares none; None is 10,000, or more if episodes end later"""
    average_from: Steps | None = None
    """step after which evaluation and export use a moving average of the policy's weights"""
    average_steps: Count = 15_000
    """time constant of the moving average of the policy's weights, in steps"""
    stop_at_return: float | None = None
    """stop when the mean return of an evaluation of at least 10 episodes reaches this value"""
    stop_at_score: float | None = None
    """stop when the mean return of the last 100 training episodes reaches this value"""
    capture_video: bool = False
    """record the policy at the 1st, 8th, 27th... evaluation, and the best policy at the end"""
    track: bool = False
    """also log to Weights & Biases"""
    wandb_project_name: str = "trot"
    """the Weights & Biases project"""
    wandb_entity: str | None = None
    """the Weights & Biases team"""

    cuda: bool = False
    """train on a GPU"""
    threads: Count | None = None
    """number of torch threads; None is 1, or up to 8 for layers of width 256 or more"""
    env_workers: Steps | None = None
    """number of processes that share the training envs; 0 uses the main process; None is one per instance of a
    custom env, which isolates them, and is derived from the measured step time for a built-in env"""
    precision: Literal["auto", "fp32", "bf16"] = "auto"
    """precision of matrix multiplications between wide hidden layers; auto is bf16 on a CPU that supports it"""
    compile: bool | None = None
    """compile the update; None compiles if the run has at least 20,000 updates"""

    def __new__(cls, **values: Any) -> Self:
        args = super().__new__(cls)
        args.explicit_values = values  # type: ignore[attr-defined]
        return args

    def __post_init__(self) -> None:
        vars(self).update(self.apply_preset(self.explicit_values))  # type: ignore[attr-defined]
        if self.resume is None:  # otherwise `resolve_args` checks the values, together with the saved ones
            self.check()

    @classmethod
    def apply_preset(cls, values: dict[str, Any]) -> dict[str, Any]:
        """Merges `values` over their preset and their env's defaults, and converts each to its field's type."""
        if callable(values.get("env_id")):
            values = values | {"env_id": CallableEnvId(values["env_id"])}
        elif values.get("env_id") in ENV_ID_ALIASES:
            values = values | {"env_id": ENV_ID_ALIASES[values["env_id"]]}
        preset = values.get("preset")
        if preset is not None and preset not in cls.presets and values.get("resume") is None:
            raise TrotError(f"--preset must be one of {', '.join(cls.presets)}, not {preset!r}")
        values = cls.presets.get(preset or "", {}) | values
        return convert_fields(cls, cls.env_defaults.get(values.get("env_id", cls.env_id), {}) | values)

    @property
    def planned_updates(self) -> int:
        """The number of updates in the run, which decides whether to compile. A script may override it."""
        return self.total_timesteps

    @property
    def layer_widths(self) -> dict[str, tuple[int, ...]]:
        """Hidden layer widths by field name, which decide threads and precision. A script may override it."""
        return {"hidden_sizes": self.hidden_sizes}

    def check(self) -> None:
        """Rejects contradictory flags."""
        if not self.hidden_sizes:
            raise TrotError("--hidden-sizes needs at least one width")
        if self.stop_at_return is not None and not (self.eval_frequency and self.eval_episodes):
            raise TrotError("--stop-at-return needs evaluations: set --eval-frequency and --eval-episodes above 0")
        if "render_mode" in self.env_kwargs:
            raise TrotError("--env-kwargs cannot set render_mode: use --capture-video, or trot eval --watch")
        if self.resume is not None and self.run_dir is not None:
            raise TrotError("--resume continues in the run's own directory, so it takes no --run-dir")
