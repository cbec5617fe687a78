"""Regenerates the tables of README.md and docs/results.md, and their figures, from benchmarks/results/.

python benchmarks/report.py
"""

import re
import statistics
from collections import defaultdict
from collections.abc import Iterable

import numpy as np
from experiments import (
    ABLATION_FACTORS,
    BENCHMARKS_DIRECTORY,
    CURVES_FILE,
    RUNS_FILE,
    TARGET_RETURN,
    TIME_TO_RETURN_FILE,
    Experiment,
    create_ablation,
    read_experiments,
    read_rows,
)
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from trot.utils.formatting import format_count

ROOT = BENCHMARKS_DIRECTORY.parent
PAGES = ROOT / "README.md", ROOT / "docs/results.md"
ALGORITHMS = ["TD3", "SAC", "DDPG", "PPO", "MADDPG"]
MEASURES = {"final_return": "last policy", "eval_return": "best policy", "steps": "steps", "episodes": "episodes"}
HEADLINES = {
    "td3-ant": "steps to a return of 2500",
    "sac-ant": "return after 100,000 steps",
    "ddpg-ant": "steps to a return of 2500",
    "ppo-ant": "return after 1M steps",
    "maddpg-tennis": "episodes to a score of 1.0",
}
CURVE_ENV_IDS = "AntBulletEnv-v0", "trot/Reacher-v0", "trot/Crawler-v0"
CURVE_EXPERIMENTS = {f"{name.lower()}-{task}" for name in ALGORITHMS for task in ("ant", "reacher", "crawler")}
RELEASE_MARKS = {"0.7.0": "†", "0.8.0.dev0": "‡"}  # docs/results.md says how their code differs

type Rows = list[dict[str, str]]


def group_rows(rows: Rows, column: str) -> defaultdict[str, Rows]:
    groups = defaultdict(list)
    for row in rows:
        groups[row[column]].append(row)
    return groups


def get_algorithm(experiment: Experiment) -> str:
    return experiment.script.partition("_")[0].upper()


def format_table(header: list[str], rows: Iterable[list[str]]) -> str:
    return "".join(f"| {' | '.join(cells)} |\n" for cells in [header, ["---"] * len(header), *rows])


def format_result(experiment: Experiment, runs: Rows) -> str:
    """Each seed's value. A count is one until the experiment's stopping rule was met."""
    cells = []
    for run in runs:
        value = float(run[experiment.measure])
        if experiment.measure in ("steps", "episodes"):
            text = f"{'' if int(run['stopped_early']) else 'not by '}{value:,.0f}"
        else:
            text = f"{value:.0f}" if abs(value) >= 100 else f"{value:.3g}"
        cells.append(text + RELEASE_MARKS.get(run["release"], ""))
    return "; ".join(cells) or "not run"


def format_experiments(experiments: list[Experiment], runs: dict[str, Rows], with_script: bool) -> str:
    rows = []
    for each in experiments:
        command = f"{each.script * with_script} {each.flags}".strip()
        seeds = ", ".join(run["seed"] for run in runs[each.name])
        result = format_result(each, runs[each.name])
        rows.append([each.env_id, command and f"`{command}`", MEASURES[each.measure], seeds, result, each.reference])
    return format_table(
        ["Task", "Command" if with_script else "Flags", "Measure", "Seeds", "Result", "Published"], rows
    )


