"""Checkpoints for people who call `learn()` themselves, and the parts that runs share with them."""

import os
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.callbacks import BaseCallback

from currl.errors import CurrlError, check_number
from currl.locking import FolderLock
from currl.state import State
from currl.storage import Checkpoints
from currl.wrappers.callback import tensorboard_writer
from currl.wrappers.model_state import load_model_state, load_random_state, model_state

# So that EvalCallback keeps its rhythm, and does not replace its best model with a worse one.
_CALLBACK_FIELDS = ("n_calls", "best_mean_reward", "evaluations_timesteps", "evaluations_results")
_CALLBACK_FIELDS += ("evaluations_length", "evaluations_successes")  # type: ignore[assignment]


def save_checkpoint(model: BaseAlgorithm, folder: str | Path) -> Path:
    """Save a model with its environment and teacher, between calls of `learn()`."""
    return Checkpoints(folder).save(model.num_timesteps, {"model": model_state(model)})


def load_checkpoint(model: BaseAlgorithm, folder: str | Path) -> int:
    """Load the newest whole checkpoint into a model built as the saved one was. Returns its step count.

    Go on with `learn(remaining_steps, reset_num_timesteps=False)`.
    """
    _load(model, Checkpoints(folder))
    return model.num_timesteps


def _load(model: BaseAlgorithm, checkpoints: Checkpoints) -> State:
    state, note = checkpoints.load()
    if "model" not in state:
        raise CurrlError(f"{checkpoints.folder} belongs to a run of `currl train`. Use `currl resume`.")
    load_model_state(model, state["model"])
    print(note, file=sys.stderr)
    return state


class CheckpointTimer:
    """By default a tenth of the time so far passes between checkpoints, from 1 s up to 5 minutes.

    Saving then takes at most a fiftieth of the time, however large the replay buffer.
    """

    def __init__(self, every_seconds: float | None = None) -> None:
        self.every_seconds = (
            None if every_seconds is None else check_number("every_seconds", every_seconds, 0)
        )
        self._born = self._next = time.monotonic()

    @property
    def due(self) -> bool:
        return time.monotonic() >= self._next

    def save(self, save: Callable[[], Any]) -> None:
        start = time.monotonic()
        save()
        end = time.monotonic()
        default = max(min((end - self._born) / 10, 300), 1, 50 * (end - start))
        self._next = end + (default if self.every_seconds is None else self.every_seconds)


def event_sizes(folder: str | Path) -> dict[str, int]:
    """How far each TensorBoard file has been written."""
    return {path.name: path.stat().st_size for path in event_files(folder)}


def rewind_events(folder: str | Path, sizes: dict[str, int]) -> None:
    """Drop what was logged after `event_sizes`, since those steps will be taken again."""
    for name, size in event_sizes(folder).items():
        if size > sizes.get(name, size):
            os.truncate(Path(folder, name), sizes[name])


def event_files(folder: str | Path) -> Iterator[Path]:
    return Path(folder).glob("events.out.tfevents.*")


class BetweenRollouts(BaseCallback):
    """Calls `pause` at the start of each rollout, the one moment when no update is outstanding."""

    watches_steps = False

    def __init__(self) -> None:
        super().__init__()
        self.pause: Callable[[], None] = lambda: None
        self._random: State | None = None

    def resume_from(self, state: State) -> None:
        """`learn()` resets and draws noise before its first rollout, so that is put back once more."""
        self._random = state["random"]

    def _on_rollout_start(self) -> None:
        if self._random is not None:
            load_random_state(self.model, self._random)
            self._random = None
        self.pause()

    def _on_step(self) -> bool:
        return True


class CheckpointCallback(BetweenRollouts):
    """Saves to `folder` periodically and at the end. If it holds a checkpoint, `learn()` goes on from there.

    So a script that was cut off is resumed by running it again.
    """

    def __init__(self, folder: str | Path, every_seconds: float | None = None) -> None:
        super().__init__()
        self.checkpoints = Checkpoints(folder)
        self.pause = self._pause
        self._timer = CheckpointTimer(every_seconds)
        self._lock: FolderLock | None = None
        self._saved_callbacks: list[State] | None = None
        self._has_started = False

    def _on_training_start(self) -> None:
        self.checkpoints.folder.mkdir(parents=True, exist_ok=True)
        self._lock = self._lock or FolderLock(self.checkpoints.folder)
        if not self._has_started and self.checkpoints.paths():
            total = self.model._total_timesteps
            state = _load(self.model, self.checkpoints)
            self.model._total_timesteps, self.model._num_timesteps_at_start = total, self.model.num_timesteps
            self.resume_from(state["model"])
            self._saved_callbacks = state.get("callbacks", [])
            if self.logger.dir:
                rewind_events(self.logger.dir, state.get("events", {}))
        self._has_started = True

    def _pause(self) -> None:
        if self._saved_callbacks is not None:  # only now have all callbacks started
            self._load_callbacks(self._saved_callbacks)
            self._saved_callbacks = None
        if self._timer.due:
            self._timer.save(self._save)

    def _on_training_end(self) -> None:
        # If a callback broke off a rollout, the environment is a step ahead of the model.
        if self._saved_callbacks is None and self.model.num_timesteps >= self.model._total_timesteps:
            self._save()
        assert self._lock is not None
        self._lock.release()
        self._lock = None

    def _save(self) -> None:
        if writer := tensorboard_writer(self.logger):
            writer.flush()
        callbacks = [
            {
                "class": type(each).__name__,
                "fields": {name: getattr(each, name) for name in _CALLBACK_FIELDS if hasattr(each, name)},
                "state": each.state_dict() if hasattr(each, "state_dict") else None,
            }
            for each in _flattened(self.locals["callback"])
        ]
        events = event_sizes(self.logger.dir) if self.logger.dir else {}
        state = {"model": model_state(self.model), "callbacks": callbacks, "events": events}
        self.checkpoints.save(self.model.num_timesteps, state)

    def _load_callbacks(self, saved: list[State]) -> None:
        for callback in _flattened(self.locals["callback"]):
            kinds = [each["class"] for each in saved]
            if type(callback).__name__ in kinds:
                own = saved.pop(kinds.index(type(callback).__name__))
                vars(callback).update(own["fields"])
                if own["state"] is not None:
                    callback.load_state_dict(own["state"])


def _flattened(callback: Any) -> Iterator[Any]:
    yield callback
    for child in getattr(callback, "callbacks", ()):
        yield from _flattened(child)
