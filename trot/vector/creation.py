"""`trot.make_envs`: creates the training envs in the form that the script expects."""

from trot.vector.shared_policy import SharedPolicyEnvs
from trot.vector.vector_env import EnvArgs, Envs


def make_envs(args: EnvArgs, step_here: bool = False) -> Envs:
    """`step_here` steps some built-in envs in this process, for a script that would only wait while they step.

    If agents share one policy, `args.num_envs` counts agents, and is rounded up in place to fill the last instance.
    Scripts rely on its being equal to `envs.num_envs`.
    """
    envs = Envs(args, step_here)
    if envs.agents and not args.multi_agent:
        envs = SharedPolicyEnvs(envs)
        args.num_envs = envs.num_envs
    return envs
