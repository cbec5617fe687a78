"""DDPG: Deep Deterministic Policy Gradient (Lillicrap et al. 2016, arxiv.org/abs/1509.02971).

    python ddpg_continuous.py --env-id AntBulletEnv-v0
    python ddpg_continuous.py --env-id trot/Reacher-v0 --noise parameter
    python ddpg_continuous.py --resume runs/NAME

The defaults extend the paper with a categorical critic (Bellemare et al. 2017), n-step returns (Barth-Maron et al.
2018), layer normalization (Ba et al. 2016), AdamW (Loshchilov and Hutter 2019), delayed actor updates (Fujimoto et al.
2018), recency-weighted replay (Wang and Ross 2019), a rising discount (Francois-Lavet et al. 2015) and weight
averaging (Izmailov et al. 2018).
docs/ddpg.md has the equations, and the reason for each default.
"""

import copy
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any, Literal, NamedTuple, Self

import trot  # before torch, whose threads it configures
from trot import Count, Fraction, NonNegative, Positive, Steps

# isort: split
import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

NORMALIZER_LIMIT = 5  # standard deviations, beyond which observations are compressed logarithmically
NORMALIZER_EPSILON = 1e-6  # the relative standard deviation below which a dimension counts as constant
GAMMA_WARMUP_EXPONENT = 5  # the discount starts at gamma to this power
NORMALIZER_MOMENTUM = 1e-3  # the statistics span about 1,000 batches
SUPPORT_MARGIN = 1.5  # the support spans this multiple of the return of a constant, typical reward
RETURN_MARGIN = 1.2  # and at least this multiple of the largest observed return
FINAL_REWARD_MOMENTUM = 0.1  # per truncated episode
SATURATION_THRESHOLD = 2  # the pre-tanh magnitude above which --saturation-penalty applies


