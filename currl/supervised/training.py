"""The supervised training loop: ask for tasks, make their examples, update, and tell the scores."""

import math
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import nn

from currl.errors import CurrlError
from currl.problem import Training, two_seeds
from currl.state import State
from currl.storage import replacing
from currl.supervised.optimizers import OPTIMIZERS
from currl.supervised.problem import LearnerSettings, SupervisedProblem
from currl.tasks import Tasks
from currl.teachers import make_teacher
from currl.wrappers.global_randomness import global_random_state, own_randomness, set_global_random_state
from currl.wrappers.losses import check_data_teacher, mean_weights, per_example, tell_losses
from currl.wrappers.teacher_log import TeacherLog

_EVALUATION_BATCHES = 4  # training batches in one evaluation batch, which keeps nothing for gradients


class SupervisedTraining(Training):
    """Trains in rounds of a few batches. Dropout and augmentation use the global generators."""

    state_fields = ("teacher", "log", "model", "optimizer", "rng", "_steps", "_latest")
    problem: SupervisedProblem

    def __init__(self, problem: SupervisedProblem, seed: int) -> None:
        self.problem = problem
        self.settings = settings = LearnerSettings(**problem.learner_settings())
        teacher_seed, example_seed = two_seeds(seed)
        options = {"target": problem.target} | problem.teacher_options.get(problem.teacher, {})
        self.teacher = make_teacher(problem.teacher, problem.space, teacher_seed, **options)
        check_data_teacher(self.teacher)
        self.log = TeacherLog(self.teacher)
        self.rng = np.random.default_rng(example_seed)
        torch.manual_seed(seed)
        self.model = problem.make_model().to(settings.device).train()
        self._parameters = [each for each in self.model.parameters() if each.requires_grad]
        if not self._parameters:
            raise CurrlError("The model has no parameters to train. Unfreeze some, or add a layer.")
        if problem.optimizer is None:
            self.optimizer = OPTIMIZERS[problem.learner](
                self._parameters, lr=settings.learning_rate, weight_decay=settings.weight_decay
            )
        else:
            self.optimizer = problem.optimizer(iter(self._parameters))
        self._first_rates = [group["lr"] for group in self.optimizer.param_groups]
        self._steps = 0
        self._latest: dict[str, float] = {}

    @property
    def steps(self) -> int:
        """Examples, including those that were only scored for the teacher."""
        return self._steps

    def run(self, total_steps: int, pause: Callable[[], None] = lambda: None) -> None:
        while self._steps < total_steps:
            pause()
            self.train_round()

    def train_round(self) -> None:
        problem, size = self.problem, self.settings.batch_size
        if half_life := self.settings.half_life_steps:
            for group, first in zip(self.optimizer.param_groups, self._first_rates, strict=True):
                group["lr"] = first * 0.5 ** (self._steps / half_life)
        tasks = self.teacher.ask(self.settings.round_size)
        trained = tasks.train.reshape(-1, size)
        weights = torch.tensor(mean_weights(trained), dtype=torch.float32, device=self.settings.device)
        all_losses, all_scores = [], []
        for number, batch in enumerate(problem.batches(tasks, size, self.rng, held_out=False)):
            inputs, targets = _moved(batch, self.settings.device)
            outputs = self._outputs(inputs)
            losses = per_example(problem.losses(outputs, targets))
            loss = _one_each("loss", losses, size).float().dot(weights[number])
            if not math.isfinite(loss.item()):
                _refuse_not_finite("loss", losses.detach().float().numpy(force=True), tasks[number * size :])
            if trained[number].any():  # or momentum and decay would still move the model
                self._update(loss)
            all_losses.append(losses.detach())
            if problem.tells_scores:
                with torch.no_grad():
                    all_scores.append(problem.scores(outputs, targets))
        self._steps += len(tasks)
        told_losses = _joined(all_losses)
        scores = _joined(all_scores) if problem.tells_scores else -told_losses
        tell_losses(self.teacher, tasks, told_losses, scores)
        self.log.hear(tasks, scores)
        self._latest = {
            "train/loss": float(told_losses.mean()),
            "train/learning_rate": float(self.optimizer.param_groups[0]["lr"]),
        }

    def _outputs(self, inputs: Any) -> Any:
        try:
            return self.model(inputs)
        except RuntimeError as error:
            if self._steps or not isinstance(inputs, torch.Tensor):
                raise
            fix = "Check its layers" if inputs.dtype == torch.float32 else "Most layers need float32 inputs"
            raise CurrlError(
                f"The model cannot take a batch of shape {tuple(inputs.shape)} and type {inputs.dtype}: "
                f"{error}. {fix}."
            ) from error

    def _update(self, loss: torch.Tensor) -> None:
        if not loss.requires_grad:
            raise CurrlError("The loss has no gradient. Compute it from the model's outputs, in torch.")
        for parameter in self._parameters:
            parameter.grad = None
        loss.backward()
        if self.settings.max_gradient_norm:
            nn.utils.clip_grad_norm_(self._parameters, self.settings.max_gradient_norm, foreach=True)
        self.optimizer.step()

    def evaluate(self, tasks: Tasks, seed: int) -> tuple[np.ndarray, int]:
        size, rng = _EVALUATION_BATCHES * self.settings.batch_size, np.random.default_rng(seed)
        modes, parts = [(module, module.training) for module in self.model.modules()], []
        self.model.eval()
        try:
            with own_randomness(seed), torch.no_grad():
                for batch in self.problem.batches(tasks, size, rng, held_out=True):
                    inputs, targets = _moved(batch, self.settings.device)
                    parts.append(per_example(self.problem.scores(self._outputs(inputs), targets), "score"))
        finally:
            for module, training in modes:
                module.training = training
        scores = _one_each("score", _joined(parts), len(tasks))
        if not np.isfinite(scores).all():
            _refuse_not_finite("score", scores, tasks)
        return scores, len(tasks)

    def export(self, folder: Path) -> None:
        with replacing(folder / "model.pt") as file:
            torch.save({name: _moved(each, "cpu") for name, each in self.model.state_dict().items()}, file)

    def scalars(self) -> dict[str, float]:
        return self._latest

    def state_dict(self) -> State:
        return {"random": global_random_state(), **super().state_dict()}

    def load_state_dict(self, state: State) -> None:
        try:
            super().load_state_dict({name: value for name, value in state.items() if name != "random"})
        except RuntimeError as error:
            raise CurrlError(f"The checkpoint is of another model. Put the old one back. {error}") from None
        set_global_random_state(state["random"])


def _moved(value: Any, device: str) -> Any:
    if isinstance(value, torch.Tensor):
        return value.to(device)
    if isinstance(value, Mapping):
        return {name: _moved(each, device) for name, each in value.items()}
    return [_moved(each, device) for each in value] if isinstance(value, list | tuple) else value


def _joined(parts: list[torch.Tensor]) -> np.ndarray:
    return torch.cat(parts).cpu().double().numpy(force=True)


def _one_each(name: str, values: Any, n: int) -> Any:
    if len(values) != n:
        raise CurrlError(f"The {name} function gave {len(values)} numbers for {n} examples. Give one each.")
    return values


def _refuse_not_finite(name: str, values: np.ndarray, tasks: Tasks) -> None:
    row = int(np.isfinite(values).argmin())
    raise CurrlError(
        f"The {name} of {tasks[row]} is {'NaN' if np.isnan(values[row]) else values[row]}. Check that "
        "example for NaN, or lower the learning rate."
    )
