"""PPO: Proximal Policy Optimization (Schulman et al. 2017, arxiv.org/abs/1707.06347).

    python ppo_continuous.py --env-id AntBulletEnv-v0
    python ppo_continuous.py --env-id trot/Reacher-v0 --num-envs 20
    python ppo_continuous.py --resume runs/NAME

The defaults extend the paper with layer normalization (Ba et al. 2016), an actor learning rate that adapts to the KL
divergence (Rudin et al. 2022), a rising discount (Francois-Lavet et al. 2015) and a scheduled standard deviation.
docs/ppo.md has the equations, and the reason for each default.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import trot  # before torch, whose threads it configures
from trot import Count, Fraction, NonNegative, Positive, Steps

# isort: split
import numpy as np
import torch
from torch import Tensor, nn

NORMALIZER_LIMIT = 5  # standard deviations, beyond which observations are compressed logarithmically
NORMALIZER_EPSILON = 1e-6  # the relative standard deviation below which a dimension counts as constant
GAMMA_WARMUP_EXPONENT = 5  # the discount starts at gamma to this power
FINAL_KL_SCALE = 0.1  # with --anneal-lr, --desired-kl decays to this fraction
KL_ADAPTATION_EXPONENT = 0.3  # below 1, because the KL estimate is noisy


@dataclass(kw_only=True)
class Args(trot.RunArgs):
    # PPO
    learning_rate: Positive = 1e-3
    """initial learning rate of the critic"""
    anneal_lr: bool = True
    """decay the learning rate linearly to 0, and --desired-kl to a tenth"""
    num_steps: Count = 64
    """steps per env in a rollout"""
    num_minibatches: Count = 4
    """minibatches per epoch"""
    update_epochs: Count = 10
    """epochs per rollout"""
    gamma: Fraction = 0.985
    """discount factor"""
    gae_lambda: Fraction = 0.8
    """lambda of generalized advantage estimation"""
    clip_coef: Positive = 0.3
    """clipping range of the probability ratio"""
    clip_vloss: bool = True
    """also clip the change of the value to --clip-coef"""
    norm_adv: bool = True
    """standardize the advantages of each minibatch"""
    ent_coef: NonNegative = 0.0
    """weight of the entropy bonus"""
    vf_coef: NonNegative = 0.5
    """weight of the value loss"""
    max_grad_norm: Positive = 0.5
    """clip the gradient to this norm"""
    target_kl: Positive | None = None
    """skip a rollout's remaining epochs once the approximate KL divergence exceeds this value"""
    optimizer: Literal["adam", "rmsprop"] = "adam"
    """the optimizer of the actor and the critic"""

    # Adaptive learning rate of the actor
    actor_lr_scale: Positive = 0.2
    """ratio of the actor's learning rate to the critic's"""
    desired_kl: Positive | None = 0.04
    """adapt the actor's learning rate, up to the critic's, toward this KL divergence per rollout"""

    # Networks
    activation: Literal["tanh", "relu", "silu"] = "silu"
    """activation function of the hidden layers"""
    layer_norm: bool = True
    """use layer normalization in the hidden layers"""
    shared_body: bool = False
    """the actor and the critic share their hidden layers"""
    squash_mean: bool = True
    """apply tanh to the policy's mean, which keeps it within the action bounds"""
    action_penalty: NonNegative = 0.02
    """initial weight of the penalty on the squared norm of the policy's mean; it is 0 from the middle of the run"""

    # Exploration
    exploration_noise: Positive = 0.4
    """initial standard deviation of the exploration noise, for actions in [-1, 1]"""
    learn_noise: bool = False
    """multiply the policy's standard deviation by a learned factor for each action"""

    # Normalization
    normalize_observations: bool = True
    """standardize observations by their running mean and variance"""
    normalize_rewards: bool = True
    """divide rewards by the running root mean square of their discounted sum"""

    # Schedules
    final_noise_scale: Positive = 0.3
    """the exploration noise decays linearly to this fraction of its initial value"""
    gamma_warmup: Steps = 250_000
    """steps over which the discount rises from gamma^5 to gamma; at most a quarter of the run"""

    # Defaults of the shared flags
    total_timesteps: Count = 1_000_000
    """number of transitions, summed over all envs"""
    num_envs: Count = 16
    """number of training envs"""
    eval_frequency: Steps = 100_000
    """steps between noise-free evaluations; 0 leaves only the final one"""

    @property
    def planned_updates(self) -> int:
        return self.total_timesteps // (self.num_envs * self.num_steps) * self.update_epochs * self.num_minibatches

    def check(self) -> None:
        super().check()
        if self.num_minibatches > self.num_envs * self.num_steps:
            raise trot.TrotError("--num-minibatches must be at most --num-envs times --num-steps")


