"""Self-play in `currl train`."""

import numpy as np

from currl.methods.method import Method
from currl.methods.self_play.bob import ARENAS, SelfPlayVecEnv
from currl.methods.self_play.outside import OutsideArena
from currl.tasks import Tasks
from currl.teachers.self_play import SelfPlay
from currl.wrappers.pictures import figure_pixels
from currl.wrappers.playing import Played, Playground, Policy


class SelfPlayMethod(Method):
    """Alice belongs to the training environment, and is saved with it."""

    teacher: SelfPlay
    env: SelfPlayVecEnv

    @property
    def is_batched(self) -> bool:
        return not isinstance(self.env.batch.arena, OutsideArena)

    def play(self, playground: Playground, tasks: Tasks, policy: Policy, seed: int) -> Played:
        """The environment is as it is. Only Bob's policy is shown the empty goal."""
        return playground.play(
            tasks, lambda seen, starts: policy(self.env.with_empty_goal(seen), starts), seed
        )

    def playground(self, n_envs: int) -> Playground:
        playground = super().playground(n_envs)
        if type(batch := getattr(playground.venv, "batch", None)) in ARENAS:
            ARENAS[type(batch)](batch, None)  # which gives the batch's observations Bob's form, for films
        return playground

    def pictures(self, final: bool) -> dict[str, np.ndarray]:
        return {"alice": figure_pixels(self.env.feed.history.figure())} if self.teacher.games_played else {}
