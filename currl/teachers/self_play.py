"""Asymmetric self-play (Sukhbaatar et al., 2018): Alice sets Bob a task by doing it herself.

This is the part that needs no environment: which episodes are games, the rules' settings, and the tally.
`currl.methods.self_play` adds the players. Departures: they learn by PPO, the rewards' scale defaults
to 1 / max_steps, and some games hide their goal.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np

from currl.errors import CurrlError, check_integer, check_number, unknown
from currl.tasks import Region, RegionSpec, Tasks, TaskSpace
from currl.teacher import Teacher

ALICE = 1  # the `player` of a task on which she opens a game
MAX_GAME_STEPS = 1_000_000
_MODES = ("repeat", "reverse")
_ALICES = ("learned", "random")
_MEMORY_EPISODES = 2000  # of the running means
_GAME_MEANS = ("alice_steps", "bob_steps", "bob_success", "objects_touched")


def alice_rewards(alice_steps: np.ndarray, bob_steps: np.ndarray, scale: float) -> np.ndarray:
    """R_A = γ·max(0, t_B − t_A), which is highest for the simplest task that Bob cannot do."""
    return scale * np.maximum(0, bob_steps - alice_steps)


class SelfPlay(Teacher):
    """Alice acts until she stops; then Bob, the learner, must repeat or reverse what she did.

    `target_share` of the episodes are ordinary ones on the target. The rest are games, on tasks from
    `games`, in which both players share `max_steps`; the environment has defaults for those two.
    `alice="random"` is the control, and `alice_options` are her learning settings. On outside environments,
    Bob is not shown the goal in `hidden_share` of the games. `win_reward`, which the paper lacks, pays him
    for a won game: where games look like target episodes, they should also pay alike.
    """

    vec_env_builder = "currl.methods.self_play.bob:SelfPlayVecEnv"  # what `make_vec_env` makes for it
    needs = ("alice_steps", "bob_steps", "objects_touched")  # alice_steps is 0 in a target episode
    state_fields = ("games_played", "target_episodes", "_recent")

    def __init__(
        self,
        space: TaskSpace,
        *,
        seed: int | None = None,
        target: RegionSpec = None,
        mode: str = "repeat",
        target_share: float = 0.2,
        alice: str = "learned",
        games: RegionSpec = None,
        max_steps: int | None = None,
        reward_scale: float | None = None,
        win_reward: float = 0.0,
        hidden_share: float = 0.35,
        alice_options: Mapping[str, Any] | None = None,
    ) -> None:
        super().__init__(space, seed=seed, target=target)
        if mode not in _MODES:
            raise unknown("self-play mode", mode, _MODES)
        if alice not in _ALICES:
            raise unknown("kind of Alice", alice, _ALICES)
        if not isinstance(alice_options, Mapping | None):
            raise CurrlError(
                f"alice_options must be a dict, such as {{'ent_coef': 0.01}}, not {alice_options!r}."
            )
        self.mode, self.alice, self.alice_options = mode, alice, dict(alice_options or {})
        self.target_share = check_number("target_share", target_share, 0, 1)
        self.win_reward = check_number("win_reward", win_reward, 0)
        self.hidden_share = check_number("hidden_share", hidden_share, 0, 1)
        self.games = Region(space, games)
        self.max_steps = (
            None if max_steps is None else check_integer("max_steps", max_steps, 3, MAX_GAME_STEPS)
        )
        self.reward_scale = None if reward_scale is None else check_number("reward_scale", reward_scale, 1e-9)
        self.games_played = 0
        self.target_episodes = 0
        self._recent = np.zeros(
            3 + len(_GAME_MEANS)
        )  # fading sums: target episodes, their scores, games, ...

    def propose(self, n: int) -> Tasks:
        is_game = self.rng.random(n) >= self.target_share
        tasks = self.target.sample(n, self.rng)
        tasks.codes[is_game] = self.games.sample(n, self.rng).codes[is_game]
        return tasks.marked(player=ALICE * is_game)

    def observe(self, tasks: Tasks, scores: np.ndarray, **signals: Any) -> None:
        alice_steps, bob_steps, touched = (signals[name] for name in self.needs)
        is_game = alice_steps > 0
        games = int(np.count_nonzero(is_game))
        self.games_played += games
        self.target_episodes += len(scores) - games
        game_sums = np.array((alice_steps, bob_steps, scores, touched)) @ is_game
        self._recent *= (1 - 1 / _MEMORY_EPISODES) ** len(scores)
        self._recent += (len(scores) - games, scores @ ~is_game, games, *game_sums.tolist())

    def metrics(self) -> dict[str, float]:
        targets, target_scores, games, *game_sums = self._recent.tolist()
        metrics: dict[str, float] = {"games": self.games_played, "target_episodes": self.target_episodes}
        if targets:
            metrics["target_score"] = target_scores / targets
        if games:
            metrics |= {name: total / games for name, total in zip(_GAME_MEANS, game_sums, strict=True)}
        return metrics

    def status(self) -> str:
        means = self.metrics()
        if "alice_steps" not in means:
            return ""
        return f"Alice takes {means['alice_steps']:.1f} steps; Bob wins {means['bob_success']:.0%}"
