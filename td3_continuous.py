"""TD3: Twin Delayed Deep Deterministic policy gradient (Fujimoto et al. 2018, arxiv.org/abs/1802.09477).

    python td3_continuous.py --env-id AntBulletEnv-v0
    python td3_continuous.py --preset quadruped
    python td3_continuous.py --resume runs/NAME

The defaults extend the paper with categorical critics (Bellemare et al. 2017), n-step returns (Barth-Maron et al.
2018), layer normalization (Ba et al. 2016), AdamW (Loshchilov and Hutter 2019), recency-weighted replay
(Wang and Ross 2019), a rising discount (Francois-Lavet et al. 2015) and weight averaging (Izmailov et al. 2018).
docs/td3.md has the equations, and the reason for each default.
"""

import copy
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
    # TD3
    learning_rate: Positive = 2e-3
    """initial learning rate of the actor and critic optimizers"""
    buffer_size: Count = 1_000_000
    """capacity of the replay buffer, in transitions"""
    batch_size: Count = 128
    """transitions per update; with 16 or more envs, the default is 256"""
    learning_starts: Steps = 5_000
    """steps of uniformly random actions before the first update"""
    gamma: Fraction | None = None
    """discount factor; None is 1 - 5 / (the env's time limit) within [0.95, 0.995], or 0.99 without a time limit"""
    tau: Fraction = 0.04
    """Polyak coefficient of the target networks"""
    exploration_noise: NonNegative = 0.35
    """initial standard deviation of the exploration noise, for actions in [-1, 1]"""
    policy_frequency: Count = 2
    """critic updates per update of the actor and the target networks"""
    policy_noise: NonNegative = 0.2
    """standard deviation of the target policy smoothing noise"""
    noise_clip: NonNegative = 0.5
    """absolute limit of the target policy smoothing noise"""

    # Replay and returns
    updates_per_step: Positive = 1.0
    """critic updates per transition; may be a fraction. With 16 or more envs, the default is 2 / sqrt(--num-envs)"""
    n_step: Count = 3
    """number of rewards summed before bootstrapping"""
    recency: NonNegative = 2.0
    """sample a transition in proportion to its rank (oldest first) to this power; 0 is uniform"""

    # Critics
    atoms: Steps = 80
    """number of atoms in a critic's categorical return distribution; 0 predicts a scalar value"""
    pessimism: Fraction = 0.5
    """weight of the lower critic in the target: 1 is the paper's minimum, and 0.5 the mean"""
    critic_layer_norm: bool = True
    """use layer normalization in the critic's hidden layers"""
    critic_activation: Literal["relu", "silu"] = "silu"
    """activation function of the critic's hidden layers"""

    # Actor
    actor_uses_both_critics: bool = True
    """the actor maximizes the mean of both critics, not only the first"""
    action_penalty: NonNegative = 0.0
    """initial weight of the penalty on the action's squared norm; it is 0 from the middle of --anneal-steps"""
    saturation_penalty: NonNegative = 0.1
    """weight of the penalty on actor outputs in the flat region of tanh"""
    actor_layer_norm: bool = False
    """use layer normalization in the actor's hidden layers"""
    average_from: Steps | None = 100_000
    """step after which evaluation and export use a moving average of the policy's weights"""

    # Exploration
    random_action_hold: Fraction = 0.95
    """probability of repeating each component of a random action before --learning-starts"""

    # Normalization and regularization
    normalize_observations: bool = True
    """standardize observations by their running mean and variance"""
    normalize_rewards: bool = True
    """divide rewards by their running root mean square"""
    weight_decay: NonNegative = 0.03
    """AdamW weight decay of the actor and critic optimizers"""

    # Schedules
    anneal_steps: Count | None = 150_000
    """steps over which the learning rate and the exploration noise decay; None, or a shorter run, uses the whole run"""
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

    def get_gamma(self, time_limit: int | None) -> float:
        if self.gamma is not None:
            return self.gamma
        return min(max(1 - 5 / time_limit, 0.95), 0.995) if time_limit else 0.99

    def check(self) -> None:
        super().check()
        if self.atoms == 1:
            raise trot.TrotError("--atoms must be 0, or 2 or more")
        if self.atoms and not self.normalize_rewards:
            raise trot.TrotError("--atoms spans normalized returns: add --normalize-rewards, or give --atoms 0")


