"""Torch modules and scikit-learn estimators behind the two calls that exemplar selection makes."""

from __future__ import annotations

import copy
import sys
import warnings
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np
from sklearn.base import clone, is_classifier
from sklearn.utils import _safe_indexing, gen_batches

from currl.errors import CurrlError

if TYPE_CHECKING:
    import torch

    Train = Callable[[torch.nn.Module, torch.Tensor, torch.Tensor], object]

MODULE_BATCH = 4096
ESTIMATOR_BATCH = 32_768  # each call of an estimator has a large fixed cost
FEW_EXAMPLES = 50  # below this, an estimator may refuse to fit: five neighbours need five examples


class PoolModel(Protocol):
    """A model and the pool of examples that it learns from."""

    model: Any  # None until it has been fitted
    targets: np.ndarray  # (examples, outputs); classes are one-hot, scaled so that a sure mistake costs 1

    def fit(self, rows: np.ndarray, tolerance: float) -> None:
        """Train on `rows`. Training may stop once their mean error is below `tolerance`."""

    def errors(self) -> np.ndarray:
        """The squared error of every example in the pool."""


def pool_model(model: Any, x: Any, y: np.ndarray, seed: int, train: Train | None) -> PoolModel:
    torch = sys.modules.get("torch")  # whoever holds a module has imported it
    if torch is not None and isinstance(model, torch.nn.Module):
        return PoolModule(model, x, y, seed, train)
    if not (hasattr(model, "fit") and hasattr(model, "predict")) or isinstance(model, type):
        raise CurrlError(f"The model must be a torch module or a scikit-learn estimator, not {model!r:.80}.")
    if train is not None:
        raise CurrlError("train= is for torch modules. A scikit-learn estimator trains by its own fit.")
    return PoolEstimator(model, x, y, seed)


def fit_to_rows(estimator: Any, x: Any, y: np.ndarray, rows: np.ndarray) -> Any:
    with warnings.catch_warnings():
        # One exemplar a class is the aim here, and no sign that the labels are really numbers.
        warnings.filterwarnings("ignore", "The number of unique classes is greater than")
        return estimator.fit(_safe_indexing(x, rows), y[rows])


def _one_hot(codes: np.ndarray, classes: int) -> np.ndarray:
    return (codes[:, None] == np.arange(classes)) * np.float32(np.sqrt(0.5))


def _numeric_targets(y: np.ndarray) -> np.ndarray:
    try:
        return y.astype(float).reshape(len(y), -1)
    except (TypeError, ValueError):
        raise CurrlError(f"This model predicts numbers, but y holds values such as {y[0]!r}.") from None


class PoolEstimator:
    """Refits a clone of the estimator each round, so `warm_start` is honoured."""

    def __init__(self, estimator: Any, x: Any, y: np.ndarray, seed: int) -> None:
        self._estimator = clone(estimator)
        unseeded = {
            name: seed
            for name, value in self._estimator.get_params().items()
            if name.rpartition("__")[2] == "random_state" and value is None
        }
        self._estimator.set_params(**unseeded)
        self.model: Any = None
        self.x, self.y = x, y
        self.classes = None
        if is_classifier(estimator):
            if y.ndim != 1:
                raise CurrlError(f"A classifier needs one label an example, not y of shape {y.shape}.")
            self.classes, codes = np.unique(y, return_inverse=True)
            self.targets = _one_hot(codes, len(self.classes))
        else:
            self.targets = _numeric_targets(y)
        self._constant = self.targets.mean(axis=0)  # the prediction while there is no model

    def fit(self, rows: np.ndarray, tolerance: float) -> None:
        self.model, self._constant = None, self.targets[rows].mean(axis=0)
        if self.classes is not None and (self.y[rows] == self.y[rows[0]]).all():
            return
        try:
            fit_to_rows(self._estimator, self.x, self.y, rows)
            if len(rows) < FEW_EXAMPLES:
                self._estimator.predict(_safe_indexing(self.x, rows[:1]))
        except ValueError as error:
            if len(rows) >= min(FEW_EXAMPLES, len(self.y)):
                raise CurrlError(f"The model cannot be fitted to {len(rows)} examples: {error}") from error
        else:
            self.model = self._estimator

    def errors(self) -> np.ndarray:
        parts = []
        for rows in gen_batches(len(self.y), ESTIMATOR_BATCH):
            try:
                predictions = self._constant if self.model is None else self._predict(rows)
            except ValueError as error:
                raise CurrlError(f"The model cannot predict the whole pool: {error}") from error
            misses = predictions - self.targets[rows]
            parts.append(np.einsum("no,no->n", misses, misses))
        return np.concatenate(parts)

    def _predict(self, rows: slice) -> np.ndarray:
        x, shape = _safe_indexing(self.x, rows), self.targets[rows].shape
        if self.classes is None:
            return np.reshape(self.model.predict(x), shape)
        if not hasattr(self.model, "predict_proba"):
            return _one_hot(np.searchsorted(self.classes, self.model.predict(x)), len(self.classes))
        predictions = np.zeros(shape)  # the exemplars may still lack some classes
        predictions[:, np.searchsorted(self.classes, self.model.classes_)] = self.model.predict_proba(x)
        predictions *= np.sqrt(0.5)
        return predictions


