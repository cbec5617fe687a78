"""MADDPG: Multi-Agent Deep Deterministic Policy Gradient (Lowe et al. 2017, arxiv.org/abs/1706.02275).

    python maddpg_tennis.py
    python maddpg_tennis.py --env-id mpe2.simple_spread_v4 --env-kwargs '{"continuous_actions": true}'
    python maddpg_tennis.py --resume runs/NAME

The defaults extend the paper with n-step returns (Barth-Maron et al. 2018), layer normalization (Ba et al. 2016) and
delayed actor updates (Fujimoto et al. 2018).
docs/maddpg.md has the equations, and the reason for each default.
"""

import copy
from dataclasses import dataclass
from typing import Any, ClassVar, Literal, NamedTuple

import trot  # before torch, whose threads it configures
from trot import Count, Fraction, NonNegative, Positive, Steps

# isort: split
import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

NORMALIZER_LIMIT = 5  # standard deviations, beyond which observations are compressed logarithmically
NORMALIZER_EPSILON = 1e-6  # the relative standard deviation below which a dimension counts as constant
NORMALIZER_MOMENTUM = 1e-3  # the statistics span about 1,000 batches
SATURATION_THRESHOLD = 2  # the pre-tanh magnitude above which --saturation-penalty applies
TENNIS = "trot.envs.tennis"


@dataclass(kw_only=True)
class Args(trot.RunArgs):
    env_defaults: ClassVar = {TENNIS: {"stop_at_score": 1.0}}
    multi_agent: ClassVar = True

    # MADDPG
    learning_rate: Positive = 3e-3
    """initial learning rate of the actor and critic optimizers"""
    actor_lr_scale: Positive = 1.0
    """ratio of the actor's learning rate to the critic's"""
    buffer_size: Count = 1_000_000
    """capacity of the replay buffer, in transitions"""
    batch_size: Count = 128
    """transitions per update; with 16 or more envs, the default is 256"""
    learning_starts: Steps = 500
    """steps of uniformly random actions before the first update"""
    gamma: Fraction = 0.97
    """discount factor"""
    tau: Fraction = 0.06
    """Polyak coefficient of the target networks"""
    exploration_noise: NonNegative = 0.2
    """initial standard deviation of the exploration noise, for actions in [-1, 1]"""
    noise_correlation: Fraction = 0.3
    """correlation of the exploration noise between consecutive steps"""
    update_interval: Count = 1
    """steps between groups of updates; it does not change the number of updates"""

    # Replay and returns
    updates_per_step: Positive = 1.0
    """critic updates per transition; may be a fraction. With 16 or more envs, the default is 2 / sqrt(--num-envs)"""
    n_step: Count = 4
    """number of rewards summed before bootstrapping"""

    # Critics
    shared_critic: bool = False
    """train one critic on the agents' mean reward, not one critic per agent"""
    critic_hidden_sizes: tuple[Count, ...] = ()
    """widths of the critics' hidden layers, if they differ from --hidden-sizes"""
    late_action: bool = False
    """concatenate the action at the critic's second hidden layer, not at its input"""
    critic_layer_norm: bool = True
    """use layer normalization in the critic's hidden layers"""
    critic_activation: Literal["relu", "silu"] = "silu"
    """activation function of the critic's hidden layers"""

    # Actors
    policy_frequency: Count = 2
    """critic updates per update of the actor and the target networks"""
    saturation_penalty: NonNegative = 0.1
    """weight of the penalty on actor outputs in the flat region of tanh"""

    # Normalization and regularization
    normalize_observations: bool = True
    """standardize observations by their running mean and variance"""
    normalize_rewards: bool = True
    """divide rewards by their running root mean square"""

    # Schedules
    final_lr_scale: NonNegative = 0.1
    """the learning rate decays linearly to this fraction of its initial value"""
    final_noise_scale: NonNegative = 0.3
    """the exploration noise decays linearly to this fraction of its initial value"""

    # Defaults of the shared flags
    env_id: str = TENNIS
    """a module or a .py file that has a PettingZoo parallel_env, or either followed by :function"""
    total_timesteps: Count = 100_000
    """number of transitions, summed over all envs"""
    hidden_sizes: tuple[Count, ...] = (64, 64)
    """widths of the networks' hidden layers"""
    eval_frequency: Steps = 2_500
    """steps between noise-free evaluations; 0 leaves only the final one"""
    eval_episodes: Steps = 20
    """episodes per evaluation; 0 creates no evaluation env and exports the last policy"""

    @staticmethod
    def get_num_envs_defaults(num_envs: int) -> dict[str, Any]:
        return {"batch_size": 256, "updates_per_step": 2 / num_envs**0.5} if num_envs >= 16 else {}

    @property
    def planned_updates(self) -> int:
        return count_updates_due(self.total_timesteps, self)

    @property
    def layer_widths(self) -> dict[str, tuple[int, ...]]:
        return {"hidden_sizes": self.hidden_sizes, "critic_hidden_sizes": self.critic_hidden_sizes}

    def check(self) -> None:
        super().check()
        if self.late_action and len(self.critic_hidden_sizes or self.hidden_sizes) < 2:
            raise trot.TrotError("--late-action needs two or more --critic-hidden-sizes")


