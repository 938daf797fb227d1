"""Puts scores back in the order in which their tasks were handed out.

Side by side, short episodes end first. Where success ends an episode, the first hundred results of 256
environments are all successes, whatever the true rate. In hand-out order they are a fair sample.
"""

import math

import numpy as np
from numba import njit

from currl.state import State, Stateful

MOST_HELD = 16_384


class InOrder(Stateful):
    """Holds a score until those of all earlier ids have come.

    Feedback may never come, so everything is let go once `patience` scores are held for each gap (a run of
    missing ids): too few are then missing to matter. A score that comes after that passes straight through.
    """

    state_fields = ("next_id", "gaps", "issued", "burst")

    def __init__(self) -> None:
        self.issued = 0  # by the teacher, at the last `add`
        self.burst = 1  # the most tasks handed out between two calls, which bounds the episodes under way
        self.restart(0)

    def restart(self, first_id: int) -> None:
        self.next_id = first_id
        self.held = np.zeros((0, 2))  # ids and their scores, by rising id
        self.gaps = 0

    def add(self, results: np.ndarray, issued: int, patience: int) -> list[float]:
        """The scores now due, given (n, 2) ids and scores. NaN fills the place of one that does not count."""
        self.burst, self.issued = max(self.burst, issued - self.issued), issued
        if len(results) > 1:
            results = results.take(results[:, 0].argsort(kind="stable"), axis=0)
        merged = _merge(self.held, results, self.next_id, issued, self.burst, patience)
        due, self.held, self.next_id, self.gaps = merged
        return due.tolist()

    def state_dict(self) -> State:
        ids, scores = self.held.T.tolist()
        plain = {
            "ids": list(map(int, ids)),
            "scores": [None if math.isnan(each) else each for each in scores],
        }
        return {**super().state_dict(), **plain}

    def load_state_dict(self, state: State) -> None:
        super().load_state_dict({name: state[name] for name in self.state_fields})
        self.held = np.array([state["ids"], state["scores"]], np.float64).T[np.argsort(state["ids"])].copy()


@njit(cache=True)
def _merge(
    held: np.ndarray, new: np.ndarray, next_id: int, issued: int, burst: int, patience: int
) -> tuple[np.ndarray, np.ndarray, int, int]:
    """The due scores, the results still held, the next id, and the gaps. Both arrays come sorted."""
    scores, waiting = np.empty(len(held) + len(new)), np.empty((len(held) + len(new), 2))
    due = waits = gaps = old = fresh = 0
    while old + fresh < len(scores):
        if fresh == len(new) or (old < len(held) and held[old, 0] <= new[fresh, 0]):
            task_id, score, old = held[old, 0], held[old, 1], old + 1
        else:
            task_id, score, fresh = new[fresh, 0], new[fresh, 1], fresh + 1
        last = waiting[waits - 1, 0] if waits else next_id
        if last < task_id < issued:
            gaps += not waits or task_id > last + 1
            waiting[waits, 0], waiting[waits, 1], waits = task_id, score, waits + 1
        else:  # its turn, or late, or told twice, or never handed out
            next_id += task_id == next_id
            scores[due], due = score, due + (score == score)
    if waits and waits >= min(patience * min(gaps, burst), MOST_HELD):
        for row in range(waits):
            scores[due], due = waiting[row, 1], due + (waiting[row, 1] == waiting[row, 1])
        next_id, waits, gaps = int(waiting[waits - 1, 0]) + 1, 0, 0
    return scores[:due], waiting[:waits], next_id, gaps
