"""The rules of the point maze and the point mass, written once for their single and batched forms.

A state row holds the position, the velocity and the goal, each with one entry a dimension, and last the time.
`walls` is a maze's (rows, columns) grid, or empty for the mass. `limits` is (2, dimensions): the low and the
high corner of that grid, or of the box that holds the mass.
"""

import math

import numpy as np
from numba import njit

TIME_STEP = 0.02
MAX_FORCE = 2.0  # what an action of 1 stands for

CELL = 2.0
BALL_RADIUS = 0.1
BALL_MASS = 100 * 4 / 3 * math.pi * BALL_RADIUS**3  # the maze's ball has a density of 100
WALL_FRICTION = 1.0
MAX_BALL_SPEED = 12.0  # more than the longest corridor allows
MAX_MASS_SPEED = 5.0
_GAP = 1e-5  # left between ball and wall, so that rounding to float32 cannot put one inside the other


@njit(cache=True, inline="always")
def touches_wall(walls: np.ndarray, limits: np.ndarray, x: float, y: float) -> bool:
    left, right = int((x - BALL_RADIUS - limits[0, 0]) / CELL), int((x + BALL_RADIUS - limits[0, 0]) / CELL)
    top, bottom = int((y - BALL_RADIUS - limits[0, 1]) / CELL), int((y + BALL_RADIUS - limits[0, 1]) / CELL)
    return walls[top, left] or walls[top, right] or walls[bottom, left] or walls[bottom, right]


@njit(cache=True)
def move(states: np.ndarray, row: int, actions: np.ndarray, walls: np.ndarray, limits: np.ndarray) -> None:
    n = limits.shape[1]
    in_maze = walls.size > 0
    mass, top_speed = (BALL_MASS, MAX_BALL_SPEED) if in_maze else (1.0, MAX_MASS_SPEED)
    for axis in range(n):
        force = MAX_FORCE * min(max(actions[row, axis], -1.0), 1.0)
        speed = states[row, n + axis] + TIME_STEP / mass * force
        states[row, n + axis] = min(max(speed, -top_speed), top_speed)
    for axis in range(n):
        speed = states[row, n + axis]
        states[row, axis] = min(max(states[row, axis] + TIME_STEP * speed, limits[0, axis]), limits[1, axis])
        if in_maze and touches_wall(walls, limits, states[row, 0], states[row, 1]):
            face = limits[0, axis] + CELL * np.rint((states[row, axis] - limits[0, axis]) / CELL)
            states[row, axis] = face - math.copysign(BALL_RADIUS + _GAP, speed)
            states[row, n + axis] = 0
            # Coulomb friction: the blow that stops the ball also brakes its slide along the wall.
            slide = states[row, n + 1 - axis]
            states[row, n + 1 - axis] -= math.copysign(min(abs(slide), WALL_FRICTION * abs(speed)), slide)


@njit(cache=True, inline="always")
def _observe(states: np.ndarray, row: int, motion: np.ndarray, achieved: np.ndarray) -> None:
    n = achieved.shape[1]
    for axis in range(n):
        motion[row, axis] = achieved[row, axis] = states[row, axis]
        motion[row, n + axis] = states[row, n + axis]


@njit(cache=True)
def reset(
    states: np.ndarray,
    motion: np.ndarray,
    achieved: np.ndarray,
    desired: np.ndarray,
    rows: np.ndarray,
    starts: np.ndarray,
    goals: np.ndarray,
) -> None:
    n = achieved.shape[1]
    for i, row in enumerate(rows):
        for axis in range(n):
            states[row, axis] = starts[i, axis]
            states[row, n + axis] = 0
            states[row, 2 * n + axis] = desired[row, axis] = goals[i, axis]
        states[row, 3 * n] = 0
        _observe(states, row, motion, achieved)


@njit(cache=True)
def step(
    states: np.ndarray,
    motion: np.ndarray,
    achieved: np.ndarray,
    actions: np.ndarray,
    walls: np.ndarray,
    limits: np.ndarray,
    reach: float,
    horizon: int,
    rewards: np.ndarray,
    terminated: np.ndarray,
    truncated: np.ndarray,
) -> bool:
    """Step every row, filling the last three arrays. False, and no change, if an action is NaN."""
    for action in actions.flat:
        if math.isnan(action):
            return False
    n = limits.shape[1]
    for row in range(len(states)):
        move(states, row, actions, walls, limits)
        states[row, 3 * n] += 1
        _observe(states, row, motion, achieved)
        squared_distance = 0.0
        for axis in range(n):
            squared_distance += (states[row, axis] - states[row, 2 * n + axis]) ** 2
        arrived = squared_distance < reach**2
        rewards[row] = terminated[row] = arrived
        truncated[row] = not arrived and states[row, 3 * n] >= horizon
    return True


@njit(cache=True)
def drift(states: np.ndarray, actions: np.ndarray, walls: np.ndarray, limits: np.ndarray) -> None:
    """Apply (steps, rows, dimensions) actions, with no goal and no time limit."""
    for time in range(len(actions)):
        for row in range(len(states)):
            move(states, row, actions[time], walls, limits)


@njit(cache=True, boundscheck=True)
def nearest_inside(points: np.ndarray, boxes: np.ndarray) -> np.ndarray:
    """Moves each point to the nearest place in any of the (boxes, low or high, dimensions)."""
    for point in points:
        nearest, least = 0, np.inf
        for box in range(len(boxes)):
            distance = 0.0
            for axis in range(len(point)):
                distance += (
                    min(max(point[axis], boxes[box, 0, axis]), boxes[box, 1, axis]) - point[axis]
                ) ** 2
            if distance < least:
                nearest, least = box, distance
        for axis in range(len(point)):
            point[axis] = min(max(point[axis], boxes[nearest, 0, axis]), boxes[nearest, 1, axis])
    return points
