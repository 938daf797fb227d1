"""Catch: a tiny pixel game, with variants in the style of the Pong set of Rusu et al. (2016).

A ball falls a row a step, straight or slanting, and bounces off the sides. The reward is 1 if it lands on
the paddle. The ball's last position is drawn too, so one picture is the whole state.
"""

import numpy as np
from gymnasium import spaces
from numba import njit

from currl.batched import BatchedEnv
from currl.envs.random import random_below, seed_streams
from currl.envs.single import SingleEnv
from currl.errors import CurrlError, check_integer
from currl.tasks import Choice, Tasks, TaskSpace

SIZE, PADDLE_WIDTH = 8, 2
STAY, LEFT, RIGHT = range(3)
# The last two look like "plain" and need the opposite actions, so they conflict with it.
VARIANTS = ("plain", "noisy", "recoloured", "v-flip", "h-flip", "flipped-controls")
PLAIN, NOISY, RECOLOURED, V_FLIP, H_FLIP, FLIPPED_CONTROLS = range(len(VARIANTS))
VARIANT, X, Y, SLANT, LAST_X, PADDLE = range(6)  # the columns of a state row
_CELL_PIXELS = 24

_BACKGROUNDS = np.zeros((len(VARIANTS), SIZE, SIZE), np.float32)
_BACKGROUNDS[NOISY] = 0.4 * np.random.RandomState(0).rand(SIZE, SIZE)  # one fixed pattern, as in the paper
_BACKGROUNDS[RECOLOURED] = 0.2
_INKS = np.tile(np.array([1, 0.5, 0.75], np.float32), (len(VARIANTS), 1))  # ball, trail, paddle
_INKS[RECOLOURED] = 0.75, 0.5, 1


@njit(cache=True)
def _draw(state: np.ndarray, picture: np.ndarray) -> None:
    variant = state[VARIANT]
    for y in range(SIZE):
        for x in range(SIZE):
            picture[y, x] = _BACKGROUNDS[variant, y, x]
    for part in range(PADDLE_WIDTH + 2):
        x, y, ink = state[PADDLE] + part, SIZE - 1, 2
        if part == PADDLE_WIDTH:
            x, y, ink = state[LAST_X], state[Y] - 1, 1
        elif part > PADDLE_WIDTH:
            x, y, ink = state[X], state[Y], 0
        x, y = SIZE - 1 - x if variant == H_FLIP else x, SIZE - 1 - y if variant == V_FLIP else y
        picture[y, x] = _INKS[variant, ink]


@njit(cache=True)
def _fall(state: np.ndarray) -> None:
    if not 0 <= state[X] + state[SLANT] < SIZE:
        state[SLANT] = -state[SLANT]
    state[LAST_X] = state[X]
    state[X] += state[SLANT]
    state[Y] += 1


@njit(cache=True)
def _reset(
    states: np.ndarray, pictures: np.ndarray, streams: np.ndarray, rows: np.ndarray, variants: np.ndarray
) -> None:
    for i, row in enumerate(rows):
        state = states[row]
        state[VARIANT], state[X], state[Y] = variants[i], random_below(streams, row, SIZE), 0
        state[SLANT] = random_below(streams, row, 3) - 1
        state[PADDLE] = random_below(streams, row, SIZE - PADDLE_WIDTH + 1)
        _fall(state)
        _draw(state, pictures[row, 0])


@njit(cache=True)
def _step(states: np.ndarray, pictures: np.ndarray, actions: np.ndarray) -> None:
    for row in range(len(states)):
        state = states[row]
        if state[Y] == SIZE - 1:  # over, and not yet reset
            continue
        move = (actions[row] == RIGHT) - (actions[row] == LEFT)
        move = -move if state[VARIANT] == FLIPPED_CONTROLS else move
        state[PADDLE] = min(max(state[PADDLE] + move, 0), SIZE - PADDLE_WIDTH)
        _fall(state)
        _draw(state, pictures[row, 0])


class BatchedCatch(BatchedEnv):
    """Actions: stay, left, right, and then `idle_actions` more that do nothing."""

    state_fields = ("states", "streams")
    observations: np.ndarray
    action_space: spaces.Discrete

    def __init__(self, n_envs: int, idle_actions: int = 0) -> None:
        self.n_envs = n_envs
        self.task_space = TaskSpace(variant=Choice(VARIANTS))
        self.observation_space = spaces.Box(0, 1, (1, SIZE, SIZE), np.float32)
        self.action_space = spaces.Discrete(3 + check_integer("idle_actions", idle_actions, 0, 10_000))
        self.observations = np.zeros((n_envs, 1, SIZE, SIZE), np.float32)
        self.states = np.zeros((n_envs, 6), np.int64)
        self.states[:, Y] = SIZE - 1
        self.streams = seed_streams(None, n_envs)
        self._read_space, self._variants = self.task_space, np.arange(len(VARIANTS))

    def seed(self, seed: int | None) -> None:
        self.streams = seed_streams(seed, self.n_envs)

    def reset(self, rows: np.ndarray, tasks: Tasks) -> None:
        if tasks.space is not self._read_space:
            self._read(tasks.space)
        variants = self._variants[tasks.codes[:, 0].astype(np.int64)]
        _reset(self.states, self.observations, self.streams, rows, variants)

    def _read(self, space: TaskSpace) -> None:
        choice = space.dimensions.get("variant")
        if len(space.dimensions) != 1 or not isinstance(choice, Choice):
            raise CurrlError(f"Catch's tasks are a choice of variants, as in {self.task_space}, not {space}.")
        self._variants = self.task_space.tasks([{"variant": name} for name in choice.values]).codes
        self._read_space, self._variants = space, self._variants[:, 0].astype(np.int64)

    def step(self, actions: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        actions, n = np.asarray(actions, np.int64).ravel(), self.action_space.n
        if len(actions) != self.n_envs or actions.min() < 0 or actions.max() >= n:
            raise CurrlError(f"Catch takes {self.n_envs} actions between 0 and {n - 1}, not {actions}.")
        _step(self.states, self.observations, actions)
        landed = self.states[:, Y] == SIZE - 1
        return _caught(self.states).astype(np.float32), landed, np.zeros(self.n_envs, bool)

    def info(self, rows: np.ndarray) -> dict[str, np.ndarray]:
        return {"is_success": _caught(self.states.take(rows, axis=0))}

    def render(self, row: int) -> np.ndarray:
        grey = (255 * self.observations[row, 0]).astype(np.uint8)
        return np.dstack([grey.repeat(_CELL_PIXELS, axis=0).repeat(_CELL_PIXELS, axis=1)] * 3)


def _caught(states: np.ndarray) -> np.ndarray:
    offsets = states[:, X] - states[:, PADDLE]
    return (states[:, Y] == SIZE - 1) & (offsets >= 0) & (offsets < PADDLE_WIDTH)


class Catch(SingleEnv):
    """`currl/Catch-v0`. Without a task, the variant is random."""

    def __init__(self, idle_actions: int = 0, render_mode: str | None = None) -> None:
        super().__init__(BatchedCatch(1, idle_actions), render_mode)
