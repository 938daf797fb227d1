"""The built-in problems `room`, for DIAYN, and `room-pixels`, for CARML."""

from currl.envs.room import BatchedRoom
from currl.methods.films import agent_film
from currl.methods.problem import Problem

_ROOM, _SPACE = "currl/Room-v0", BatchedRoom(1).task_space

positions = Problem(
    _ROOM,
    space=_SPACE,
    target={"x": 0.8, "y": -0.6},
    env_kwargs={"size": 32, "horizon": 100},
    teacher="diayn",
    teacher_options={"diayn": {"skills": 32}},
    steps=1_500_000,
    threshold=0.9,
    learner_options={
        "n_envs": 128,
        "n_steps": 100,
        "shared_layers": [64, 64],
        "normalize": "none",
        "n_epochs": 2,
        "batch_size": 1600,
        "learning_rate": 3e-3,
        "gamma": 0.95,
        "gae_lambda": 0.9,
        "ent_coef": 0.03,
    },
    pictures=agent_film,
)

pixels = Problem(
    _ROOM,
    space=_SPACE,
    env_kwargs={"observation": "pixels"},
    teacher="carml",
    teacher_options={"carml": {"skills": 64, "discovery_steps": 3_000_000}},
    steps=3_300_000,
    threshold=0.8,
    eval_episodes=256,
    learner="currl-lstm",
    learner_options={
        "n_envs": 64,
        "n_steps": 128,
        "normalize": "none",
        "policy_kwargs": {"sequence_steps": 64},
        "n_epochs": 4,
        "batch_size": 2048,
        "learning_rate": 3e-3,
        "gamma": 0.8,
        "gae_lambda": 0.8,
        "ent_coef": 0.06,  # with less, skills become too rigid to adapt to real goals
    },
    pictures=agent_film,
)