# The paper's algorithm, with every extension disabled.
PAPER_DEFAULTS: dict[str, Any] = {
    "gamma": 0.99,
    "gamma_warmup": 0,
    "tau": 0.005,
    "n_step": 1,
    "pessimism": 1.0,
    "policy_noise": 0.2,
    "exploration_noise": 0.1,
    "final_noise_scale": 1.0,
    "final_lr_scale": 1.0,
    "updates_per_step": 1.0,
    "normalize_observations": False,
    "normalize_rewards": False,
    "critic_layer_norm": False,
    "critic_activation": "relu",
    "recency": 0.0,
    "saturation_penalty": 0.0,
    "atoms": 0,
    "weight_decay": 0.0,
    "random_action_hold": 0.0,
    "anneal_steps": None,
    "actor_uses_both_critics": False,
    "average_from": None,
}
Args.presets = {
    "quadruped": {
        **PAPER_DEFAULTS,
        "hidden_sizes": (400, 300),
        "learning_rate": 1e-3,
        "batch_size": 100,
        "learning_starts": 10_000,
        "total_timesteps": 500_000,
        "eval_frequency": 5_000,
    },
    "deep": {
        **PAPER_DEFAULTS,
        "hidden_sizes": (256, 256, 128),
        "learning_rate": 3e-4,
        "batch_size": 256,
        "learning_starts": 10_000,
        "normalize_observations": True,
        "actor_layer_norm": True,
        "critic_layer_norm": True,
    },
    # For tasks with many action dimensions, in which large actions terminate the episode.
    "large": {
        "num_envs": 16,
        "batch_size": 256,
        "updates_per_step": 0.125,
        "total_timesteps": 600_000,
        "learning_starts": 500,
        "learning_rate": 7e-4,
        "gamma": 0.99,
        "action_penalty": 0.3,
        "exploration_noise": 0.3,
        "anneal_steps": None,
        "eval_frequency": 25_000,
    },
    "cleanrl": {
        **PAPER_DEFAULTS,
        "hidden_sizes": (256, 256),
        "learning_rate": 3e-4,
        "batch_size": 256,
        "learning_starts": 25_000,
        "total_timesteps": 1_000_000,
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


def build_mlp(inputs: int, widths: tuple[int, ...], layer_norm: bool, activation: str) -> nn.Sequential:
    layers = nn.Sequential()
    for width in widths:
        layers.append(nn.Linear(inputs, width))
        if layer_norm:
            layers.append(nn.LayerNorm(width))
        layers.append({"relu": nn.ReLU, "silu": nn.SiLU}[activation]())
        inputs = width
    return layers


class Actor(nn.Module):
    def __init__(self, envs: trot.Envs, args: Args) -> None:
        super().__init__()
        self.hidden_layers = build_mlp(envs.obs_size, args.hidden_sizes, args.actor_layer_norm, "relu")
        self.head = nn.Linear(args.hidden_sizes[-1], envs.action_size)

    def forward(self, obs: Tensor, return_pre_tanh: bool = False) -> Tensor | tuple[Tensor, Tensor]:
        pre_tanh = self.head(self.hidden_layers(obs))  # [batch, action]
        action = pre_tanh.tanh()
        return (action, pre_tanh) if return_pre_tanh else action


@dataclass(frozen=True)
class ScalarReturn:
    """A critic's prediction as one expected return, which is learned by squared error."""

    value: Tensor  # [batch]

    def mix(self, other: Self, weight: Tensor) -> Self:
        return replace(self, value=weight * self.value + (1 - weight) * other.value)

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

    def mix(self, other: Self, weight: Tensor) -> Self:
        return replace(self, probs=weight[:, None] * self.probs + (1 - weight[:, None]) * other.probs)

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
        inputs = envs.obs_size + envs.action_size
        self.hidden_layers = build_mlp(inputs, args.hidden_sizes, args.critic_layer_norm, args.critic_activation)
        self.head = nn.Linear(args.hidden_sizes[-1], args.atoms or 1)
        self.support = nn.Buffer(torch.linspace(-v_max, v_max, args.atoms), persistent=False)

    def forward(self, obs: Tensor, action: Tensor) -> ScalarReturn | CategoricalReturn:
        output = self.head(self.hidden_layers(torch.cat([obs, action], dim=1)))
        return CategoricalReturn(output.softmax(1), self.support) if len(self.support) else ScalarReturn(output[:, 0])


class ExplorationNoise:
    """Gaussian noise of unit variance, and the random actions before --learning-starts."""

    def __init__(self, envs: trot.Envs, args: Args) -> None:
        self.noise = np.zeros((envs.num_envs, envs.action_size))
        self.rng = np.random.default_rng([args.seed, 1])

    def sample(self) -> np.ndarray:
        return self.rng.standard_normal(tuple(self.noise.shape))

    def sample_uniform(self, first: np.ndarray, hold: float) -> np.ndarray:
        held = (self.rng.random(self.noise.shape) < hold) & ~first[:, None]
        self.noise = np.where(held, self.noise, self.rng.uniform(-1, 1, self.noise.shape))
        return self.noise


class TD3:
    def __init__(self, envs: trot.Envs, args: Args, device: torch.device) -> None:
        self.args, self.device = args, device
        self.obs_normalizer = Normalizer(envs.obs_size).to(device)
        self.reward_normalizer = Normalizer(1).to(device)
        self.return_bound = ReturnBound(envs, args).to(device)
        self.actor = Actor(envs, args).to(device)
        self.v_max = SUPPORT_MARGIN / max(1 - args.get_gamma(envs.time_limit) ** args.n_step, 1e-3)
        self.critics: Any = nn.ModuleList(Critic(envs, args, self.v_max) for _ in range(2)).to(device)
        self.target_actor = copy.deepcopy(self.actor).requires_grad_(False)
        self.target_critics: Any = copy.deepcopy(self.critics).requires_grad_(False)
        self.actor_optimizer, self.critic_optimizer = [
            torch.optim.AdamW(network.parameters(), args.learning_rate, weight_decay=args.weight_decay, fused=True)
            for network in (self.actor, self.critics)
        ]
        self.action_penalty = torch.tensor(args.action_penalty, device=device)

    @property
    def policy(self) -> nn.Module:
        """Maps raw observations to actions in [-1, 1]. This is what acts, is evaluated and is exported."""
        return nn.Sequential(self.obs_normalizer, self.actor) if self.args.normalize_observations else self.actor

    def act(self, obs: np.ndarray) -> np.ndarray:
        with torch.inference_mode():
            return self.policy(torch.from_numpy(obs).to(self.device)).cpu().numpy()

    def set_learning_rate(self, learning_rate: float) -> None:
        for group in self.actor_optimizer.param_groups + self.critic_optimizer.param_groups:
            group["lr"] = learning_rate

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
        args = self.args
        # Target policy smoothing: similar actions should have similar values.
        noise = (args.policy_noise * torch.randn_like(batch.action)).clamp(-args.noise_clip, args.noise_clip)
        next_action = (self.target_actor(batch.next_obs) + noise).clamp(-1, 1)
        # Clipped double Q-learning: weight the lower critic more, against overestimation.
        q1, q2 = [critic(batch.next_obs, next_action) for critic in self.target_critics]
        weight = torch.where(q1.value < q2.value, args.pessimism, 1 - args.pessimism)
        return q1.mix(q2, weight).apply_bellman_backup(batch.reward, batch.discount)

    def compute_actor_loss(self, batch: Batch) -> Tensor:
        action, pre_tanh = self.actor(batch.obs, return_pre_tanh=True)
        saturation = F.relu(pre_tanh.abs() - SATURATION_THRESHOLD).square().mean()
        # An untrained critic's gradient is mostly error, which would otherwise drive the actions to their bounds.
        penalty = self.action_penalty * action.square().sum(1).mean()
        critics = self.critics if self.args.actor_uses_both_critics else self.critics[:1]
        value = torch.stack([critic(batch.obs, action).value for critic in critics]).mean()
        return -value + penalty + self.args.saturation_penalty * saturation

    @torch.no_grad()
    def update_target_networks(self) -> None:
        for network, target in [(self.actor, self.target_actor), (self.critics, self.target_critics)]:
            for param, target_param in zip(network.parameters(), target.parameters(), strict=True):
                target_param.lerp_(param, self.args.tau)
            for statistic, target_statistic in zip(network.buffers(), target.buffers(), strict=True):
                if statistic.is_floating_point():  # such as batch norm's running mean and variance
                    target_statistic.lerp_(statistic, self.args.tau)

    def update(self, batch: Batch, update_actor: bool) -> dict[str, Tensor]:
        batch = self.normalize_batch(batch)

        # Both critics learn the same target.
        target = self.compute_target(batch)
        q1, q2 = [critic(batch.obs, batch.action) for critic in self.critics]
        qf1_loss, qf2_loss = q1.compute_loss(target), q2.compute_loss(target)
        self.critic_optimizer.zero_grad()
        (qf1_loss + qf2_loss).backward()
        self.critic_optimizer.step()

        # Values are logged in the env's units.
        reward_scale = self.compute_reward_scale()
        logs = {
            "losses/qf1_values": q1.value.mean() * reward_scale,
            "losses/qf2_values": q2.value.mean() * reward_scale,
            "losses/qf1_loss": qf1_loss,
            "losses/qf2_loss": qf2_loss,
            "losses/qf_loss": (qf1_loss + qf2_loss) / 2,
        }
        if self.args.atoms:
            logs["losses/outer_atom_mass"] = (q1.probs[:, 0] + q1.probs[:, -1]).mean()

        # Delayed updates: the actor and the target networks are updated less often than the critics.
        if update_actor:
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


def compute_schedule(step: int, planned_steps: int, gamma: float, args: Args) -> Schedule:
    """`planned_steps` is the run's original length, so that extending a run moves no value back."""
    fraction = min(step / min(args.anneal_steps or planned_steps, planned_steps), 1)
    # A short horizon is learned sooner, and a long one gives the better policy. --init-from needs no warm-up.
    warmup = 0 if args.init_from else min(args.gamma_warmup, planned_steps / 4)
    return Schedule(
        learning_rate=args.learning_rate * (1 + (args.final_lr_scale - 1) * fraction),
        exploration_noise=args.exploration_noise * (1 + (args.final_noise_scale - 1) * fraction),
        action_penalty=args.action_penalty * max(1 - 2 * fraction, 0),
        gamma=gamma ** (GAMMA_WARMUP_EXPONENT ** (1 - step / warmup)) if step < warmup else gamma,
    )


def count_updates_due(step: int, args: Args) -> int:
    """The total number of updates after `step` transitions."""
    return int(max(step - max(args.learning_starts, args.num_envs), 0) * args.updates_per_step)


def train(args: Args) -> trot.RunResult:
    device = trot.setup(args)
    envs = trot.make_envs(args)  # flat float32 observations, actions in [-1, 1], true final observations
    agent, replay, noise = TD3(envs, args, device), ReplayBuffer(envs, args, device), ExplorationNoise(envs, args)
    update = trot.accelerate(agent.update, args)

    with trot.Run(args, envs, policy=lambda: agent.policy, state=[agent, replay, noise]) as run:
        obs = envs.reset()
        for step in run.steps():  # progress, evaluation, checkpoints and stopping happen between steps
            schedule = compute_schedule(step, run.state.planned_steps, args.get_gamma(envs.time_limit), args)
            run.log({f"charts/{name}": value for name, value in schedule._asdict().items()})
            if is_random := step < args.learning_starts and not args.init_from:
                action = noise.sample_uniform(envs.first, args.random_action_hold)
            else:
                action = agent.act(obs) + schedule.exploration_noise * noise.sample()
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
