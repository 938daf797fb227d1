"""What currl's PPO and the JAX one are both timed on. Plain values, for either interpreter."""

import numpy as np

COMMON = {"gamma": 0.98, "gae_lambda": 0.9, "ent_coef": 0.01}
_CARTPOLE = {"observation": (4,), "actions": 2, "convolutions": [], "units": 0, "learning_rate": 3e-3}
_CARTPOLE |= {"n_envs": 256, "n_steps": 32, "batch_size": 2048, "n_epochs": 2}
_PICTURES = {"actions": 6, "units": 0, "batch_size": 256, "n_epochs": 4}

#: `steps` is how many are timed: about a second's worth.
CASES = {
    "dense": _CARTPOLE | {"layers": [64, 64], "steps": 1_500_000},
    "lstm": _CARTPOLE | {"layers": [64], "units": 64, "steps": 250_000},
    # The network that MiniGrid's manual gives for SB3, with 64 features.
    "small-cnn": _PICTURES
    | {"observation": (3, 7, 7), "convolutions": [(16, 2, 1), (32, 2, 1), (64, 2, 1)], "layers": [64]}
    | {"n_envs": 64, "n_steps": 32, "learning_rate": 1e-3, "steps": 20_000},
    # SB3's NatureCNN, with the usual Atari settings.
    "nature-cnn": _PICTURES
    | {"observation": (4, 84, 84), "convolutions": [(32, 8, 4), (64, 4, 2), (64, 3, 1)], "layers": [512]}
    | {"n_envs": 8, "n_steps": 128, "learning_rate": 2.5e-4, "steps": 1024},
}
PICTURE_STEPS = 16  # in an episode


def pictures(case) -> np.ndarray:
    """One for each action, channels first. The environment shows one at random, and pays 1 for its action."""
    return np.random.default_rng(0).integers(
        256, size=(case["actions"], *case["observation"]), dtype=np.uint8
    )