@dataclass(kw_only=True)
class Args(trot.RunArgs):
    # DDPG
    learning_rate: Positive = 2e-3
    """initial learning rate of the actor and critic optimizers"""
    actor_lr_scale: Positive = 1.0
    """ratio of the actor's learning rate to the critic's"""
    buffer_size: Count = 1_000_000
    """capacity of the replay buffer, in transitions"""
    batch_size: Count = 128
    """transitions per update; with 16 or more envs, the default is 256"""
    learning_starts: Steps = 5_000
    """steps of uniformly random actions before the first update"""
    gamma: Fraction = 0.99
    """discount factor"""
    tau: Fraction = 0.04
    """Polyak coefficient of the target networks"""
    exploration_noise: NonNegative = 0.35
    """initial standard deviation of the exploration noise, for actions in [-1, 1]"""
    noise_correlation: Fraction = 0.3
    """correlation of the exploration noise between consecutive steps"""
    critic_weight_decay: NonNegative = 0.0
    """L2 penalty on the critic's parameters, in place of its --weight-decay"""
    late_action: bool = False
    """concatenate the action at the critic's second hidden layer, not at its input"""
    head_init: Positive | None = None
    """initialize the output layers uniformly within plus or minus this value; None is 1 / sqrt(fan-in)"""
    batch_norm: bool = False
    """use batch normalization after the first hidden layer of the actor and the critic"""

    # Replay and returns
    updates_per_step: Positive = 1.0
    """critic updates per transition; may be a fraction. With 16 or more envs, the default is 2 / sqrt(--num-envs)"""
    n_step: Count = 3
    """number of rewards summed before bootstrapping"""
    recency: NonNegative = 2.0
    """sample a transition in proportion to its rank (oldest first) to this power; 0 is uniform"""

    # Critic
    atoms: Steps = 80
    """number of atoms in a critic's categorical return distribution; 0 predicts a scalar value"""
    critic_layer_norm: bool = True
    """use layer normalization in the critic's hidden layers"""
    critic_activation: Literal["relu", "silu"] = "silu"
    """activation function of the critic's hidden layers"""
    critic_max_grad_norm: Positive | None = None
    """clip the critic's gradient to this norm"""

    # Actor
    policy_frequency: Count = 2
    """critic updates per update of the actor and the target networks"""
    action_penalty: NonNegative = 0.0
    """initial weight of the penalty on the action's squared norm; it is 0 from the middle of the run"""
    saturation_penalty: NonNegative = 0.1
    """weight of the penalty on actor outputs in the flat region of tanh"""
    actor_layer_norm: bool = False
    """use layer normalization in the actor's hidden layers"""
    average_from: Steps | None = 100_000
    """step after which evaluation and export use a moving average of the policy's weights"""

    # Exploration
    random_action_hold: Fraction = 0.95
    """probability of repeating each component of a random action before --learning-starts"""
    noise: Literal["ou", "gaussian", "parameter"] = "ou"
    """exploration noise: Ornstein-Uhlenbeck or Gaussian on the actions, or Gaussian on the actor's weights"""
    adaptation_interval: Count = 50
    """steps between adaptations of the parameter noise toward an action distance of --exploration-noise"""

    # Normalization and regularization
    normalize_observations: bool = True
    """standardize observations by their running mean and variance"""
    normalize_rewards: bool = True
    """divide rewards by their running root mean square"""
    weight_decay: NonNegative = 0.03
    """AdamW weight decay of the actor and critic optimizers"""
    target_batch_statistics: bool = False
    """the target networks' batch normalization uses batch statistics, not running statistics"""

    # Schedules
    final_lr_scale: NonNegative = 0.1
    """the learning rate decays linearly to this fraction of its initial value"""
    final_noise_scale: NonNegative = 0.3
    """the exploration noise decays linearly to this fraction of its initial value"""
    gamma_warmup: Steps = 75_000
    """steps over which the discount rises from gamma^5 to gamma; at most a quarter of the run"""

    @staticmethod
    def get_num_envs_defaults(num_envs: int) -> dict[str, Any]:
        return {"batch_size": 256, "updates_per_step": 2 / num_envs**0.5} if num_envs >= 16 else {}

    @property
    def planned_updates(self) -> int:
        return count_updates_due(self.total_timesteps, self)

    def check(self) -> None:
        super().check()
        if self.atoms == 1:
            raise trot.TrotError("--atoms must be 0, or 2 or more")
        if self.atoms and not self.normalize_rewards:
            raise trot.TrotError("--atoms spans normalized returns: add --normalize-rewards, or give --atoms 0")
        if self.batch_norm and self.batch_size < 2:
            raise trot.TrotError("--batch-norm needs a --batch-size of 2 or more")
        if self.late_action and len(self.hidden_sizes) < 2:
            raise trot.TrotError("--late-action needs two or more --hidden-sizes")


def get_ou_noise_flags(theta: float, sigma: float) -> dict[str, Any]:
    """The flags for x <- x - theta * x + sigma * N(0, 1)."""
    return {"noise": "ou", "noise_correlation": 1 - theta, "exploration_noise": sigma / (1 - (1 - theta) ** 2) ** 0.5}


