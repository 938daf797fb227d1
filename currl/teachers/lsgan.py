"""A least-squares GAN with negative examples, as Goal GAN uses it.

The gradients are written out in NumPy: on networks this small, autograd would be most of the cost.
"""

from itertools import pairwise

import numpy as np

from currl.state import Stateful

NOISE_SIZE = 4
BATCH = 64
_LEAK = np.float32(0.2)
_DECAY = np.float32(0.9)  # of RMSProp's mean squares
# At equal learning rates the generator collapses onto one spot, which the discriminator then chases about.
_DISCRIMINATOR_PACE = 20


class Network(Stateful):
    """Two leaky ReLU layers and a linear one, trained by RMSProp. All weights lie in one array."""

    state_fields = ("weights", "squares")

    def __init__(self, inputs: int, hidden: int, outputs: int, rng: np.random.Generator) -> None:
        # A layer is a matrix with its biases as the last row.
        self._shapes = [(a + 1, b) for a, b in pairwise((inputs, hidden, hidden, outputs))]
        self.weights = np.zeros(sum(a * b for a, b in self._shapes), np.float32)
        self.squares = np.ones_like(self.weights)  # so that the first steps are small
        self.gradient = np.zeros_like(self.weights)
        for layer in self._layers(self.weights):
            layer[:-1] = rng.normal(0, 1 / np.sqrt(len(layer) - 1), layer[:-1].shape)

    def _layers(self, flat: np.ndarray) -> list[np.ndarray]:
        layers, start = [], 0
        for rows, columns in self._shapes:
            layers.append(flat[start : start + rows * columns].reshape(rows, columns))
            start += rows * columns
        return layers

    def forward(self, inputs: np.ndarray) -> list[np.ndarray]:
        """The inputs and each layer's outputs."""
        values = [inputs]
        for layer in self._layers(self.weights):
            outputs = values[-1] @ layer[:-1]
            outputs += layer[-1]
            values.append(
                outputs if len(values) == len(self._shapes) else np.maximum(outputs, _LEAK * outputs)
            )
        return values

    def backward(self, values: list[np.ndarray], error: np.ndarray, weights: bool = True) -> np.ndarray:
        """From the loss's gradient at the outputs to that at the inputs, and with `weights` to `gradient`."""
        layers, gradients = self._layers(self.weights), self._layers(self.gradient)
        for depth in reversed(range(len(layers))):
            if weights:
                np.matmul(values[depth].T, error, out=gradients[depth][:-1])
                np.add.reduce(error, axis=0, out=gradients[depth][-1])
            error = error @ layers[depth][:-1].T
            if depth:
                error *= np.maximum(np.sign(values[depth]), _LEAK)
        return error

    def descend(self, learning_rate: float) -> None:
        # The floor keeps the squares from decaying into denormal numbers, which are slow.
        self.squares += (1 - _DECAY) * (self.gradient**2 + np.float32(1e-10) - self.squares)
        self.weights -= learning_rate * self.gradient / np.sqrt(self.squares)


class LeastSquaresGan(Stateful):
    """Learns to generate points of (−1, 1)^width like the positive examples, and unlike the negative ones.

    L_D = E[y(D(g) − 1)² + (1 − y)(D(g) + 1)²] + E[(D(G(z)) + 1)²], and L_G = E[(D(G(z)) − 1)²].
    """

    state_fields = ("generator", "discriminator")

    #: The discriminator sees points magnified by this, so that it can draw fine boundaries from the start.
    zoom = 4.0

    def __init__(self, width: int, hidden: int, learning_rate: float, rng: np.random.Generator) -> None:
        self.learning_rate = learning_rate
        self.generator = Network(NOISE_SIZE, hidden, width, rng)
        self.discriminator = Network(width, hidden, 1, rng)

    def generate(self, n: int, rng: np.random.Generator) -> np.ndarray:
        return np.tanh(self.generator.forward(rng.standard_normal((n, NOISE_SIZE), np.float32))[-1])

    def fit(self, points: np.ndarray, positive: np.ndarray, updates: int, rng: np.random.Generator) -> None:
        """Alternate single updates of the two networks."""
        points = points.astype(np.float32)
        for rows in rng.integers(len(points), size=(updates, BATCH)):
            generated = self.generator.forward(rng.standard_normal((BATCH, NOISE_SIZE), np.float32))
            self.discriminator_gradient(points[rows], positive[rows], np.tanh(generated[-1]))
            self.discriminator.descend(_DISCRIMINATOR_PACE * self.learning_rate)
            self.generator_gradient(generated)
            self.generator.descend(self.learning_rate)

    def discriminator_gradient(self, points: np.ndarray, positive: np.ndarray, fakes: np.ndarray) -> None:
        values = self.discriminator.forward(self.zoom * np.concatenate([points, fakes]))
        error = values[-1] + 1
        error[: len(points), 0] -= 2 * positive
        self.discriminator.backward(values, error * (2 / len(points)))

    def generator_gradient(self, generated: list[np.ndarray]) -> None:
        fakes = np.tanh(generated[-1])
        values = self.discriminator.forward(self.zoom * fakes)
        error = self.discriminator.backward(values, (values[-1] - 1) * (2 / len(fakes)), weights=False)
        self.generator.backward(generated, self.zoom * error * (1 - fakes**2))
