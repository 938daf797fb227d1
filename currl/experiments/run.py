"""One run in its folder: train, evaluate, log, save."""

import errno
import sys
import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from currl.errors import CurrlError
from currl.experiments import folder as names
from currl.experiments.config import RunConfig
from currl.experiments.diagnosis import diagnose, heard_changes
from currl.experiments.evaluation import Evaluator
from currl.experiments.events import hyperparameters, markdown_text
from currl.experiments.interrupts import DeferredInterrupt
from currl.experiments.mastery import Mastery
from currl.experiments.progress import Status
from currl.experiments.run_writer import RunWriter
from currl.problem import BaseProblem, Training
from currl.storage import Checkpoints, write_json, write_state
from currl.wrappers.checkpoint import CheckpointTimer, event_files, event_sizes, rewind_events
from currl.wrappers.pictures import PictureTimer

_SECONDS_BETWEEN_STATUSES = 0.2
_DISK_FULL = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


class Run:
    """The caller holds the folder's lock. `problem` and `config` are fully resolved."""

    def __init__(self, folder: Path, config: RunConfig, problem: BaseProblem, training: Training) -> None:
        self.folder = folder
        self.config = config
        self.total_steps = problem.steps
        self.training = training
        self.evaluator = Evaluator(problem, training)
        self.mastery = Mastery(problem.space, training, problem.steps)
        self._checkpoints = Checkpoints(folder / names.CHECKPOINTS)
        self._checkpoint_timer = CheckpointTimer(config.checkpoint_every_seconds)
        self._picture_timer = PictureTimer()
        self._earlier_seconds = 0.0
        self._logged_at = (-1, 0.0)  # steps and seconds
        self._next_log_steps = 0
        self._next_status = 0.0
        self._changes: list[str] = []

    def restore(self) -> None:
        """Go back to the last good checkpoint, and say so."""
        events: dict[str, int] = {}
        # The state at step 0 follows from the config, so that checkpoint is never needed, damaged or not.
        if self._checkpoints.newest_steps():
            state, note = self._checkpoints.load()
            self.training.load_state_dict(state["training"])
            self.evaluator.load_state_dict(state["evaluator"])
            self.mastery.load_state_dict(state["mastery"])
            self._earlier_seconds, self._logged_at, self._next_log_steps = state["clock"]
            events, self._changes = state["events"], state["changes"]
        else:
            note = f"Continuing from step 0: {self.folder} has no later checkpoint."
        print(note, file=sys.stderr)
        (self.folder / names.RESULT).unlink(missing_ok=True)
        rewind_events(self.folder, events)
        for path in list(event_files(self.folder)):
            if path.name not in events:
                path.unlink()

    def execute(self, show: Callable[[Status], None]) -> dict[str, Any]:
        self._show = show
        self._started = time.monotonic()
        try:
            with (
                DeferredInterrupt() as self._interrupt,
                RunWriter(self.folder) as self._writer,
                heard_changes(self._note_change),
            ):
                if self._logged_at[0] < 0:
                    self._writer.add_summary(hyperparameters(self.config), 0)
                self.training.run_until(self._pause, self.total_steps)
                self._save()  # before the last evaluation, so that a longer run can go on from here unchanged
                result = self._conclude()
            write_json(self.folder / names.RESULT, result)
        except OSError as error:
            if error.errno not in _DISK_FULL:
                raise
            raise CurrlError(
                f"Cannot write to {self.folder}: {error.strerror}. The last checkpoint is whole: free some "
                f"space, then run `{names.resume_command(self.folder)}`."
            ) from None
        show(replace(self._status(), saved=True, finished=True))
        return result

    @property
    def _seconds(self) -> float:
        return self._earlier_seconds + time.monotonic() - self._started

    def _pause(self) -> bool:
        """Whether the run has reached the score at which it stops."""
        evaluator, steps = self.evaluator, self.training.steps
        if steps >= evaluator.next_steps:
            evaluator.screen(self._seconds)
            self._writer.add_scalar("target/score", evaluator.curve[-1, 2], steps)
        if steps >= self.mastery.next_steps:
            self.mastery.measure()
        if steps >= self._next_log_steps:
            self._log()
        if self.config.until is not None and evaluator.solved_at is not None:
            return True
        if self._interrupt.requested:
            self._save()
            command = names.resume_command(self.folder)
            raise KeyboardInterrupt(f"Saved at step {steps:,}. Continue with: {command}")
        if self._checkpoint_timer.due:
            self._checkpoint_timer.save(self._save)
        if time.monotonic() >= self._next_status:
            self._next_status = time.monotonic() + _SECONDS_BETWEEN_STATUSES
            self._writer.flush()
            self._show(self._status())
            if self._picture_timer.is_due():
                self._draw(final=False)
        return False

    def _note_change(self, message: str) -> None:
        self._changes.append(f"step {self.training.steps:,}: {message}")
        self._writer.add_text("teacher/changes", markdown_text(message), self.training.steps)

    def _status(self) -> Status:
        training, curve = self.training, self.evaluator.curve
        stuck = diagnose(training.log.recent, self.evaluator.threshold, self.mastery.forgotten())
        note = "; ".join(filter(None, (stuck, training.teacher.status())))
        return Status(training.steps, self.total_steps, float(curve[-1, 2]) if len(curve) else np.nan, note)

    def _log(self) -> None:
        steps, seconds = self.training.steps, self._seconds
        last_steps, last_seconds = self._logged_at
        if steps == last_steps:
            return
        scalars = {**self.training.scalars(), "time/seconds": seconds}
        if last_steps >= 0:
            scalars["time/steps_per_second"] = (steps - last_steps) / (seconds - last_seconds)
        for tag, value in scalars.items():
            self._writer.add_scalar(tag, value, steps)
        self.training.log.write(self._writer, steps)
        self._logged_at = (steps, seconds)
        self._next_log_steps = (steps // self.evaluator.every_steps + 1) * self.evaluator.every_steps

    def _draw(self, final: bool) -> None:
        for name, pixels in (self.training.log.pictures() | self.training.pictures(final)).items():
            self._writer.add_picture(name, pixels, self.training.steps)

    def _save(self) -> None:
        self._writer.flush()
        state = {
            "training": self.training.state_dict(),
            "evaluator": self.evaluator.state_dict(),
            "mastery": self.mastery.state_dict(),
            "changes": self._changes,
            "clock": [self._seconds, self._logged_at, self._next_log_steps],
            "events": event_sizes(self.folder),
        }
        self._checkpoints.save(self.training.steps, state)
        self._write_record()
        self._show(replace(self._status(), saved=True))

    def _write_record(self) -> None:
        """All that a report needs, in a small file of its own."""
        record = {
            **self.evaluator.state_dict(),
            "tasks": self.training.log.history.record(),
            "mastery": self.mastery.record(),
        }
        write_state(self.folder / names.RECORD, record)
        if self._changes:
            (self.folder / "teacher.log").write_text("\n".join([*self._changes, ""]), "utf-8")

    def _conclude(self) -> dict[str, Any]:
        evaluator, steps = self.evaluator, self.training.steps
        already_logged = len(evaluator.curve) and evaluator.curve[-1, 0] == steps
        seconds = self._seconds
        evaluator.conclude(seconds)
        if not already_logged:
            self._writer.add_scalar("target/score", evaluator.curve[-1, 2], steps)
        self.mastery.measure()
        self._log()
        self.training.export(self.folder)
        self._draw(final=True)
        self._write_record()
        return {
            "steps": steps,
            "score": float(evaluator.full_scores.mean()),
            "worst_tenth_score": evaluator.worst_tenth_score(),
            "solved_at": evaluator.solved_at,
            "solved_seconds": evaluator.solved_seconds,
            "seconds": seconds,
            "episodes_evaluated": len(evaluator.full_scores),
        }
