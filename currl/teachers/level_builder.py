"""PAIRED's builder: a policy that makes a level move by move, and is paid once, for the finished level."""

from collections.abc import Sequence

import numpy as np

from currl.state import Stateful
from currl.teachers.lsgan import Network

CLIP = 0.2
EPOCHS = 2
MINIBATCH_LEVELS = 64
VALUE_WEIGHT = 0.5


def input_count(kinds: Sequence[tuple[int, int]]) -> int:
    return sum(choices for _, choices in kinds) + len(kinds) + 1


class LevelBuilder(Stateful):
    """Trained by PPO, undiscounted. `kinds` lists its moves as (how many, choices for each).

    It sees which choices it has made for each kind of move, the kind that is next, and how far it has come.
    Its last output is the value.
    """

    state_fields = ("network",)

    def __init__(
        self,
        kinds: Sequence[tuple[int, int]],
        hidden: int,
        learning_rate: float,
        entropy_weight: float,
        rng: np.random.Generator,
    ) -> None:
        self.learning_rate, self.entropy_weight = learning_rate, entropy_weight
        counts, choices = np.array(kinds).T
        kind = np.arange(len(kinds)).repeat(counts)  # of each move
        self.n_moves = len(kind)
        self._first_flags = (choices.cumsum() - choices)[kind]  # (moves,): the input that choice 0 sets
        self._unmarked = np.zeros((self.n_moves, input_count(kinds)), np.float32)
        self._unmarked[np.arange(self.n_moves), choices.sum() + kind] = 1
        self._unmarked[:, -1] = np.arange(self.n_moves) / self.n_moves
        allowed = np.arange(choices.max()) < choices[kind, None]
        self._penalties = np.where(allowed, 0, -1e9).astype(np.float32)  # (moves, most choices)
        self.network = Network(input_count(kinds), hidden, int(choices.max()) + 1, rng)

    def build(self, n: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The choices for n levels, their log probabilities, and the values before them. All (n, moves)."""
        rows, flags = np.arange(n), np.zeros((n, self._unmarked.shape[1]), np.float32)
        choices = np.zeros((n, self.n_moves), np.int64)
        log_chances, values = np.zeros((2, n, self.n_moves), np.float32)
        for move in range(self.n_moves):
            outputs = self.network.forward(flags + self._unmarked[move])[-1]
            log_policy = _log_softmax(outputs[:, :-1] + self._penalties[move])
            totals = np.exp(log_policy).cumsum(axis=1)
            choices[:, move] = chosen = (totals > rng.random((n, 1)) * totals[:, -1:]).argmax(axis=1)
            log_chances[:, move], values[:, move] = log_policy[rows, chosen], outputs[:, -1]
            flags[rows, self._first_flags[move] + chosen] = 1
        return choices, log_chances, values

    def learn(
        self,
        choices: np.ndarray,
        log_chances: np.ndarray,
        values: np.ndarray,
        rewards: np.ndarray,
        rng: np.random.Generator,
    ) -> None:
        """From what `build` gave, and one reward a level. Rewards are standardised, so any scale serves."""
        if rewards.min() < rewards.max():
            rewards = (rewards - rewards.mean()) / max(rewards.std(), 1e-300)
        else:
            rewards = np.zeros(len(rewards))
        targets = rewards.astype(np.float32)[:, None]
        for _ in range(EPOCHS):
            for rows in np.array_split(rng.permutation(len(choices)), -(-len(choices) // MINIBATCH_LEVELS)):
                self.find_gradient(
                    choices[rows], log_chances[rows], targets[rows] - values[rows], targets[rows]
                )
                self.network.descend(self.learning_rate)

    def find_gradient(
        self, choices: np.ndarray, log_chances: np.ndarray, advantages: np.ndarray, targets: np.ndarray
    ) -> None:
        """Of PPO's loss, averaged over the moves, into `network.gradient`."""
        layers = self.network.forward(self.inputs(choices).reshape(choices.size, -1))
        outputs = layers[-1].reshape(*choices.shape, -1)
        log_policy = _log_softmax(outputs[..., :-1] + self._penalties)
        policy, chosen = np.exp(log_policy), (*np.indices(choices.shape), choices)
        ratios = np.exp(log_policy[chosen] - log_chances)
        pulls = advantages * ratios * (np.sign(advantages) * (ratios - 1) < CLIP)
        entropies = -(policy * log_policy).sum(axis=2, keepdims=True)
        error = np.empty_like(outputs)
        error[..., :-1] = policy * (pulls[..., None] + self.entropy_weight * (log_policy + entropies))
        error[chosen] -= pulls
        error[..., -1] = 2 * VALUE_WEIGHT * (outputs[..., -1] - targets)
        self.network.backward(layers, error.reshape(choices.size, -1) / choices.size)

    def inputs(self, choices: np.ndarray) -> np.ndarray:
        """(n, moves, inputs): what it saw before each move."""
        inputs = np.tile(self._unmarked, (len(choices), 1, 1))
        rows = np.arange(len(choices))
        for move in range(self.n_moves - 1):
            inputs[rows, move + 1 :, self._first_flags[move] + choices[:, move]] = 1
        return inputs


def _log_softmax(logits: np.ndarray) -> np.ndarray:
    logits = logits - logits.max(axis=-1, keepdims=True)
    return logits - np.log(np.exp(logits).sum(axis=-1, keepdims=True))