def estimate_effects(levels: np.ndarray, scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each factor's effect of level 0 over level 1, and its standard error. Consecutive runs share a task."""
    design, differences = levels[1::2] - levels[::2], scores[::2] - scores[1::2]
    effects, (residual,), *_ = np.linalg.lstsq(design, differences)
    variance = residual / (len(design) - len(effects))
    return effects, np.sqrt(variance * np.linalg.inv(design.T @ design).diagonal())


def format_ablation(runs: dict[str, Rows]) -> str:
    design = create_ablation()
    references = {row["env"]: float(row["high"]) for row in read_rows(BENCHMARKS_DIRECTORY / "suite-references.csv")}
    scores = [
        statistics.fmean(float(run[each.measure]) for run in runs[each.name]) / references[each.env_id]
        for each in design
    ]
    estimates = zip(ABLATION_FACTORS, *estimate_effects(np.array([*design.values()]), np.array(scores)), strict=True)
    rows = [[factor, f"{effect:+z.2f}", f"{error:.2f}"] for factor, effect, error in estimates]
    return format_table(["The default's", "Effect", "Standard error"], rows)


def format_time_to_return() -> str:
    rows = []
    for library, points in group_rows(read_rows(TIME_TO_RETURN_FILE), "experiment").items():
        for *_, last in group_rows(points, "seed").values():
            minutes = int(last["seconds"]) / 60
            rows.append(
                [library, last["seed"], f"{int(last['step']):,}", f"{float(last['return']):.0f}", f"{minutes:.1f}"]
            )
    return format_table(["TD3 of", "Seed", "Steps", "Return", "Minutes"], rows)


def create_tables() -> dict[str, str]:
    runs, sections = group_rows(read_rows(RUNS_FILE), "experiment"), defaultdict(list)
    experiments = {each.name: each for each in read_experiments()}
    for each in experiments.values():
        sections[each.table or get_algorithm(each)].append(each)
    headlines = [
        [f"[`{each.script}`]({each.script})", each.env_id, measure, format_result(each, runs[name]), each.reference]
        for name, measure in HEADLINES.items()
        for each in [experiments[name]]
    ]
    return {name: format_experiments(sections[name], runs, name == "presets") for name in [*ALGORITHMS, "presets"]} | {
        "ablation": format_ablation(runs),
        "time_to_return": format_time_to_return(),
        "headlines": format_table(["Script", "Task", "Measure", "Each seed", "Published"], headlines),
    }


def replace_tables(text: str, tables: dict[str, str]) -> str:
    """A table follows its marker, such as `<!-- table: TD3 -->`."""
    return re.sub(r"(<!-- table: (\w+) -->\n\n)(\|.*\n)*", lambda match: match[1] + tables[match[2]], text)


def plot_seeds(axes: Axes, points: Rows, column: str, unit: float, label: str, color: int) -> None:
    curves = group_rows(points, "seed").values()
    for index, curve in enumerate(curves):
        x, y = np.array([[point[column], point["return"]] for point in curve], float).T
        legend = None if index else f"{label}, {format_count(len(curves), 'seed')}"
        axes.plot(x / unit, y, f"C{color}", linewidth=1.2, label=legend)
    axes.legend(fontsize=9)


def plot_curves(curves: dict[str, Rows]) -> Figure:
    figure = Figure((12, 3.4), layout="constrained")
    for axes, env_id in zip(figure.subplots(1, len(CURVE_ENV_IDS)), CURVE_ENV_IDS, strict=True):
        for each in read_experiments():
            if each.env_id == env_id and each.name in CURVE_EXPERIMENTS and each.name in curves:
                algorithm = get_algorithm(each)
                plot_seeds(axes, curves[each.name], "step", 1000, algorithm, ALGORITHMS.index(algorithm))
        axes.set(title=env_id, xlabel="thousands of steps", ylabel="evaluation return")
    return figure


def plot_wall_time() -> Figure:
    figure = Figure((7, 3.4), layout="constrained")
    axes = figure.add_subplot()
    curves = group_rows(read_rows(TIME_TO_RETURN_FILE), "experiment")
    for color, library in enumerate(["trot", "SBX"]):
        plot_seeds(axes, curves[library], "seconds", 60, f"{library}'s TD3", color)
    axes.axhline(TARGET_RETURN, color="gray", linestyle=":")
    axes.set(title=f"AntBulletEnv-v0 on 2 CPU cores, until a return of {TARGET_RETURN}")
    axes.set(xlabel="minutes", ylabel="return", xlim=0, ylim=0)
    return figure


def main() -> None:
    tables, curves = create_tables(), group_rows(read_rows(CURVES_FILE), "experiment")
    for page in PAGES:
        page.write_text(replace_tables(page.read_text(encoding="utf-8"), tables), encoding="utf-8")
    plot_curves(curves).savefig(ROOT / "docs/media/curves.png", dpi=90)
    plot_wall_time().savefig(ROOT / "docs/media/minutes.png", dpi=100)


if __name__ == "__main__":
    main()