# The paper's algorithm, with every extension disabled.
PAPER_DEFAULTS: dict[str, Any] = {
    "gamma": 0.99,
    "gamma_warmup": 0,
    "tau": 0.001,
    "n_step": 1,
    "atoms": 0,
    "weight_decay": 0.0,
    "policy_frequency": 1,
    "final_noise_scale": 1.0,
    "final_lr_scale": 1.0,
    "updates_per_step": 1.0,
    "normalize_observations": False,
    "normalize_rewards": False,
    "critic_layer_norm": False,
    "critic_activation": "relu",
    "recency": 0.0,
    "random_action_hold": 0.0,
    "saturation_penalty": 0.0,
    "average_from": None,
}
DEEP = {
    **PAPER_DEFAULTS,
    **get_ou_noise_flags(theta=0.15, sigma=0.1),
    "hidden_sizes": (256, 256, 128),
    "learning_rate": 3e-4,
    "batch_size": 256,
    "learning_starts": 10_000,
    "tau": 0.005,
    "normalize_observations": True,
    "actor_layer_norm": True,
    "critic_layer_norm": True,
}
Args.presets = {
    "paper": {
        **PAPER_DEFAULTS,
        **get_ou_noise_flags(theta=0.15, sigma=0.2),
        "hidden_sizes": (400, 300),
        "learning_rate": 1e-3,
        "actor_lr_scale": 0.1,
        "batch_size": 64,
        "learning_starts": 64,
        "critic_weight_decay": 1e-2,
        "late_action": True,
        "head_init": 3e-3,
    },
    "reacher": {
        **PAPER_DEFAULTS,
        **get_ou_noise_flags(theta=0.15, sigma=0.1),
        "env_id": "trot/Reacher-v0",
        "hidden_sizes": (128, 128),
        "learning_rate": 2e-4,
        "batch_size": 128,
        "buffer_size": 100_000,
        "learning_starts": 128,
        "critic_max_grad_norm": 1.0,
        "batch_norm": True,
        "target_batch_statistics": True,
        "late_action": True,
        "head_init": 3e-3,
    },
    "deep": DEEP,
    "psne": {**DEEP, "noise": "parameter", "exploration_noise": 0.2},
    # For tasks with many action dimensions, in which large actions terminate the episode.
    "large": {
        "num_envs": 16,
        "batch_size": 256,
        "updates_per_step": 0.125,
        "total_timesteps": 600_000,
        "learning_starts": 500,
        "learning_rate": 7e-4,
        "action_penalty": 0.3,
        "exploration_noise": 0.3,
        "eval_frequency": 25_000,
    },
    "cleanrl": {
        **PAPER_DEFAULTS,
        "hidden_sizes": (256, 256),
        "learning_rate": 3e-4,
        "batch_size": 256,
        "learning_starts": 25_000,
        "total_timesteps": 1_000_000,
        "tau": 0.005,
        "policy_frequency": 2,
        "noise": "gaussian",
        "exploration_noise": 0.1,
    },
}


class Batch(NamedTuple):
    obs: Tensor  # [batch, obs]
    action: Tensor  # [batch, action]
    reward: Tensor  # [batch]: the discounted sum of k <= n_step rewards
    discount: Tensor  # [batch]: gamma^k, or 0 if the episode terminated
    next_obs: Tensor  # [batch, obs]: k steps later


class ReplayBuffer:
    """A ring buffer of n-step transitions. Each is stored after its first step, and extended by the next n - 1."""

    def __init__(self, envs: trot.Envs, args: Args, device: torch.device) -> None:
        self.recency, self.device = args.recency, device
        if args.buffer_size < args.n_step * envs.num_envs:
            raise trot.TrotError("--buffer-size must be at least --n-step times --num-envs")
        capacity = min(args.buffer_size, args.total_timesteps + envs.num_envs)
        row_bytes = 4 * (2 * envs.obs_size + envs.action_size + args.n_step + 2)
        trot.require_memory(capacity * row_bytes, f"--buffer-size {args.buffer_size:,}")
        trot.require_memory(args.batch_size * 48 * sum(args.hidden_sizes), f"--batch-size {args.batch_size:,}")

        self.obs = np.zeros((capacity, envs.obs_size), np.float32)
        self.action = np.zeros((capacity, envs.action_size), np.float32)
        self.rewards = np.zeros((capacity, args.n_step), np.float32)
        self.step_counts = np.zeros(capacity, np.float32)
        self.terminated = np.zeros(capacity, bool)
        self.next_obs = np.zeros((capacity, envs.obs_size), np.float32)
        self.insert_count = 0
        self.pending_counts = np.zeros(envs.num_envs, int)  # how many of each env's latest rows its next step extends
        self.rng = np.random.default_rng([args.seed, 0])

    def __len__(self) -> int:
        return min(self.insert_count, len(self.obs))

    def add(self, transition: trot.Transition, is_random: bool = False) -> None:
        # A random action says nothing about the return of the policy, so it extends no earlier row.
        self.pending_counts = np.where(transition.first | is_random, 1, self.pending_counts + 1)
        rows = (self.insert_count + np.arange(len(transition.obs))) % len(self.obs)
        self.insert_count += len(rows)
        self.obs[rows], self.action[rows], self.rewards[rows] = transition.obs, transition.action, 0
        envs, offsets = np.nonzero(np.arange(self.rewards.shape[-1]) < self.pending_counts[:, None])
        rows = (rows[envs] - offsets * len(rows)) % len(self.obs)
        self.rewards[rows, offsets], self.step_counts[rows] = transition.reward[envs], offsets + 1
        # A truncation is not a termination: the target still bootstraps from the final observation.
        self.terminated[rows], self.next_obs[rows] = transition.terminated[envs], transition.next_obs[envs]

    def sample(self, batch_size: int, gamma: float) -> Batch:
        ranks = (len(self) * self.rng.power(1 + self.recency, batch_size)).astype(int)  # 0 is the oldest
        rows = (self.insert_count - len(self) + ranks) % len(self)
        reward = self.rewards[rows] @ gamma ** np.arange(self.rewards.shape[1], dtype=np.float32)
        discount = gamma ** self.step_counts[rows] * ~self.terminated[rows]
        columns = self.obs[rows], self.action[rows], reward, discount, self.next_obs[rows]
        return Batch(*[torch.from_numpy(column).to(self.device) for column in columns])


