"""Key-door-light in goal-conditioned form, for self-play. Its rules are those of the ordinary kernels.

A game's goal is a visible state: a cell, the light, and the door if it is lit. The flag stands on the goal's
cell, and two more numbers say that the goal is dark, and that its door is closed. In an ordinary episode they
are 0 throughout. Nothing else marks a game: with such a mark, the entropy bonus makes Bob's target policy
uniform, and what he learns in games stays there. Departure: the paper shows a goal as a second observation.
"""

from typing import Any

import numpy as np
from gymnasium import spaces
from numba import njit

from currl.envs import key_door_light_kernels as kernels
from currl.envs.arena import Arena, StepResult
from currl.envs.key_door_light import BatchedKeyDoorLight
from currl.envs.key_door_light_kernels import AGENT, DOOR, FLAG, LIT, OBSERVATION_WIDTH, OPEN, SIZE, TIME
from currl.envs.random import random_below
from currl.errors import CurrlError
from currl.tasks import RegionSpec, Tasks, TaskSpace

MAX_STEPS = 120
GAME_SIZES = (kernels.MIN_SIZE, 12)  # on which Alice can stumble upon a switch
GOAL_DARK, GOAL_CLOSED, IN_GAME, TOUCHED = range(4)  # the columns of a game row
_SEEN_COLUMNS = 2
_TOUCHED_LIGHT, _TOUCHED_KEY, _TOUCHED_DOOR = 1, 2, 4
_FLAG_SEEN = 12  # the first of the flag's four numbers in an observation
_BITS_SET = np.array([0, 1, 1, 2, 1, 2, 2, 3])


@njit(cache=True, inline="always")
def _observe(
    states: np.ndarray, games: np.ndarray, row: int, observations: np.ndarray, max_steps: int
) -> None:
    kernels.observe(states, row, observations)
    if games[row, IN_GAME]:
        observations[row, OBSERVATION_WIDTH - 1] = states[row, TIME] / max_steps
        if games[row, GOAL_DARK]:  # a goal in the dark is known in the dark
            for axis in range(2):
                offset = states[row, FLAG + axis] - states[row, AGENT + axis]
                observations[row, _FLAG_SEEN + axis] = np.sign(offset)
                observations[row, _FLAG_SEEN + 2 + axis] = offset / states[row, SIZE]


@njit(cache=True, inline="always")
def _is_met(states: np.ndarray, games: np.ndarray, row: int) -> bool:
    if not kernels.is_at(states, row, AGENT, FLAG) or states[row, LIT] == games[row, GOAL_DARK]:
        return False
    return not states[row, LIT] or states[row, OPEN] != games[row, GOAL_CLOSED]


@njit(cache=True)
def _open(states: np.ndarray, streams: np.ndarray, rows: np.ndarray) -> None:
    """Where the door is open, Alice starts on either side of the wall."""
    for row in rows:
        if states[row, OPEN] and random_below(streams, row, 2):
            states[row, AGENT], states[row, AGENT + 1] = states[row, FLAG], states[row, FLAG + 1]


@njit(cache=True)
def _pose(
    states: np.ndarray,
    games: np.ndarray,
    observations: np.ndarray,
    rows: np.ndarray,
    starts: np.ndarray,
    goals: np.ndarray,
    clocks: np.ndarray,
    max_steps: int,
) -> None:
    for i, row in enumerate(rows):
        for column in range(kernels.STATE_WIDTH):
            states[row, column] = starts[i, column]
        states[row, FLAG], states[row, FLAG + 1] = goals[i, AGENT], goals[i, AGENT + 1]
        states[row, TIME] = clocks[i]
        games[row, IN_GAME], games[row, TOUCHED] = 1, 0
        games[row, GOAL_DARK] = not goals[i, LIT]
        games[row, GOAL_CLOSED] = goals[i, LIT] and not goals[i, OPEN]
        for column in range(_SEEN_COLUMNS):
            observations[row, OBSERVATION_WIDTH + column] = games[row, column]
        _observe(states, games, row, observations, max_steps)


@njit(cache=True)
def _clear(games: np.ndarray, observations: np.ndarray, rows: np.ndarray) -> None:
    for row in rows:
        games[row] = 0
        observations[row, OBSERVATION_WIDTH:] = 0


