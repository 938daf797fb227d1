"""Bob's half of the games, as a vector environment for any SB3 learner."""

from typing import Any

import numpy as np
from numba import njit

from currl.batched import BatchedEnv
from currl.envs import make_batched
from currl.envs.arena import Arena
from currl.envs.hallway import BatchedHallway
from currl.envs.hallway_arena import HallwayArena
from currl.envs.key_door_light import BatchedKeyDoorLight
from currl.envs.key_door_light_arena import KeyDoorLightArena
from currl.errors import CurrlError
from currl.methods.self_play.games import ALICE_STEPS, GameFeed, game_signals
from currl.methods.self_play.outside import OutsideArena
from currl.tasks import Tasks
from currl.teachers.self_play import SelfPlay
from currl.wrappers.batched_vec_env import BatchedVecEnv
from currl.wrappers.recipe import EnvRecipe

ARENAS: dict[type, Any] = {BatchedKeyDoorLight: KeyDoorLightArena, BatchedHallway: HallwayArena}
# Alice's rounds. Kernels need many rows to be quick; outside environments are copied once a row.
_MIN_BATCHED_ROUND, _MIN_OUTSIDE_ROUND = 512, 32


@njit(cache=True)
def _referee(
    notes: np.ndarray, bob_steps: np.ndarray, won: np.ndarray, results: tuple, max_steps: int, pay: tuple
) -> None:
    """Rewrite the results of the rows in a game: R_B = −γ·t_B, with t_B = t_max − t_A on failure."""
    rewards, terminated, truncated, met = results
    scale, win_reward = pay
    for row in range(len(notes)):
        if notes[row, ALICE_STEPS]:
            left = max_steps - notes[row, ALICE_STEPS] - bob_steps[row]
            lost = not met[row] and (left == 1 or terminated[row])
            # Bob cannot see the environment's own time limit coming. A lump sum there would be mere noise, so
            # it stays a time-out, and his value function prices the rest.
            truncated[row] = truncated[row] and not lost and not met[row]
            terminated[row] = met[row] or lost
            charged = left if lost else 1  # or ending the episode early would pay
            rewards[row] = win_reward * met[row] - scale * charged
            bob_steps[row] += left if lost or truncated[row] else 1
            won[row] = met[row]


class BobsGames(BatchedEnv):
    """Each row plays a game that `feed` has just handed out, or an ordinary episode."""

    state_fields = ("arena", "_notes", "_bob_steps", "_won")

    def __init__(self, arena: Arena, feed: GameFeed) -> None:
        self.arena, self._feed = arena, feed
        self._pay = feed.reward_scale, feed.teacher.win_reward
        self.n_envs = len(feed.all_rows)
        self.observation_space, self.action_space = arena.observation_space, arena.action_space
        self.task_space, self.target = feed.space, feed.teacher.target.spec
        self.observations = arena.observations
        self._notes = np.zeros((self.n_envs, 2), np.int64)
        self._bob_steps = np.zeros(self.n_envs, np.int64)
        self._won = np.zeros(self.n_envs, bool)

    def load_state_dict(self, state: dict) -> None:
        super().load_state_dict(state)
        self.observations = self.arena.observations

    def seed(self, seed: int | None) -> None:
        self.arena.seed(seed)

    def reset(self, rows: np.ndarray, tasks: Tasks) -> None:
        notes, states = self._feed.challenges(len(rows))
        self._notes[rows], self._bob_steps[rows] = notes, 0
        self.arena.reset(rows, tasks)
        games = notes[:, ALICE_STEPS].nonzero()[0]
        self.arena.pose(rows.take(games), states[games, 0], states[games, 1], notes[games, ALICE_STEPS])

    def step(self, actions: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        results = self.arena.step(self._feed.all_rows, actions)
        _referee(self._notes, self._bob_steps, self._won, results, self.arena.max_steps, self._pay)
        return results[:3]

    def info(self, rows: np.ndarray) -> dict[str, np.ndarray]:
        signals = game_signals(self._notes.take(rows, axis=0), self._bob_steps.take(rows))
        scores = np.where(signals["alice_steps"], self._won.take(rows), self.arena.scores(rows))
        return {"score": scores, **signals}

    def render(self, row: int) -> np.ndarray:
        return self.arena.render(row)


class SelfPlayVecEnv(BatchedVecEnv):
    """An episode's last info holds "score", "alice_steps" (0 in a target episode) and "bob_steps"."""

    batch: BobsGames
    feed: GameFeed

    def __init__(self, recipe: EnvRecipe, teacher: SelfPlay, n_envs: int, vec_env_cls: Any = None) -> None:
        if vec_env_cls is not None:
            raise CurrlError("Self-play steps its environments in this process. Leave out vec_env_cls.")
        arena = _make_arena(recipe, teacher, n_envs)
        round_size = max(
            2 * n_envs, _MIN_OUTSIDE_ROUND if isinstance(arena, OutsideArena) else _MIN_BATCHED_ROUND
        )
        feed = GameFeed(teacher, n_envs, _make_arena(recipe, teacher, round_size), round_size)
        super().__init__(BobsGames(arena, feed), feed, recipe)

    def reset(self) -> Any:
        if self.feed.started:
            self.feed.alice.forget(self.feed.playing.ids)
        return super().reset()

    def with_empty_goal(self, observations: Any) -> Any:
        """A batch of the plain environment's observations, in the form that Bob takes."""
        return self.batch.arena.with_empty_goal(observations)

    def close(self) -> None:
        self.batch.arena.close()
        self.feed.arena.close()


def _make_arena(recipe: EnvRecipe, teacher: SelfPlay, n_envs: int) -> Arena:
    batch = make_batched(recipe.env, n_envs, **recipe.env_kwargs) if recipe.apply == "options" else None
    if type(batch) in ARENAS:
        return ARENAS[type(batch)](batch, teacher.max_steps)
    return OutsideArena(recipe, teacher, n_envs)