# The paper's algorithm, with every extension disabled.
PAPER_DEFAULTS: dict[str, Any] = {
    "learning_rate": 3e-4,
    "actor_lr_scale": 1.0,
    "desired_kl": None,
    "action_penalty": 0.0,
    "gamma": 0.99,
    "gamma_warmup": 0,
    "gae_lambda": 0.95,
    "update_epochs": 10,
    "clip_coef": 0.2,
}
CLEANRL = {
    **PAPER_DEFAULTS,
    "num_envs": 1,
    "num_steps": 2048,
    "num_minibatches": 32,
    "hidden_sizes": (64, 64),
    "activation": "tanh",
    "layer_norm": False,
    "squash_mean": False,
    "learn_noise": True,
    "exploration_noise": 1.0,
    "final_noise_scale": 1.0,
}
Args.presets = {
    "annealed": {
        **PAPER_DEFAULTS,
        "env_id": "trot/Reacher-v0",
        "num_envs": 20,
        "num_steps": 128,
        "num_minibatches": 8,
        "hidden_sizes": (256, 256),
        "activation": "relu",
        "layer_norm": True,
        "shared_body": True,
        "squash_mean": True,
        "learn_noise": False,
        "exploration_noise": 0.5,
        "final_noise_scale": 0.2,
    },
    "cleanrl": CLEANRL,
    # With one update per rollout, every ratio is 1 and clipping has no effect, which is A2C (Huang et al. 2022).
    "a2c": {
        **CLEANRL,
        "num_envs": 16,
        "num_steps": 5,
        "num_minibatches": 1,
        "update_epochs": 1,
        "gae_lambda": 1.0,
        "norm_adv": False,
        "clip_vloss": False,
        "vf_coef": 1.0,
        "optimizer": "rmsprop",
        "learning_rate": 7e-4,
        "anneal_lr": False,
    },
}


class Batch(NamedTuple):
    obs: Tensor  # [batch, obs]: normalized
    action: Tensor  # [batch, action]: as sampled, before the env clipped it
    log_prob: Tensor  # [batch]: under the policy that sampled it
    value: Tensor  # [batch]
    advantage: Tensor  # [batch]


class RolloutBuffer:
    """The steps that the current policy has taken, as [steps, envs, ...]."""

    def __init__(self, envs: trot.Envs, args: Args) -> None:
        shape = args.num_steps, envs.num_envs
        row_bytes = 4 * (8 * envs.obs_size + 3 * envs.action_size + 4 * sum(args.hidden_sizes))  # with their copies
        trot.require_memory(math.prod(shape) * row_bytes, f"--num-steps {args.num_steps:,}")

        self.obs = np.zeros((*shape, envs.obs_size), np.float32)
        self.action = np.zeros((*shape, envs.action_size), np.float32)
        self.reward = np.zeros(shape)
        self.next_obs = np.zeros((*shape, envs.obs_size), np.float32)
        self.terminated = np.zeros(shape, bool)
        self.first = np.zeros(shape, bool)
        self.step_count = 0
        self.running_return = np.zeros(envs.num_envs)
        self.rng = np.random.default_rng([args.seed, 0])

    def add(self, transition: trot.Transition, action: np.ndarray) -> None:
        t = self.step_count
        self.obs[t], self.action[t], self.reward[t] = transition.obs, action, transition.reward
        self.next_obs[t], self.terminated[t] = transition.next_obs, transition.terminated
        self.first[t] = transition.first
        self.step_count += 1

    def compute_running_returns(self, gamma: float) -> np.ndarray:
        """Discounted sums of each episode's rewards so far, which have about the scale of its values."""
        sums = np.zeros_like(self.reward)
        for t in range(len(sums)):
            sums[t] = self.running_return = self.reward[t] + gamma * ~self.first[t] * self.running_return
        return sums

    def compute_advantages(
        self, reward: np.ndarray, value: np.ndarray, next_value: np.ndarray, gamma: float, gae_lambda: float
    ) -> np.ndarray:
        """Generalized advantage estimation (Schulman et al. 2016)."""
        # A truncation is not a termination: the target still bootstraps from the final observation.
        advantage = reward + gamma * ~self.terminated * next_value - value
        for t in reversed(range(len(advantage) - 1)):
            advantage[t] += gamma * gae_lambda * ~self.first[t + 1] * advantage[t + 1]
        return advantage

    def sample_minibatches(self, batch: Batch, count: int) -> Iterator[Batch]:
        order = torch.from_numpy(self.rng.permutation(len(batch.obs)))
        for columns in zip(*[column[order].tensor_split(count) for column in batch], strict=True):
            yield Batch(*columns)


