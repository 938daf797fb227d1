"""The built-in problem `digits`: scikit-learn's 1,797 handwritten digits of 8×8 pixels, and a small MLP."""

from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split
from torch import nn

from currl.supervised.data_problem import DataProblem


def _network() -> nn.Module:
    return nn.Sequential(nn.Linear(64, 64), nn.ReLU(), nn.Linear(64, 10))


_pixels, _labels = load_digits(return_X_y=True)
_x, _test_x, _y, _test_y = train_test_split(_pixels / 16, _labels, stratify=_labels, random_state=0)

problem = DataProblem(
    _network, (_x, _y), (_test_x, _test_y), threshold=0.95, learner_options={"learning_rate": 0.01}
)