class PoolModule:
    """Trains a copy of the module by L-BFGS, from its last weights, and from fresh ones if that stalls.

    With whole-number labels and several outputs, the outputs are logits. Otherwise they are predictions.
    """

    ATTEMPTS = 4
    CHECKS = 10  # of the tolerance in an attempt, 20 iterations apart

    def __init__(
        self, module: torch.nn.Module, x: Any, y: np.ndarray, seed: int, train: Train | None
    ) -> None:
        import torch

        self.model = copy.deepcopy(module)
        self._train = train
        self._rng = np.random.default_rng(seed)
        weights = next(self.model.parameters(), None)
        if weights is None:
            raise CurrlError("The module has no parameters to train.")
        self._device = weights.device
        try:
            self.x = x.detach() if isinstance(x, torch.Tensor) else torch.tensor(np.ascontiguousarray(x))
        except TypeError:
            raise CurrlError("A torch module needs x as a dense array of numbers.") from None
        if not any(isinstance(each, torch.nn.Embedding | torch.nn.EmbeddingBag) for each in module.modules()):
            self.x = self.x.to(weights.dtype)
        try:
            outputs = self._outputs(self.x[:1]).shape[1]
        except RuntimeError as error:
            raise CurrlError(f"The module cannot take x of shape {tuple(self.x.shape)}: {error}") from error
        self._logits = y.ndim == 1 and y.dtype.kind in "iub" and outputs > 1
        if self._logits and not 0 <= y.min() <= y.max() < outputs:
            raise CurrlError(f"The module has {outputs} outputs, so labels must be 0 to {outputs - 1}.")
        self.targets = _one_hot(y, outputs) if self._logits else _numeric_targets(y)
        if self.targets.shape[1] != outputs:
            raise CurrlError(
                f"The module has {outputs} outputs, but y has the shape {y.shape}. Give one column an "
                "output, or integer class labels."
            )
        self.y = (
            torch.tensor(y, dtype=torch.long)
            if self._logits
            else torch.tensor(self.targets).to(weights.dtype)
        )

    def _outputs(self, x: torch.Tensor) -> torch.Tensor:
        import torch

        self.model.eval()
        with torch.no_grad():
            parts = [self.model(batch.to(self._device)).cpu() for batch in x.split(MODULE_BATCH)]
        return torch.cat(parts).reshape(len(x), -1)

    def errors(self, rows: Any = slice(None)) -> np.ndarray:
        outputs = self._outputs(self.x[rows]).double()
        predictions = outputs.softmax(dim=1) * np.sqrt(0.5) if self._logits else outputs
        return np.square(predictions.numpy() - self.targets[rows]).sum(axis=1)

    def fit(self, rows: np.ndarray, tolerance: float) -> None:
        import torch

        x, y = self.x[rows].to(self._device), self.y[rows].to(self._device)
        devices: list[int] | None = [] if self._device.type == "cpu" else None
        with torch.random.fork_rng(
            devices=devices
        ):  # restarts and dropout leave the caller's generator alone
            torch.manual_seed(int(self._rng.integers(2**63)))
            if self._train is None:
                self._fit_with_restarts(x, y, lambda: float(self.errors(rows).mean()), tolerance)
            else:
                self._train(self.model.train(), x, y)

    def _fit_with_restarts(
        self, x: torch.Tensor, y: torch.Tensor, error: Callable[[], float], tolerance: float
    ) -> None:
        best_error, best_weights = np.inf, copy.deepcopy(self.model.state_dict())
        for attempt in range(self.ATTEMPTS):
            if attempt:
                self._reset_trainable_layers()
            reached = self._descend(x, y, error, tolerance)
            if reached < tolerance:
                return
            if reached < best_error:
                best_error, best_weights = reached, copy.deepcopy(self.model.state_dict())
        self.model.load_state_dict(best_weights)

    def _reset_trainable_layers(self) -> None:
        for layer in self.model.modules():
            own = list(layer.parameters(recurse=False))
            if own and all(each.requires_grad for each in own) and hasattr(layer, "reset_parameters"):
                layer.reset_parameters()  # type: ignore[operator]

    def _descend(
        self, x: torch.Tensor, y: torch.Tensor, error: Callable[[], float], tolerance: float
    ) -> float:
        import torch
        from torch.nn import functional

        trainable = [each for each in self.model.parameters() if each.requires_grad]
        optimiser = torch.optim.LBFGS(
            trainable, max_iter=20, history_size=20, line_search_fn="strong_wolfe", tolerance_change=1e-12
        )

        def objective() -> torch.Tensor:
            optimiser.zero_grad()
            outputs = self.model(x).reshape(len(x), -1)
            loss = functional.cross_entropy(outputs, y) if self._logits else functional.mse_loss(outputs, y)
            loss.backward()
            return loss

        # A line search needs the same loss twice, so dropout stays off and batch statistics stay fixed.
        reached = error()
        for _ in range(self.CHECKS):
            if reached < tolerance:
                break
            optimiser.step(objective)
            before, reached = reached, error()
            if not abs(before - reached) > 1e-4 * before:
                break
        return reached