class Normalizer(nn.Module):
    """Standardizes each dimension by the mean and variance of all batches so far."""

    def __init__(self, size: int) -> None:
        super().__init__()
        self.batch_count = nn.Buffer(torch.zeros(()))
        self.mean = nn.Buffer(torch.zeros(size, dtype=torch.float64))
        self.variance = nn.Buffer(torch.ones(size, dtype=torch.float64))

    def update_statistics(self, batch: Tensor) -> None:
        self.batch_count.add_(1)
        weight = (1 / self.batch_count).double()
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


def build_orthogonal_layer(inputs: int, outputs: int, gain: float) -> nn.Linear:
    layer = nn.Linear(inputs, outputs)
    nn.init.orthogonal_(layer.weight, gain)
    nn.init.zeros_(layer.bias)
    return layer


def build_mlp(inputs: int, widths: tuple[int, ...], layer_norm: bool, activation: str) -> nn.Sequential:
    layers = nn.Sequential()
    for width in widths:
        layers.append(build_orthogonal_layer(inputs, width, gain=2**0.5))
        if layer_norm:
            layers.append(nn.LayerNorm(width))
        layers.append({"tanh": nn.Tanh, "relu": nn.ReLU, "silu": nn.SiLU}[activation]())
        inputs = width
    return layers


class Actor(nn.Module):
    """A Gaussian policy. Calling it gives the mean."""

    def __init__(self, envs: trot.Envs, args: Args) -> None:
        super().__init__()
        self.hidden_layers = build_mlp(envs.obs_size, args.hidden_sizes, args.layer_norm, args.activation)
        self.head = build_orthogonal_layer(args.hidden_sizes[-1], envs.action_size, gain=0.01)
        self.squash = nn.Tanh() if args.squash_mean else nn.Identity()
        self.scheduled_std = nn.Buffer(torch.tensor(args.exploration_noise))
        self.log_std_factor = nn.Parameter(torch.zeros(envs.action_size), requires_grad=args.learn_noise)

    def forward(self, obs: Tensor) -> Tensor:
        return self.squash(self.head(self.hidden_layers(obs)))  # [batch, action]

    def compute_std(self) -> Tensor:
        return self.scheduled_std * self.log_std_factor.exp()  # [action]

    def compute_log_prob(self, mean: Tensor, action: Tensor) -> Tensor:
        std = self.compute_std()
        return (-0.5 * ((action - mean) / std).square() - std.log() - 0.5 * math.log(2 * math.pi)).sum(1)

    def compute_entropy(self) -> Tensor:
        return (self.compute_std().log() + 0.5 * math.log(2 * math.pi * math.e)).sum()


class Critic(nn.Module):
    def __init__(self, envs: trot.Envs, args: Args) -> None:
        super().__init__()
        self.hidden_layers = build_mlp(envs.obs_size, args.hidden_sizes, args.layer_norm, args.activation)
        self.head = build_orthogonal_layer(args.hidden_sizes[-1], 1, gain=1.0)

    def forward(self, obs: Tensor) -> Tensor:
        return self.head(self.hidden_layers(obs)).squeeze(1)  # [batch]


class ExplorationNoise:
    """Independent Gaussian noise of unit variance, as the policy's log-probabilities assume."""

    def __init__(self, envs: trot.Envs, args: Args) -> None:
        self.shape = envs.num_envs, envs.action_size
        self.rng = np.random.default_rng([args.seed, 1])

    def sample(self) -> np.ndarray:
        return self.rng.standard_normal(self.shape)