class Normalizer(nn.Module):
    """Standardizes each dimension by an exponential moving mean and variance."""

    def __init__(self, size: int) -> None:
        super().__init__()
        self.batch_count = nn.Buffer(torch.zeros(()))
        self.mean = nn.Buffer(torch.zeros(size, dtype=torch.float64))
        self.variance = nn.Buffer(torch.ones(size, dtype=torch.float64))

    def update_statistics(self, batch: Tensor) -> None:
        self.batch_count.add_(1)
        weight = (1 / self.batch_count).clamp(min=NORMALIZER_MOMENTUM).double()
        self.mean.lerp_(batch.double().mean(0), weight)
        self.variance.lerp_((batch - self.mean).square().mean(0), weight)

    def forward(self, x: Tensor) -> Tensor:
        # The gain is 1 / std, but falls to 0 for a dimension that is constant or varies only by rounding error.
        floor = NORMALIZER_EPSILON**2 * (self.mean.square() + self.variance.max().clamp(max=1)) + 1e-30
        z = ((x - self.mean) * (self.variance.sqrt() / (self.variance + floor))).float()
        # Outliers are compressed and not clipped, so that rare states stay distinct.
        clipped = z.clamp(-NORMALIZER_LIMIT, NORMALIZER_LIMIT)
        return clipped + (z - clipped).asinh()

    def compute_root_mean_square(self) -> Tensor:
        return (self.variance + self.mean.square() + 1e-24).sqrt().float()


class ReturnBound(nn.Module):
    """The largest magnitude of a discounted return so far, which the critics' support must contain."""

    def __init__(self, envs: trot.Envs, args: Args) -> None:
        super().__init__()
        self.max_return = nn.Buffer(torch.zeros(()))
        self.returns, self.final_reward = np.zeros(envs.num_envs), 0.0

    def update(self, transition: trot.Transition, gamma: float) -> None:
        returns = gamma * self.returns + transition.reward
        self.returns = returns * ~transition.terminated
        # Values bootstrap past a truncation, as if the episodes' final reward were repeated forever.
        for reward in transition.reward[transition.truncated & ~transition.terminated]:
            self.final_reward += FINAL_REWARD_MOMENTUM * (reward - self.final_reward)
        self.max_return.clamp_(min=max(np.abs(returns).max(), abs(self.final_reward) / max(1 - gamma, 1e-3)))


def build_mlp(
    inputs: int, widths: tuple[int, ...], layer_norm: bool, activation: str, batch_norm: bool
) -> nn.Sequential:
    layers = nn.Sequential()
    for width in widths:
        layers.append(nn.Linear(inputs, width))
        if layer_norm:
            layers.append(nn.LayerNorm(width))
        layers.append({"relu": nn.ReLU, "silu": nn.SiLU}[activation]())
        if batch_norm:
            layers.append(nn.BatchNorm1d(width))
        inputs, batch_norm = width, False  # only the first layer has it
    return layers


