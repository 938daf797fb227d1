"""A comparison's folder, and what its runs have measured so far."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from currl.experiments import folder as names
from currl.experiments.arms import Arm
from currl.experiments.config import parse_config
from currl.experiments.statistics import mean_band
from currl.storage import read_state

BAND_POINTS = 101


@dataclass
class RunRecord:
    """One run, finished or not."""

    folder: Path
    seed: int

    @cached_property
    def result(self) -> dict[str, Any] | None:
        path = self.folder / names.RESULT
        return names.read_json(path) if path.exists() else None

    @cached_property
    def record(self) -> dict[str, Any] | None:
        """As of its last checkpoint."""
        path = self.folder / names.RECORD
        return read_state(path) if path.exists() else None

    @property
    def curve(self) -> np.ndarray:
        """Rows of steps, seconds and score on the target."""
        return np.zeros((0, 3)) if self.record is None else self.record["curve"]


@dataclass
class Comparison:
    folder: Path
    arms: list[Arm]
    seeds: list[int]
    versions: dict[str, str]
    is_single_run: bool = False

    @classmethod
    def read(cls, folder: Path) -> "Comparison":
        """A run's own folder reads as a comparison of that one run."""
        if not (folder / names.COMPARISON).exists():
            stored = names.read_description(folder / names.CONFIG)
            config = parse_config(stored["config"])
            return cls(
                folder, [Arm(str(config.teacher), "", config, None)], [config.seed], stored["versions"], True
            )
        stored = names.read_description(folder / names.COMPARISON)
        arms = [
            Arm(arm["name"], names.file_name(arm["folder"]), parse_config(arm["config"]), arm["baseline"])
            for arm in stored["arms"]
        ]
        return cls(folder, arms, stored["seeds"], stored["versions"])

    @classmethod
    def write(cls, folder: Path, arms: list[Arm], seeds: list[int]) -> "Comparison":
        stored = [{**vars(arm), "config": arm.config.model_dump()} for arm in arms]
        names.write_description(folder / names.COMPARISON, arms=stored, seeds=seeds)
        return cls.read(folder)

    def run_folder(self, arm: Arm, seed: int) -> Path:
        return self.folder if self.is_single_run else self.folder / arm.folder / f"seed-{seed}"

    @cached_property
    def runs(self) -> dict[str, list[RunRecord]]:
        """By arm, one for each seed."""
        return {
            arm.name: [RunRecord(self.run_folder(arm, seed), seed) for seed in self.seeds]
            for arm in self.arms
        }

    @cached_property
    def horizon(self) -> int:
        """The steps that the longest run has taken."""
        return int(max(run.curve[:, 0].max(initial=1) for runs in self.runs.values() for run in runs))

    @cached_property
    def bands(self) -> dict[str, np.ndarray | None]:
        """By arm: rows of steps, the mean score over seeds, and the low and high ends of its interval."""
        return {name: self._band([run for run in runs if len(run.curve)]) for name, runs in self.runs.items()}

    def _band(self, runs: list[RunRecord]) -> np.ndarray | None:
        if not runs:
            return None
        # A finished run keeps its last score. Beyond the end of an unfinished one the mean is unknown.
        end = min((run.curve[-1, 0] for run in runs if run.result is None), default=self.horizon)
        steps = np.unique(np.linspace(0, end, BAND_POINTS).round())
        curves = np.array([np.interp(steps, run.curve[:, 0], run.curve[:, 2]) for run in runs])
        return np.vstack([steps, mean_band(curves)])
