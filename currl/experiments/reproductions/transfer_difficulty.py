"""Weinshall et al.: easy-to-hard training on CIFAR-100's small mammals, ranked by a pretrained network."""

from dataclasses import dataclass
from functools import partial
from itertools import pairwise, product

import numpy as np
import torch
from matplotlib.figure import Figure
from sklearn.datasets import load_digits
from torch import nn

from currl.experiments.reproductions import Claim, Outcome, Setup
from currl.experiments.reproductions._running import Curve, by_seed, learning_curve
from currl.experiments.reproductions._showing import percent, plot_mean, points_gained
from currl.supervised.data_problem import DataProblem
from currl.supervised.datasets import load_cifar
from currl.supervised.difficulty import pretrained_features, svm_difficulty
from currl.teachers.easy_to_hard import ARMS

PRETRAINED, PIXELS = "facebook/dinov2-small", 112
SEEDS, EPOCHS, STAGE_EPOCHS = 5, 20, 1.5
EARLY_EPOCHS = 6  # the first four stages, on 4% to 27% of the examples
BATCH_SIZE, CLASSES = 100, 5
NETWORKS = {"larger": (16, 32, 64), "smaller": (8, 16)}  # filters a layer
# For each arm, the better of 0.02 and 0.06 on seed 1000, with 500 of the training images held out.
LEARNING_RATES = {"larger": dict.fromkeys(ARMS, 0.06), "smaller": dict.fromkeys(ARMS, 0.02) | {"none": 0.06}}


@dataclass(frozen=True)
class Data:
    images: np.ndarray  # uint8, (n, side, side, 3)
    labels: np.ndarray
    test_images: np.ndarray
    test_labels: np.ndarray
    difficulty: np.ndarray


class ConvNet(nn.Sequential):
    """Each layer halves the image: the first by its stride, and the others by pooling."""

    def __init__(self, filters: tuple[int, ...], side: int) -> None:
        layers: list[nn.Module] = [nn.Conv2d(3, filters[0], 4, stride=2, padding=1), nn.ReLU()]
        for inputs, outputs in pairwise(filters):
            layers += [nn.Conv2d(inputs, outputs, 3, padding=1), nn.MaxPool2d(2), nn.ReLU()]
        features = filters[-1] * (side >> len(filters)) ** 2
        super().__init__(*layers, nn.Flatten(), nn.Dropout(0.3), nn.Linear(features, CLASSES))

    def forward(self, input: torch.Tensor) -> torch.Tensor:
        return super().forward(input.permute(0, 3, 1, 2))  # channels stay last in memory, which is faster


def run(network: str, arm: str, seed: int, data: Data, epochs: int) -> Curve:
    mean, spread = np.float32(data.images[::10].mean()), np.float32(data.images[::10].std())
    size = len(data.labels)
    problem = DataProblem(
        partial(ConvNet, NETWORKS[network], data.images.shape[1]),
        ((data.images - mean) / spread, data.labels),
        ((data.test_images - mean) / spread, data.test_labels),
        steps=epochs * size,
        teacher="easy-to-hard",
        teacher_options={
            "easy-to-hard": {"difficulty": data.difficulty, "arm": arm, "stage_epochs": STAGE_EPOCHS}
        },
        learner="sgd",
        learner_options={
            "batch_size": BATCH_SIZE,
            "round_batches": 5,
            "learning_rate": LEARNING_RATES[network][arm],
            "half_life_steps": EPOCHS * size // 3,
            "weight_decay": 5e-3,
        },
    )
    tasks = problem.evaluation_tasks(len(data.test_labels), np.random.default_rng(0))
    return learning_curve(problem, seed, tasks, size)


def _small_mammals(setup: Setup) -> Data:
    images, labels, test_images, test_labels = load_cifar(setup.data, "cifar100_small_mammals")
    difficulty = svm_difficulty(pretrained_features(images, PRETRAINED, size=PIXELS), labels, setup.seed)
    return Data(images, labels, test_images, test_labels, difficulty)


def _stand_in() -> Data:
    """Five of scikit-learn's digits, ranked by their pixels."""
    pixels, labels = load_digits(n_class=CLASSES, return_X_y=True)
    images = (15 * pixels).astype(np.uint8).reshape(-1, 8, 8, 1).repeat(3, axis=3)
    return Data(
        images[:500], labels[:500], images[500:], labels[500:], svm_difficulty(pixels[:500], labels[:500])
    )


def reproduce(setup: Setup) -> Outcome:
    data = _stand_in() if setup.quick else _small_mammals(setup)
    seeds, epochs = setup.seeds(SEEDS, 2), 2 if setup.quick else EPOCHS
    runs = by_seed(run, product(NETWORKS, ARMS), seeds, data, epochs)
    # Test accuracy, (seeds, epochs).
    accuracy = {
        network: {arm: np.array([curve.scores for curve in runs[network][arm]]) for arm in ARMS}
        for network in NETWORKS
    }
    ranking = (
        "Quick form: five of scikit-learn's digits, ranked by an SVM on their pixels."
        if setup.quick
        else f"All 2,500 training images, ranked by an SVM on {PRETRAINED} at {PIXELS} pixels, not Inception."
    )
    filters = " and ".join("-".join(map(str, each)) for each in NETWORKS.values())
    scale = f"{len(seeds)} seeds an arm, {epochs} epochs (the 2019 paper: 140), {filters} filters. {ranking}"
    details = {
        network: {
            arm: {"final": percent(values[:, -1], ".1f"), "accuracy_by_seed_and_epoch": values}
            for arm, values in arms.items()
        }
        for network, arms in accuracy.items()
    }
    claims = [claim for network in NETWORKS for claim in _claims(network, accuracy[network])]
    return Outcome(claims, _figure(accuracy), scale, details)


def _claims(network: str, accuracy: dict[str, np.ndarray]) -> list[Claim]:
    early = {arm: values[:, :EARLY_EPOCHS].mean(axis=1) for arm, values in accuracy.items()}
    final = {arm: values[:, -1] for arm, values in accuracy.items()}
    comparisons = [
        ("learns faster at first than no curriculum", "faster early learning", early, "none"),
        ("learns faster at first than the control", "the order matters", early, "control"),
        ("ends above no curriculum", "higher final accuracy", final, "none"),
        ("ends above the control", "the order matters", final, "control"),
        ("ends above the anti-curriculum", "the order matters", final, "anti"),
    ]
    return [
        Claim(
            f"{network.title()} network: the curriculum {text}",
            paper,
            *points_gained(by["curriculum"], by[arm]),
        )
        for text, paper, by, arm in comparisons
    ]


def _figure(accuracy: dict[str, dict[str, np.ndarray]]) -> Figure:
    figure = Figure(figsize=(11, 4.5), layout="constrained")
    for axes, (network, arms) in zip(figure.subplots(1, 2, sharey=True), accuracy.items(), strict=True):
        for arm, values in arms.items():
            plot_mean(axes, np.arange(values.shape[1]) + 1, 100 * values, arm)
        axes.set(title=f"{network.title()} network: mean and 95% interval", xlabel="epochs")
        axes.locator_params("x", integer=True)
    figure.axes[0].set_ylabel("test accuracy, %")
    figure.axes[0].legend(loc="lower right")
    return figure
