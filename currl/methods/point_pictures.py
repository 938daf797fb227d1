"""Pictures of a run on the point maze or the point mass. They show the first two dimensions."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Rectangle

from currl.envs.point import FLOOR, WALL
from currl.envs.point_worlds import World
from currl.methods.films import agent_film
from currl.teachers.labelling import LABEL_NAMES
from currl.wrappers.pictures import figure_pixels

if TYPE_CHECKING:
    from currl.methods.training import AgentTraining

LABEL_COLOURS = np.array(["#d55e00", "#0072b2", "#e6c229"])  # told apart under colour blindness too
_PANELS = 6


def point_pictures(training: AgentTraining, final: bool) -> dict[str, np.ndarray]:
    problem: Any = training.problem
    batch, teacher = problem.batch(), training.teacher
    figure = Figure(figsize=(5, 4.2), layout="constrained")
    draw_coverage(figure.subplots(), batch.world, coverage(training))
    figure.suptitle(f"Success on feasible {batch.scored}s after {training.steps:,} steps", fontsize=11)
    pictures = {"coverage": figure_pixels(figure)}
    if snapshots := getattr(teacher, "snapshots", None):
        name = "start" if "start" in teacher.space.dimensions else "goal"
        figure = Figure(figsize=(9, 6.6), layout="constrained")
        draw_proposals(
            figure.subplots(2, _PANELS // 2).ravel(), batch.world, snapshots, teacher.space.columns[name]
        )
        figure.legend(handles=label_handles(), loc="outside lower center", ncols=3, frameon=False)
        pictures[f"{name}s"] = figure_pixels(figure)
    return pictures | agent_film(training, final)


def coverage(training: AgentTraining, episodes: int = 4) -> np.ndarray:
    """The learner's success rate, over `episodes`, on each of its world's feasible points."""
    problem: Any = training.problem
    batch = problem.batch()
    points = batch.world.feasible_points
    tasks = problem.space.from_codes(np.zeros((episodes * len(points), problem.space.width)))
    tasks.codes[:, problem.space.columns[batch.scored]] = points.repeat(episodes, axis=0)
    return training.evaluate(tasks, 0)[0].reshape(len(points), -1).mean(axis=1)


def draw_coverage(axes: Axes, world: World, success: np.ndarray) -> None:
    _draw_world(axes, world)
    x, y = world.feasible_points[:, :2].T
    dots = axes.scatter(
        x, y, c=success, vmin=0, vmax=1, s=min(900_000 / len(x) ** 1.8, 90), marker="s", linewidths=0
    )
    axes.figure.colorbar(dots, ax=axes, shrink=0.8, label="success rate")
    axes.set_title(f"coverage {success.mean():.0%}", fontsize=10)


def draw_proposals(panels: Any, world: World, snapshots: list[dict[str, Any]], columns: slice) -> None:
    """A panel each for rounds from the first to the last, the early ones closer together."""
    chosen = np.unique((np.linspace(0, 1, len(panels)) ** 1.5 * (len(snapshots) - 1)).round().astype(int))
    for axes, snapshot in zip(panels, [snapshots[at] for at in chosen], strict=False):
        _draw_world(axes, world)
        x, y = snapshot["codes"][:, columns][:, :2].T
        axes.scatter(x, y, c=LABEL_COLOURS[snapshot["labels"]], s=11, linewidths=0)
        axes.set_title(f"round {snapshot['round'] + 1}", fontsize=10)
    for axes in panels[len(chosen) :]:
        axes.set_axis_off()


def label_handles() -> list[Line2D]:
    pairs = zip(LABEL_NAMES, LABEL_COLOURS, strict=True)
    return [Line2D([], [], marker="o", linestyle="", color=colour, label=name) for name, colour in pairs]


def _draw_world(axes: Axes, world: World) -> None:
    axes.set(xlim=world.goal_range, ylim=world.goal_range, aspect="equal", xticks=[], yticks=[])
    axes.set_facecolor(tuple(np.array(WALL) / 255))
    for low, high in world.rooms[:, :, :2]:
        axes.add_patch(Rectangle(low, *(high - low), color=tuple(np.array(FLOOR) / 255), zorder=0))
