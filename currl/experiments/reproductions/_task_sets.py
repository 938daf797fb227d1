"""Related binary tasks cut from public data sets, for multi-task experiments.

SP-DTL's paper names its data sets but not its tasks, so these are ours. Each task is a pair of classes.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.datasets import load_digits
from sklearn.decomposition import PCA
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.preprocessing import normalize

from currl.supervised import datasets

# The last pair of each set is never trained on: it measures transfer to a new task.
NEWSGROUP_PAIRS = [
    ("comp.graphics", "sci.crypt"),
    ("comp.os.ms-windows.misc", "sci.electronics"),
    ("comp.sys.ibm.pc.hardware", "sci.med"),
    ("comp.sys.mac.hardware", "sci.space"),
]
REUTERS_PAIRS = [("grain", "money-fx"), ("crude", "interest"), ("ship", "trade"), ("sugar", "money-supply")]
DIGIT_PAIRS = [(2, 3), (4, 9), (8, 5), (1, 7)]
CIFAR_PAIRS = [(0, 2), (1, 3), (8, 4), (9, 5)]  # aeroplane/bird, car/cat, ship/deer, lorry/dog
TERMS = 5000
COMPONENTS = 50


@dataclass(frozen=True)
class Sample:
    x: Any
    y: np.ndarray  # ±1
    tasks: np.ndarray


@dataclass(frozen=True)
class TaskSet:
    x: Any  # unit-length rows; the features were fitted without labels
    classes: np.ndarray  # 2 * task for the positive class, 2 * task + 1 for the negative

    def draw(
        self, noise: float, seed: int, train: int = 100, test: int = 300
    ) -> tuple[Sample, Sample, Sample]:
        """Training rows with a share `noise` of labels flipped, clean test rows, and the new task's rows.

        `train` and `test` are rows a class. A small class gives at most half of its rows to training.
        """
        rng = np.random.default_rng(seed)
        *seen, new_positive, new_negative = (
            rng.permutation(np.flatnonzero(self.classes == each)) for each in range(self.classes.max() + 1)
        )
        cuts = [min(train, len(rows) // 2) for rows in seen]
        training = self._sample([rows[:cut] for rows, cut in zip(seen, cuts, strict=True)])
        training.y[rng.permutation(len(training.y))[: round(noise * len(training.y))]] *= -1
        testing = self._sample([rows[cut : cut + test] for rows, cut in zip(seen, cuts, strict=True)])
        return training, testing, self._sample([new_positive[:test], new_negative[:test]])

    def _sample(self, parts: list[np.ndarray]) -> Sample:
        rows = np.concatenate(parts)
        return Sample(self.x[rows], 1 - 2 * (self.classes[rows] % 2), self.classes[rows] // 2)


def _classes(labels: Any, pairs: list[Any]) -> np.ndarray:
    """Each label's position among the pairs' members, or −1."""
    positions = {label: at for at, label in enumerate(label for pair in pairs for label in pair)}
    return np.array([positions.get(label, -1) for label in labels])


def _from_text(texts: list[str], classes: np.ndarray) -> TaskSet:
    rows = np.flatnonzero(classes >= 0)
    vectoriser = TfidfVectorizer(max_features=TERMS, stop_words="english", sublinear_tf=True)
    return TaskSet(vectoriser.fit_transform([texts[row] for row in rows]), classes[rows])


def _from_pixels(images: np.ndarray, classes: np.ndarray) -> TaskSet:
    pixels = images[classes >= 0].reshape(np.count_nonzero(classes >= 0), -1).astype(np.float32)
    components = PCA(COMPONENTS, svd_solver="randomized", random_state=0).fit_transform(pixels)
    return TaskSet(normalize(components.astype(float)), classes[classes >= 0])


def newsgroups(data_folder: datasets.Folder) -> TaskSet:
    texts, groups, _ = datasets.load_newsgroups(data_folder)
    return _from_text(texts, _classes(groups, NEWSGROUP_PAIRS))


def reuters(data_folder: datasets.Folder) -> TaskSet:
    """Stories that have exactly one of the chosen topics."""
    texts, topics, _ = datasets.load_reuters(data_folder)
    wanted = {topic for pair in REUTERS_PAIRS for topic in pair}
    found = [wanted.intersection(each) for each in topics]
    return _from_text(
        texts, _classes([each.pop() if len(each) == 1 else None for each in found], REUTERS_PAIRS)
    )


def mnist() -> TaskSet:
    images, labels = datasets.load_mnist()
    return _from_pixels(images, _classes(labels.tolist(), DIGIT_PAIRS))


def cifar10(data_folder: datasets.Folder) -> TaskSet:
    x_train, y_train, x_test, y_test = datasets.load_cifar(data_folder, "cifar10_subset")
    labels = np.concatenate([y_train, y_test])
    return _from_pixels(np.concatenate([x_train, x_test]), _classes(labels.tolist(), CIFAR_PAIRS))


def small_digits() -> TaskSet:
    """scikit-learn's 8×8 digits, which need no download."""
    images, labels = load_digits(return_X_y=True)
    return _from_pixels(images, _classes(labels.tolist(), DIGIT_PAIRS))