@njit(cache=True)
def _step(
    states: np.ndarray,
    games: np.ndarray,
    observations: np.ndarray,
    rows: np.ndarray,
    actions: np.ndarray,
    max_steps: int,
    results: tuple,
) -> bool:
    """False, and no change, if an action is invalid."""
    if len(actions) != len(rows) or actions.min() < kernels.UP or actions.max() > kernels.TOGGLE:
        return False
    rewards, terminated, truncated, met = results
    for i, row in enumerate(rows):
        was_lit, was_open = states[row, LIT], states[row, OPEN]
        kernels.act(states, row, actions[i])
        _observe(states, games, row, observations, max_steps)
        if games[row, IN_GAME]:
            games[row, TOUCHED] |= (
                _TOUCHED_LIGHT * (states[row, LIT] != was_lit)
                | _TOUCHED_KEY * (states[row, OPEN] != was_open)
                | _TOUCHED_DOOR * kernels.is_at(states, row, AGENT, DOOR)
            )
            met[i] = _is_met(states, games, row)
        else:
            rewards[i] = terminated[i] = kernels.is_at(states, row, AGENT, FLAG)
            truncated[i] = (
                not terminated[i] and states[row, TIME] >= kernels.STEPS_PER_CELL * states[row, SIZE]
            )
    return True


class KeyDoorLightArena(Arena):
    state_fields = ("batch", "games")
    objects = ("light switch", "key switch", "door")
    observations: Any

    def __init__(self, batch: BatchedKeyDoorLight, max_steps: int | None) -> None:
        self.batch = batch
        self.max_steps = max_steps or MAX_STEPS
        self.observation_space = spaces.Box(-1, 1, (OBSERVATION_WIDTH + _SEEN_COLUMNS,), np.float32)
        self.action_space = batch.action_space
        self.games = np.zeros((batch.n_envs, TOUCHED + 1), np.int32)
        self.observations = self.with_empty_goal(batch.observations)
        batch.observations = self.observations  # the ordinary kernels write the first columns

    def load_state_dict(self, state: dict) -> None:
        super().load_state_dict(state)
        self.batch.observations = self.observations

    def default_games(self, space: TaskSpace, mode: str) -> RegionSpec:
        """Bob must learn to light and to open: by repeating that, or by reversing the opposite."""
        games = {"size": GAME_SIZES, "door": mode == "repeat", "dark": mode == "repeat"}
        return games if space == self.batch.task_space else None

    def seed(self, seed: int | None) -> None:
        self.batch.seed(seed)

    def reset(self, rows: np.ndarray, tasks: Tasks) -> None:
        self.batch.reset(rows, tasks)
        _clear(self.games, self.observations, rows)

    def save(self, rows: np.ndarray) -> np.ndarray:
        return self.batch.states.take(rows, axis=0)

    def openings(self, rows: np.ndarray) -> np.ndarray:
        _open(self.batch.states, self.batch.streams, rows)
        return self.save(rows)

    def pose(self, rows: np.ndarray, starts: np.ndarray, goals: np.ndarray, clocks: np.ndarray) -> None:
        _pose(self.batch.states, self.games, self.observations, rows, starts, goals, clocks, self.max_steps)

    def already_won(self, starts: np.ndarray, goals: np.ndarray) -> np.ndarray:
        same = starts == goals
        return same[:, [AGENT, AGENT + 1, LIT]].all(axis=1) & (same[:, OPEN] | (starts[:, LIT] == 0))

    def step(self, rows: np.ndarray, actions: np.ndarray) -> StepResult:
        n = len(rows)
        results = np.zeros(n, np.float32), np.zeros(n, np.bool_), np.zeros(n, np.bool_), np.zeros(n, np.bool_)
        actions = np.asarray(actions, np.int64).ravel()
        if not _step(
            self.batch.states, self.games, self.observations, rows, actions, self.max_steps, results
        ):
            raise CurrlError(f"Key-door-light takes {n} actions between 0 and 4, not {actions}.")
        return results

    def scores(self, rows: np.ndarray) -> np.ndarray:
        return kernels.reached_flag(self.batch.states, rows).astype(np.float64)

    def touched(self, rows: np.ndarray) -> np.ndarray:
        return _BITS_SET[self.games[rows, TOUCHED]]

    def render(self, row: int) -> np.ndarray:
        return self.batch.render(row)