# The paper's algorithm, with every extension disabled.
PAPER_DEFAULTS: dict[str, Any] = {
    "gamma": 0.99,
    "tau": 0.01,
    "n_step": 1,
    "policy_frequency": 1,
    "final_noise_scale": 1.0,
    "final_lr_scale": 1.0,
    "updates_per_step": 1.0,
    "normalize_observations": False,
    "normalize_rewards": False,
    "critic_layer_norm": False,
    "critic_activation": "relu",
    "saturation_penalty": 0.0,
}
Args.presets = {
    "report": {
        **PAPER_DEFAULTS,
        "hidden_sizes": (384,),
        "critic_hidden_sizes": (512, 256, 128),
        "late_action": True,
        "shared_critic": True,
        "learning_rate": 3e-4,
        "actor_lr_scale": 8 / 3,
        "tau": 0.001,
        "batch_size": 128,
        "learning_starts": 512,
        "updates_per_step": 2.0,
        "update_interval": 5,
        "exploration_noise": 0.38,  # Ornstein-Uhlenbeck noise with theta 0.15 and sigma 0.2
        "noise_correlation": 0.85,
        "total_timesteps": 1_000_000,
        "eval_frequency": 10_000,
    },
}


class Batch(NamedTuple):
    obs: Tensor  # [batch, obs]: every agent's, concatenated
    action: Tensor  # [batch, action]: likewise
    reward: Tensor  # [batch, agents]: the discounted sum of k <= n_step rewards
    discount: Tensor  # [batch, agents]: gamma^k, or 0 if the agent terminated
    next_obs: Tensor  # [batch, obs]: k steps later


class ReplayBuffer:
    """A ring buffer of n-step transitions. Each is stored after its first step, and extended by the next n - 1."""

    def __init__(self, envs: trot.Envs, args: Args, device: torch.device) -> None:
        self.device = device
        if args.buffer_size < args.n_step * envs.num_envs:
            raise trot.TrotError("--buffer-size must be at least --n-step times --num-envs")
        agent_count = len(envs.agents)
        capacity = min(args.buffer_size, args.total_timesteps + envs.num_envs)
        row_bytes = 4 * (2 * envs.obs_size + envs.action_size + agent_count * (args.n_step + 1) + 1)
        trot.require_memory(capacity * row_bytes, f"--buffer-size {args.buffer_size:,}")
        trot.require_memory(args.batch_size * 48 * sum(args.hidden_sizes), f"--batch-size {args.batch_size:,}")

        self.obs = np.zeros((capacity, envs.obs_size), np.float32)
        self.action = np.zeros((capacity, envs.action_size), np.float32)
        self.rewards = np.zeros((capacity, agent_count, args.n_step), np.float32)
        self.step_counts = np.zeros((capacity, 1), np.float32)
        self.terminated = np.zeros((capacity, agent_count), bool)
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
        self.rewards[rows, :, offsets], self.step_counts[rows, 0] = transition.reward[envs], offsets + 1
        # A truncation is not a termination: the target still bootstraps from the final observation.
        self.terminated[rows], self.next_obs[rows] = transition.terminated[envs], transition.next_obs[envs]

    def sample(self, batch_size: int, gamma: float) -> Batch:
        rows = self.rng.integers(len(self), size=batch_size)
        reward = self.rewards[rows] @ gamma ** np.arange(self.rewards.shape[2], dtype=np.float32)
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
    """One agent's policy. Of the concatenated observations, it reads only its own columns."""

    def __init__(self, agent: trot.Agent, args: Args) -> None:
        super().__init__()
        self.columns = agent.obs
        self.hidden_layers = build_mlp(agent.obs_size, args.hidden_sizes, layer_norm=False, activation="relu")
        self.head = nn.Linear(args.hidden_sizes[-1], agent.action_size)

    def forward(self, obs: Tensor, return_pre_tanh: bool = False) -> Tensor | tuple[Tensor, Tensor]:
        pre_tanh = self.head(self.hidden_layers(obs[:, self.columns]))  # [batch, this agent's action]
        action = pre_tanh.tanh()
        return (action, pre_tanh) if return_pre_tanh else action


