"""Self-play on an outside environment: Gymnasium's MountainCar, with reward only at the flag.

currl train envs/mountain_car.py
currl compare envs/mountain_car.py --teachers target,self-play --seeds 5
"""

import math
from typing import Any

import gymnasium
import numpy as np

import currl


class FlagOnlyCar(gymnasium.Wrapper):
    """Reward 1 at the flag and 0 elsewhere, within the usual 200 steps. Observations are scaled to ±1."""

    def __init__(self, render_mode: str | None = None) -> None:
        super().__init__(gymnasium.make("MountainCar-v0", render_mode=render_mode))
        self.car: Any = self.unwrapped
        self.observation_space = gymnasium.spaces.Box(-1, 1, (2,), np.float32)

    def reset(self, **kwargs: Any) -> tuple[np.ndarray, dict]:
        self.env.reset(**kwargs)
        return self.observe(), {}

    def step(self, action: int) -> tuple[np.ndarray, float, bool, bool, dict]:
        _, _, at_flag, out_of_time, _ = self.env.step(action)
        return self.observe(), float(at_flag), at_flag, out_of_time, {"is_success": at_flag}

    def observe(self) -> np.ndarray:
        position, velocity = self.car.state
        return np.array([(position + 0.3) / 0.9, velocity / 0.07], np.float32)

    # The three methods that self-play needs.

    def get_state(self) -> np.ndarray:
        return np.array(self.car.state)

    def set_state(self, state: np.ndarray) -> np.ndarray:
        self.car.state = tuple(state)
        return self.observe()

    def same_state(self, state: np.ndarray, goal: np.ndarray) -> bool:
        position, velocity = (state - goal).tolist()
        return math.hypot(position / 0.9, velocity / 0.07) < 0.2  # in the units of the observation


problem = currl.Problem(
    FlagOnlyCar,
    space=currl.TaskSpace(force=currl.Choice([0.001])),  # Gymnasium's own engine: self-play needs no knob
    apply="attributes",
    threshold=0.9,
    steps=1_000_000,
    teacher="self-play",
    teacher_options={
        "self-play": {
            "max_steps": 500,
            "reward_scale": 0.01,
            # The car needs a hundred steps to get anywhere, and a quick Alice would leave Bob behind.
            "alice_options": {
                "first_steps": 150,
                "learning_rate": 7e-4,
                "ent_coef": 0.003,
                "gae_lambda": 0.98,
            },
        }
    },
    learner_options={
        "n_envs": 16,
        "n_steps": 128,
        "shared_layers": [64, 64],
        "normalize": "none",
        "n_epochs": 4,
        "batch_size": 512,
        "learning_rate": 3e-3,
        "gamma": 0.99,
        "gae_lambda": 0.95,
        "ent_coef": 0.01,
    },
)

if __name__ == "__main__":
    print(currl.train(problem, until=problem.threshold, progress=True))
