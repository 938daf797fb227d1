"""Every teacher against uniform sampling, on seven real problems and seven simulated students."""

from collections.abc import Collection

import numpy as np
from matplotlib.figure import Figure

from currl.experiments.reproductions import Claim, Outcome, Setup
from currl.experiments.reproductions._races import BEST, RACES, RIVALS, entrants, step_limit, steps_to_solve
from currl.experiments.reproductions._running import by_seed
from currl.experiments.statistics import mean_interval
from currl.experiments.verdict import short_number
from currl.students import STUDENTS

SEEDS = 10
AUTO, UNIFORM = "auto", "uniform"
GROUPS = {"real problems": list(RACES), "simulated students": list(STUDENTS)}
LEAST_GAIN, MOST_BEHIND = 2.0, 0.85
_OURS = "no paper: currl's own target"
_QUICK_LIMITS = {"frozen-lake": 1024, "chain": 2000}

Arrivals = dict[str, dict[str, list[int | None]]]  # by problem and teacher: steps, one a seed


class Table:
    """An unsolved run counts as taking its limit, which understates any lead over it."""

    def __init__(self, arrivals: Arrivals, limits: dict[str, int]) -> None:
        self.arrivals = arrivals
        self.log_steps = {
            name: {teacher: np.log([at or limits[name] for at in runs]) for teacher, runs in by.items()}
            for name, by in arrivals.items()
        }
        self.teachers = [each for each in (*RIVALS, BEST) if self.entered(each, arrivals)]

    def entered(self, teacher: str, names: Collection[str]) -> list[str]:
        return [name for name in names if teacher in self.arrivals.get(name, ())]

    def gain(self, teacher: str, names: Collection[str], over: str = UNIFORM) -> np.ndarray:
        """How many times fewer steps it takes: the geometric mean, and its 95% interval over paired seeds."""
        by_problem = [self.log_steps[name][over] - self.log_steps[name][teacher] for name in names]
        return np.exp(mean_interval(np.mean(by_problem, axis=0)))

    def unsolved(self, teacher: str, name: str) -> int:
        return self.arrivals[name][teacher].count(None)


def _race(name: str, teacher: str, seed: int, limits: dict[str, int]) -> int | None:
    return steps_to_solve(name, teacher, seed, limits[name])


def reproduce(setup: Setup) -> Outcome:
    limits = _QUICK_LIMITS if setup.quick else {name: step_limit(name) for name in (*RACES, *STUDENTS)}
    arms = [(name, teacher) for name in limits for teacher in entrants(name)]
    if setup.quick:
        arms = [arm for arm in arms if arm[1] in (UNIFORM, AUTO, "staged", BEST)]
    return outcome(setup, by_seed(_race, arms, setup.seeds(SEEDS), limits), limits)


def outcome(setup: Setup, arrivals: Arrivals, limits: dict[str, int]) -> Outcome:
    table = Table(arrivals, limits)
    tables = [_markdown(table, table.entered(UNIFORM, names)) for names in GROUPS.values()]
    (setup.out / "table.md").write_text("\n\n".join(tables) + "\n", "utf-8")
    held_out = " and ".join(name for name, race in RACES.items() if race.held_out)
    scale = f"Seeds: {len(setup.seeds(SEEDS))}. `auto` was tuned on other seeds, and never on {held_out}."
    return Outcome(claims(table), _figure(table), scale, {"limits": limits, "steps_to_solve": arrivals})


def claims(table: Table) -> list[Claim]:
    found = []
    for group, names in GROUPS.items():
        gain = table.gain(AUTO, table.entered(AUTO, names))
        text = f"On the {group}, `auto` is at least {LEAST_GAIN:g} times as step-efficient as uniform"
        found.append(Claim(text, _OURS, _times(gain), bool(gain[0] >= LEAST_GAIN)))

    gains = {name: table.gain(AUTO, [name]) for name in table.arrivals}
    weakest = sorted(gains, key=lambda name: gains[name][1])[:3]
    found.append(
        Claim(
            f"On no problem does its whole interval lie more than {1 - MOST_BEHIND:.0%} behind uniform",
            _OURS,
            "weakest: " + "; ".join(f"{name} {_times(gains[name])}" for name in weakest),
            all(high >= MOST_BEHIND for _, _, high in gains.values()),
        )
    )
    for group, names in GROUPS.items():
        leads = {
            rival: table.gain(AUTO, shared, over=rival)
            for rival in RIVALS
            if rival != AUTO and (shared := table.entered(rival, names))
        }
        nearest = sorted(leads, key=lambda rival: leads[rival][0])[:3]
        found.append(
            Claim(
                f"On the {group}, it is ahead of every other teacher, over those that the teacher serves",
                _OURS,
                "nearest: " + "; ".join(f"{_times(leads[rival])} over {rival}" for rival in nearest),
                bool(leads[nearest[0]][0] > 1),
            )
        )
    return found


def _times(gain: np.ndarray) -> str:
    return "{:.2f}× ({:.2f} to {:.2f})".format(*gain)


def _cell(table: Table, teacher: str, name: str) -> str:
    if teacher not in table.arrivals[name]:
        return ""
    if teacher == UNIFORM:
        text = short_number(float(np.exp(table.log_steps[name][UNIFORM].mean())))
    else:
        gain = table.gain(teacher, [name])[0]
        text = f"{gain:.1f}" if gain >= 0.95 else f"{gain:.2f}"
    return f"{text} ({unsolved})" if (unsolved := table.unsolved(teacher, name)) else text


def _markdown(table: Table, names: list[str]) -> str:
    """Uniform's steps, and each other teacher's gain over it. Unsolved runs stand in brackets."""
    rows = [["Teacher", *names, "Mean", "`auto`'s lead"], ["---", *["--:"] * (len(names) + 2)]]
    for teacher in table.teachers:
        if entered := table.entered(teacher, names):
            means = table.gain(teacher, entered)[0], table.gain(AUTO, entered, over=teacher)[0]
            label = teacher if teacher == BEST else f"`{teacher}`"
            rows.append(
                [label, *(_cell(table, teacher, name) for name in names), *map("{:.1f}".format, means)]
            )
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


def _figure(table: Table) -> Figure:
    names = list(table.arrivals)
    gains = np.full((len(table.teachers), len(names)), np.nan)
    figure = Figure(figsize=(13, 8), layout="constrained")
    axes = figure.subplots()
    for row, teacher in enumerate(table.teachers):
        for name in table.entered(teacher, names):
            column = names.index(name)
            gains[row, column] = np.log2(table.gain(teacher, [name])[0])
            ink = "white" if abs(gains[row, column]) > 2.5 else "black"
            axes.text(column, row, _cell(table, teacher, name), ha="center", va="center", size=8, color=ink)
    image = axes.imshow(gains, cmap="RdBu", vmin=-4, vmax=4, aspect="auto")
    axes.axvline(len(table.entered(UNIFORM, RACES)) - 0.5, color="black")
    axes.set_xticks(range(len(names)), names, rotation=30, ha="right")
    axes.set_yticks(range(len(table.teachers)), table.teachers)
    axes.set_title("Times fewer steps than uniform, whose own steps head each column (unsolved runs)")
    figure.colorbar(image, ticks=[-4, -2, 0, 2, 4]).set_ticklabels(["1/16", "1/4", "1", "4", "16"])
    return figure