class PPO:
    def __init__(self, envs: trot.Envs, args: Args, device: torch.device) -> None:
        self.args, self.device = args, device
        self.obs_normalizer = Normalizer(envs.obs_size).to(device)
        self.reward_normalizer = Normalizer(1).to(device)
        self.actor, self.critic = Actor(envs, args).to(device), Critic(envs, args).to(device)
        if args.shared_body:
            self.critic.hidden_layers = self.actor.hidden_layers
        critic_only = self.critic.head if args.shared_body else self.critic
        groups = [{"params": self.actor.parameters()}, {"params": critic_only.parameters()}]
        self.optimizer: torch.optim.Optimizer = (
            torch.optim.Adam(groups, args.learning_rate, eps=1e-5, fused=True)
            if args.optimizer == "adam"
            else torch.optim.RMSprop(groups, args.learning_rate, eps=1e-5)
        )
        self.actor_lr_scale = args.actor_lr_scale
        self.action_penalty = torch.tensor(args.action_penalty, device=device)

    @property
    def obs_transform(self) -> nn.Module:
        return self.obs_normalizer if self.args.normalize_observations else nn.Identity()

    @property
    def policy(self) -> nn.Module:
        """Maps raw observations to the mean action. This is what acts, is evaluated and is exported."""
        return nn.Sequential(self.obs_transform, self.actor)

    def act(self, obs: np.ndarray, noise: np.ndarray) -> np.ndarray:
        with torch.inference_mode():
            mean = self.policy(torch.from_numpy(obs).to(self.device))
            return mean.cpu().numpy() + self.actor.compute_std().cpu().numpy() * noise

    def set_learning_rate(self, learning_rate: float) -> None:
        for group, scale in zip(self.optimizer.param_groups, [self.actor_lr_scale, 1], strict=True):
            group["lr"] = scale * learning_rate

    def adapt_learning_rate(self, kl: float, desired_kl: float) -> None:
        """Lowers the actor's learning rate if `kl` exceeds `desired_kl`, and raises it otherwise."""
        ratio = min(max(desired_kl / max(kl, 1e-9), 0.5), 2)
        self.actor_lr_scale = min(self.actor_lr_scale * ratio**KL_ADAPTATION_EXPONENT, 1)

    def flatten_rollout(self, array: np.ndarray) -> Tensor:
        """[steps, envs, ...] as [batch, ...]."""
        return torch.from_numpy(array).flatten(0, 1).to(self.device)

    @torch.no_grad()
    def prepare_batch(self, rollout: RolloutBuffer, gamma: float) -> Batch:
        """Computes the log-probabilities, values and advantages of a rollout, before any update."""
        if self.args.normalize_rewards:
            self.reward_normalizer.update_statistics(
                self.flatten_rollout(rollout.compute_running_returns(gamma))[:, None]
            )
        # Rewards are scaled but not centered, since an offset would change the value of terminating.
        reward = rollout.reward / self.reward_normalizer.compute_root_mean_square().item()
        obs, next_obs = [self.obs_transform(self.flatten_rollout(each)) for each in (rollout.obs, rollout.next_obs)]
        value, next_value = [self.critic(each).view(reward.shape).cpu().numpy() for each in (obs, next_obs)]
        advantage = rollout.compute_advantages(reward, value, next_value, gamma, self.args.gae_lambda)
        action, values, advantages = map(self.flatten_rollout, (rollout.action, value, advantage))
        batch = Batch(obs, action, self.actor.compute_log_prob(self.actor(obs), action), values, advantages.float())
        # Updated last, so that the batch is normalized with the statistics that the policy acted on.
        self.obs_normalizer.update_statistics(self.flatten_rollout(rollout.obs))
        return batch

    def compute_policy_loss(self, batch: Batch, ratio: Tensor) -> Tensor:
        advantage, clip = batch.advantage, self.args.clip_coef
        if self.args.norm_adv:
            advantage = (advantage - advantage.mean()) / (advantage.std(correction=0) + 1e-8)
        return -torch.minimum(ratio * advantage, ratio.clamp(1 - clip, 1 + clip) * advantage).mean()

    def compute_value_loss(self, batch: Batch) -> Tensor:
        change, clip = self.critic(batch.obs) - batch.value, self.args.clip_coef
        error = (change - batch.advantage).square()  # the target is the old value plus the advantage
        if self.args.clip_vloss:
            error = torch.maximum(error, (change.clamp(-clip, clip) - batch.advantage).square())
        return 0.5 * error.mean()

    def update(self, batch: Batch) -> dict[str, Tensor]:
        args = self.args
        mean = self.actor(batch.obs)
        log_ratio = self.actor.compute_log_prob(mean, batch.action) - batch.log_prob
        ratio = log_ratio.exp()
        policy_loss, value_loss = self.compute_policy_loss(batch, ratio), self.compute_value_loss(batch)
        entropy = self.actor.compute_entropy()
        # While the advantages are mostly noise, the mean would otherwise drift toward large actions.
        penalty = self.action_penalty * mean.square().sum(1).mean()

        self.optimizer.zero_grad()
        (policy_loss + penalty + args.vf_coef * value_loss - args.ent_coef * entropy).backward()
        params = dict.fromkeys([*self.actor.parameters(), *self.critic.parameters()])  # a shared weight counts once
        nn.utils.clip_grad_norm_(list(params), args.max_grad_norm)
        self.optimizer.step()

        target = batch.value + batch.advantage
        logs = {
            "losses/policy_loss": policy_loss,
            "losses/value_loss": value_loss,
            "losses/entropy": entropy,
            "losses/approx_kl": (ratio - 1 - log_ratio).mean(),
            "losses/clipfrac": ((ratio - 1).abs() > args.clip_coef).float().mean(),
            "losses/explained_variance": 1 - batch.advantage.var(correction=0) / (target.var(correction=0) + 1e-12),
            "losses/values": batch.value.mean()
            * self.reward_normalizer.compute_root_mean_square(),  # in the env's units
        }
        return {tag: value.detach() for tag, value in logs.items()}