class Critic(nn.Module):
    """One agent's value, given what all of them observe and do."""

    def __init__(self, envs: trot.Envs, args: Args) -> None:
        super().__init__()
        inputs = envs.obs_size + (0 if args.late_action else envs.action_size)
        width, *widths = args.critic_hidden_sizes or args.hidden_sizes
        options = args.critic_layer_norm, args.critic_activation
        self.input_layer = build_mlp(inputs, (width,), *options)
        width += envs.action_size if args.late_action else 0
        self.hidden_layers = build_mlp(width, tuple(widths), *options)
        self.head = nn.Linear(widths[-1] if widths else width, 1)
        self.late_action = args.late_action

    def forward(self, obs: Tensor, action: Tensor) -> Tensor:
        if self.late_action:
            hidden = torch.cat([self.input_layer(obs), action], dim=1)
        else:
            hidden = self.input_layer(torch.cat([obs, action], dim=1))
        return self.head(self.hidden_layers(hidden))  # [batch, 1]


class ParallelModules(nn.ModuleList):
    """Applies every module to the same inputs, and concatenates the outputs."""

    def forward(self, *inputs: Tensor) -> Tensor:
        return torch.cat([network(*inputs) for network in self], dim=1)


class ExplorationNoise:
    """Gaussian noise of unit variance that is correlated in time, and reinitialized for each episode."""

    def __init__(self, envs: trot.Envs, args: Args) -> None:
        self.correlation = args.noise_correlation
        self.noise = np.zeros((envs.num_envs, envs.action_size))
        self.rng = np.random.default_rng([args.seed, 1])

    def sample(self, first: np.ndarray) -> np.ndarray:
        correlation = self.correlation * ~first[:, None]
        self.noise = correlation * self.noise + np.sqrt(1 - correlation**2) * self.rng.standard_normal(self.noise.shape)
        return self.noise

    def sample_uniform(self) -> np.ndarray:
        return self.rng.uniform(-1, 1, tuple(self.noise.shape))


