"""The Pong variants of Rusu et al. (2016), with a new column of a progressive network for each.

Needs `pip install 'currl[atari]'`. For another game, add `--set env_kwargs.game=Boxing`.
"""

import ale_py
import gymnasium
import numpy as np
from PIL import Image

import currl

gymnasium.register_envs(ale_py)

SIDE, FRAMES = 84, 4
NOISE = np.random.default_rng(0).normal(0, 20, (SIDE, SIDE))  # one fixed pattern
VIEWS = {
    "plain": lambda frame: frame,
    "noisy": lambda frame: (frame + NOISE).clip(0, 255).astype(np.uint8),
    "recoloured": np.invert,
    "v-flip": np.flipud,
    "h-flip": np.fliplr,
}


class Atari(gymnasium.Wrapper):
    """The last four grey frames, shrunk and seen through the task's view. A step is four of the game's."""

    def __init__(self, game: str = "Pong", max_steps: int = 27_000) -> None:
        super().__init__(gymnasium.make(f"ALE/{game}-v5", obs_type="grayscale", max_episode_steps=max_steps))
        self.observation_space = gymnasium.spaces.Box(0, 255, (FRAMES, SIDE, SIDE), np.uint8)

    def reset(self, *, seed=None, options=None):
        self.view = VIEWS[(options or {}).get("task", {}).get("view", "plain")]
        screen, info = self.env.reset(seed=seed)
        self.frames = np.stack([self.frame(screen)] * FRAMES)
        return self.frames, info

    def step(self, action):
        screen, *rest = self.env.step(action)
        self.frames = np.concatenate([self.frames[1:], self.frame(screen)[None]])
        return self.frames, *rest

    def frame(self, screen: np.ndarray) -> np.ndarray:
        return self.view(np.asarray(Image.fromarray(screen).resize((SIDE, SIDE), Image.Resampling.BOX)))


LESSONS = {"lessons": [{"view": name} for name in VIEWS], "promote_steps": 4_000_000}

# For pictures this large, a column is the paper's: three convolutions of 12 maps, then 256 units.
problem = currl.Problem(
    Atari,
    space=currl.TaskSpace(view=currl.Choice(list(VIEWS))),
    steps=20_000_000,
    teacher="progressive",
    teacher_options={"progressive": LESSONS | {"lateral": "adapter"}},
    learner_options={
        "n_envs": 8,
        "n_steps": 128,
        "n_epochs": 4,
        "batch_size": 256,
        "learning_rate": 2.5e-4,
        "clip_range": 0.1,
        "ent_coef": 0.01,
    },
)

if __name__ == "__main__":
    print(currl.train(problem, progress=True))
