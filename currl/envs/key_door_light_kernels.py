"""The rules of key-door-light, written once for its single and batched forms."""

import numpy as np
from numba import njit

from currl.envs.random import random_below

# The columns of a state row. An object's column holds its x, and the next one its y.
AGENT, LIGHT, KEY, DOOR, FLAG = 0, 2, 4, 6, 8
SIZE, WALL_AXIS, LIT, OPEN, TIME = 10, 11, 12, 13, 14  # the wall lies where that axis equals the door's
STATE_WIDTH = 15

UP, DOWN, LEFT, RIGHT, TOGGLE = range(5)
MIN_SIZE, MAX_SIZE = 5, 60
STEPS_PER_CELL = 6
# Sign and size of x and y for the light switch, key switch, door and flag; then lit, open and time.
OBSERVATION_WIDTH = 19


@njit(cache=True, inline="always")
def is_at(states: np.ndarray, row: int, first: int, second: int) -> bool:
    return states[row, first] == states[row, second] and states[row, first + 1] == states[row, second + 1]


@njit(cache=True)
def observe(states: np.ndarray, row: int, observations: np.ndarray) -> None:
    lit = states[row, LIT]
    scale = np.float32(1.0) / np.float32(states[row, SIZE])
    for item in range(4):
        visible = 1 if item == 0 else lit
        for axis in range(2):
            offset = visible * (states[row, LIGHT + 2 * item + axis] - states[row, AGENT + axis])
            observations[row, 4 * item + axis] = (offset > 0) - (offset < 0)
            observations[row, 4 * item + 2 + axis] = offset * scale
    observations[row, 16] = lit
    observations[row, 17] = lit * states[row, OPEN]
    observations[row, 18] = min(states[row, TIME] / (STEPS_PER_CELL * states[row, SIZE]), 1.0)


@njit(cache=True)
def reset(
    states: np.ndarray, streams: np.ndarray, observations: np.ndarray, rows: np.ndarray, tasks: np.ndarray
) -> bool:
    """Lay out `rows` for `tasks`, (k, 3): size, door, dark. False, and no change, if a size is invalid."""
    for i in range(len(rows)):
        if not MIN_SIZE <= tasks[i, 0] <= MAX_SIZE:
            return False
    for i in range(len(rows)):
        row, size = rows[i], int(tasks[i, 0])
        axis = random_below(streams, row, 2)
        wall = 1 + random_below(streams, row, size - 2)
        starts_before_wall = random_below(streams, row, 2) == 0
        states[row, DOOR + axis] = wall
        states[row, DOOR + 1 - axis] = random_below(streams, row, size)
        for item in (AGENT, LIGHT, KEY, FLAG):
            before_wall = starts_before_wall != (item == FLAG)
            first, depth = (0, wall) if before_wall else (wall + 1, size - 1 - wall)
            taken = True
            while taken:
                states[row, item + axis] = first + random_below(streams, row, depth)
                states[row, item + 1 - axis] = random_below(streams, row, size)
                taken = False
                for earlier in range(AGENT, item, 2):
                    taken = taken or is_at(states, row, item, earlier)
        states[row, SIZE] = size
        states[row, WALL_AXIS] = axis
        states[row, OPEN] = tasks[i, 1] == 0
        states[row, LIT] = tasks[i, 2] == 0
        states[row, TIME] = 0
        observe(states, row, observations)
    return True


@njit(cache=True)
def act(states: np.ndarray, row: int, action: int) -> None:
    states[row, TIME] += 1
    if action == TOGGLE:
        if is_at(states, row, AGENT, LIGHT):
            states[row, LIT] ^= 1
        elif states[row, LIT] and is_at(states, row, AGENT, KEY):
            states[row, OPEN] ^= 1
        return
    x = states[row, AGENT] + (action == RIGHT) - (action == LEFT)
    y = states[row, AGENT + 1] + (action == DOWN) - (action == UP)
    on_door_column, on_door_row = x == states[row, DOOR], y == states[row, DOOR + 1]
    in_wall = on_door_row if states[row, WALL_AXIS] else on_door_column
    through_door = on_door_column and on_door_row and states[row, OPEN] == 1
    if 0 <= x < states[row, SIZE] and 0 <= y < states[row, SIZE] and (through_door or not in_wall):
        states[row, AGENT], states[row, AGENT + 1] = x, y


@njit(cache=True)
def step(
    states: np.ndarray,
    observations: np.ndarray,
    actions: np.ndarray,
    rewards: np.ndarray,
    terminated: np.ndarray,
    truncated: np.ndarray,
) -> bool:
    """Step every row, filling the last three arrays. False, and no change, if an action is invalid."""
    if len(actions) != len(states):
        return False
    for action in actions:
        if not UP <= action <= TOGGLE:
            return False
    for row in range(len(states)):
        act(states, row, actions[row])
        observe(states, row, observations)
        at_flag = is_at(states, row, AGENT, FLAG)
        rewards[row] = at_flag
        terminated[row] = at_flag
        truncated[row] = not at_flag and states[row, TIME] >= STEPS_PER_CELL * states[row, SIZE]
    return True


@njit(cache=True)
def reached_flag(states: np.ndarray, rows: np.ndarray) -> np.ndarray:
    reached = np.empty(len(rows), np.bool_)
    for i in range(len(rows)):
        reached[i] = is_at(states, rows[i], AGENT, FLAG)
    return reached
