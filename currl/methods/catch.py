"""The built-in problem `catch`: its variants, one after another."""

from currl.envs.catch import VARIANTS, BatchedCatch
from currl.methods.problem import Problem

_LESSONS = {
    "lessons": [{"variant": name} for name in VARIANTS],
    "promote_score": 0.97,
    "patience_episodes": 20_000,
    "window_episodes": 1000,
}

problem = Problem(
    "currl/Catch-v0",
    space=BatchedCatch(1).task_space,
    teacher="progressive",
    steps=1_000_000,
    threshold=0.95,
    eval_episodes=512,
    teacher_options={name: dict(_LESSONS) for name in ("staged", "progressive", "progress-compress")},
    learner_options={
        "n_envs": 256,
        "n_steps": 12,
        "shared_layers": [64, 64],
        "normalize": "all",
        "n_epochs": 3,
        "batch_size": 384,
        "learning_rate": 5e-3,
        "gamma": 0.98,
        "gae_lambda": 0.9,
        "ent_coef": 0.03,
    },
)
