"""A mixture of diagonal Gaussians in which all the states of a trajectory share one component."""

import numpy as np
from scipy.special import softmax

from currl.state import Stateful

_VARIANCE_FLOOR = 0.01  # as a share of the data's mean variance
_ITERATIONS = 15


class TrajectoryMixture(Stateful):
    state_fields = ("weights", "means", "variances")

    def __init__(self, components: int, width: int) -> None:
        self.weights = np.full(components, 1 / components)
        self.means, self.variances = np.zeros((components, width)), np.ones((components, width))

    def log_densities(self, states: np.ndarray, squares: np.ndarray | None = None) -> np.ndarray:
        """(n, components): log q(s | z). Given a trajectory's means and mean `squares`, its mean of that."""
        states = states.astype(np.float64)
        precisions = 1 / self.variances
        constants = (self.means**2 * precisions + np.log(2 * np.pi * self.variances)).sum(axis=1)
        squares = states**2 if squares is None else squares
        return states @ (self.means * precisions).T - 0.5 * (squares @ precisions.T + constants)

    def rewards(self, states: np.ndarray, reward_lambda: float) -> np.ndarray:
        """(n, components): λ log q(s | z) − log q(s)."""
        densities = self.log_densities(states)
        joint = densities + np.log(self.weights)
        top = joint.max(axis=1, keepdims=True)
        return reward_lambda * densities - top - np.log(np.exp(joint - top).sum(axis=1, keepdims=True))

    def fit(self, trajectories: np.ndarray, labels: np.ndarray) -> np.ndarray:
        """EM on (n, steps, width) states, from a first guess at their components. Returns the last guess."""
        trajectories = trajectories.astype(np.float64)
        means, squares = trajectories.mean(axis=1), np.square(trajectories).mean(axis=1)
        floor = _VARIANCE_FLOOR * trajectories.var(axis=(0, 1)).mean() + 1e-9
        shares = labels[:, None] == np.arange(len(self.weights))
        for _ in range(_ITERATIONS):
            shares = shares + 0.01 / len(shares)  # so that an empty component becomes the whole data
            counts = shares.sum(axis=0)[:, None]
            self.weights, self.means = counts.ravel() / counts.sum(), shares.T @ means / counts
            self.variances = shares.T @ squares / counts - self.means**2 + floor
            fits = trajectories.shape[1] * self.log_densities(means, squares)
            shares = softmax(fits + np.log(self.weights), axis=1)
        return shares.argmax(axis=1)