def build_output_layer(inputs: int, outputs: int, init: float | None) -> nn.Linear:
    layer = nn.Linear(inputs, outputs)
    if init:
        for param in layer.parameters():
            nn.init.uniform_(param, -init, init)
    return layer


class Actor(nn.Module):
    def __init__(self, envs: trot.Envs, args: Args) -> None:
        super().__init__()
        self.hidden_layers = build_mlp(envs.obs_size, args.hidden_sizes, args.actor_layer_norm, "relu", args.batch_norm)
        self.head = build_output_layer(args.hidden_sizes[-1], envs.action_size, args.head_init)

    def forward(self, obs: Tensor, return_pre_tanh: bool = False) -> Tensor | tuple[Tensor, Tensor]:
        pre_tanh = self.head(self.hidden_layers(obs))  # [batch, action]
        action = pre_tanh.tanh()
        return (action, pre_tanh) if return_pre_tanh else action


@dataclass(frozen=True)
class ScalarReturn:
    """A critic's prediction as one expected return, which is learned by squared error."""

    value: Tensor  # [batch]

    def apply_bellman_backup(self, reward: Tensor, discount: Tensor) -> Self:
        return replace(self, value=reward + discount * self.value)

    def compute_loss(self, target: Self) -> Tensor:
        return F.mse_loss(self.value, target.value)


@dataclass(frozen=True)
class CategoricalReturn:
    """A critic's prediction as a distribution over returns, which is learned by cross-entropy."""

    probs: Tensor  # [batch, atoms]
    support: Tensor  # [atoms]: evenly spaced and symmetric about 0

    @property
    def value(self) -> Tensor:
        return (self.probs * self.support).sum(1)  # [batch]

    def apply_bellman_backup(self, reward: Tensor, discount: Tensor) -> Self:
        """Moves each atom to its backed-up return, and projects its probability onto the two nearest atoms."""
        last, v_max = len(self.support) - 1, self.support[-1]
        position = ((reward[:, None] + discount[:, None] * self.support) / v_max + 1).clamp(0, 2) * last / 2
        lower = position.long().clamp(max=last - 1)
        upper_probs = self.probs * (position - lower)
        probs = torch.zeros_like(self.probs).scatter_add(1, lower, self.probs - upper_probs)
        return replace(self, probs=probs.scatter_add(1, lower + 1, upper_probs))

    def compute_loss(self, target: Self) -> Tensor:
        return -(target.probs * (self.probs + 1e-20).log()).sum(1).mean()


class Critic(nn.Module):
    """Its output is not a tensor, so that no formula can mistake probabilities for Q-values: read `.value`."""

    def __init__(self, envs: trot.Envs, args: Args, v_max: float) -> None:
        super().__init__()
        atom_bytes = 40 * (args.hidden_sizes[-1] + args.batch_size)
        trot.require_memory(args.atoms * atom_bytes, f"--batch-size {args.batch_size:,} with --atoms {args.atoms:,}")
        inputs = envs.obs_size + (0 if args.late_action else envs.action_size)
        width, *widths = args.hidden_sizes
        options = args.critic_layer_norm, args.critic_activation
        self.input_layer = build_mlp(inputs, (width,), *options, args.batch_norm)
        width += envs.action_size if args.late_action else 0
        self.hidden_layers = build_mlp(width, tuple(widths), *options, batch_norm=False)
        self.head = build_output_layer(widths[-1] if widths else width, args.atoms or 1, args.head_init)
        self.support = nn.Buffer(torch.linspace(-v_max, v_max, args.atoms), persistent=False)
        self.late_action = args.late_action

    def forward(self, obs: Tensor, action: Tensor) -> ScalarReturn | CategoricalReturn:
        if self.late_action:
            hidden = torch.cat([self.input_layer(obs), action], dim=1)
        else:
            hidden = self.input_layer(torch.cat([obs, action], dim=1))
        output = self.head(self.hidden_layers(hidden))
        return CategoricalReturn(output.softmax(1), self.support) if len(self.support) else ScalarReturn(output[:, 0])


