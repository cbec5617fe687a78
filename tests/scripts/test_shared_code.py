"""The parts that the scripts repeat are identical, except for the differences that are listed here."""

import ast
import dataclasses
import itertools
from collections import defaultdict

from harness import SCRIPTS, Script

TD3, DDPG, SAC, PPO, MADDPG = SCRIPTS
ALGORITHM = "the algorithms differ"
# For each definition, the groups of scripts that share a version, and why there is more than one group.
ALL_DIFFER = ALGORITHM, [TD3], [DDPG], [SAC], [PPO], [MADDPG]
OFF_POLICY_DIFFER = ALGORITHM, [TD3], [DDPG], [SAC], [MADDPG]
DIFFERENCES = {
    "Args.check": ALL_DIFFER,
    "Args.planned_updates": ("PPO updates after each rollout", [TD3, DDPG, SAC, MADDPG], [PPO]),
    "ReplayBuffer.__init__": ("MADDPG stores a reward for each agent", [TD3, DDPG, SAC], [MADDPG]),
    "ReplayBuffer.add": ("MADDPG stores a reward for each agent", [TD3, DDPG, SAC], [MADDPG]),
    "ReplayBuffer.sample": ("MADDPG samples uniformly", [TD3, DDPG, SAC], [MADDPG]),
    "Normalizer.update_statistics": ("PPO sees each sample once", [TD3, DDPG, SAC, MADDPG], [PPO]),
    "build_mlp": ("DDPG has batch norm, and PPO orthogonal weights", [TD3, SAC, MADDPG], [DDPG], [PPO]),
    "Actor.__init__": ALL_DIFFER,
    "Actor.forward": (ALGORITHM, [TD3, DDPG], [SAC], [PPO], [MADDPG]),
    "Critic.__init__": (ALGORITHM, [TD3, SAC], [DDPG], [PPO], [MADDPG]),
    "Critic.forward": (ALGORITHM, [TD3, SAC], [DDPG], [PPO], [MADDPG]),
    "ExplorationNoise.__init__": ("DDPG's and MADDPG's noise is correlated", [TD3, SAC], [DDPG], [PPO], [MADDPG]),
    "ExplorationNoise.sample": ("DDPG's and MADDPG's noise is correlated", [TD3, SAC], [DDPG, MADDPG], [PPO]),
    "ExplorationNoise.sample_uniform": ("MADDPG does not repeat random actions", [TD3, DDPG, SAC], [MADDPG]),
    "Agent.__init__": ALL_DIFFER,
    "Agent.policy": (ALGORITHM, [TD3, DDPG], [SAC], [PPO], [MADDPG]),
    "Agent.act": ("SAC and PPO sample their actions", [TD3, DDPG, MADDPG], [SAC], [PPO]),
    "Agent.set_learning_rate": ("the optimizers and their flags differ", [TD3], [DDPG, MADDPG], [SAC], [PPO]),
    "Agent.normalize_batch": ("MADDPG's scale is per agent, and fits no support", [TD3, DDPG, SAC], [MADDPG]),
    "Agent.compute_target": OFF_POLICY_DIFFER,
    "Agent.compute_actor_loss": OFF_POLICY_DIFFER,
    "Agent.update_target_networks": OFF_POLICY_DIFFER,
    "Agent.update": ALL_DIFFER,
    "compute_schedule": ALL_DIFFER,
    "count_updates_due": ("MADDPG has --update-interval", [TD3, DDPG, SAC], [MADDPG]),
    "train": ALL_DIFFER,
}


def parse_definitions(name):
    """The syntax tree of each function, method and numeric constant, in source order."""
    definitions = {}
    for node in ast.parse(Script(name).path.read_text()).body:
        if isinstance(node, ast.FunctionDef):
            definitions[node.name] = ast.dump(node)
        elif isinstance(node, ast.Assign) and isinstance(node.value, ast.Constant):
            definitions[node.targets[0].id] = ast.dump(node)
        elif isinstance(node, ast.ClassDef):
            owner = "Agent" if node.name.isupper() else node.name
            methods = [each for each in node.body if isinstance(each, ast.FunctionDef)]
            definitions |= {f"{owner}.{method.name}": ast.dump(method) for method in methods}
    return definitions


def test_repeated_definitions_differ_only_as_listed():
    versions = defaultdict(lambda: defaultdict(list))
    for script in SCRIPTS:
        for name, tree in parse_definitions(script).items():
            versions[name][tree].append(script)
    actual = {name: list(groups.values()) for name, groups in versions.items() if len(groups) > 1}
    assert actual == {name: groups for name, (_, *groups) in DIFFERENCES.items()}


def test_repeated_definitions_are_in_the_same_order():
    for first, second in itertools.combinations(map(parse_definitions, SCRIPTS), 2):
        assert [name for name in first if name in second] == [name for name in second if name in first]


def test_repeated_flags_have_the_same_type():
    types = defaultdict(set)
    for script in SCRIPTS:
        for field in dataclasses.fields(Script(script).module.Args):
            types[field.name].add(field.type)
    # TD3's and SAC's --gamma may be None, and PPO's Gaussian needs a standard deviation above 0.
    assert {name for name, each in types.items() if len(each) > 1} == {
        "gamma",
        "exploration_noise",
        "final_noise_scale",
    }
