"""Estimates of learning progress. Each kernel takes one measurement an arm and returns the new progress.

A record starts with the arm's progress and its number of measurements; the rest is the estimate's own.
The kernels also return how many of the arms have just got their first estimate.
"""

import numpy as np
from numba import njit

from currl.teachers.grid import MEAN
from currl.teachers.kernels import prefetch

PROGRESS, MEASURED, PREVIOUS, REST = range(4)


@njit(cache=True)
def _fetch(records: np.ndarray, arms: np.ndarray) -> None:
    width = records.shape[1]
    for arm in arms:
        for column in range(0, width, 8):
            prefetch(records, arm * width + column)
        prefetch(records, arm * width + width - 1)


@njit(cache=True, error_model="numpy")
def smoothed_change(
    records: np.ndarray, arms: np.ndarray, summary: np.ndarray, rate: float, absolute: bool
) -> tuple[np.ndarray, int]:
    """Q ← Q + rate × (change in score − Q). REST counts the measurements in a row that changed nothing."""
    _fetch(records, arms)
    progress, ready = np.empty(len(arms)), 0
    for at, arm in enumerate(arms):
        change = summary[MEAN, at] - records[arm, PREVIOUS] if records[arm, MEASURED] else 0.0
        records[arm, PREVIOUS] = summary[MEAN, at]
        records[arm, MEASURED] += 1
        ready += records[arm, MEASURED] == 2
        records[arm, REST] = 0 if change else records[arm, REST] + 1
        estimate = records[arm, PROGRESS] + rate * (change - records[arm, PROGRESS])
        # A mere decay never reaches 0, so a mastered task would outrank every unsolved one for good.
        records[arm, PROGRESS] = estimate = 0.0 if records[arm, REST] * rate >= 1 else estimate
        progress[at] = abs(estimate) if absolute else estimate
    return progress, ready


@njit(cache=True, error_model="numpy")
def smoothed_slope(
    records: np.ndarray, arms: np.ndarray, summary: np.ndarray, window: int, rate: float, absolute: bool
) -> tuple[np.ndarray, int]:
    """Q ← Q + rate × (slope − Q) after each `window` measurements. PREVIOUS is the first, REST the slope."""
    _fetch(records, arms)
    progress, ready = np.empty(len(arms)), 0
    for at, arm in enumerate(arms):
        step = int(records[arm, MEASURED]) % window
        if step == 0:
            records[arm, PREVIOUS], records[arm, REST] = summary[MEAN, at], 0.0
        leverage = (step - (window - 1) / 2) * 12 / (window * (window * window - 1.0))
        records[arm, REST] += leverage * (summary[MEAN, at] - records[arm, PREVIOUS])
        records[arm, MEASURED] += 1
        ready += records[arm, MEASURED] == window
        if step == window - 1:
            slope = records[arm, REST]
            records[arm, PROGRESS] += (rate if slope else 1.0) * (slope - records[arm, PROGRESS])
        progress[at] = abs(records[arm, PROGRESS]) if absolute else records[arm, PROGRESS]
    return progress, ready


@njit(cache=True, error_model="numpy")
def window_slope(
    records: np.ndarray, arms: np.ndarray, summary: np.ndarray, window: int, now: float, absolute: bool
) -> tuple[np.ndarray, int]:
    """The slope of the last scores against time, times their mean gap. REST holds (time, score) pairs."""
    _fetch(records, arms)
    progress, ready = np.empty(len(arms)), 0
    for at, arm in enumerate(arms):
        slot = REST + 2 * (int(records[arm, MEASURED]) % window)
        records[arm, slot], records[arm, slot + 1] = now, summary[MEAN, at]
        records[arm, MEASURED] += 1
        ready += records[arm, MEASURED] == 2
        count = min(int(records[arm, MEASURED]), window)
        span = times = squares = scores = products = 0.0
        for slot in range(REST, REST + 2 * count, 2):
            time, score = records[arm, slot] - now, records[arm, slot + 1] - summary[MEAN, at]
            span = max(span, -time)
            times, squares = times + time, squares + time * time
            scores, products = scores + score, products + time * score
        if count > 1:
            slope = (count * products - times * scores) / (count * squares - times * times)
            records[arm, PROGRESS] = slope * span / (count - 1)
        progress[at] = abs(records[arm, PROGRESS]) if absolute else records[arm, PROGRESS]
    return progress, ready


@njit(cache=True, error_model="numpy")
def largest_change(
    records: np.ndarray, arms: np.ndarray, summary: np.ndarray, window: int, absolute: bool
) -> tuple[np.ndarray, int]:
    """The largest of the last changes in score, which REST holds."""
    _fetch(records, arms)
    progress, ready = np.empty(len(arms)), 0
    for at, arm in enumerate(arms):
        changes = int(records[arm, MEASURED])
        if changes:
            change = summary[MEAN, at] - records[arm, PREVIOUS]
            records[arm, REST + (changes - 1) % window] = abs(change) if absolute else change
        records[arm, PREVIOUS] = summary[MEAN, at]
        records[arm, MEASURED] += 1
        ready += changes == 1
        largest = records[arm, REST]
        for slot in range(REST + 1, REST + min(changes, window)):
            largest = max(largest, records[arm, slot])
        progress[at] = records[arm, PROGRESS] = largest
    return progress, ready