class Schedule(NamedTuple):
    learning_rate: float
    exploration_noise: float
    gamma: float
    desired_kl: float
    action_penalty: float


def compute_schedule(step: int, planned_steps: int, args: Args) -> Schedule:
    """`planned_steps` is the run's original length, so that extending a run moves no value back."""
    fraction = min(step / planned_steps, 1)
    final_lr_scale, final_kl_scale = (0, FINAL_KL_SCALE) if args.anneal_lr else (1, 1)
    # A short horizon is learned sooner, and a long one gives the better policy. --init-from needs no warm-up.
    warmup = 0 if args.init_from else min(args.gamma_warmup, planned_steps / 4)
    return Schedule(
        # The exception: this rate ends at 0, so an extended run stretches its decay in order to learn.
        learning_rate=args.learning_rate * (1 + (final_lr_scale - 1) * step / args.total_timesteps),
        exploration_noise=args.exploration_noise * (1 + (args.final_noise_scale - 1) * fraction),
        gamma=args.gamma ** (GAMMA_WARMUP_EXPONENT ** (1 - step / warmup)) if step < warmup else args.gamma,
        desired_kl=(args.desired_kl or 0) * (1 + (final_kl_scale - 1) * fraction),
        action_penalty=args.action_penalty * max(1 - 2 * fraction, 0),
    )


def train(args: Args) -> trot.RunResult:
    device = trot.setup(args)
    # Flat float32 observations, actions clipped to [-1, 1], true final observations. This process steps some too.
    envs = trot.make_envs(args, step_here=True)
    agent, rollout, noise = PPO(envs, args, device), RolloutBuffer(envs, args), ExplorationNoise(envs, args)
    update = trot.accelerate(agent.update, args)

    with trot.Run(args, envs, policy=lambda: agent.policy, state=[agent, rollout, noise]) as run:
        obs = envs.reset()
        for step in run.steps():  # progress, evaluation, checkpoints and stopping happen between steps
            schedule = compute_schedule(step, run.state.planned_steps, args)
            if rollout.step_count == 0:
                agent.set_learning_rate(schedule.learning_rate)
                agent.actor.scheduled_std.fill_(schedule.exploration_noise)
                agent.action_penalty.fill_(schedule.action_penalty)
                run.log({f"charts/{name}": value for name, value in schedule._asdict().items()})
                run.log({"charts/action_std": agent.actor.compute_std()})

            action = agent.act(obs, noise.sample())
            transition, obs = envs.step(action)
            rollout.add(transition, action)

            if rollout.step_count == args.num_steps:
                with update.precision:  # rounds as the update does, so that its first ratios are 1
                    batch = agent.prepare_batch(rollout, schedule.gamma)
                for _ in range(args.update_epochs):
                    for minibatch in rollout.sample_minibatches(batch, args.num_minibatches):
                        run.log(logs := update(minibatch))
                    if args.target_kl and logs["losses/approx_kl"] > args.target_kl:
                        break
                if args.desired_kl:
                    agent.adapt_learning_rate(logs["losses/approx_kl"].item(), schedule.desired_kl)
                    run.log({"charts/actor_lr_scale": agent.actor_lr_scale})
                rollout.step_count = 0
    return run.result


if __name__ == "__main__":
    trot.main(train, Args)