@contextmanager
def training_mode(network: nn.Module) -> Iterator[None]:
    """Batch norm uses the batch's statistics only in a network's own update, and its running ones otherwise."""
    network.train()
    yield
    network.eval()


class ExplorationNoise:
    """Gaussian noise of unit variance that is correlated in time, and reinitialized for each episode."""

    def __init__(self, envs: trot.Envs, args: Args) -> None:
        self.correlation = args.noise_correlation if args.noise == "ou" else 0
        self.noise = np.zeros((envs.num_envs, envs.action_size))
        self.rng = np.random.default_rng([args.seed, 1])

    def sample(self, first: np.ndarray) -> np.ndarray:
        correlation = self.correlation * ~first[:, None]
        self.noise = correlation * self.noise + np.sqrt(1 - correlation**2) * self.rng.standard_normal(self.noise.shape)
        return self.noise

    def sample_uniform(self, first: np.ndarray, hold: float) -> np.ndarray:
        held = (self.rng.random(self.noise.shape) < hold) & ~first[:, None]
        self.noise = np.where(held, self.noise, self.rng.uniform(-1, 1, self.noise.shape))
        return self.noise


class ParameterNoise:
    """Each env uses a perturbed copy of the policy, which is resampled for each episode (Plappert et al. 2018)."""

    INITIAL_SIGMA, ADAPTATION_FACTOR = 0.02, 1.01
    RESAMPLE_INTERVAL = 2000  # steps; without a limit, an endless episode would never use the updated policy

    def __init__(self, envs: trot.Envs, policy: nn.Module, device: torch.device) -> None:
        self.device, self.sigma = device, self.INITIAL_SIGMA
        self.perturbed_policies = [copy.deepcopy(policy) for _ in range(envs.num_envs)]
        self.steps_since_resample = np.full(envs.num_envs, self.RESAMPLE_INTERVAL)

    @torch.no_grad()
    def perturb_policy(self, policy: nn.Module) -> nn.Module:
        policy = copy.deepcopy(policy)
        for layer in policy.modules():
            if isinstance(layer, nn.Linear):  # normalization layers are not perturbed
                for param in layer.parameters():
                    param.add_(self.sigma * torch.randn_like(param))
        return policy

    @torch.no_grad()
    def act(self, policy: nn.Module, obs: np.ndarray, first: np.ndarray) -> np.ndarray:
        for env in np.flatnonzero(first | (self.steps_since_resample >= self.RESAMPLE_INTERVAL)):
            self.perturbed_policies[env], self.steps_since_resample[env] = self.perturb_policy(policy), 0
        self.steps_since_resample += 1
        rows = torch.from_numpy(obs).to(self.device).split(1)
        return torch.cat([each(row) for each, row in zip(self.perturbed_policies, rows, strict=True)]).cpu().numpy()

    @torch.no_grad()
    def adapt_sigma(self, policy: nn.Module, obs: Tensor, target_distance: float) -> dict[str, float]:
        """Increases sigma if a perturbation moves the actions less than `target_distance`, else decreases it."""
        distance = F.mse_loss(self.perturb_policy(policy)(obs), policy(obs)).sqrt().item()
        self.sigma *= self.ADAPTATION_FACTOR if distance < target_distance else 1 / self.ADAPTATION_FACTOR
        return {"charts/parameter_sigma": self.sigma, "charts/action_distance": distance}