class MADDPG:
    def __init__(self, envs: trot.Envs, args: Args, device: torch.device) -> None:
        self.args, self.device = args, device
        self.action_columns = [agent.action for agent in envs.agents]
        critic_count = 1 if args.shared_critic else len(envs.agents)
        self.obs_normalizer = Normalizer(envs.obs_size).to(device)
        self.reward_normalizer = Normalizer(critic_count).to(device)
        self.actors = ParallelModules(Actor(agent, args) for agent in envs.agents).to(device)
        self.critics = ParallelModules(Critic(envs, args) for _ in range(critic_count)).to(device)
        self.target_actors = copy.deepcopy(self.actors).requires_grad_(False)
        self.target_critics = copy.deepcopy(self.critics).requires_grad_(False)
        # Adam treats each weight on its own, so one optimizer for all the agents is the same as one each.
        self.actor_optimizer = torch.optim.Adam(self.actors.parameters(), args.learning_rate, fused=True)
        self.critic_optimizer = torch.optim.Adam(self.critics.parameters(), args.learning_rate, fused=True)

    @property
    def policy(self) -> nn.Module:
        """Maps raw observations to actions in [-1, 1]. This is what acts, is evaluated and is exported."""
        return nn.Sequential(self.obs_normalizer, self.actors) if self.args.normalize_observations else self.actors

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
            self.reward_normalizer.update_statistics(batch.reward)
        # Rewards are scaled but not centered, since an offset would change the value of terminating.
        return batch._replace(reward=batch.reward / self.reward_normalizer.compute_root_mean_square())

    @torch.no_grad()
    def compute_target(self, batch: Batch) -> Tensor:
        next_action = self.target_actors(batch.next_obs)
        next_value = self.target_critics(batch.next_obs, next_action)
        return batch.reward + batch.discount * next_value  # [batch, critics]

    def compute_actor_loss(self, batch: Batch, index: int) -> Tensor:
        """Agent `index` uses its current policy, and the other agents keep their stored actions."""
        critic, own = self.critics[0 if self.args.shared_critic else index], self.action_columns[index]
        own_action, pre_tanh = self.actors[index](batch.obs, return_pre_tanh=True)
        saturation = F.relu(pre_tanh.abs() - SATURATION_THRESHOLD).square().mean()
        action = torch.cat([batch.action[:, : own.start], own_action, batch.action[:, own.stop :]], dim=1)
        return -critic(batch.obs, action).mean() + self.args.saturation_penalty * saturation

    @torch.no_grad()
    def update_target_networks(self) -> None:
        for network, target in [(self.actors, self.target_actors), (self.critics, self.target_critics)]:
            for param, target_param in zip(network.parameters(), target.parameters(), strict=True):
                target_param.lerp_(param, self.args.tau)
            for statistic, target_statistic in zip(network.buffers(), target.buffers(), strict=True):
                if statistic.is_floating_point():  # such as batch norm's running mean and variance
                    target_statistic.lerp_(statistic, self.args.tau)

    def update(self, batch: Batch, update_actor: bool) -> dict[str, Tensor]:
        if self.args.shared_critic:
            batch = batch._replace(reward=batch.reward.mean(1, True), discount=batch.discount.amax(1, True))
        batch = self.normalize_batch(batch)

        # Each critic regresses on its own agent's target.
        target = self.compute_target(batch)
        q1 = self.critics(batch.obs, batch.action)
        qf1_losses = (q1 - target).square().mean(0)  # [critics]
        self.critic_optimizer.zero_grad()
        qf1_losses.sum().backward()
        self.critic_optimizer.step()

        reward_scale = self.reward_normalizer.compute_root_mean_square()  # values are logged in the env's units
        logs = {
            "losses/qf1_values": q1.mean(0) * reward_scale,
            "losses/qf1_loss": qf1_losses,
        }

        # Each actor maximizes its own critic, and the target networks take a Polyak step.
        if update_actor:
            actor_losses = torch.stack([self.compute_actor_loss(batch, index) for index in range(len(self.actors))])
            self.actor_optimizer.zero_grad()
            actor_losses.sum().backward(inputs=list(self.actors.parameters()))
            self.actor_optimizer.step()
            self.update_target_networks()
            logs["losses/actor_loss"] = actor_losses
        return {tag: value.detach() for tag, value in logs.items()}


class Schedule(NamedTuple):
    learning_rate: float
    exploration_noise: float


def compute_schedule(step: int, planned_steps: int, args: Args) -> Schedule:
    """`planned_steps` is the run's original length, so that extending a run moves no value back."""
    fraction = min(step / planned_steps, 1)
    return Schedule(
        learning_rate=args.learning_rate * (1 + (args.final_lr_scale - 1) * fraction),
        exploration_noise=args.exploration_noise * (1 + (args.final_noise_scale - 1) * fraction),
    )


def count_updates_due(step: int, args: Args) -> int:
    """The total number of updates after `step` transitions."""
    step -= step % args.update_interval
    return int(max(step - max(args.learning_starts, args.num_envs), 0) * args.updates_per_step)


def train(args: Args) -> trot.RunResult:
    device = trot.setup(args)
    envs = trot.make_envs(args)  # the agents' observations and actions are concatenated, and actions are in [-1, 1]
    agent, replay, noise = MADDPG(envs, args, device), ReplayBuffer(envs, args, device), ExplorationNoise(envs, args)
    update = trot.accelerate(agent.update, args)

    with trot.Run(args, envs, policy=lambda: agent.policy, state=[agent, replay, noise]) as run:
        obs = envs.reset()
        for step in run.steps():  # progress, evaluation, checkpoints and stopping happen between steps
            schedule = compute_schedule(step, run.state.planned_steps, args)
            run.log({f"charts/{name}": value for name, value in schedule._asdict().items()})
            if is_random := step < args.learning_starts and not args.init_from:
                action = noise.sample_uniform()
            else:
                action = agent.act(obs) + schedule.exploration_noise * noise.sample(envs.first)
            envs.send(action)  # the envs simulate on another core while the agents learn

            agent.set_learning_rate(schedule.learning_rate)
            for count in range(count_updates_due(step, args), count_updates_due(step + envs.num_envs, args)):
                batch = replay.sample(args.batch_size, args.gamma)
                run.log(update(batch, update_actor=(count + 1) % args.policy_frequency == 0))

            transition, obs = envs.receive()
            replay.add(transition, is_random)
    return run.result


if __name__ == "__main__":
    trot.main(train, Args)
