"""What Alice did through a run, and its picture."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from currl.state import Stateful

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

MAX_PERIODS = 128
_GAMES, _ALICE_STEPS, _BOB_STEPS, _FIRST_COUNT = range(4)


class GameHistory(Stateful):
    """Sums over periods of equally many rounds. The periods double in length as a run grows."""

    state_fields = ("sums", "rounds", "period_rounds")

    def __init__(self, objects: tuple[str, ...]) -> None:
        self.objects = objects
        self.sums = np.zeros((MAX_PERIODS, _FIRST_COUNT + len(objects) + 1))
        self.rounds = 0
        self.period_rounds = 1

    def add(self, alice_steps: np.ndarray, touched: np.ndarray, metrics: dict[str, float]) -> None:
        """One round's games. Bob has yet to play them, so his steps are the teacher's running mean."""
        if self.rounds == MAX_PERIODS * self.period_rounds:
            merged = self.sums[::2] + self.sums[1::2]
            self.sums = np.concatenate([merged, np.zeros_like(merged)])
            self.period_rounds *= 2
        sums, games = self.sums[self.rounds // self.period_rounds], len(alice_steps)
        sums[:_FIRST_COUNT] += games, alice_steps.sum(), games * metrics.get("bob_steps", 0)
        sums[_FIRST_COUNT:] += np.bincount(touched, minlength=len(self.objects) + 1)
        self.rounds += 1

    def means(self) -> dict[str, np.ndarray]:
        """By period: the games so far, both players' steps, and the shares that touched 0, 1, ... objects."""
        sums = self.sums[self.sums[:, _GAMES] > 0]
        means = sums / sums[:, :1]
        return {
            "games": sums[:, _GAMES].cumsum(),
            "alice_steps": means[:, _ALICE_STEPS],
            "bob_steps": means[:, _BOB_STEPS],
            "touched": means[:, _FIRST_COUNT:],
        }

    def figure(self) -> Figure:
        from matplotlib.figure import Figure

        means, columns = self.means(), 1 + bool(self.objects)
        figure = Figure(figsize=(5 * columns, 3.4), dpi=80)
        figure.subplots_adjust(0.13 / columns, 0.15, 0.98, 0.9)
        panels = figure.subplots(1, columns, squeeze=False)[0]
        panels[0].plot(means["games"], means["alice_steps"], label="Alice")
        panels[0].plot(means["games"], means["bob_steps"], label="Bob (a failure counts in full)")
        panels[0].set(title="Episode length", xlabel="games", ylabel="steps", ylim=(0, None))
        panels[0].locator_params("x", nbins=5)
        panels[0].legend()
        if self.objects:
            draw_touched(panels[1], means["games"], means["touched"])
            panels[1].set_title(f"Objects that Alice touches ({', '.join(self.objects)})", fontsize=10)
        return figure


def draw_touched(panel: Axes, games: np.ndarray, shares: np.ndarray) -> None:
    from matplotlib import colormaps

    counts = range(shares.shape[1])
    colours = colormaps["Blues"](np.linspace(0.12, 0.95, len(counts)))
    panel.stackplot(games, shares.T, labels=map(str, counts), colors=colours)
    panel.set(xlabel="games", ylabel="share of games", ylim=(0, 1))
    panel.margins(x=0)
    panel.locator_params("x", nbins=5)
    panel.legend(loc="lower left", ncols=len(counts), fontsize=8, columnspacing=1)