class DDPG:
    def __init__(self, envs: trot.Envs, args: Args, device: torch.device) -> None:
        self.args, self.device = args, device
        self.obs_normalizer = Normalizer(envs.obs_size).to(device)
        self.reward_normalizer = Normalizer(1).to(device)
        self.return_bound = ReturnBound(envs, args).to(device)
        self.actor = Actor(envs, args).to(device).eval()
        self.v_max = SUPPORT_MARGIN / max(1 - args.gamma**args.n_step, 1e-3)
        self.critic = Critic(envs, args, self.v_max).to(device).eval()
        self.target_actor = copy.deepcopy(self.actor).requires_grad_(False).train(args.target_batch_statistics)
        self.target_critic = copy.deepcopy(self.critic).requires_grad_(False).train(args.target_batch_statistics)
        self.critic_optimizer: torch.optim.Adam
        self.actor_optimizer, self.critic_optimizer = [
            torch.optim.AdamW(network.parameters(), args.learning_rate, weight_decay=args.weight_decay, fused=True)
            for network in (self.actor, self.critic)
        ]
        if args.critic_weight_decay:
            params, decay = self.critic.parameters(), args.critic_weight_decay
            self.critic_optimizer = torch.optim.Adam(params, args.learning_rate, weight_decay=decay, fused=True)
        self.action_penalty = torch.tensor(args.action_penalty, device=device)

    @property
    def policy(self) -> nn.Module:
        """Maps raw observations to actions in [-1, 1]. This is what acts, is evaluated and is exported."""
        return nn.Sequential(self.obs_normalizer, self.actor) if self.args.normalize_observations else self.actor

    def act(self, obs: np.ndarray) -> np.ndarray:
        with torch.inference_mode():
            return self.policy(torch.from_numpy(obs).to(self.device)).cpu().numpy()

    def set_learning_rate(self, learning_rate: float) -> None:
        for optimizer, scale in [(self.actor_optimizer, self.args.actor_lr_scale), (self.critic_optimizer, 1)]:
            for group in optimizer.param_groups:
                group["lr"] = scale * learning_rate

    def normalize_batch(self, batch: Batch) -> Batch:
        if self.args.normalize_observations:
            self.obs_normalizer.update_statistics(batch.obs)
            batch = batch._replace(obs=self.obs_normalizer(batch.obs), next_obs=self.obs_normalizer(batch.next_obs))
        if self.args.normalize_rewards:
            self.reward_normalizer.update_statistics(batch.reward[:, None])
        # Rewards are scaled but not centered, since an offset would change the value of terminating.
        return batch._replace(reward=batch.reward / self.compute_reward_scale())

    def compute_reward_scale(self) -> Tensor:
        """The rewards' root mean square, or more if the support would otherwise clip an observed return."""
        scale = self.reward_normalizer.compute_root_mean_square()
        return scale.maximum(RETURN_MARGIN * self.return_bound.max_return / self.v_max) if self.args.atoms else scale

    @torch.no_grad()
    def compute_target(self, batch: Batch) -> ScalarReturn | CategoricalReturn:
        next_action = self.target_actor(batch.next_obs)
        return self.target_critic(batch.next_obs, next_action).apply_bellman_backup(batch.reward, batch.discount)

    def compute_actor_loss(self, batch: Batch) -> Tensor:
        action, pre_tanh = self.actor(batch.obs, return_pre_tanh=True)
        saturation = F.relu(pre_tanh.abs() - SATURATION_THRESHOLD).square().mean()
        # An untrained critic's gradient is mostly error, which would otherwise drive the actions to their bounds.
        penalty = self.action_penalty * action.square().sum(1).mean()
        return -self.critic(batch.obs, action).value.mean() + penalty + self.args.saturation_penalty * saturation

    @torch.no_grad()
    def update_target_networks(self) -> None:
        for network, target in [(self.actor, self.target_actor), (self.critic, self.target_critic)]:
            for param, target_param in zip(network.parameters(), target.parameters(), strict=True):
                target_param.lerp_(param, self.args.tau)
            for statistic, target_statistic in zip(network.buffers(), target.buffers(), strict=True):
                if statistic.is_floating_point():  # such as batch norm's running mean and variance
                    target_statistic.lerp_(statistic, self.args.tau)

    def update(self, batch: Batch, update_actor: bool) -> dict[str, Tensor]:
        batch = self.normalize_batch(batch)

        # The critic learns the target.
        target = self.compute_target(batch)
        with training_mode(self.critic):
            q1 = self.critic(batch.obs, batch.action)
        qf1_loss = q1.compute_loss(target)
        self.critic_optimizer.zero_grad()
        qf1_loss.backward()
        if self.args.critic_max_grad_norm:
            nn.utils.clip_grad_norm_(self.critic.parameters(), self.args.critic_max_grad_norm)
        self.critic_optimizer.step()

        # Values are logged in the env's units.
        reward_scale = self.compute_reward_scale()
        logs = {
            "losses/qf1_values": q1.value.mean() * reward_scale,
            "losses/qf1_loss": qf1_loss,
        }
        if self.args.atoms:
            logs["losses/outer_atom_mass"] = (q1.probs[:, 0] + q1.probs[:, -1]).mean()

        # The actor maximizes the critic, and the target networks take a Polyak step.
        if update_actor:
            with training_mode(self.actor):
                actor_loss = self.compute_actor_loss(batch)
            self.actor_optimizer.zero_grad()
            actor_loss.backward(inputs=list(self.actor.parameters()))
            self.actor_optimizer.step()
            self.update_target_networks()
            logs["losses/actor_loss"] = actor_loss
        return {tag: value.detach() for tag, value in logs.items()}


