"""The learning rate, exploration noise and discount over the course of a run."""

import pytest
from harness import SCRIPTS, read_scalars

WITH_WARMUP = pytest.mark.parametrize("script", [name for name in SCRIPTS if name != "maddpg_tennis"], indirect=True)


def compute_schedules(script, steps, **flags):
    args = script.parse_args(**flags)
    gamma = [args.gamma] if hasattr(args, "get_gamma") else []
    return [script.module.compute_schedule(step, args.total_timesteps, *gamma, args) for step in steps]


@pytest.mark.parametrize(
    ("anneal_steps", "expected"), [(200, [2, 1.5, 1, 1]), (None, [2, 1.75, 1.5, 1]), (1000, [2, 1.75, 1.5, 1])]
)
def test_annealing_ends_after_its_steps_or_with_the_run(td3, anneal_steps, expected):
    flags = {"learning_rate": 2, "final_lr_scale": 0.5, "gamma": 0.9, "anneal_steps": str(anneal_steps)}
    schedules = compute_schedules(td3, (0, 100, 200, 400), total_timesteps=400, **flags)
    assert [each.learning_rate for each in schedules] == pytest.approx(expected)


@WITH_WARMUP
def test_discount_warms_up_within_a_quarter_of_the_run(script):
    def compute_gammas(gamma_warmup=500, **flags):
        schedules = compute_schedules(script, (0, 50, 100, 200), gamma=0.9, gamma_warmup=gamma_warmup, **flags)
        return [each.gamma for each in schedules]

    rising = pytest.approx([0.9**5, 0.9 ** (5**0.5), 0.9, 0.9])
    assert compute_gammas(total_timesteps=400) == rising
    assert compute_gammas(total_timesteps=10_000, gamma_warmup=100) == rising
    assert compute_gammas(gamma_warmup=0) == compute_gammas(init_from="run") == [0.9] * 4


@pytest.mark.slow
def test_extending_a_run_moves_no_schedule_back(script):
    run = script.train(gamma=0.9, **script.filter_supported_flags(updates_per_step=0.01, update_epochs=1))
    for total_timesteps in (200, 1200):
        script.resume(run, total_timesteps=total_timesteps)
    tag = "charts/learning_rate" if script.name == "sac_continuous" else "charts/exploration_noise"
    values = [value for _, value in read_scalars(run, tag)]
    assert values == sorted(values, reverse=True) and values[-1] == values[1] < values[0]
    if not script.multi_agent:
        assert [value for _, value in read_scalars(run, "charts/gamma")] == pytest.approx([0.9] * 12)
