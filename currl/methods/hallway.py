"""The built-in problem `hallway`."""

from currl.envs.hallway import BatchedHallway
from currl.methods.problem import Problem

problem = Problem(
    "currl/Hallway-v0",
    space=BatchedHallway(1).task_space,
    steps=2_000_000,
    threshold=0.9,
    eval_episodes=512,
    teacher_options={"self-play": {"mode": "reverse"}},
    learner_options={
        "n_envs": 256,
        "n_steps": 32,
        "shared_layers": [64, 64],
        "normalize": "none",
        "n_epochs": 2,
        "batch_size": 2048,
        "learning_rate": 3e-3,
        "gamma": 0.98,
        "gae_lambda": 0.9,
        "ent_coef": 0.01,
    },
)