class Schedule(NamedTuple):
    learning_rate: float
    exploration_noise: float
    action_penalty: float
    gamma: float


def compute_schedule(step: int, planned_steps: int, args: Args) -> Schedule:
    """`planned_steps` is the run's original length, so that extending a run moves no value back."""
    fraction = min(step / planned_steps, 1)
    # A short horizon is learned sooner, and a long one gives the better policy. --init-from needs no warm-up.
    warmup = 0 if args.init_from else min(args.gamma_warmup, planned_steps / 4)
    return Schedule(
        learning_rate=args.learning_rate * (1 + (args.final_lr_scale - 1) * fraction),
        exploration_noise=args.exploration_noise * (1 + (args.final_noise_scale - 1) * fraction),
        action_penalty=args.action_penalty * max(1 - 2 * fraction, 0),
        gamma=args.gamma ** (GAMMA_WARMUP_EXPONENT ** (1 - step / warmup)) if step < warmup else args.gamma,
    )


def count_updates_due(step: int, args: Args) -> int:
    """The total number of updates after `step` transitions."""
    return int(max(step - max(args.learning_starts, args.num_envs), 0) * args.updates_per_step)


def train(args: Args) -> trot.RunResult:
    device = trot.setup(args)
    envs = trot.make_envs(args)  # flat float32 observations, actions in [-1, 1], true final observations
    agent, replay, noise = DDPG(envs, args, device), ReplayBuffer(envs, args, device), ExplorationNoise(envs, args)
    parameter_noise = ParameterNoise(envs, agent.policy, device) if args.noise == "parameter" else None
    update = trot.accelerate(agent.update, args)

    with trot.Run(args, envs, policy=lambda: agent.policy, state=[agent, replay, noise, parameter_noise]) as run:
        obs = envs.reset()
        for step in run.steps():  # progress, evaluation, checkpoints and stopping happen between steps
            schedule = compute_schedule(step, run.state.planned_steps, args)
            run.log({f"charts/{name}": value for name, value in schedule._asdict().items()})
            if is_random := step < args.learning_starts and not args.init_from:
                action = noise.sample_uniform(envs.first, args.random_action_hold)
            elif parameter_noise:
                if step % args.adaptation_interval < envs.num_envs and len(replay):
                    sampled_obs = replay.sample(args.batch_size, schedule.gamma).obs
                    run.log(parameter_noise.adapt_sigma(agent.policy, sampled_obs, schedule.exploration_noise))
                action = parameter_noise.act(agent.policy, obs, envs.first)
            else:
                action = agent.act(obs) + schedule.exploration_noise * noise.sample(envs.first)
            envs.send(action)  # the envs simulate on another core while the agent learns

            agent.set_learning_rate(schedule.learning_rate)
            agent.action_penalty.fill_(schedule.action_penalty)
            for count in range(count_updates_due(step, args), count_updates_due(step + envs.num_envs, args)):
                batch = replay.sample(args.batch_size, schedule.gamma)
                run.log(update(batch, update_actor=(count + 1) % args.policy_frequency == 0))

            transition, obs = envs.receive()
            replay.add(transition, is_random)
            agent.return_bound.update(transition, schedule.gamma)
    return run.result


if __name__ == "__main__":
    trot.main(train, Args)
