"""A data set as a problem: handwritten digits, with four in ten of the training labels drawn at random.

currl train envs/digits.py
currl compare envs/digits.py --teachers uniform,self-paced,easy-to-hard --seeds 5
"""

import numpy as np
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split
from torch import nn

import currl

pixels, labels = load_digits(return_X_y=True)
x, test_x, y, test_y = train_test_split(pixels / 16, labels, stratify=labels, random_state=0)
rng = np.random.default_rng(0)
y = np.where(rng.random(len(y)) < 0.4, rng.integers(10, size=len(y)), y)

class_means = np.stack([x[y == digit].mean(axis=0) for digit in range(10)])


def network():
    return nn.Sequential(nn.Linear(64, 128), nn.ReLU(), nn.Linear(128, 10))


problem = currl.DataProblem(
    network,
    train=(x, y),  # arrays, or any torch data set of (input, target) pairs
    test=(test_x, test_y),
    # All that follows is optional.
    steps=60_000,  # in examples
    teacher="self-paced",
    teacher_options={
        "self-paced": {"end": 0.6},  # the hardest examples are probably mislabelled, so they stay out
        "easy-to-hard": {"difficulty": np.linalg.norm(x - class_means[y], axis=1), "stage_epochs": 8},
    },
    learner="adam",
    learner_options={"learning_rate": 0.01, "batch_size": 64},
)

if __name__ == "__main__":
    print(currl.train(problem, progress=True))
