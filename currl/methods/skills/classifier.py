"""A small network that tells skills apart by single states."""

from itertools import pairwise
from typing import Any

import numpy as np
import torch
from torch import nn
from torch.optim.adam import adam

from currl.errors import CurrlError
from currl.state import Stateful
from currl.wrappers.global_randomness import own_randomness

BATCH_SIZE = 256
_ADAM: dict[str, Any] = {"lr": 3e-3, "beta1": 0.9, "beta2": 0.999, "eps": 1e-8, "weight_decay": 0}
_ADAM |= {"fused": True, "amsgrad": False, "maximize": False}


class Classifier(Stateful):
    """Layers of `widths`, from the input to the classes. The last hidden layer is linear: the embedding.

    Inputs are standardised as the first ones that it is trained on call for.
    """

    state_fields = ("network", "moments", "centre", "scale", "is_trained")

    def __init__(self, widths: list[int], seed: int) -> None:
        with own_randomness(seed):
            layers = [each for pair in pairwise(widths[:-1]) for each in (nn.Linear(*pair), nn.ReLU())]
            self._encoder = nn.Sequential(*layers[:-1])
            self.network = nn.Sequential(self._encoder, nn.Linear(widths[-2], widths[-1]))
        self._parameters: list = list(self.network.parameters())
        # Adam's means, squares and step counts. An optimiser object would import torch's compiler.
        self.moments = [[torch.zeros_like(each) for each in self._parameters] for _ in range(2)]
        self.moments.append([torch.zeros(()) for _ in self._parameters])
        self.centre, self.scale = np.zeros(widths[0], np.float32), np.ones(widths[0], np.float32)
        self.is_trained = False

    def calibrate(self, states: np.ndarray) -> None:
        if not self.is_trained:
            spread = states.std(axis=0)
            # The floor keeps an entry that hardly varied so far from swamping the rest when it does.
            self.centre, self.scale = states.mean(axis=0), 1 / np.maximum(spread, spread.mean() / 4 or 1)

    def _inputs(self, states: np.ndarray) -> torch.Tensor:
        return torch.from_numpy((states - self.centre) * self.scale)

    @torch.no_grad()
    def embed(self, states: np.ndarray) -> np.ndarray:
        return self._encoder(self._inputs(states)).numpy()

    @torch.no_grad()
    def log_probabilities(self, states: np.ndarray) -> np.ndarray:
        return self.network(self._inputs(states)).log_softmax(dim=1).numpy()

    def fit(self, states: np.ndarray, labels: np.ndarray, updates: int, rng: np.random.Generator) -> float:
        """Steps of Adam on the cross-entropy. Returns the accuracy on the last minibatch, before its step."""
        self.calibrate(states)
        for _ in range(updates):
            rows = rng.integers(len(states), size=BATCH_SIZE)
            logits, truth = self.network(self._inputs(states[rows])), torch.from_numpy(labels[rows])
            loss = nn.functional.cross_entropy(logits, truth)
            if not loss.isfinite():
                raise CurrlError("An observation is NaN or infinite. Check the environment.")
            slopes = list(torch.autograd.grad(loss, self._parameters))
            means, squares, steps = self.moments
            with torch.no_grad():
                adam(self._parameters, slopes, means, squares, [], steps, **_ADAM)
        self.is_trained = True
        return (logits.argmax(dim=1) == truth).float().mean().item()
